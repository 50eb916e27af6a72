#pragma once

#include <doctest/doctest.h>

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <thread>
#include <vector>

#include "hads/data_source.hpp"
#include "hads/filter.hpp"
#include "support/contains.hpp"
#include "support/counting_driver.hpp"
#include "support/database_server.hpp"
#include "support/eventually.hpp"
#include "support/relay.hpp"
#include "support/temp_dir.hpp"

namespace hads::test {

using namespace std::chrono_literals;
using TestClock = std::chrono::steady_clock;

/// A limit that no test lives to see.
inline constexpr Duration kForGood = 1h;

enum class Engine { sqlite, postgres };

/// Runs the rest of the test case once for each engine.
Engine eachEngine();

/// A real database, the settings for a pool on it, and the events that such a pool raises.
class Database {
 public:
  explicit Database(Engine engine);

  /// A pool with `node`, `settings` and `hooks`.
  PooledDataSource pool() const { return PooledDataSource{node, settings, hooks}; }

  bool isPostgres() const { return relay != nullptr; }
  /// Tells one physical connection from another.
  std::int64_t sessionOf(Connection& connection) const;
  LinkCounts links() const { return driver->counts(); }

  /// Runs statements on a connection of its own, past the relay.
  void run(const std::string& sql) const;
  /// The name of a new, empty table with the column `n`.
  std::string makeTable() const;

  /// Refuses new connections, or accepts them again.
  void setReachable(bool reachable);

  /// Whether an event of that kind, with that text in it, comes.
  bool reports(EventKind kind, const std::string& text) const;

  std::shared_ptr<CountingDriver> driver;
  /// PostgreSQL is reached through it.
  std::unique_ptr<Relay> relay;
  NodeConfig node;
  PoolConfig settings;
  Hooks hooks;

 private:
  TempDir folder_;
  NodeConfig direct_;
  mutable std::mutex mutex_;
  std::vector<Event> events_;
};

DatabaseServer& postgres();
NodeConfig postgresNode(std::string url);

std::vector<Connection> borrowMany(DataSource& source, int count);
std::uint64_t closedInAll(const PoolStats& stats);

/// The message of the `Expected` that `action` throws; a failure if it throws none.
template <class Expected = Unavailable>
std::string messageOf(const std::function<void()>& action) {
  try {
    action();
  } catch (const Expected& error) {
    return error.what();
  }
  FAIL_CHECK("nothing was thrown");
  return {};
}

/// Threads that are joined at scope end. An exception in one fails the test.
class Threads {
 public:
  void add(std::function<void()> body);
  void add(int count, const std::function<void()>& body);
  void join() { threads_.clear(); }

 private:
  std::vector<std::jthread> threads_;
};

}  // namespace hads::test
