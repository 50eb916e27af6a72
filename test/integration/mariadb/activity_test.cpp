#include <future>

#include "fixture.hpp"
#include "support/relay.hpp"

namespace hads::test {
namespace {

using enum SessionActivity;

TEST_CASE("another connection tells an idle session from a waiting and an ended one") {
  onEach(oddServer, [](DatabaseServer& server) {
    server.sql("CREATE TABLE watched (n INT); INSERT INTO watched VALUES (1)");
    server.sqlAsUser("CREATE PROCEDURE own_update() UPDATE watched SET n = 3");
    server.sql("CREATE PROCEDURE foreign_update() UPDATE watched SET n = 4");
    Direct probe{server.url()};
    std::optional<Direct> link{server.url()};
    const std::string id = (*link)->sessionId();
    const std::string self = "id = " + link->value("SELECT CONNECTION_ID()");
    const auto activity = [&] { return probe->activityOf(id, probe.waiter()); };
    CHECK(eventually([&] { return activity() == waitingForClient; }));

    // With another definer's rights, the session is hidden from its own user, but it is not gone.
    const std::vector<std::pair<std::string, SessionActivity>> waits{
        {"UPDATE watched SET n = 2", working},
        {"CALL own_update()", working},
        {"CALL foreign_update()", unknown}};
    for (const auto& wait : waits) {
      CAPTURE(wait.first);
      Direct holder{server.url()};
      holder.run("BEGIN; SELECT * FROM watched FOR UPDATE");
      auto update = std::async(std::launch::async, [&] { link->run(wait.first); });
      REQUIRE(eventually([&] { return hasSession(server, self + " AND state = 'Updating'"); }));
      CHECK(activity() == wait.second);
      holder.run("ROLLBACK");
      update.get();
    }
    link.reset();
    CHECK(eventually([&] { return activity() == gone; }));
  });
}

TEST_CASE("a session that cannot send its rows waits for its client") {
  onEach(oddServer, [](DatabaseServer& server) {
    Direct probe{server.url()};
    Direct link{server.url()};
    const auto query = link->prepare(
        "WITH RECURSIVE s (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM s WHERE n < 900) "
        "SELECT REPEAT(n, 300000) FROM s",
        0, false, link.waiter());
    query->openStream({}, link.waiter());
    CHECK(eventually(
        [&] { return probe->activityOf(link->sessionId(), probe.waiter()) == waitingForClient; }));
    CHECK(hasSession(server, "info LIKE 'WITH RECURSIVE%'"));
  });
}

TEST_CASE("nothing is known of a session on another server, of another user or with a bad name") {
  onEach(oddServer, [](DatabaseServer& server) {
    server.sql(
        "CREATE USER onlooker IDENTIFIED BY 'its-s3cret'; GRANT SELECT ON shop.* TO onlooker");
    Endpoint endpoint = endpointAt(server.url());
    endpoint.username = "onlooker";
    endpoint.password = "its-s3cret";
    Direct otherUser{endpoint};
    Direct otherServer{tlsServer(server.kind()).url()};
    Direct link{server.url()};
    const std::string id = link->sessionId();
    CHECK(otherUser->activityOf(id, otherUser.waiter()) == unknown);
    CHECK(otherServer->activityOf(id, otherServer.waiter()) == unknown);
    for (const std::string& bad :
         {std::string{}, id.substr(0, id.find('/')) + "/1 OR 1/", id + "0"})
      CHECK(link->activityOf(bad, link.waiter()) == unknown);
  });
}

TEST_CASE("a session whose id differs from the greeting's, as behind a proxy, has no name") {
  onEach(oddServer, [](DatabaseServer& server) {
    server.sql(
        "CREATE USER proxied IDENTIFIED BY 'its-s3cret'; GRANT SELECT, SUPER ON *.* TO proxied");
    Endpoint endpoint = endpointAt(server.url() + "?sessionVariables=pseudo_thread_id=999999");
    endpoint.username = "proxied";
    endpoint.password = "its-s3cret";
    Direct proxied{endpoint};
    Direct link{server.url()};
    CHECK(proxied->sessionId().empty());
    CHECK_FALSE(proxied->canceller(true));
    CHECK(proxied->activityOf(link->sessionId(), proxied.waiter()) == unknown);
    CHECK(proxied->probe(proxied.waiter()).identity == link->probe(link.waiter()).identity);
  });
}

}  // namespace
}  // namespace hads::test
