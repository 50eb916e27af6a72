#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <utility>
#include <vector>

#include "calls/read_costs.hpp"

namespace hads::detail {

/// The calls that wait for one route, oldest first, and the choice of those that get the next
/// connection. Pure.
template <class Waiter>
class LaneQueue {
 public:
  static constexpr std::size_t kMostInGroup = 64;
  /// The longest that a call is kept waiting for others to join it.
  static constexpr Duration kGatherFor = std::chrono::microseconds{200};

  bool empty() const noexcept { return entries_.empty(); }
  std::size_t size() const noexcept { return entries_.size(); }
  const Waiter& front() const noexcept { return entries_.begin()->second.waiter; }

  /// `number` is its place in the order of calls, which it keeps if it comes back. `statement` is
  /// zero unless it is a read that may join a group.
  void add(std::uint64_t number, Waiter waiter, StatementKey statement) {
    entries_.emplace_hint(entries_.end(), number, Entry{std::move(waiter), statement});
  }
  void remove(std::uint64_t number) noexcept { entries_.erase(number); }

  /// Whether the oldest call had better wait for more, while `inGroups` calls are under way. Under
  /// that much load a full group gathers at once, and costs far less than several small ones.
  bool awaitsMore(std::size_t inGroups, const ReadCosts& costs, TimePoint now) const noexcept {
    if (inGroups < kMostInGroup || empty() || size() >= kMostInGroup) return false;
    const StatementKey statement = entries_.begin()->second.statement;
    return statement != 0 && costs.costOf(statement, now);
  }

  /// Takes the oldest call that `admit` lets run and, unless `costs` is null, the quick reads that
  /// may join it. A call that `admit` refuses leaves the queue too.
  template <class Admit>
  std::vector<Waiter> takeTurn(const ReadCosts* costs, TimePoint now, Admit admit) {
    std::vector<Waiter> turn;
    if (costs != nullptr) turn.reserve(std::min(size(), kMostInGroup));
    Duration total{};
    std::size_t passedOver = 0;
    for (auto next = entries_.begin(); next != entries_.end() && passedOver < kMostInGroup;) {
      const auto entry = next++;
      const StatementKey statement = entry->second.statement;
      const auto cost =
          costs != nullptr && statement != 0 ? costs->costOf(statement, now) : std::nullopt;
      if (!cost && !turn.empty()) {
        ++passedOver;
        continue;
      }
      Waiter waiter = std::move(entries_.extract(entry).mapped().waiter);
      if (!admit(waiter)) continue;
      turn.push_back(std::move(waiter));
      total += cost.value_or(ReadCosts::kMostTogether);
      if (total >= ReadCosts::kMostTogether || turn.size() == kMostInGroup) break;
    }
    return turn;
  }

 private:
  struct Entry {
    Waiter waiter;
    StatementKey statement;
  };

  std::map<std::uint64_t, Entry> entries_;
};

}  // namespace hads::detail
