// The section `consistency`: what reads see, and what that costs.
#include <fmt/format.h>
#include <sys/stat.h>

#include <array>
#include <atomic>
#include <filesystem>
#include <fstream>
#include <future>
#include <numeric>
#include <thread>

#include "async/coroutines.hpp"
#include "async/pgbench.hpp"
#include "async/sections.hpp"
#include "common/measure.hpp"
#include "common/report.hpp"
#include "common/setup.hpp"
#include "integration/failover/pair.hpp"
#include "support/process.hpp"

namespace hads::bench {
namespace {

using test::Pair;
using test::ServerKind;

constexpr int kRows = 10'000;

std::vector<NodeConfig> nodesOf(const Pair& pair) {
  return {serverNode(pair.a->url(), "a"), serverNode(pair.b->url(), "b")};
}

/// Has a second process of this program run `test::increment`, by way of two named pipes.
class OtherProcess {
 public:
  explicit OtherProcess(const Pair& pair) {
    const std::string requests = folder_.path() + "/requests";
    const std::string answers = folder_.path() + "/answers";
    require(mkfifo(requests.c_str(), 0600) == 0 && mkfifo(answers.c_str(), 0600) == 0, "pipes");
    process_.emplace(test::Argv{std::filesystem::read_symlink("/proc/self/exe"), kWriterArgument,
                                pair.a->url(), pair.b->url(), requests, answers});
    require(test::eventually([&] { return !process_->out().empty(); }), "the writer to start");
    requests_.open(requests);
    answers_.open(answers);
  }

  int increment() {
    requests_.put('+').flush();
    int written = 0;
    require(static_cast<bool>(answers_ >> written), "the writer to answer");
    return written;
  }

