#include <doctest/doctest.h>

#include "drivers/postgresql/position.hpp"
#include "integration/postgresql/client.hpp"
#include "support/relay.hpp"

namespace hads::test {
namespace {

using detail::pg::Position;

ServerStatus statusOf(Client& client) { return client->probe(client.waiter()); }

std::string tokenOfWrite(Client& client) {
  client.query("INSERT INTO t VALUES (1)");
  return client->commitPosition(client.waiter());
}

Reach reachOf(Client& client, const std::string& wanted) {
  return postgresDriver().compare(statusOf(client).position, wanted);
}

std::uint64_t lsnOf(const std::string& text) {
  return Position::parse(text).value_or(Position{}).lsn;
}

void checkRoles(Client& primary, Client& standby) {
  const ServerStatus first = statusOf(primary);
  const ServerStatus second = statusOf(standby);
  CHECK(first.writable);
  CHECK_FALSE(second.writable);
  CHECK(first.epoch == 1);
  CHECK_FALSE(first.cluster.empty());
  CHECK(first.cluster == second.cluster);
  CHECK(first.identity != second.identity);
}

void checkTokens(Client& primary, Client& standby, DatabaseServer& replica) {
  for (const std::string mode : {"on", "off"}) {
    INFO(mode);
    replica.pauseReplay();
    primary->begin({}, primary.waiter());
    if (mode == "off") primary.query("SET LOCAL synchronous_commit = off");
    const std::string count =
        primary.value("INSERT INTO t VALUES (1) RETURNING (SELECT count(*) + 1 FROM t)");
    primary->commit(primary.waiter());
    const std::string token = primary->commitPosition(primary.waiter());
    CHECK(reachOf(standby, token) == Reach::behind);
    replica.resumeReplay();
    REQUIRE(eventually([&] { return reachOf(standby, token) == Reach::reached; }));
    CHECK(standby.value("SELECT count(*) FROM t") == count);
  }
}

TEST_CASE("positions follow a write to the standby, and through a promotion") {
  for (const ServerKind kind : postgresKinds()) {
    INFO(kindName(kind));
    const auto server = startServer(kind);
    server->sqlAsUser("CREATE TABLE t (a int)");
    Relay link{server->port()};
    const auto replica = server->startReplica({}, link.port());
    Client primary{server->url()};
    Client standby{replica->url()};
    checkRoles(primary, standby);
    CHECK(standby->commitPosition(standby.waiter()).empty());
    checkTokens(primary, standby, *replica);

    const std::string kept = tokenOfWrite(primary);
    REQUIRE(eventually([&] { return reachOf(standby, kept) == Reach::reached; }));
    link.refuse();
    link.cutAll();
    const std::string dropped = tokenOfWrite(primary);
    replica->promote();

    const ServerStatus promoted = statusOf(standby);
    CHECK(promoted.writable);
    CHECK(promoted.epoch == 2);
    CHECK(statusOf(primary).epoch == 1);
    standby.query("INSERT INTO t SELECT generate_series(1, 1000)");
    const std::string later = tokenOfWrite(standby);
    REQUIRE(lsnOf(later) > lsnOf(dropped));
    CHECK(reachOf(standby, kept) == Reach::reached);
    CHECK(reachOf(standby, dropped) == Reach::lost);
    CHECK(reachOf(standby, later) == Reach::reached);
    primary.query("INSERT INTO t SELECT generate_series(1, 3000)");
    CHECK(reachOf(primary, later) == Reach::behind);

    // A crash makes it replay its own log, whose end is no fork.
    replica->crash();
    replica->start();
    Client restarted{replica->url()};
    CHECK(statusOf(restarted).identity != promoted.identity);
    CHECK(reachOf(restarted, dropped) == Reach::probablyReached);
    CHECK(reachOf(restarted, later) == Reach::reached);
  }
}

TEST_CASE("two addresses of a server give one identity, and two clusters share nothing") {
  onEachPostgres([](DatabaseServer& server) {
    const Relay relay{server.port()};
    Client direct{server.url()};
    Client relayed{server.url(relay.port()) + "?options=-cTimeZone%3DAsia/Tokyo"};
    Client stranger{sharedServer(ServerKind::postgres).url()};
    CHECK(statusOf(direct).identity == statusOf(relayed).identity);
    CHECK(statusOf(direct).cluster != statusOf(stranger).cluster);
    CHECK(reachOf(direct, statusOf(stranger).position) == Reach::behind);
    CHECK(reachOf(stranger, statusOf(direct).position) == Reach::behind);
  });
}

TEST_CASE("a token never points into the header of a new log file") {
  onEachPostgres([](DatabaseServer& server) {
    Client client{server.url() + "?options=-csynchronous_commit%3Doff"};
    // The server may log something of its own in between.
    CHECK(eventually([&] {
      server.sql("SELECT pg_switch_wal()");
      return lsnOf(client->commitPosition(client.waiter())) % (std::uint64_t{1} << 20) == 0;
    }));
  });
}

TEST_CASE("a comparison claims no more than the positions show") {
  struct Example {
    const char* server;
    const char* wanted;
    Reach reach;
  };
  for (const Example& example : std::initializer_list<Example>{
           {"s-a-1-500-0", "c-a-2-400-300", Reach::probablyReached},
           {"s-a-2-500-0", "c-a-1-400-0", Reach::probablyReached},
           {"s-a-1-1f00-0", "p-a-1-2000-0", Reach::probablyReached},
           {"s-a-1-1f00-0", "c-a-1-2000-0", Reach::behind},
           {"s-a-1-1f00-0", "p-a-1-8000-0", Reach::behind},
           {"p-a-1-300-0", "c-a-1-400-0", Reach::behind},
           {"p-a-2-900-300", "c-a-2-400-200", Reach::lost},
           {"p-a-2-300-0", "c-a-1-400-0", Reach::lost},
           {"p-a-3-900-800", "c-a-1-400-0", Reach::probablyReached},
           {"p-a-1-900-0", "", Reach::behind},
           {"p-a-1-900-0", "c-a-1-1", Reach::behind},
           {"p-a-1-900-0", "c-a-1-1-0-0", Reach::behind},
           {"p-a-1-900-0", "c-a-1-fffffffffffffffff-0", Reach::behind},
       }) {
    INFO(std::string{example.server}, " against ", std::string{example.wanted});
    CHECK(postgresDriver().compare(example.server, example.wanted) == example.reach);
  }
}

}  // namespace
}  // namespace hads::test
