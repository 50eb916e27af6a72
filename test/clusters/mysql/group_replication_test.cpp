#include <doctest/doctest.h>

#include "clusters/mysql/drill.hpp"
#include "support/janitor.hpp"

namespace hads::test {
namespace {

/// Each test leaves it whole.
ReplicationGroup& replicationGroup() {
  janitor::scratchDir();  // Made before the group, so that it is still there when that ends.
  static ReplicationGroup group;
  return group;
}

Config groupRecipe() { return recipeFor(replicationGroup(), "group-replication"); }

TEST_CASE("a COMMIT that Group Replication refuses with 3100 runs again") {
  Config config = groupRecipe();
  config.commitTable.clear();
  config.health.suspectAfter = config.health.downAfter = kPatience;
  HighAvailableDataSource db{config};
  const MysqlServer& writer = replicationGroup()[writerOf(db)];
  writer.sql("CREATE TABLE refused (run INT PRIMARY KEY, filler TEXT)");
  // The group refuses a transaction over its size limit as it does one from a member that left.
  int runs = 0;
  db.write([&](Connection& c) {
    writer.sql(std::string{"SET GLOBAL group_replication_transaction_size_limit = "} +
               (++runs == 1 ? "1000" : "DEFAULT"));
    c.execute("INSERT INTO refused VALUES (?, repeat('x', 2000))", runs);
  });
  CHECK(raised(db, EventKind::retry, "before_commit"));
  CHECK(writer.sql("SELECT run FROM refused") == Rows{{"2"}});
}

TEST_CASE("no call fails while a group's members are killed, cut off and stopped, and rejoin") {
  using Fault = Drill::Fault;
  ReplicationGroup& group = replicationGroup();
  Drill drill{group, {groupRecipe()}};
  for (const Fault fault : {Fault::kill, Fault::cutOff, Fault::stop}) {
    INFO("fault ", static_cast<int>(fault), " on the writer");
    const int member = writerOf(drill.db());
    drill.strike(fault, member);
    drill.heal(member);
  }
  for (const Fault fault : {Fault::cutOff, Fault::stop}) {
    INFO("fault ", static_cast<int>(fault), " on a secondary");
    const int member = (writerOf(drill.db()) + 1) % SyncGroup::kMembers;
    drill.strike(fault, member);
    drill.heal(member);
  }

  const int secondary = (writerOf(drill.db()) + 1) % SyncGroup::kMembers;
  drill.strike(Fault::kill, secondary);
  // It is now OFFLINE, stale and writable.
  group[secondary].start();
  REQUIRE(isSetAside(drill.db(), secondary, "not ONLINE"));
  for (int i = 0; i < 30; ++i) CHECK(drill.db().read(nodeOf) != SyncGroup::nameOf(secondary));
  drill.heal(secondary);
  drill.finish();
}

// It comes last, because it leaves the group without a majority.
TEST_CASE("a group's member in a minority gets no work") {
  ReplicationGroup& group = replicationGroup();
  HighAvailableDataSource db{groupRecipe()};
  const int writer = writerOf(db);
  for (const int offset : {1, 2}) group[(writer + offset) % SyncGroup::kMembers].freeze();
  for (const int offset : {1, 2}) group[(writer + offset) % SyncGroup::kMembers].crash();
  REQUIRE(isSetAside(db, writer, "minority"));
  const Options brief{.timeout = std::chrono::milliseconds{300}};
  CHECK(contains(messageOf<Unavailable>([&] { db.read(nodeOf, brief); }), "minority"));
  CHECK(contains(messageOf<Unavailable>([&] { db.write(nodeOf, brief); }), "minority"));
}

}  // namespace
}  // namespace hads::test