 private:
  test::TempDir folder_;
  std::optional<test::Process> process_;
  std::ofstream requests_;
  std::ifstream answers_;
};

/// Each read follows a write at once, on another thread. For `latest` another process writes, and a
/// token is read through a second data source.
void countMisses(const Pair& pair, std::string_view name) {
  constexpr int kReads = 10'000;
  const auto writer = open({.nodes = nodesOf(pair)});
  const auto other = open({.nodes = nodesOf(pair)});
  const std::jthread delay{[&](const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      pair.b->pauseReplay();
      std::this_thread::sleep_for(100ms);
      pair.b->resumeReplay();
      std::this_thread::sleep_for(400ms);
    }
  }};
  const auto misses = [](const std::function<int()>& write, HighAvailableDataSource& reader,
                         const Options& options) {
    int missed = 0;
    for (int i = 0; i < kReads; ++i) {
      const int written = write();
      const auto read = [&] { return reader.read(test::count, options); };
      missed += std::async(std::launch::async, read).get() < written ? 1 : 0;
    }
    return missed;
  };
  OtherProcess process{pair};
  WriteToken token;
  const auto here = [&] { return writer->write(test::increment); };
  const auto elsewhere = [&] { return process.increment(); };
  const auto withToken = [&] { return writer->write(test::increment, {.token = &token}); };
  exactly(fmt::format("{}: misses among 10,000 default reads", name), misses(here, *writer, {}), 0);
  exactly("The same with `latest`", misses(elsewhere, *other, {.consistency = Consistency::latest}),
          0);
  exactly("The same with a token", misses(withToken, *other, {.after = &token}), 0);
  figure("The same with `eventual`", misses(here, *writer, {.consistency = Consistency::eventual}),
         kCount);
}

/// One call in twenty is a write.
void mixWithWrites(const Pair& pair, ServerKind kind) {
  const auto db = open({.nodes = nodesOf(pair)});
  db->write([](Connection& connection) {
    connection.execute("DELETE FROM accounts");
    std::vector<int> ids(kRows);
    std::iota(ids.begin(), ids.end(), 1);
    connection.executeBatch("INSERT INTO accounts VALUES (?, 0)", ids);
  });
  pair.b->catchUpWith(*pair.a);
  const std::string text =
      fmt::format("SELECT {}, n FROM accounts WHERE id = ?",
                  test::isPostgres(kind) ? "pg_is_in_recovery()" : "@@read_only");
  std::atomic<std::int64_t> reads{0};
  std::atomic<std::int64_t> onReplica{0};
  const Workload own{
      .next = [&](int /*caller*/) { return Sql{text, randomUpTo(kRows)}; },
      .writePercent = 5,
      .nextWrite =
          [] { return Sql{"UPDATE accounts SET n = n + 1 WHERE id = ?", randomUpTo(kRows)}; },
      .look =
          [&](const Row& row) {
            ++reads;
            onReplica += row.get<bool>(0) ? 1 : 0;
          }};
  Workload eventual = own;
  eventual.options = [](int /*caller*/) { return Options{.consistency = Consistency::eventual}; };
  eventual.look = nullptr;

  const auto onThreads = [&](const Workload& workload) {
    return cycles<16>(8, 500ms, [&, options = workload.options ? workload.options(0) : Options{}] {
      if (randomUpTo(100) <= workload.writePercent) {
        db->write(workload.nextWrite());
      } else if (const ResultSet rows = db->read(workload.next(0), options); workload.look) {
        workload.look(rows[0]);
      }
    });
  };
  const auto inCoroutines = [&](const Workload& workload) -> Round {
    return [&] { return runCoroutines(*db, 256, 500ms, workload).each; };
  };
  // No round inherits the replay that the one before has left undone.
  const auto settled = [&](const Round& round) -> Round {
    return [&pair, round] {
      pair.b->catchUpWith(*pair.a);
      return round();
    };
  };
  const auto report = [&](std::string_view callers, const std::vector<Round>& rounds) {
    reads = onReplica = 0;
    const auto times = interleave(7, {settled(rounds[0]), settled(rounds[1])});
    atLeast(fmt::format("{} with 5% writes: reads on the replica", callers),
            static_cast<double>(onReplica) / static_cast<double>(reads), 0.8, kPercent);
    atLeast("Their rate, as a share of `eventual`'s", times[1] / times[0], 0.8, kPercent);
  };
  report("8 threads", {onThreads(own), onThreads(eventual)});
  report("256 coroutines", {inCoroutines(own), inCoroutines(eventual)});
}

/// The replica is paused first, so that it lacks the last writes.
void killPrimary(const Pair& pair) {
  const auto db = open({.nodes = nodesOf(pair), .hooks = {.log = nullptr}});
  db->write(test::increment);
  pair.b->catchUpWith(*pair.a);
  pair.b->pauseReplay();
  db->write(test::increment);
  std::atomic<int> failed{0};
  const auto read = [&, end = Clock::now() + 3s] {
    double slowest = 0;
    for (; Clock::now() < end; std::this_thread::sleep_for(1ms)) {
      try {
        slowest = std::max(slowest, timeOnce([&] { db->read(test::count); }));
      } catch (const Error&) {
        ++failed;
      }
    }
    return slowest;
  };
  std::array<std::future<double>, 8> readers;
  for (auto& reader : readers) reader = std::async(std::launch::async, read);
  std::this_thread::sleep_for(500ms);
  pair.a->crash();
  double slowest = 0;
  for (auto& reader : readers) slowest = std::max(slowest, reader.get());
  exactly("The primary crashes: failed reads", failed, 0);
  limit("Slowest read", slowest, 100e6, kMilliseconds);
  atLeast("Reads counted as unproven", static_cast<double>(db->status().readsUnproven), 1, kCount);
}

}  // namespace

void writeOnRequest(std::span<char* const, 4> arguments) {
  const auto db = open({.nodes = {serverNode(arguments[0], "a"), serverNode(arguments[1], "b")}});
  std::puts("ready");
  std::ifstream requests{arguments[2]};
  std::ofstream answers{arguments[3]};
  while (requests.get() == '+') answers << db->write(test::increment) << '\n' << std::flush;
}

void consistentReads() {
  printHeading("Consistency", "A primary and an asynchronous replica, with default settings.");
  beginLimits();
  for (const ServerKind kind : test::serverKinds()) {
    test::ServerOptions options;
    // This is MySQL's own default. The tests' servers have one.
    if (kind == ServerKind::mysql) options.settings = {{"replica_parallel_workers", "4"}};
    const Pair pair{kind, options};
    pair.a->sql("CREATE TABLE accounts (id INT PRIMARY KEY, n INT)");
    countMisses(pair, test::kindName(kind));
    mixWithWrites(pair, kind);
    killPrimary(pair);
  }
}

}  // namespace hads::bench
