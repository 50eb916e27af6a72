#include <doctest/doctest.h>

#include <chrono>
#include <string>

#include "integration/support/side_by_side.hpp"
#include "support/replica_set.hpp"

namespace hads::test {
namespace {

int readItem(Connection& connection) {
  return connection.queryOne<int>("SELECT n FROM items WHERE id = 1");
}

void checkSickness(ReplicaSet& set, HighAvailableDataSource& db, Sickness sickness) {
  // Borrowed connections, since a `read` would hide the sickness.
  PooledDataSource sick{set.nodes()[1], {.connectTimeout = kPatience}, {.log = nullptr}};
  Connection victim = sick.getConnection();
  Connection bystander = db.getConnection({.target = "sound"});
  readItem(victim);

  set.sickness.inflict(sickness);
  set.primary->sql("UPDATE items SET note = 'written meanwhile'");
  CHECK(readItem(bystander) == 1);
  if (sickness == Sickness::queriesFail) {
    CHECK_THROWS_AS(readItem(victim), SqlError);
  } else {
    victim.setTimeout(std::chrono::milliseconds{80});
    CHECK_THROWS_AS(readItem(victim), Timeout);
  }

  set.sickness.heal();
  set.sick->catchUpWith(*set.primary);
  Connection healed = sick.getConnection();
  CHECK(readItem(healed) == 1);
}

}  // namespace

TEST_CASE("each sickness strikes one replica only, and heals") {
  onAllKindsAtOnce([](ServerKind kind) {
    ReplicaSet set{kind};
    HighAvailableDataSource db{patientConfigOf(set.nodes())};
    for (const Sickness sickness : kSicknesses) {
      INFO(std::string{describe(sickness)});
      checkSickness(set, db, sickness);
    }
  });
}

TEST_CASE("the probe's connection is spared when pooled links are lost") {
  for (const ServerKind kind : serverKinds()) {
    INFO(kindName(kind));
    const DatabaseServer& server = sharedServer(kind);
    Relay relay{server.port()};
    spareProbes(relay, kind);
    HighAvailableDataSource db{patientConfigOf({nodeAt("a", server, relay)})};
    REQUIRE(becomes(db, "a", NodeState::up));
    Connection pooled = db.getConnection();
    relay.inflictOnExisting(Relay::Fault::cut);
    CHECK(relay.open() >= 1);
    CHECK_THROWS_AS(pooled.query("SELECT 1"), ConnectionLost);
  }
}

}  // namespace hads::test
