#include "cluster/link_watches.hpp"

#include <algorithm>

namespace hads::detail {
namespace {

SessionActivity activityOf(const LinkWatch& watch, DriverConnection& probe, Waiter& waiter) {
  if (watch.sessionId().empty()) return SessionActivity::unknown;
  try {
    return probe.activityOf(watch.sessionId(), waiter);
  } catch (...) {
    // If that broke the probe's connection, the next probe finds out why.
    return SessionActivity::unknown;
  }
}

}  // namespace

void LinkWatches::add(const std::shared_ptr<LinkWatch>& watch) {
  const std::lock_guard lock{mutex_};
  std::erase_if(watches_, [](const auto& other) { return other.expired(); });
  watches_.push_back(watch);
}

std::vector<std::shared_ptr<LinkWatch>> LinkWatches::current() {
  std::vector<std::shared_ptr<LinkWatch>> watches;
  const std::lock_guard lock{mutex_};
  for (const auto& weak : watches_) {
    if (auto watch = weak.lock()) watches.push_back(std::move(watch));
  }
  return watches;
}

LinkWatches::Outcome LinkWatches::look(DriverConnection& probe, Waiter& waiter, Duration latency,
                                       const std::function<void()>& beforeEach) {
  Outcome outcome;
  for (const auto& watch : current()) {
    if (watch->nextLook() <= Clock::now() && !probe.broken() && waiter.keepGoing()) {
      beforeEach();
      const SessionActivity activity = activityOf(*watch, probe, waiter);
      if (!probe.broken() && watch->looked(activity, Clock::now(), latency)) {
        outcome.suspicious = true;
      }
    }
    outcome.nextLook = std::min(outcome.nextLook, watch->nextLook());
  }
  return outcome;
}

}  // namespace hads::detail
