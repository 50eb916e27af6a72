#include <doctest/doctest.h>

#include <future>
#include <set>
#include <utility>

#include "calls/write_token.hpp"
#include "clusters/mysql/drill.hpp"
#include "support/janitor.hpp"

namespace hads::test {
namespace {

using namespace std::chrono_literals;

/// Each test leaves it whole.
GaleraCluster& galera() {
  janitor::scratchDir();  // Made before the cluster, so that it is still there when that ends.
  static GaleraCluster cluster;
  return cluster;
}

/// A busy machine must not pass for a silent member, which would move the writes.
Config steadyGalera(bool multiPrimary = false) {
  Config config = patientConfigOf(
      {nodeAt("db1", galera()[0]), nodeAt("db2", galera()[1]), nodeAt("db3", galera()[2])});
  config.health.probeInterval = 100ms;
  config.multiPrimary = multiPrimary;
  return config;
}

/// A table with one number, which every member has when this returns.
class GaleraCounter {
 public:
  explicit GaleraCounter(std::string table) : table_{std::move(table)} {
    galera()[0].sql("CREATE TABLE " + table_ + " (id INT PRIMARY KEY, n INT); INSERT INTO " +
                    table_ + " VALUES (1, 0)");
    for (int member = 0; member < SyncGroup::kMembers; ++member) REQUIRE(on(member) == 0);
  }

  /// Gives the node's name.
  std::string add(Connection& c) const {
    c.execute("UPDATE " + table_ + " SET n = n + 1");
    return std::string{c.nodeName()};
  }
  auto adding() const {
    return [this](Connection& c) { return add(c); };
  }
  auto reading() const {
    return [this](Connection& c) { return c.queryOne<int>("SELECT n FROM " + table_); };
  }
  int on(int member) const {
    return std::stoi(galera()[member].value("SET wsrep_sync_wait = 1; SELECT n FROM " + table_));
  }

