#pragma once

#include <optional>
#include <unordered_map>

#include "session/traffic_observer.hpp"

namespace hads::detail {

/// Which statements are quick enough to join a group, by the server's time that each has taken
/// lately. Pure.
class ReadCosts {
 public:
  /// The most that one statement, and a whole group, may be expected to take. A group stays
  /// well short of being late, which by default it is after 25 ms at the earliest.
  static constexpr Duration kMostEach = std::chrono::milliseconds{1};
  static constexpr Duration kMostTogether = std::chrono::milliseconds{8};
  /// How long a statement is sent alone once its late runs are no longer rare.
  static constexpr Duration kAloneAfterLateRun = std::chrono::seconds{1};

  /// A late run holds up one group, which matters little if there is one in this many.
  static constexpr int kQuickRunsForLate = 8000;

  /// Nothing if the statement must be sent alone.
  std::optional<Duration> costOf(StatementKey statement, TimePoint now) const noexcept {
    const auto found = entries_.find(statement);
    if (found == entries_.end()) return std::nullopt;
    const Entry& entry = found->second;
    return entry.cost <= kMostEach && now >= entry.aloneUntil ? std::optional{entry.cost}
                                                              : std::nullopt;
  }

  /// A run has succeeded.
  void add(StatementKey statement, Duration cost) {
    if (entries_.size() == kMostKnown && !entries_.contains(statement)) entries_.clear();
    Entry& entry = entries_.try_emplace(statement, Entry{cost}).first->second;
    entry.cost += (cost - entry.cost) / 4;
    entry.debt = std::max(entry.debt - 1, 0);
  }

  /// A run by itself was late. Its arguments may be the cause, so an average would hide it.
  /// Runs that began before an earlier one was found late, by `since`, share its cause.
  void addLate(StatementKey statement, TimePoint now, TimePoint since = kNever) noexcept {
    const auto found = entries_.find(statement);
    if (found == entries_.end()) return;
    Entry& entry = found->second;
    if (since <= entry.lateAt) return;
    entry.lateAt = now;
    entry.debt = std::min(entry.debt + kQuickRunsForLate, 4 * kQuickRunsForLate);
    if (entry.debt > 2 * kQuickRunsForLate) entry.aloneUntil = now + kAloneAfterLateRun;
  }

  /// It goes alone until a run by itself shows that it need not.
  void forget(StatementKey statement) noexcept { entries_.erase(statement); }

 private:
  struct Entry {
    Duration cost;
    TimePoint aloneUntil = TimePoint::min();
    /// The quick runs that must still make up for late ones.
    int debt = 0;
    TimePoint lateAt = TimePoint::min();
  };

  static constexpr std::size_t kMostKnown = 4096;

  std::unordered_map<StatementKey, Entry> entries_;
};

}  // namespace hads::detail
