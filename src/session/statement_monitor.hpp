#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <source_location>
#include <string>
#include <string_view>
#include <vector>

#include "platform/clock.hpp"

namespace hads::detail {

struct StatementTally;
class StatementRecorder;

/// What a lent session is doing for one caller.
struct RunningStatement {
  enum class Phase { running, committing, paused };

  /// Of the statement that is running, or else of the last one.
  std::shared_ptr<StatementTally> tally{};
  std::source_location where{};
  /// As `CallScope::whyHere`.
  std::string_view whyHere{};
  /// When the phase began.
  TimePoint since{};
  Phase phase = Phase::running;
};

/// The statements of one node: a tally for each text, and the sessions that may be running one.
/// Safe from any thread. A session takes its lock only for a text that is new to it.
class StatementMonitor {
 public:
  static constexpr std::size_t kMostStatements = 500;
  /// Texts that agree this far share a tally.
  static constexpr std::size_t kLongestText = 2000;

  struct BusySession {
    /// As `DriverConnection::sessionId`.
    std::string id;
    std::vector<RunningStatement> statements;
  };

  StatementMonitor();

  /// Relaxed: a statement more or less does not matter.
  bool isOn() const noexcept { return on_.load(std::memory_order_relaxed); }
  void turn(bool on) noexcept { on_ = on; }

  /// When there is no room, the half of the tallies that took least time go into `others`.
  std::shared_ptr<StatementTally> tallyOf(std::string_view redactedSql);
  /// Its text is empty.
  StatementTally& others() const noexcept { return *others_; }

  /// A recorder must leave before it is destroyed.
  void join(const StatementRecorder& recorder);
  void leave(const StatementRecorder& recorder) noexcept;

  /// With `others` last.
  std::vector<std::shared_ptr<const StatementTally>> tallies() const;
  std::vector<BusySession> busySessions() const;

  /// The statements that have failed.
  std::atomic<std::uint64_t> errors{0};

 private:
  void makeRoom();

  std::atomic<bool> on_{false};
  const std::shared_ptr<StatementTally> others_;
  mutable std::mutex mutex_;
  /// Each key is the text of its tally.
  std::map<std::string_view, std::shared_ptr<StatementTally>> tallies_;
  std::set<const StatementRecorder*> recorders_;
};

}  // namespace hads::detail
