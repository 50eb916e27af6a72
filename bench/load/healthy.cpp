// What the defences against sick nodes cost a cluster that has none.

#include <fmt/format.h>

#include <random>

#include "common/report.hpp"
#include "load/callers.hpp"
#include "load/sick.hpp"

namespace hads::bench {
namespace {

/// Each statement has it as a parameter, so the relays see it every time that one is sent.
constexpr const char* kCountedMark = "a counted statement";

using Work = std::function<void(Connection&)>;

std::string markedQuery(const std::string& expression) {
  return "SELECT " + expression + " FROM items WHERE note <> ?";
}

struct Traffic {
  int threads;
  Duration length;
};

/// Gives the tally once every call has ended.
Tally readFor(HighAvailableDataSource& db, const Traffic& traffic,
              const std::function<Work()>& nextWork) {
  Callers callers{traffic.threads, 0ms, [&] {
                    db.read(nextWork());
                    return std::string{"any"};
                  }};
  std::this_thread::sleep_for(traffic.length);
  callers.stop();
  return callers.take();
}

struct HealthyRun {
  std::string name;
  PoolConfig pool{};
  Traffic warmUp;
  Traffic counted;
  double mostExtra;
};

void countExtraStatements(test::ReplicaSet& cluster, const HealthyRun& run,
                          const std::function<Work()>& nextWork) {
  const std::array relays{&cluster.toPrimary, &cluster.toSick, &cluster.toSound};
  const WatchedSource source{cluster.nodes(), run.pool};
  readFor(*source.db, run.warmUp, nextWork);
  for (test::Relay* relay : relays) relay->startCounting(kCountedMark);
  const Tally tally = readFor(*source.db, run.counted, nextWork);
  double sent = 0;
  for (const test::Relay* relay : relays) sent += relay->counted();
  require(sent >= tally.served, "the relays to see every statement");

  const double calls = tally.served + tally.failed;
  limit(fmt::format("{}: extra statements, in {} reads", run.name, calls), sent / calls - 1,
        run.mostExtra, kPercent);
  limit(run.name + ": outlier events", source.outliers, 0, kCount);
  limit(run.name + ": failed reads", tally.failed, 0, kCount);
}

/// True for one call in ten, at random.
bool nextIsSlow() {
  static std::atomic<unsigned> threads{0};
  thread_local std::mt19937 random{++threads};
  return random() % 10 == 0;
}

}  // namespace

void benchMixedStatements(test::ReplicaSet& cluster) {
  const auto sleeping = [&](std::string_view seconds) {
    return markedQuery(sqlSleep(cluster.primary->kind(), seconds));
  };
  HealthyRun run{
      .name = "1 and 200 ms, two texts", .warmUp = {8, 1s}, .counted = {8, 5s}, .mostExtra = 0.02};
  countExtraStatements(cluster, run, [&]() -> Work {
    return [sql = sleeping(nextIsSlow() ? "0.2" : "0.001")](Connection& connection) {
      connection.query(sql, kCountedMark);
    };
  });
  run.name = "1 and 200 ms, one text";
  countExtraStatements(cluster, run, [&]() -> Work {
    return [sql = sleeping("?"), seconds = nextIsSlow() ? 0.2 : 0.001](Connection& connection) {
      connection.query(sql, seconds, kCountedMark);
    };
  });
}

void benchBusyProcessors(const Plan& plan, test::ReplicaSet& cluster) {
  const int threads = plan.scaled(48);
  const std::string sql =
      markedQuery(test::isPostgres(cluster.primary->kind())
                      ? "(SELECT count(*) FROM (SELECT generate_series(1, 300000)) AS numbers)"
                      : "benchmark(30000, md5(note))");
  // The pools have room for all queries and for repeats. One thread warms up, so that hads has
  // seen the statement run quickly before the processors fill.
  const HealthyRun run{.name = fmt::format("{} CPU-bound queries", threads),
                       .pool = {.maxActive = 32},
                       .warmUp = {1, 1500ms},
                       .counted = {threads, 6s},
                       .mostExtra = 0.1};
  countExtraStatements(cluster, run, [&]() -> Work {
    return [&](Connection& connection) { connection.query(sql, kCountedMark); };
  });
}

int runsOfLongQuery(const test::ReplicaSet& cluster) {
  const WatchedSource source{{test::nodeAt("primary", *cluster.primary),
                              test::nodeAt("one", *cluster.sick),
                              test::nodeAt("other", *cluster.sound)}};
  const std::string sql = "SELECT " + sqlSleep(cluster.primary->kind(), "?");
  int runs = 0;
  const auto sleepFor = [&](double seconds) {
    runs = 0;
    source.db->read([&](Connection& connection) {
      ++runs;
      connection.query(sql, seconds);
    });
  };
  try {
    // The same text has always been quick before, which is the hardest case.
    for (int i = 0; i < 100; ++i) sleepFor(0.001);
    const Clock::time_point started = Clock::now();
    sleepFor(30);
    // MySQL's sleep() ends without an error when it is cancelled.
    return Clock::now() - started >= 30s ? runs : 0;
  } catch (const Error& error) {
    fmt::print(stderr, "the long query failed: {}\n", error.what());
    return 0;
  }
}

}  // namespace hads::bench
