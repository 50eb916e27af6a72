#include <doctest/doctest.h>

#include <future>
#include <stdexcept>

#include "drivers/postgresql/canceller.hpp"
#include "integration/postgresql/client.hpp"
#include "support/relay.hpp"

namespace hads::test {
namespace {

TEST_CASE("a canceller stops the statement or the session, whatever role it has") {
  onEachPostgres([](DatabaseServer& server) {
    server.sql("CREATE ROLE lesser; GRANT lesser TO app");
    Client client{server.url() + "?options=-crole%3Dlesser"};
    CHECK(client.value("SELECT current_user") == "lesser");
    const auto cancel = client->canceller(false);
    const auto end = client->canceller(true);
    REQUIRE(cancel);

    auto outcome = startWaiting(server, client, "SELECT pg_sleep(60)", "PgSleep");
    runJob(cancel);
    CHECK(outcome.get() == "57014");

    outcome = startWaiting(server, client, "SELECT pg_sleep(60)", "PgSleep");
    runJob(end);
    CHECK_THROWS_AS(outcome.get(), ConnectionLost);
    CHECK_NOTHROW(runJob(end));
  });
}

TEST_CASE("a canceller logs in with a rotated password, or says why it cannot") {
  onEachPostgres([](DatabaseServer& server) {
    server.sql("CREATE ROLE rotated LOGIN PASSWORD 'old-s3cret'");
    std::function<Credentials()> lookUp;
    Endpoint endpoint = endpointOf(server.url() + "?user=rotated&password=old-s3cret");
    endpoint.currentCredentials = [&] { return lookUp(); };
    Client client{endpoint};
    const auto cancel = client->canceller(false);
    server.sql("ALTER ROLE rotated PASSWORD 'new-s3cret'");
    auto outcome = startWaiting(server, client, "SELECT pg_sleep(60)", "PgSleep");

    const std::vector<std::function<Credentials()>> useless{
        [] { return Credentials{"rotated", "old-s3cret"}; },
        [] { return Credentials{"rotated", "wrong-s3cret"}; },
        [] { return Credentials{DatabaseServer::kUser, DatabaseServer::kPassword}; },
        []() -> Credentials { throw std::runtime_error{"the vault said s3cret"}; }};
    for (const auto& answer : useless) {
      lookUp = answer;
      std::string message;
      try {
        runJob(cancel);
      } catch (const Error& error) {
        message = error.what();
      }
      CHECK_FALSE(message.empty());
      CHECK(message.find("s3cret") == std::string::npos);
    }
    lookUp = [] { return Credentials{"rotated", "new-s3cret"}; };
    runJob(cancel);
    CHECK(outcome.get() == "57014");
  });
}

TEST_CASE("a process that has only the number of the one to be stopped is left alone") {
  onEachPostgres([](DatabaseServer& server) {
    Client client{server.url()};
    const detail::pg::BackendAddress earlier{detail::pg::translate(endpointOf(server.url())),
                                             std::stoi(client.value("SELECT pg_backend_pid()")), 1};
    runJob([&](Waiter& waiter) { signalBackend(earlier, true, waiter); });
    CHECK_NOTHROW(client.query("SELECT pg_sleep(0.01)"));
  });
}

TEST_CASE("a canceller gives up with its waiter") {
  const DatabaseServer& server = sharedServer(ServerKind::postgres);
  Relay relay{server.port()};
  const auto cancel = Client { server.url(relay.port()) } -> canceller(false);
  relay.stallAll();
  detail::DeadlineWaiter hasty{detail::Clock::now() + std::chrono::milliseconds{50}};
  CHECK_THROWS_AS(cancel(hasty), ConnectError);
  CHECK(hasty.gaveUp());
}

TEST_CASE("a commit that waits for a standby is not cancelled, nor called a success if it is") {
  for (const ServerKind kind : postgresKinds()) {
    const auto server = startServer(kind);
    server->sqlAsUser("CREATE TABLE t (a int)");
    server->setSynchronous(true);
    Client client{server->url()};
    const auto end = client->canceller(true);
    auto outcome = startWaiting(*server, client, "INSERT INTO t VALUES (1)", "SyncRep");

    Client observer{server->url()};
    CHECK(observer->activityOf(client->sessionId(), observer.waiter()) == SessionActivity::working);
    runJob(end);
    CHECK(server->value("SELECT count(*) FROM t") == "0");
    server->sql("SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE wait_event = 'SyncRep'");
    CHECK_THROWS_WITH_AS(outcome.get(), doctest::Contains("synchronous standby"), ConnectionLost);
    CHECK_FALSE(client->failedCleanly());
  }
}

}  // namespace
}  // namespace hads::test
