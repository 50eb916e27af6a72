// What a pool says about itself.

#include <fmt/format.h>

#include <algorithm>

#include "pool/pool.hpp"

namespace hads::detail {
namespace {

constexpr std::array kCloseReasons{&ClosedCounts::expired, &ClosedCounts::idle,
                                   &ClosedCounts::broken, &ClosedCounts::retired,
                                   &ClosedCounts::reclaimed};
/// A pool that has stopped trying has no more need of the connection.
constexpr Duration kProblemLasts = std::chrono::seconds{30};

}  // namespace

bool Pool::closed() const {
  const std::lock_guard lock{mutex_};
  return closed_;
}

bool Pool::hasConnections() const {
  const std::lock_guard lock{mutex_};
  return countOpen() > 0;
}

bool Pool::failsForGood(TimePoint since) const {
  const std::lock_guard lock{mutex_};
  const auto& failure = backOff_.failure();
  return countOpen() == 0 && failure && failure->permanent && failure->triedAt >= since;
}

std::string Pool::connectProblem() const {
  const std::lock_guard lock{mutex_};
  const auto& failure = backOff_.failure();
  return failure ? failure->message : std::string{};
}

std::string Pool::explain() const {
  const std::lock_guard lock{mutex_};
  const int lent = slots_.countLent();
  std::string cause = "no connection was ready";
  if (closed_) {
    cause = "closed";
  } else if (lent >= maxActive_) {
    cause = "exhausted";
  } else if (stuck_ > 0) {
    cause = "a connect is stuck in the resolver or in a callback";
  } else if (const auto& failure = backOff_.failure()) {
    cause = "cannot connect: " + failure->message;
  } else if (connecting_ > 0) {
    cause = "still connecting";
  }
  return fmt::format("{} ({} of {} in use, {} idle, {} waiting)", cause, lent, maxActive_,
                     slots_.countAvailable(), waiters_.size());
}

PoolStats Pool::stats() const {
  PoolStats stats = ownStats();
  for (const auto& overflow : overflowPools()) {
    const PoolStats more = overflow->ownStats();
    stats.active += more.active;
    stats.idle += more.idle;
    stats.created += more.created;
    stats.requests += more.requests;
    stats.connectFailures += more.connectFailures;
    stats.bad += more.bad;
    stats.overdue += more.overdue;
    for (const CloseReason reason : kCloseReasons) stats.closed.*reason += more.closed.*reason;
    stats.holders.insert(stats.holders.end(), more.holders.begin(), more.holders.end());
  }
  std::ranges::sort(stats.holders, std::greater{}, &Holder::held);
  return stats;
}

PoolStats Pool::ownStats() const {
  const std::lock_guard lock{mutex_};
  const TimePoint now = Clock::now();
  PoolStats stats = counts_;
  stats.maxActive = maxActive_;
  stats.minIdle = minIdle_;
  stats.maxIdle = maxIdle_.value_or(maxActive_);
  stats.waiting = static_cast<int>(waiters_.size());
  stats.timeouts = timeouts_.load(std::memory_order_relaxed);
  stats.cacheHits = host_->cacheHits.load(std::memory_order_relaxed);
  stats.cacheMisses = host_->cacheMisses.load(std::memory_order_relaxed);
  stats.cancelsRefused = host_->cancelsRefused();
  stats.statementErrors = host_->statements.errors;
  if (const auto& failure = backOff_.failure(); failure && now - failure->triedAt < kProblemLasts)
    stats.connectProblem = failure->message;
  stats.waitTime = waitTime_.read();
  stats.connectTime = connectTime_.read();
  stats.queryTime = host_->queryTime.read();
  stats.holdTime = holdTime_.read();
  stats.waits = stats.waitTime.count;

  std::uint64_t claims = 0;
  for (const Slot* slot : slots_.all()) {
    const SlotWord word = slot->peek();
    claims += word.loans();
    stats.idle += word.available() ? 1 : 0;
    if (word.state() != SlotWord::lent) continue;
    ++stats.active;
    const SlotRecord& record = *slot->record;
    const bool seenBefore =
        record.lastSeen.state() == SlotWord::lent && record.lastSeen.loans() == word.loans();
    const std::source_location where = slot->where.load(std::memory_order_relaxed);
    stats.holders.push_back({fmt::format("{}:{}", where.file_name(), where.line()),
                             seenBefore ? now - record.unchangedSince : Duration::zero()});
  }
  // A claim that is being validated may yet fail, and a counter must not go back.
  stats.requests = served_ = std::max(served_, claims - unserved_);
  stats.waitTime.count = std::max(stats.requests, stats.waits);
  stats.waitTime.buckets[0] += stats.waitTime.count - stats.waits;
  return stats;
}

}  // namespace hads::detail
