#pragma once

#include <memory>

#include "common/measure.hpp"
#include "support/database_server.hpp"

namespace hads::bench {

/// A PostgreSQL server with pgbench's tables, and pgbench itself.
class Pgbench {
 public:
  static constexpr int kBranches = 10;
  static constexpr int kAccounts = kBranches * 100'000;

  Pgbench();

  const test::DatabaseServer& server() const { return *server_; }
  /// Runs a built-in script with prepared statements. Gives the nanoseconds for each transaction.
  static double run(const std::string& script, int port, int clients, std::chrono::seconds length);

 private:
  std::unique_ptr<test::DatabaseServer> server_;
};

/// From 1 to `most`.
int randomUpTo(int most);

}  // namespace hads::bench