 private:
  std::string table_;
};

std::set<std::string> readersOf(HighAvailableDataSource& db) {
  std::set<std::string> names;
  for (int i = 0; i < 30; ++i) names.insert(db.read(nodeOf));
  return names;
}

/// Waits for a session that meets the condition, and gives its id.
std::string sessionOn(const MysqlServer& server, const std::string& condition) {
  const std::string query = "SELECT id FROM information_schema.processlist WHERE " + condition;
  Rows rows;
  CHECK(eventually([&] { return !(rows = server.sql(query)).empty(); }));
  return rows.empty() ? "0" : rows[0][0];
}

TEST_CASE("Galera's writes go to one member, whatever order a process lists them in") {
  const GaleraCounter counter{"chosen"};
  Config config = steadyGalera();
  HighAvailableDataSource db{config};
  std::ranges::reverse(config.nodes);
  HighAvailableDataSource other{config};
  REQUIRE((db.awaitProbes(kPatience) && other.awaitProbes(kPatience)));
  const std::string writer = db.write(counter.adding());
  for (int i = 0; i < 10; ++i) CHECK(other.write(counter.adding()) == writer);
  CHECK(db.status().primary == writer);
  CHECK(db.status().failovers == 0);
  CHECK(std::ranges::count(db.status().nodes, Role::primary, &NodeStatus::role) == 1);

  db.drain(writer);
  CHECK(db.write(counter.adding()) != writer);
}

TEST_CASE("multiPrimary spreads Galera's writes, and every token read sees its write") {
  const GaleraCounter counter{"spread"};
  HighAvailableDataSource db{steadyGalera(true)};
  REQUIRE(db.awaitProbes(kPatience));
  std::set<std::string> writers;
  for (int written = 1; written <= 200; ++written) {
    WriteToken token;
    writers.insert(db.write(counter.adding(), {.token = &token}));
    REQUIRE(db.read(counter.reading(), {.after = &token}) == written);
  }
  CHECK(writers.size() == SyncGroup::kMembers);
  CHECK(db.status().primary == "db1, db2, db3");
  CHECK(db.status().failovers == 0);
}

TEST_CASE("a token with a bare GTID or no position sees its write on Galera") {
  const GaleraCounter counter{"older"};
  HighAvailableDataSource db{steadyGalera(true)};
  for (int written = 1; written <= 60; ++written) {
    const std::string gtid = galera()[1].value("UPDATE older SET n = n + 1; SELECT @@last_gtid");
    const WriteToken token = detail::tokenFor(written % 2 == 0 ? gtid : "");
    REQUIRE(db.read(counter.reading(), {.after = &token}) == written);
  }
}

TEST_CASE("a desynced Galera member serves only when no other can") {
  const GaleraCounter counter{"desynced"};
  HighAvailableDataSource db{steadyGalera()};
  REQUIRE(db.awaitProbes(kPatience));
  const int member = writerOf(db);
  const std::string name = SyncGroup::nameOf(member);
  galera()[member].sql("SET GLOBAL wsrep_desync = ON");
  REQUIRE(isSetAside(db, member, "Desynced"));
  CHECK_FALSE(readersOf(db).contains(name));
  CHECK(db.write(counter.adding()) != name);

  for (const int other : {(member + 1) % 3, (member + 2) % 3}) {
    galera()[other].sql("SET GLOBAL wsrep_reject_queries = ALL");
    REQUIRE(isSetAside(db, other, "rejects queries"));
  }
  CHECK(readersOf(db) == std::set{name});
  CHECK(db.write(counter.adding()) == name);

  galera()[member].sql("SET GLOBAL wsrep_desync = OFF");
  for (int each = 0; each < SyncGroup::kMembers; ++each) {
    galera()[each].sql("SET GLOBAL wsrep_reject_queries = NONE");
    CHECK(becomes(db, SyncGroup::nameOf(each), NodeState::up));
  }
}

TEST_CASE("error 1047 moves a read, a write and a COMMIT, without the commit table") {
  const GaleraCounter counter{"moved"};
  Config config = steadyGalera();
  config.health.probeInterval = 1min;
  std::string rejecting;
  const auto rejectOnce = [&](Connection& c) {
    if (!rejecting.empty()) return;
    rejecting = c.nodeName();
    galera()[rejecting.back() - '1'].sql("SET GLOBAL wsrep_reject_queries = ALL");
  };
  const auto checkMoved = [&](const auto& call) {
    HighAvailableDataSource db{config};
    REQUIRE(db.awaitProbes(kPatience));
    const std::string served = call(db);
    CHECK(served != rejecting);
    CHECK(raised(db, EventKind::retry, "WSREP has not yet prepared"));
    galera()[std::exchange(rejecting, {}).back() - '1'].sql(
        "SET GLOBAL wsrep_reject_queries = NONE");
  };
  checkMoved([&](HighAvailableDataSource& db) {
    return db.read([&](Connection& c) {
      rejectOnce(c);
      counter.reading()(c);
      return std::string{c.nodeName()};
    });
  });
  for (const bool atCommit : {false, true}) {
    checkMoved([&](HighAvailableDataSource& db) {
      return db.write([&](Connection& c) {
        if (!atCommit) rejectOnce(c);
        std::string node = counter.add(c);
        rejectOnce(c);
        return node;
      });
    });
  }
  CHECK(counter.on(0) == 2);
}

TEST_CASE("a lost COMMIT is settled on a Galera member that has yet to apply it") {
  for (const bool applied : {true, false}) {
    CAPTURE(applied);
    const GaleraCounter counter{applied ? "arrived" : "astray"};
    Config config = steadyGalera(true);
    Relay relay{galera()[0].port()};
    config.nodes = {nodeAt("near", galera()[0], relay), nodeAt("far", galera()[1])};
    config.nodes[1].priority = 1;
    config.commitTable = "settled_commits";
    HighAvailableDataSource db{config};
    REQUIRE(db.awaitProbes(kPatience));
    REQUIRE(db.write(counter.adding()) == "near");

    // A backup lock holds up the far member's applier and the marker's insert, which then race.
    const MysqlServer& far = galera()[1];
    auto backup = std::async(std::launch::async,
                             [&] { far.sql("FLUSH TABLES WITH READ LOCK; DO SLEEP(100)"); });
    const std::string holder = sessionOn(far, "info = 'DO SLEEP(100)'");
    auto release = std::async(std::launch::async, [&] {
      sessionOn(far, "user = 'app' AND state LIKE 'Waiting for%lock'");
      far.sql("KILL QUERY " + holder);
    });
    int runs = 0;
    db.write([&](Connection& c) {
      counter.add(c);
      if (++runs > 1) return;
      // The first link is the probe's. Without it the near member counts as down.
      relay.refuse();
      relay.cut(0);
      relay.onClientSends("COMMIT", Relay::Fault::cut,
                          applied ? Relay::Moment::beforeReply : Relay::Moment::beforeForwarding);
    });
    release.get();
    backup.wait();
    CHECK(runs == (applied ? 1 : 2));
    CHECK(counter.on(2) == 2);
  }
}

TEST_CASE("work with a nested write does not run again after Galera has settled its lost COMMIT") {
  const GaleraCounter outer{"outer_runs"};
  const GaleraCounter nested{"nested_runs"};
  Config config = steadyGalera();
  Relay relay{galera()[0].port()};
  config.nodes = {nodeAt("near", galera()[0], relay)};
  config.commitTable = "settled_commits";
  HighAvailableDataSource db{config};
  const auto work = [&](Connection& c) {
    outer.add(c);
    db.write(nested.adding());
    relay.onClientSends("COMMIT", Relay::Fault::cut, Relay::Moment::beforeForwarding);
  };
  CHECK(contains(messageOf<OutcomeUnknown>([&] { db.write(work); }), "was not applied"));
  CHECK(outer.on(2) == 0);
  CHECK(nested.on(2) == 1);
}

TEST_CASE("no call fails while Galera members are killed, cut off and stopped, and rejoin") {
  using Fault = Drill::Fault;
  Config spreading = recipeFor(galera(), "galera");
  spreading.multiPrimary = true;
  Drill drill{galera(), {recipeFor(galera(), "galera"), spreading}};
  for (const Fault fault : {Fault::kill, Fault::cutOff, Fault::stop}) {
    for (const int offset : {0, 1}) {
      const int member = (writerOf(drill.db()) + offset) % SyncGroup::kMembers;
      INFO("fault ", static_cast<int>(fault), " on ",
           offset == 0 ? "the writer" : "another member");
      drill.strike(fault, member);
      if (fault == Fault::cutOff) CHECK(isSetAside(drill.db(), member, "primary component"));
      drill.heal(member);
    }
  }
  drill.finish();
}

}  // namespace
}  // namespace hads::test
