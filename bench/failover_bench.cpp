// What callers see while nodes fail, with default settings. Arguments name the parts to run:
// node, promotion, file, busy. By default all.

#include <fmt/format.h>

#include <csignal>
#include <cstdio>
#include <functional>
#include <future>
#include <sstream>
#include <stdexcept>

#include "common/setup.hpp"
#include "integration/failover/pair.hpp"
#include "support/network_namespace.hpp"
#include "support/paths.hpp"

namespace hads::test {
namespace {

using namespace std::chrono_literals;
using Wall = std::chrono::system_clock;

long millisecondsOf(Wall::duration time) {
  return std::chrono::round<std::chrono::milliseconds>(time).count();
}

void require(bool condition, const char* what) {
  if (!condition) throw std::runtime_error{what};
}

/// Threads that repeat a call, and what they saw.
class Callers {
 public:
  /// `call` gives the name of the node that served it.
  Callers(int threads, Duration pause, const std::function<std::string()>& call) {
    threads_.reserve(threads);
    for (int i = 0; i < threads; ++i) {
      threads_.emplace_back([=, this](const std::stop_token& stop) {
        for (; !stop.stop_requested(); std::this_thread::sleep_for(pause)) callOnce(call);
      });
    }
  }

  /// From now on: when the node first serves.
  void watch(const std::string& node) {
    const std::lock_guard lock{mutex_};
    watched_ = node;
  }
  Wall::time_point awaitWatched() {
    require(eventually([this] { return firstServed_.load() != Wall::time_point{}; }), "not back");
    return firstServed_;
  }
  void stop() {
    for (std::jthread& thread : threads_) thread.request_stop();
    threads_.clear();
  }

  long calls = 0;
  long failed = 0;
  Wall::duration slowest{};

 private:
  void callOnce(const std::function<std::string()>& call) {
    const Wall::time_point started = Wall::now();
    std::string node;
    try {
      node = call();
    } catch (const Error& error) {
      fmt::print(stderr, "a call failed: {}\n", error.what());
    }
    const Wall::time_point ended = Wall::now();
    const std::lock_guard lock{mutex_};
    ++calls;
    failed += node.empty() ? 1 : 0;
    slowest = std::max(slowest, ended - started);
    if (!node.empty() && node == watched_) {
      firstServed_ = ended;
      watched_.clear();
    }
  }

  std::mutex mutex_;
  std::string watched_;
  std::atomic<Wall::time_point> firstServed_{};
  std::vector<std::jthread> threads_;
};

/// Three servers, each on a network of its own if this process may make one.
struct Trio {
  std::array<std::unique_ptr<NetworkNamespace>, 3> networks;
  std::array<std::unique_ptr<DatabaseServer>, 3> servers;
  Config config = configOf({});

  explicit Trio(ServerKind kind) {
    for (std::size_t i = 0; i < servers.size(); ++i) {
      if (NetworkNamespace::available()) networks.at(i) = std::make_unique<NetworkNamespace>();
      servers.at(i) = startServer(kind, {.network = networks.at(i).get()});
      config.nodes.push_back(nodeAt(std::to_string(i), *servers.at(i)));
    }
  }

  void set(std::string_view fault, std::size_t node, bool on) const {
    DatabaseServer& server = *servers.at(node);
    if (fault == "crash") {
      on ? server.stopImmediately() : server.start();
    } else if (fault == "freeze") {
      on ? server.freeze() : server.thaw();
    } else {
      networks.at(node)->dropPackets(on);
    }
  }
};

/// HikariCP over pgjdbc's multi-host URL, in a process of its own.
class Hikari {
 public:
  explicit Hikari(const Trio& trio) : process_{command(trio)} {
    require(eventually([this] { return contains(process_.out(), "busiest "); }), "no HikariCP");
    const long port = after("busiest ").at(0);
    while (trio.servers.at(busiest)->port() != port) ++busiest;
  }

