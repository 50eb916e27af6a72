// Many nodes, many threads, and nothing to do.

#include <fmt/format.h>

#include <algorithm>
#include <mutex>
#include <thread>

#include "common/report.hpp"
#include "common/setup.hpp"
#include "hads/node_listener.hpp"
#include "peers.hpp"
#include "sections.hpp"

namespace hads::bench {
namespace {

/// Gives its nodes to the data source, and notes how long that took to apply them.
class TimedList final : public NodeListener {
 public:
  explicit TimedList(std::vector<NodeConfig> nodes) : nodes_{std::move(nodes)} {}

  void start(PoolUpdater& updater) override {
    taken_ = timeOnce([&] { updater.replaceAll(nodes_); });
  }
  void stop() noexcept override {}

  double timePerNode() const { return taken_ / static_cast<double>(nodes_.size()); }

 private:
  std::vector<NodeConfig> nodes_;
  double taken_ = 0;
};

Round applyRound(const std::vector<NodeConfig>& nodes) {
  return [&nodes] {
    const auto list = std::make_shared<TimedList>(nodes);
    open({.listener = list});
    return list->timePerNode();
  };
}

Round startRound(const std::vector<NodeConfig>& nodes) {
  return [&nodes] {
    const double before = processTime();
    const auto db = open({.nodes = nodes});
    return (processTime() - before) / static_cast<double>(nodes.size());
  };
}

/// Once each node has a connection.
Round warmBorrowRound(HighAvailableDataSource& db) {
  for (const NodeStatus& node : db.status().nodes) db.getConnection({.target = node.name});
  return cycles(1, 100ms, [&db] { db.getConnection(); });
}

/// The most threads seen in two probe intervals, after the start-up's have had time to end.
std::size_t settledThreadCount() {
  std::this_thread::sleep_for(5s);
  std::size_t most = 0;
  for (int i = 0; i < 100; ++i) {
    most = std::max(most, test::threadCount());
    std::this_thread::sleep_for(20ms);
  }
  return most;
}

/// As `Hikari::crowd`.
Waits crowd(DataSource& db, int threads, Duration length) {
  std::mutex mutex;
  std::vector<double> waits;
  double timeouts = 0;
  timeBatches(threads, length, [&] {
    const Clock::time_point asked = Clock::now();
    try {
      const Connection held = db.getConnection();
      const Duration waited = Clock::now() - asked;
      std::this_thread::sleep_for(1ms);
      const std::scoped_lock lock{mutex};
      waits.push_back(nanoseconds(waited));
    } catch (const Unavailable&) {
      const std::scoped_lock lock{mutex};
      ++timeouts;
    }
  });
  return {median(waits), percentile(waits, 0.999), percentile(waits, 1), timeouts};
}

double medianOf(const std::vector<Waits>& rounds, double Waits::* figure) {
  std::vector<double> figures;
  figures.reserve(rounds.size());
  for (const Waits& round : rounds) figures.push_back(round.*figure);
  return median(figures);
}

}  // namespace

void nodesSection() {
  const test::TempDir folder;
  const std::vector<NodeConfig> thousand = sqliteNodes(folder, 1000);
  const std::vector<NodeConfig> hundred{thousand.begin(), thousand.begin() + 100};

  const std::size_t ownThreads = test::threadCount();
  auto many = open({.nodes = thousand});
  const Round ofMany = warmBorrowRound(*many);
  const std::size_t threads = settledThreadCount() - ownThreads;
  auto few = open({.nodes = {thousand.begin(), thousand.begin() + 3}});
  const std::vector<double> borrows = interleave(21, {ofMany, warmBorrowRound(*few)});
  many.reset();
  few.reset();
  const std::vector<double> lists = interleave(
      7, {applyRound(thousand), applyRound(hundred), startRound(thousand), startRound(hundred)});

  printHeading("1,000 nodes",
               "Each node is an SQLite file. Work that grows linearly takes the same time per node "
               "for 1,000 as for 100;\nquadratic work would take 10 times as long.");
  beginComparisons();
  compare("Borrow and return", borrows[0], "3 nodes", borrows[1], kNanoseconds, atMostTimes(2));
  compare("Applying a list, per node", lists[0], "100 nodes", lists[1], kMicroseconds,
          atMostTimes(2));
  compare("Processor time until all are up, per node", lists[2], "100 nodes", lists[3],
          kMicroseconds, atMostTimes(2));
  beginLimits();
  limit("Threads, once the nodes are healthy", static_cast<double>(threads), 16, kCount);
}

void contentionSection() {
  const test::TempDir folder;
  const auto db = open({.nodes = sqliteNodes(folder, 1), .pool = {.maxActive = 4}});
  Hikari hikari{sqliteFile(folder, "peers"), 4};
  crowd(*db, 64, 1s);
  hikari.crowd(64, 1s);
  std::vector<Waits> ours;
  std::vector<Waits> theirs;
  double timeouts = 0;
  for (int round = 0; round < 5; ++round) {
    ours.push_back(crowd(*db, 64, 2s));
    theirs.push_back(hikari.crowd(64, 2s));
    timeouts += ours.back().timeouts;
  }

  printHeading("A crowded pool",
               "64 threads share 4 connections and hold each for 1 ms. If they take turns, each "
               "waits a little over 15 ms.\nHikariCP lets the thread that returns a connection "
               "take it again: most of its waits are short, and a few long.");
  const auto row = [&](std::string_view work, double Waits::* figure, Target target) {
    compare(work, medianOf(ours, figure), "HikariCP", medianOf(theirs, figure), kMilliseconds,
            target);
  };
  beginComparisons();
  row("Median wait", &Waits::median, {});
  row("99.9th percentile", &Waits::rare, atMostTimes(1));
  row("Longest wait", &Waits::longest, {});
  beginLimits();
  limit("Timeouts", timeouts, 0, kCount);
}

void idleSection() {
  const auto server = test::startServer(test::ServerKind::postgres);
  Config config;
  for (int i = 0; i < 10; ++i)
    config.nodes.push_back(serverNode(server->url(), fmt::format("db{}", i)));
  const auto db = open(config);
  for (const NodeConfig& node : config.nodes) db->getConnection({.target = node.name});

  const Round share = [] {
    const double before = processTime();
    std::this_thread::sleep_for(2s);
    return (processTime() - before) / nanoseconds(2s);
  };
  printHeading("Idle", "10 PostgreSQL nodes, each probed once a second, and no traffic.");
  beginLimits();
  limit("Share of one core", interleave(5, {share})[0], 0.005, kPercent);
}

}  // namespace hads::bench
