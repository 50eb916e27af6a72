#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "hads/options.hpp"

// What `hads statements` is told. No text in it holds a literal or an argument.

namespace hads::detail::control {

/// The calls that took less than `under`, and at least as long as the bucket before allows.
struct LatencyBucket {
  Duration under{};
  std::uint64_t calls = 0;
};

/// How one statement has fared on one node.
struct StatementStats {
  /// Empty for the sum of the statements that there was no room for.
  std::string sql{};
  std::string node{};
  /// The first few lines of code that ran it.
  std::vector<std::string> where{};
  std::uint64_t calls = 0;
  std::uint64_t errors = 0;
  std::uint64_t hedges = 0;
  Duration total{};
  /// `summarise` works these two out.
  Duration median{};
  Duration p99{};
  /// Those that are not empty, the quickest first.
  std::vector<LatencyBucket> buckets{};
};

/// Adds the counts and the lines of `more`.
void add(StatementStats& sum, const StatementStats& more);
/// Sets `calls` and the percentiles from the buckets.
void summarise(StatementStats& stats);

/// A session of the server's that is in a call's way.
struct Blocker {
  std::int64_t session = 0;
  /// The session that it blocks: the call's own, or another blocker.
  std::int64_t blocks = 0;
  std::string owner{};
  std::string activity{};
  /// If it is one of this instance's connections, the line of code that has it.
  std::string where{};
};

struct RunningCall {
  /// The statement that is running, or else the last one.
  std::string sql{};
  std::string node{};
  std::string where{};
  /// `running`, `committing`, or `paused` while the application holds the connection.
  std::string phase{};
  /// Of the phase.
  Duration age{};
  std::string whyHere{};
  /// The server's number for the session, and what it says that this does. It is asked only about
  /// calls that have lasted a while.
  std::optional<std::int64_t> session{};
  std::string activity{};
  /// The nearest first.
  std::vector<Blocker> blockers{};
};

/// What a node's server could not be asked, or would not tell.
struct NodeNote {
  std::string node{};
  std::string message{};

  bool operator==(const NodeNote&) const = default;
};

struct Activity {
  /// Numbers the looks at the servers.
  std::uint64_t look = 0;
  /// The servers are still being asked, and all that follows is empty.
  bool pending = false;
  /// The most time first.
  std::vector<StatementStats> statements{};
  /// The oldest first.
  std::vector<RunningCall> running{};
  std::vector<NodeNote> notes{};
};

}  // namespace hads::detail::control
