#include <future>

#include "fixture.hpp"
#include "support/relay.hpp"

namespace hads::test {
namespace {

using namespace std::chrono_literals;

TEST_CASE("a canceller stops the statement or ends the session, even after its link has gone") {
  onEach(oddServer, [](DatabaseServer& server) {
    server.sql("CREATE TABLE slept (n INT); INSERT INTO slept VALUES (1)");
    Relay relay{server.port()};
    auto link = std::make_unique<Direct>(server.url(relay.port()));
    const std::string self = "id = " + link->value("SELECT CONNECTION_ID()");
    const auto stop = (*link)->canceller(false);
    const auto end = (*link)->canceller(true);
    auto waiter = waiterFor(kPatience);

    auto refusal = std::async(std::launch::async, [&] {
      return refusalOf([&] { link->run("SELECT SLEEP(60) FROM slept"); });
    });
    REQUIRE(eventually([&] { return hasSession(server, self + " AND state = 'User sleep'"); }));
    stop(waiter);
    CHECK(refusal.get().kind() == SqlErrorKind::interrupted);
    CHECK(link->value("SELECT 1") == "1");

    relay.stallExisting();
    link.reset();
    CHECK(hasSession(server, self));
    end(waiter);
    CHECK(eventually([&] { return !hasSession(server, self); }));
    CHECK_NOTHROW(end(waiter));

    relay.stallNew();
    auto brief = waiterFor(30ms);
    CHECK_THROWS_AS(stop(brief), ConnectError);
  });
}

TEST_CASE("a canceller spares the session that has its id after a restart") {
  const auto server = startServer(ServerKind::mariadb);
  for (int n = 0; n < 30; ++n) server->sql("DO 0");
  Direct old{server->url()};
  const int id = std::stoi(old.value("SELECT CONNECTION_ID()"));
  const auto end = old->canceller(true);
  server->crash();
  server->start();

  std::optional<Direct> heir{server->url()};
  while (std::stoi(heir->value("SELECT CONNECTION_ID()")) < id) heir.emplace(server->url());
  auto waiter = waiterFor(kPatience);
  end(waiter);
  CHECK(heir->value("SELECT CONNECTION_ID()") == std::to_string(id));
}

TEST_CASE("a limit ends a query whose rows never stop coming") {
  onEach(oddServer, [](DatabaseServer& server) {
    server.sql(
        "CREATE TABLE hundred AS WITH RECURSIVE s (n) AS "
        "(SELECT 1 UNION ALL SELECT n + 1 FROM s WHERE n < 100) SELECT n FROM s");
    PooledDataSource pool{nodeAt(server.url())};
    Connection connection = pool.getConnection();
    connection.setTimeout(50ms);
    CHECK_THROWS_AS(
        connection.query("SELECT 1 FROM hundred a, hundred b, hundred c, hundred d, hundred e"),
        Timeout);
    CHECK(eventually([&] { return !hasSession(server, "info LIKE 'SELECT 1 FROM hundred%'"); }));
  });
}

TEST_CASE("a canceller logs in with the current password, and fails without showing a secret") {
  onEach(oddServer, [](DatabaseServer& server) {
    server.sql("CREATE USER rotated IDENTIFIED BY 'old-s3cret'; GRANT SELECT ON shop.* TO rotated");
    std::function<Credentials()> hook;
    Endpoint endpoint = endpointAt(server.url());
    endpoint.username = "rotated";
    endpoint.password = "old-s3cret";
    endpoint.currentCredentials = [&] { return hook(); };
    Direct link{endpoint};
    const std::string self = "id = " + link.value("SELECT CONNECTION_ID()");
    const auto end = link->canceller(true);
    server.sql("ALTER USER rotated IDENTIFIED BY 'new-s3cret'");

    const std::vector<std::function<Credentials()>> useless{
        [] { return Credentials{"rotated", "old-s3cret"}; },
        [] { return Credentials{"rotated", "bad-s3cret"}; },
        []() -> Credentials { throw std::runtime_error{"cannot parse new-s3cret"}; }};
    for (const auto& lookUp : useless) {
      hook = lookUp;
      const auto error = thrownBy<ConnectError>([&] { end(link.waiter()); });
      CHECK(mentions(error, "Access denied"));
      CHECK_FALSE(mentions(error, "s3cret"));
    }
    CHECK(hasSession(server, self));
    hook = [] { return Credentials{"rotated", "new-s3cret"}; };
    end(link.waiter());
    CHECK(eventually([&] { return !hasSession(server, self); }));
  });
}

TEST_CASE("a canceller stops the user's own procedure, and fails aloud in another definer's") {
  onEach(oddServer, [](DatabaseServer& server) {
    server.sqlAsUser("CREATE PROCEDURE own_wait() DO GET_LOCK('cancelled', 100)");
    server.sql("CREATE PROCEDURE foreign_wait() DO GET_LOCK('cancelled', 100)");
    for (const bool own : {true, false}) {
      Direct holder{server.url()};
      holder.run("DO GET_LOCK('cancelled', 100)");
      Direct link{server.url()};
      const std::string self = "id = " + link.value("SELECT CONNECTION_ID()");
      const auto stop = link->canceller(false);
      auto call = std::async(std::launch::async,
                             [&] { link.run(own ? "CALL own_wait()" : "CALL foreign_wait()"); });
      REQUIRE(eventually([&] { return hasSession(server, self + " AND state = 'User lock'"); }));
      if (own) {
        stop(holder.waiter());
      } else {
        CHECK(refusalOf([&] { stop(holder.waiter()); }).kind() == SqlErrorKind::permissionDenied);
        holder.run("DO RELEASE_LOCK('cancelled')");
      }
      CHECK(call.wait_for(kPatience) == std::future_status::ready);
    }
  });
}

}  // namespace
}  // namespace hads::test
