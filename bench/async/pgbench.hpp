#pragma once

#include <memory>
#include <vector>

#include "common/measure.hpp"
#include "hads/high_available_data_source.hpp"
#include "support/database_server.hpp"

namespace hads::bench {

/// A PostgreSQL primary with pgbench's tables, and pgbench itself.
class Pgbench {
 public:
  static constexpr int kBranches = 10;
  static constexpr int kAccounts = kBranches * 100'000;

  Pgbench();

  const test::DatabaseServer& server() const { return *server_; }
  /// Starts it if need be, and lets it catch up.
  const test::DatabaseServer& standby();
  /// The primary and the standby.
  std::vector<NodeConfig> nodes();
  /// Runs a built-in script, or the text of one, with prepared statements. Gives the nanoseconds
  /// for each transaction.
  static double run(const std::string& script, int port, int clients, std::chrono::seconds length);

 private:
  std::unique_ptr<test::DatabaseServer> server_;
  std::unique_ptr<test::DatabaseServer> standby_;
};

/// What `pgbench -S` runs.
Sql accountRead(int caller = 0);

/// From 1 to `most`.
int randomUpTo(int most);

}  // namespace hads::bench