  std::string finish(std::string_view fault, Wall::time_point mended) {
    const bool back = eventually([this] { return contains(process_.out(), "back "); }, 15s);
    process_.signal(SIGTERM);
    process_.wait();
    const std::string gap =
        back ? fmt::format("{} ms", std::max(0L, after("back ").at(1) -
                                                     millisecondsOf(mended.time_since_epoch())))
             : "not in 15 s";
    return fmt::format("| postgres | {} | HikariCP | {} | {} ms | {} |\n", fault,
                       after("totals ").at(0), after("totals ").at(1), gap);
  }

  std::size_t busiest = 0;

 private:
  static Argv command(const Trio& trio) {
    std::string url = "jdbc:postgresql:/";
    for (const auto& server : trio.servers) {
      url += fmt::format("{}{}:{}", url.ends_with('/') ? '/' : ',', server->host(), server->port());
    }
    return {"java",
            "-cp",
            fmt::format("{0}/HikariCP.jar:{0}/slf4j-api.jar:{0}/slf4j-nop.jar:{0}/postgresql.jar",
                        "/usr/share/java"),
            sourceDir() + "/bench/FailoverDrill.java",
            url + "/" + DatabaseServer::kDatabase + "?loadBalanceHosts=true",
            DatabaseServer::kUser,
            DatabaseServer::kPassword};
  }

  /// The numbers that follow a word of its output.
  std::vector<long> after(std::string_view word) const {
    const std::string output = process_.out();
    std::istringstream line{output.substr(output.find(word) + word.size())};
    return {std::istream_iterator<long>{line}, {}};
  }

