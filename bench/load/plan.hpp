#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "support/database_server.hpp"

namespace hads::bench {

/// What the command line asks for.
struct Plan {
  /// Each is empty for all.
  std::vector<std::string> databases{};
  std::vector<std::string> cases{};
  bool withHikari = true;
  bool small = false;

  bool hasCase(std::string_view name) const;
  bool hasDatabase(std::string_view name) const;
  /// The chosen ones of PostgreSQL, MariaDB and MySQL that this machine has.
  std::vector<test::ServerKind> servers() const;
  /// A number of threads or nodes, which `small` reduces to a tenth.
  int scaled(int count) const { return small ? count / 10 : count; }
};

/// A measurement that runs in a process of its own, so that it sees no other's threads or memory.
using Job = std::function<void()>;

/// The cases of each section, and the jobs that run those of the plan.
std::vector<std::string> overloadCases();
std::vector<Job> overloadJobs(const Plan& plan);
std::vector<std::string> sickCases();
std::vector<Job> sickJobs(const Plan& plan);

/// An SQL expression that takes this many seconds. `seconds` is a number or a placeholder.
std::string sqlSleep(test::ServerKind kind, std::string_view seconds);

}  // namespace hads::bench
