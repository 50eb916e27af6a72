#include "integration/sick/twins.hpp"

namespace hads::test {
namespace {

using namespace std::chrono_literals;

constexpr int kForGood = 600;

std::string stuckOnA(Connection& c) {
  return c.queryOne<std::string>(Twins::kSlowOn, "a", kForGood);
}

TEST_CASE_FIXTURE(Twins, "when a hedge wins on the first statement, the work goes on at its node") {
  struct Recorder final : Filter {
    void onBorrow(std::string_view, const std::source_location&) override { ++lent; }
    void onReturn(std::string_view) override { --lent; }
    void beforeExecute(const StatementInfo&) override { ++started; }
    void afterExecute(const StatementInfo&, const Outcome& outcome) override {
      succeeded += outcome.error ? 0 : 1;
    }
    std::atomic<int> lent{0};
    std::atomic<int> started{0};
    std::atomic<int> succeeded{0};
  };
  const auto recorder = std::make_shared<Recorder>();
  config.hooks.filters = {recorder};
  HighAvailableDataSource db{config};
  awaitPools(db);
  int runs = 0;
  db.read([&](Connection& c) {
    ++runs;
    Statement prepared = c.prepare(kSlowOn);
    CHECK(prepared.queryOne<std::string>("a", kForGood) == "b");
    CHECK(prepared.queryOne<std::string>("nobody", 0) == "b");
    CHECK(nodeOf(c) == "b");
  });
  CHECK(runs == 1);
  CHECK(db.status().hedgesWon == 1);
  CHECK(recorder->started == 3);
  CHECK(recorder->succeeded == 3);
  CHECK(recorder->lent == 0);
  // The loser is given a while to finish, and is then stopped.
  CHECK(eventually([&] { return sleepers() == 0; }));
}

TEST_CASE_FIXTURE(Twins, "a hedge carries the statement's lists and arrays") {
  HighAvailableDataSource db{config};
  awaitPools(db);
  const std::string sql = kSlowOn + std::string{" WHERE 2 IN (?) AND 3 = ANY(?)"};
  CHECK(db.read([&](Connection& c) {
    return c.queryOne<std::string>(sql, "a", kForGood, List{std::vector{1, 2}}, std::vector{3});
  }) == "b");
}

TEST_CASE_FIXTURE(Twins, "when it wins on a later statement, the work runs again, on one node") {
  HighAvailableDataSource db{config};
  awaitPools(db);
  std::string seen;
  db.read([&](Connection& c) {
    seen += c.queryOne<std::string>("SELECT current_setting('application_name')");
    seen += stuckOnA(c);
  });
  CHECK(seen == "abb");
}

TEST_CASE_FIXTURE(Twins,
                  "a statement that is slow everywhere is not cut, and then is no longer hedged") {
  HighAvailableDataSource db{config};
  awaitPools(db);
  int runs = 0;
  const auto slow = [&](Connection& c) {
    ++runs;
    return c.queryOne<std::string>(kSlowOn, "%", 1.2);
  };
  CHECK(db.read(slow) == "a");
  CHECK(db.read(slow) == "a");
  CHECK(runs == 2);
  CHECK(db.status().hedges <= 1);
  CHECK(db.status().hedgesWon == 0);
  CHECK(statusOf(db, "a").pool.closed.broken + statusOf(db, "b").pool.closed.broken == 0);
}

TEST_CASE_FIXTURE(Twins, "a statement stays on its node if it must") {
  Options options;
  std::string before = "SELECT 1";
  SUBCASE("by the setting") { config.health.hedging = false; }
  SUBCASE("by the option") { options.hedge = false; }
  SUBCASE("by its target") { options.target = "a"; }
  SUBCASE("in a transaction") { options.isolation = Isolation::repeatableRead; }
  SUBCASE("on a changed session") { before = "SET timezone = 'Asia/Tokyo'"; }
  config.health.suspectAfter = 400ms;
  HighAvailableDataSource db{config};
  awaitPools(db);
  db.read(
      [&](Connection& c) {
        c.execute(before);
        c.query(kSlowOn, "a", 0.3);
      },
      options);
  CHECK(db.status().hedges == 0);
}

TEST_CASE_FIXTURE(Twins, "when a hedge fails, one more node is tried") {
  config.nodes.push_back(twin("c"));
  HighAvailableDataSource db{config};
  REQUIRE(db.awaitProbes(kPatience));
  const std::string failingOnB =
      kSlowOn +
      std::string{" WHERE 1 / (ascii(current_setting('application_name')) - ascii('b')) <> 0"};
  CHECK(db.read([&](Connection& c) {
    return c.queryOne<std::string>(failingOnB, "a", kForGood);
  }) == "c");
}

TEST_CASE_FIXTURE(Twins, "a read whose BEGIN is late starts on another node") {
  Relay relay{server.port()};
  config.nodes[0].url = server.url(relay.port());
  config.health.suspectAfter = 800ms;
  HighAvailableDataSource db{config};
  awaitPools(db);
  relay.onClientSends("repeatable read", Relay::Fault::stall, Relay::Moment::beforeForwarding);
  CHECK(db.read(nodeOf, {.isolation = Isolation::repeatableRead}) == "b");
  CHECK(relay.triggered());
}

TEST_CASE_FIXTURE(Twins,
                  "a node on which statements time out becomes an outlier without any hedge") {
  config.health.suspectAfter = 400ms;
  config.health.hedging = false;
  HighAvailableDataSource db{config};
  awaitPools(db);
  CHECK(eventually([&] {
    for (int i = 0; i < 8; ++i) db.read(stuckOnA, {.target = "b"});
    messageOf<Error>([&] { db.read(stuckOnA, {.timeout = 200ms}); });
    return raised(db, EventKind::nodeOutlier, "a: outlier");
  }));
  db.close();
  CHECK(eventually([&] { return sleepers() == 0; }));
}

TEST_CASE_FIXTURE(Twins,
                  "reads that are stuck in transactions leave a node once it is an outlier") {
  config.health.suspectAfter = 400ms;
  HighAvailableDataSource db{config};
  awaitPools(db);
  const Options inTransaction{.timeout = kPatience, .isolation = Isolation::repeatableRead};
  std::vector<std::jthread> readers;
  CHECK(eventually([&] {
    for (int i = 0; i < 8; ++i) db.read(stuckOnA, {.target = "b"});
    // A reader may start on b, if a is slow to connect or to begin.
    if (statusOf(db, "a").pool.active < 8) {
      readers.emplace_back([&] { CHECK(db.read(stuckOnA, inTransaction) == "b"); });
    }
    return raised(db, EventKind::nodeOutlier, "a: outlier");
  }));
  readers.clear();
  CHECK(eventually([&] { return sleepers() == 0; }));
}

TEST_CASE_FIXTURE(Twins, "a data source can be destroyed while the loser of a hedge is running") {
  {
    HighAvailableDataSource db{config};
    awaitPools(db);
    CHECK(db.read(stuckOnA) == "b");
  }
  CHECK(eventually([&] { return sleepers() == 0; }));
}

TEST_CASE_FIXTURE(Twins,
                  "a slow node is left by borrowed connections too, and gets another chance") {
  config.health.suspectAfter = 400ms;
  HighAvailableDataSource db{config};
  awaitPools(db);
  const auto borrowAndRead = [&](const Options& options) {
    return db.getConnection(options).queryOne<std::string>(kSlowOn, "a", 0.2);
  };
  CHECK(eventually([&] {
    for (int i = 0; i < 10; ++i) borrowAndRead({.target = "b"});
    borrowAndRead({});
    return statusOf(db, "a").outlier;
  }));
  CHECK(raised(db, EventKind::nodeOutlier, "a: outlier: a statement that takes"));
  CHECK(eventually([&] { return raised(db, EventKind::nodeUp, "another chance"); }));
}

}  // namespace
}  // namespace hads::test
