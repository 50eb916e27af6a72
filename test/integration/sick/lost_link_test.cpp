// One link is lost, or only seems to be, while its node answers.

#include <doctest/doctest.h>

#include <csignal>
#include <functional>
#include <future>

#include "support/fleet.hpp"
#include "support/postgres_server.hpp"

namespace hads::test {
namespace {

using namespace std::chrono_literals;

/// Runs `test` for each kind of server at once, since it mostly waits.
void onAllServersAtOnce(const std::function<void(const DatabaseServer&)>& test) {
  std::vector<std::future<void>> runs;
  for (const ServerKind kind : serverKinds()) {
    runs.push_back(std::async(std::launch::async, test, std::cref(sharedServer(kind))));
  }
  for (auto& run : runs) run.get();
}

/// A counter of its own, on a node that is reached through a relay.
struct LinkedCounter {
  LinkedCounter(const DatabaseServer& target, std::string name)
      : server{target}, table{std::move(name)} {
    server.sql("CREATE TABLE " + table + " (n INT)");
    server.sql("INSERT INTO " + table + " VALUES (0)");
  }
  void increment(Connection& c) const { c.execute("UPDATE " + table + " SET n = n + 1"); }
  std::string value() const { return server.value("SELECT n FROM " + table); }

  const DatabaseServer& server;
  std::string table;
  Relay relay{server.port()};
  HighAvailableDataSource db{patientConfigOf({nodeAt("a", server, relay)})};
};

void loseLinkInWrite(const DatabaseServer& server, Relay::Fault fault) {
  LinkedCounter counter{server, fault == Relay::Fault::drop ? "dropped" : "discarded"};
  int runs = 0;
  counter.db.write([&](Connection& c) {
    counter.increment(c);
    if (++runs == 1) counter.relay.onClientSends("'strike'", fault, Relay::Moment::afterReply);
    c.query("SELECT 'strike'");
    c.query("SELECT 'more'");
  });
  // The second run needs the row that the first had locked.
  CHECK(counter.value() == "1");
  CHECK(counter.db.status().writeRetries == 1);
}

TEST_CASE("a link that goes silent is noticed, and its locks are freed") {
  onAllServersAtOnce([](const DatabaseServer& server) {
    const std::jthread unacknowledged{loseLinkInWrite, std::cref(server), Relay::Fault::drop};
    const std::jthread acknowledged{loseLinkInWrite, std::cref(server), Relay::Fault::discard};

    LinkedCounter counter{server, "borrowed"};
    Connection borrowed = counter.db.getConnection({.access = Access::read});
    counter.relay.onClientSends("'strike'", Relay::Fault::discard, Relay::Moment::beforeReply);
    CHECK(contains(messageOf<ConnectionLost>([&] { borrowed.query("SELECT 'strike'"); }),
                   "the link was lost"));
    CHECK(statusOf(counter.db, "a").failures == 0);
  });
}

TEST_CASE("a lock wait and a long query are not taken for a lost link") {
  onAllServersAtOnce([](const DatabaseServer& server) {
    LinkedCounter counter{server, "contended"};
    std::jthread waiter;
    counter.db.write([&](Connection& c) {
      counter.increment(c);
      waiter = std::jthread{
          [&] { counter.db.write([&](Connection& other) { counter.increment(other); }); }};
      c.query(isPostgres(server.kind()) ? "SELECT pg_sleep(2.5)" : "SELECT SLEEP(2.5)");
    });
    waiter.join();
    CHECK(counter.value() == "2");
    CHECK(counter.db.status().writeRetries == 0);
  });
}

TEST_CASE("work behind a busy PgBouncer is not cut, but it is when the pooler stops") {
  PgBouncer pooler{sharedServer(ServerKind::postgres), 1};
  Config config = configOf({nodeAt("a", pooler.url())});
  config.pool.statementCacheSize = 0;
  config.health.downAfter = 2s;
  HighAvailableDataSource db{config};
  int runs = 0;
  db.write([&](Connection& c) {
    ++runs;
    c.query("SELECT pg_sleep(3)");
  });
  CHECK(runs == 1);
  CHECK(raised(db, EventKind::nodeSuspect));
  CHECK(statusOf(db, "a").failures == 0);

  Connection connection = db.getConnection({.access = Access::read});
  pooler.process().signal(SIGSTOP);
  CHECK_THROWS_AS(connection.query("SELECT 1"), ConnectionLost);
  pooler.process().signal(SIGCONT);
}

}  // namespace
}  // namespace hads::test
