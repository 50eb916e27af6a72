#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>

#include "platform/clock.hpp"

namespace hads::detail {

/// A token bucket for extra work, such as retries, that must stay a small share of the real work.
/// Successes refill it, and so does time, slowly. A plain value.
class Budget {
 public:
  struct Rates {
    double capacity = 0;
    double perSuccess = 0;
    double perSecond = 0;
  };

  explicit Budget(const Rates& rates) noexcept : rates_{rates}, tokens_{rates.capacity} {}

  /// Takes one token if there is one. `successes` is the caller's running total. With `leavesHalf`,
  /// half of the capacity must remain.
  bool take(TimePoint now, std::uint64_t successes, bool leavesHalf = false) noexcept {
    if (now > refilledAt_) {
      add(rates_.perSecond * std::chrono::duration<double>{now - refilledAt_}.count());
      refilledAt_ = now;
    }
    if (successes > successes_) {
      add(rates_.perSuccess * static_cast<double>(successes - successes_));
      successes_ = successes;
    }
    if (tokens_ < 1 + (leavesHalf ? rates_.capacity / 2 : 0)) return false;
    tokens_ -= 1;
    return true;
  }

  void refund() noexcept { add(1); }

 private:
  void add(double tokens) noexcept { tokens_ = std::min(tokens_ + tokens, rates_.capacity); }

  Rates rates_;
  double tokens_;
  TimePoint refilledAt_{};
  std::uint64_t successes_ = 0;
};

}  // namespace hads::detail
