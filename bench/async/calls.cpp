// The section `async`: many coroutines of single statements, beside other clients.
#include <fmt/format.h>
#include <malloc.h>

#include <array>
#include <atomic>
#include <cstdlib>
#include <latch>
#include <map>
#include <thread>

#include "async/coroutines.hpp"
#include "async/pgbench.hpp"
#include "async/pipelined_reads.hpp"
#include "async/sections.hpp"
#include "common/measure.hpp"
#include "common/report.hpp"
#include "common/setup.hpp"
#include "speed/raw_clients.hpp"
#include "support/process.hpp"

namespace hads::bench {
namespace {

using test::ServerKind;
using Server = test::DatabaseServer;

constexpr int kReaders = 256;
constexpr int kRounds = 5;
/// Null unless `scripts/bench --newest-peers` has built them.
// NOLINTNEXTLINE(concurrency-mt-unsafe): no other thread has started.
const char* const kPeerFolder = std::getenv("HADS_BENCH_PEERS");
constexpr std::array kClientCounts{1, 2, 4, 8, 16, 32};

/// Compares `ours` with another client at the number of clients that suits that one best.
int compareWithBest(std::string_view work, const Round& ours, std::string_view other,
                    const std::function<double(int clients)>& theirs, Target target) {
  std::map<double, int> clientsByTime;
  for (const int clients : kClientCounts) clientsByTime[theirs(clients)] = clients;
  const int best = clientsByTime.begin()->second;
  const auto times = interleave(kRounds, {ours, [&] { return theirs(best); }});
  compare(work, times[0], fmt::format("{}, {} clients", other, best), times[1], kMicroseconds,
          target);
  return best;
}

/// Runs a program of bench/peers, and gives the nanoseconds per read.
double runPeer(const std::string& name, test::Argv arguments) {
  arguments.insert(arguments.begin(), fmt::format("{}/{}", kPeerFolder, name));
  return 1e9 / std::stod(test::runOrThrow(arguments));
}

Sql accountUpdate() {
  return {"UPDATE pgbench_accounts SET abalance = abalance + 1 WHERE aid = ?",
          randomUpTo(Pgbench::kAccounts)};
}

void postgresUpdates(const Pgbench& pgbench, HighAvailableDataSource& db) {
  const std::string script = fmt::format(
      "\\set aid random(1, {})\nUPDATE pgbench_accounts SET abalance = abalance + 1 WHERE aid = "
      ":aid;",
      Pgbench::kAccounts);
  const Workload updates{.writePercent = 100, .nextWrite = accountUpdate};
  compareWithBest(
      "PostgreSQL, 256 coroutines of updates",
      [&] { return runCoroutines(db, kReaders, 1s, updates).each; }, "pgbench",
      [&](int clients) { return Pgbench::run(script, pgbench.server().port(), clients, 1s); },
      timesAsFast(1.5));
}

void postgresReads(Pgbench& pgbench, HighAvailableDataSource& db) {
  const int port = pgbench.standby().port();
  const auto roundOf = [&](const Workload& workload) -> Round {
    return [&db, workload] { return runCoroutines(db, kReaders, 1s, workload).each; };
  };
  const Round coroutines = roundOf({accountRead});
  const auto theirs = [&](int clients) { return Pgbench::run("select-only", port, clients, 1s); };
  const int best = compareWithBest("PostgreSQL, 256 coroutines", coroutines, "pgbench", theirs,
                                   timesAsFast(2.5));

  // Another process's, so that nothing but the token tells of the write.
  WriteToken token;
  open({.nodes = pgbench.nodes()})->write(accountUpdate(), {.token = &token});
  std::this_thread::sleep_for(1s);
  const auto asTenant = [](int caller) { return Options{.settings = {{"app.tenant", caller}}}; };
  const auto withToken = [&token](int /*caller*/) { return Options{.after = &token}; };
  const auto variants = interleave(
      kRounds, {coroutines, roundOf({accountRead, asTenant}), roundOf({accountRead, withToken}),
                [&] { return theirs(best); }, [&] { return pipelinedReads(port, false, 1s); },
                [&] { return pipelinedReads(port, true, 1s); }});
  compare("The same", variants[0], "libpq's pipeline", variants[4], kMicroseconds, timesAsFast(0));
  compare("With a tenant", variants[1], "pgbench", variants[3], kMicroseconds, timesAsFast(1.5));
  compare("With a tenant", variants[1], "libpq's pipeline with it", variants[5], kMicroseconds,
          timesAsFast(0));
  compare("With a token", variants[2], "without", variants[0], kMicroseconds, timesAsFast(0.8));

  const auto pqxx = [&](int threads) {
    return runPeer("pqxx_reads",
                   {fmt::format("postgresql://{}:{}@127.0.0.1:{}/{}", Server::kUser,
                                Server::kPassword, port, Server::kDatabase),
                    std::to_string(threads), "1", std::to_string(Pgbench::kAccounts)});
  };
  if (kPeerFolder != nullptr) {
    compareWithBest("PostgreSQL, 256 coroutines", coroutines, "libpqxx", pqxx, timesAsFast(0));
  }
  const auto blocking = [&] { db.read(accountRead(0)); };
  const auto threads = interleave(kRounds, {cycles<16>(64, 1s, blocking), [&] {
                                              return Pgbench::run("select-only", port, 64, 1s);
                                            }});
  compare("PostgreSQL, 64 blocking threads", threads[0], "pgbench, 64 clients", threads[1],
          kMicroseconds, timesAsFast(0));
  const auto single =
      interleave(9, {[&] { return runCoroutines(db, 1, 300ms, {accountRead}).each; },
                     cycles<16>(1, 300ms, blocking)});
  compare("PostgreSQL, one coroutine", single[0], "one blocking thread", single[1], kMicroseconds,
          atMostTimes(1.5));
}

void mariadbReads() {
  constexpr int kItems = 100'000;
  const auto server = test::startServer(ServerKind::mariadb);
  server->sqlAsUser(
      fmt::format("CREATE TABLE items (id INTEGER PRIMARY KEY, name VARCHAR(40), price DOUBLE) "
                  "SELECT seq AS id, 'an item' AS name, seq / 4 AS price FROM seq_1_to_{}",
                  kItems));
  const auto replica = server->startReplica();
  replica->catchUpWith(*server);
  const auto db = open(
      {.nodes = {serverNode(server->url(), "primary"), serverNode(replica->url(), "replica")}});
  const auto itemRead = [](int /*reader*/) { return Sql{kOneItem, randomUpTo(kItems)}; };
  const auto raw = [&](int threads) {
    return cycles<16>(threads, 1s, [&] {
      thread_local const auto client = rawMariadb(replica->port());
      client->one(randomUpTo(kItems));
    })();
  };
  const Round coroutines = [&] { return runCoroutines(*db, kReaders, 1s, {itemRead}).each; };
  compareWithBest("MariaDB, 256 coroutines", coroutines, "Connector/C", raw, timesAsFast(1.2));
  if (kPeerFolder == nullptr) return;
  const Round boostPool = [&] {
    return runPeer("boost_mysql_reads",
                   {std::to_string(replica->port()), Server::kUser, Server::kPassword,
                    Server::kDatabase, std::to_string(kReaders), "1", std::to_string(kItems)});
  };
  const auto times = interleave(kRounds, {coroutines, boostPool});
  compare("MariaDB, 256 coroutines", times[0], "Boost.MySQL, 256 coroutines", times[1],
          kMicroseconds, timesAsFast(0));
}

void slowReaders(HighAvailableDataSource& db) {
  constexpr int kSlowReaders = 3;
  const auto percentileOfOthers = [&](const std::function<Sql(int)>& next) {
    return percentile(
        runCoroutines(db, kReaders, 3s, {.next = next, .firstTimed = kSlowReaders}).times, 0.99);
  };
  limit("99th percentile beside 3 readers of another, 200 ms statement",
        percentileOfOthers([](int reader) {
          return reader < kSlowReaders ? Sql{"SELECT pg_sleep(0.2)"} : accountRead(reader);
        }),
        50e6, kMilliseconds);
  limit("The same, where only an argument makes it slow", percentileOfOthers([](int reader) {
          return Sql{"SELECT pg_sleep(?)", reader < kSlowReaders ? 0.2 : 0.0};
        }),
        50e6, kMilliseconds);
}

void manyWaiting(HighAvailableDataSource& db) {
  constexpr int kCalls = 50'000;
  const int connections = PoolConfig{}.maxActive;
  std::vector<Connection> held;
  held.reserve(connections);
  for (int i = 0; i < connections; ++i) held.push_back(db.getConnection());
  const auto heapBefore = static_cast<double>(mallinfo2().uordblks);
  std::latch done{kCalls};
  std::atomic<int> failed{0};
  for (int i = 0; i < kCalls; ++i) {
    db.startRead(accountRead(i), {},
                 [&](const std::exception_ptr& error, const std::optional<ResultSet>&) {
                   failed += error ? 1 : 0;
                   done.count_down();
                 });
  }
  const double heap = static_cast<double>(mallinfo2().uordblks) - heapBefore;
  double threads = processStatus("Threads");
  held.clear();
  while (!done.try_wait()) threads = std::max(threads, processStatus("Threads"));
  limit("50,000 calls waiting: bytes for each", heap / kCalls, 2048, kCount);
  limit("Most threads of the process, until all were served", threads, connections + 16, kCount);
  exactly("Failed calls", failed, 0);
}

}  // namespace

void asynchronousCalls() {
  Pgbench pgbench;
  auto db = open({.nodes = pgbench.nodes()});
  printHeading("Asynchronous calls",
               "A primary and a standby, with default settings. The coroutines run on one thread.");
  beginComparisons();
  postgresReads(pgbench, *db);
  mariadbReads();
  postgresUpdates(pgbench, *db);
  pgbench.standby();
  beginLimits();
  slowReaders(*db);
  db.reset();
  manyWaiting(*open({.nodes = {serverNode(pgbench.server().url())}}));
}

}  // namespace hads::bench
