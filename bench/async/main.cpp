// Runs the section `trips`, `async`, `monitor` or `tpcb`: statements as values, and asynchronous
// calls.

#include <fmt/format.h>
#include <malloc.h>

#include <algorithm>
#include <latch>
#include <map>

#include "async/coroutines.hpp"
#include "async/monitoring.hpp"
#include "async/pgbench.hpp"
#include "common/report.hpp"
#include "common/setup.hpp"
#include "speed/raw_clients.hpp"
#include "support/relay.hpp"

namespace hads::bench {
namespace {

using test::ServerKind;
using Server = test::DatabaseServer;

constexpr int kReaders = 256;
constexpr int kRounds = 3;
/// Null unless `scripts/bench --newest-peers` has built them.
// NOLINTNEXTLINE(concurrency-mt-unsafe): no other thread has started.
const char* const kPeerFolder = std::getenv("HADS_BENCH_PEERS");
constexpr std::array kClientCounts{1, 2, 4, 8, 16, 32};

void countRoundTrips(ServerKind kind, bool withTable) {
  const test::DatabaseServer& server = test::sharedServer(kind);
  const test::Relay relay{server.port()};
  const auto db = open({.nodes = {serverNode(server.url(relay.port()))},
                        .pool = {.maxActive = 1},
                        .health = {.probeInterval = 1h},
                        .commitTable = withTable ? "commits" : "",
                        .commitRetention = {}});
  db->getConnection().execute("CREATE TABLE IF NOT EXISTS counter (n INT)");
  const Sql add{"UPDATE counter SET n = n + ?", 1};
  const Sql look{"SELECT count(*) FROM counter"};
  WriteToken token;
  const Options options{.token = withTable ? &token : nullptr};
  const auto write = [&] { db->write([&](Connection& c) { c.query(add); }, options); };
  const auto row = [&](std::string_view what, int most, const std::function<void()>& call) {
    int trips = 0;
    for (int i = 0; i < 3; ++i) {
      write();
      trips = relay.roundTrips();
      call();
      trips = relay.roundTrips() - trips;
    }
    limit(fmt::format("{}: {}{}", test::kindName(kind), what,
                      withTable ? ", with the table and a token" : ""),
          trips, most, kCount);
  };
  const bool postgres = test::isPostgres(kind);
  row("`write` of one statement in a function", withTable && !postgres ? 3 : 2, write);
  if (postgres)
    row("`write` of a list", 1, [&] { db->write(std::vector{add, add, look}, options); });
  if (postgres && withTable) row("`read`", 1, [&] { db->read(look, {.after = &token}); });
  if (!withTable) row("`read` after a `write`", 1, [&] { db->read(look); });
}

void roundTrips() {
  printHeading("Round trips",
               "Counted by a relay, on a connection that has run the same call before.");
  beginLimits();
  for (const ServerKind kind : test::serverKinds()) {
    for (const bool withTable : {false, true}) countRoundTrips(kind, withTable);
  }
}

Sql accountRead(int /*reader*/) {
  return {"SELECT abalance FROM pgbench_accounts WHERE aid = ?", randomUpTo(Pgbench::kAccounts)};
}

/// Compares `ours` with another client at the number of clients that suits that one best.
void compareWithBest(std::string_view work, const Round& ours, std::string_view other,
                     const std::function<double(int clients)>& theirs, Target target) {
  std::map<double, int> clientsByTime;
  for (const int clients : kClientCounts) clientsByTime[theirs(clients)] = clients;
  const int best = clientsByTime.begin()->second;
  const auto times = interleave(kRounds, {ours, [&] { return theirs(best); }});
  compare(work, times[0], fmt::format("{}, {} clients", other, best), times[1], kMicroseconds,
          target);
}

/// Runs a program of bench/peers, and gives the nanoseconds per read.
double runPeer(const std::string& name, test::Argv arguments) {
  arguments.insert(arguments.begin(), fmt::format("{}/{}", kPeerFolder, name));
  return 1e9 / std::stod(test::runOrThrow(arguments));
}

void postgresReads(const Pgbench& pgbench, HighAvailableDataSource& db) {
  const int port = pgbench.server().port();
  const Round coroutines = [&] { return readWithCoroutines(db, kReaders, 2s, accountRead).each; };
  compareWithBest(
      "PostgreSQL, 256 coroutines", coroutines, "pgbench",
      [&](int clients) { return Pgbench::run("select-only", port, clients, 2s); }, timesAsFast(2));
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
      interleave(9, {[&] { return readWithCoroutines(db, 1, 300ms, accountRead).each; },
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
  const auto db = open({.nodes = {serverNode(server->url())}});
  const auto itemRead = [](int /*reader*/) { return Sql{kOneItem, randomUpTo(kItems)}; };
  const auto raw = [&](int threads) {
    return cycles<16>(threads, 1s, [&] {
      thread_local const auto client = rawMariadb(server->port());
      client->one(randomUpTo(kItems));
    })();
  };
  const Round coroutines = [&] { return readWithCoroutines(*db, kReaders, 1s, itemRead).each; };
  compareWithBest("MariaDB, 256 coroutines", coroutines, "Connector/C", raw, timesAsFast(1));
  if (kPeerFolder == nullptr) return;
  const Round boostPool = [&] {
    return runPeer("boost_mysql_reads",
                   {std::to_string(server->port()), Server::kUser, Server::kPassword,
                    Server::kDatabase, std::to_string(kReaders), "1", std::to_string(kItems)});
  };
  const auto times = interleave(kRounds, {coroutines, boostPool});
  compare("MariaDB, 256 coroutines", times[0], "Boost.MySQL, 256 coroutines", times[1],
          kMicroseconds, timesAsFast(0));
}

void slowReaders(HighAvailableDataSource& db) {
  constexpr int kSlowReaders = 3;
  const auto percentileOfOthers = [&](const std::function<Sql(int)>& next) {
    return percentile(readWithCoroutines(db, kReaders, 3s, next, kSlowReaders).times, 0.99);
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

void asynchronousReads() {
  const Pgbench pgbench;
  const auto db = open({.nodes = {serverNode(pgbench.server().url())}});
  printHeading("Asynchronous reads",
               "Point reads with default settings. The coroutines run on one thread.");
  beginComparisons();
  postgresReads(pgbench, *db);
  mariadbReads();
  beginLimits();
  slowReaders(*db);
  manyWaiting(*db);
}

std::vector<Sql> tpcbTransaction() {
  const int account = randomUpTo(Pgbench::kAccounts);
  const int teller = randomUpTo(10 * Pgbench::kBranches);
  const int branch = randomUpTo(Pgbench::kBranches);
  const int delta = randomUpTo(10'001) - 5001;
  return {{"UPDATE pgbench_accounts SET abalance = abalance + ? WHERE aid = ?", delta, account},
          {"SELECT abalance FROM pgbench_accounts WHERE aid = ?", account},
          {"UPDATE pgbench_tellers SET tbalance = tbalance + ? WHERE tid = ?", delta, teller},
          {"UPDATE pgbench_branches SET bbalance = bbalance + ? WHERE bid = ?", delta, branch},
          {"INSERT INTO pgbench_history VALUES (?, ?, ?, ?, CURRENT_TIMESTAMP)", teller, branch,
           account, delta}};
}

void tpcb() {
  constexpr int kClients = 8;
  const Pgbench pgbench;
  test::Relay relay{pgbench.server().port()};
  const auto db = open({.nodes = {serverNode(pgbench.server().url(relay.port()))}});
  relay.delayRoundTrips(1ms);
  const auto times =
      interleave(kRounds, {cycles<1>(kClients, 2s, [&] { db->write(tpcbTransaction()); }),
                           [&] { return Pgbench::run("tpcb-like", relay.port(), kClients, 2s); }});
  printHeading(
      "TPC-B",
      "pgbench's transaction as a list, through a relay that adds 1 ms to each round trip.");
  beginComparisons();
  compare("8 threads", times[0], "pgbench, 8 clients", times[1], kMicroseconds, timesAsFast(3));
  beginLimits();
  exactly("Different sums of accounts, tellers, branches and history",
          std::stoi(pgbench.server().value(
              "SELECT count(*) FROM (SELECT sum(abalance) FROM pgbench_accounts UNION "
              "SELECT sum(tbalance) FROM pgbench_tellers UNION SELECT sum(bbalance) FROM "
              "pgbench_branches UNION SELECT sum(delta) FROM pgbench_history) AS sums")),
          1);
}

}  // namespace
}  // namespace hads::bench

int main(int argc, char** argv) try {
  using namespace hads::bench;
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  const std::map<std::string, void (*)()> sections{{"trips", roundTrips},
                                                   {"async", asynchronousReads},
                                                   {"monitor", monitoredReads},
                                                   {"tpcb", tpcb}};
  require(argc == 2 && sections.contains(argv[1]), "the name of a section");
  sections.at(argv[1])();
} catch (const std::exception& error) {
  std::fprintf(stderr, "async_bench: %s\n", error.what());
  return 1;
}