  Process process_;
};

void failOneNode(const Trio& trio, std::string_view fault) {
  const ServerKind kind = trio.servers[0]->kind();
  std::optional<Hikari> hikari;
  if (kind == ServerKind::postgres) hikari.emplace(trio);
  const std::size_t victim = hikari ? hikari->busiest : 0;
  HighAvailableDataSource db{trio.config};
  for (int i = 0; i < 100; ++i) db.read(nodeOf);
  Callers callers{8, 10ms, [&] { return db.read(nodeOf); }};
  std::this_thread::sleep_for(2s);

  trio.set(fault, victim, true);
  std::this_thread::sleep_for(20s);
  callers.watch(std::to_string(victim));
  trio.set(fault, victim, false);
  const Wall::time_point mended = Wall::now();
  const Wall::time_point back = callers.awaitWatched();
  callers.stop();
  fmt::print("| {} | {} | hads | {} | {} ms | {} ms |\n", kindName(kind), fault, callers.failed,
             millisecondsOf(callers.slowest), std::max(0L, millisecondsOf(back - mended)));
  if (hikari) fmt::print("{}", hikari->finish(fault, mended));
}

void benchNodeFailure(const std::vector<ServerKind>& kinds) {
  fmt::print("\n| Database | Fault | Pool | Failed reads | Slowest read | Back in use after |\n");
  fmt::print("|---|---|---|---|---|---|\n");
  for (const ServerKind kind : kinds) {
    const Trio trio{kind};
    failOneNode(trio, "crash");
    failOneNode(trio, "freeze");
    if (trio.networks[0]) failOneNode(trio, "packets dropped");
  }
}

/// From the moment that the replica says it is writable to the first write that it commits.
long promotionGap(ServerKind kind, bool frozen) {
  Pair pair{kind};
  Config config = configOf(pair.config().nodes);
  config.commitTable = "commits";
  HighAvailableDataSource db{config};
  Callers writers{4, 10ms, [&] { return db.write(incrementAndName); }};
  writers.watch("b");
  std::this_thread::sleep_for(1s);
  frozen ? pair.a->freeze() : pair.a->crash();
  pair.link.refuse();
  pair.link.cutAll();

  PooledDataSource replica{nodeAt("b", *pair.b)};
  Connection watcher = replica.getConnection();
  const auto promotion = std::async(std::launch::async, [&] { pair.b->promote(); });
  const char* const readOnly =
      isPostgres(kind) ? "SELECT pg_is_in_recovery()" : "SELECT @@read_only";
  while (watcher.queryOne<bool>(readOnly) && promotion.wait_for(1ms) != std::future_status::ready) {
  }
  const Wall::time_point promoted = Wall::now();
  const long gap = std::max(0L, millisecondsOf(writers.awaitWatched() - promoted));
  writers.stop();
  require(writers.failed == 0, "a write failed");
  return gap;
}

void benchPromotion(const std::vector<ServerKind>& kinds) {
  fmt::print("\n| Database | Writes resume, old primary crashed | Old primary frozen |\n");
  fmt::print("|---|---|---|\n");
  for (const ServerKind kind : kinds) {
    fmt::print("| {} | {} ms | {} ms |\n", kindName(kind), promotionGap(kind, false),
               promotionGap(kind, true));
  }
}

void benchFile(const std::vector<ServerKind>& /*kinds*/) {
  const TempDir folder;
  const std::array files{bench::sqliteFile(folder, "one"), bench::sqliteFile(folder, "other")};
  const auto list = [&](const std::string& file) {
    return folder.replace("nodes.properties", "a.url=sqlite:" + file + "\n");
  };
  const auto fileOf = [](Connection& connection) {
    return connection.queryOne<std::string>(
        "SELECT file FROM pragma_database_list WHERE name = 'main'");
  };
  HighAvailableDataSource db{Config::fromFile(list(files[0]))};
  Wall::duration slowest{};
  for (int i = 1; i <= 20; ++i) {
    const Wall::time_point saved = Wall::now();
    const std::string before = db.read(fileOf);
    list(files.at(i % 2));
    require(eventually([&] { return db.read(fileOf) != before; }), "the change was not applied");
    slowest = std::max(slowest, Wall::now() - saved);
  }
  fmt::print("\nA changed URL in the node file took effect within {} ms (slowest of 20).\n",
             millisecondsOf(slowest));
}

void benchBusy(const std::vector<ServerKind>& kinds) {
  fmt::print(
      "\n| Database | Runs of a 30 s query | CPU-bound calls | Failed | Nodes marked down |\n");
  fmt::print("|---|---|---|---|---|\n");
  for (const ServerKind kind : kinds) {
    Trio trio{kind};
    // Room for all of them to run at once.
    trio.config.pool.maxActive = 17;
    HighAvailableDataSource db{trio.config};
    const auto running = [](const char* sql) {
      return [sql](Connection& c) { return c.query(sql), std::string{c.nodeName()}; };
    };
    const auto burn =
        running(isPostgres(kind) ? "SELECT count(*) FROM (SELECT generate_series(1, 5000000)) AS s"
                                 : "SELECT benchmark(1000000, md5('text'))");
    Callers callers{48, 0ms, [&] { return db.read(burn); }};
    int runs = 0;
    db.read([&](Connection& c) {
      ++runs;
      c.query(isPostgres(kind) ? "SELECT pg_sleep(30)" : "SELECT sleep(30)");
    });
    std::this_thread::sleep_for(30s);
    callers.stop();
    std::uint64_t down = 0;
    for (const NodeStatus& node : db.status().nodes) down += node.failures;
    fmt::print("| {} | {} | {} | {} | {} |\n", kindName(kind), runs, callers.calls, callers.failed,
               down);
  }
}

}  // namespace
}  // namespace hads::test

int main(int argc, char** argv) try {
  using namespace hads::test;
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  std::vector<ServerKind> kinds = serverKinds();
  std::erase(kinds, ServerKind::newestPostgres);
  const std::vector<std::string_view> chosen{argv + 1, argv + argc};
  for (const auto& [name, part] : {std::pair{"node", &benchNodeFailure},
                                   {"promotion", benchPromotion},
                                   {"file", benchFile},
                                   {"busy", benchBusy}}) {
    if (chosen.empty() || std::ranges::count(chosen, name) > 0) part(kinds);
  }
} catch (const std::exception& error) {
  fmt::print(stderr, "failover_bench: {}\n", error.what());
  return 1;
}
