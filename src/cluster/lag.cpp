#include "cluster/lag.hpp"

#include <algorithm>

#include "base/text.hpp"

namespace hads::detail {

std::string whyNoPosition(const ServerStatus& server) {
  return server.whyNoPosition.empty() ? "the database reports no log position"
                                      : server.whyNoPosition;
}

void LogHistory::add(const ServerStatus& primary, TimePoint when) {
  if (when <= lastHeard_) return;
  lastHeard_ = when;
  if (primary.position.empty()) {
    samples_.clear();
    whyEmpty_ = whyNoPosition(primary);
    return;
  }
  if (!samples_.empty() && samples_.back().position == primary.position) return;
  samples_.push_back({primary.position, when});
  if (samples_.size() <= kMostSamples) return;

  // Drops the sample that adds least, so that the error stays a small part of any lag.
  const auto worth = [&](std::size_t i) {
    return 1.0 * (samples_[i + 1].firstSeen - samples_[i - 1].firstSeen) /
           (when - samples_[i].firstSeen);
  };
  std::size_t least = 1;
  for (std::size_t i = 2; i + 1 < samples_.size(); ++i) {
    if (worth(i) < worth(least)) least = i;
  }
  samples_.erase(samples_.begin() + static_cast<std::ptrdiff_t>(least));
}

Lag LogHistory::lagOf(const ServerStatus& replica, TimePoint when, const Driver& driver) const {
  if (replica.position.empty()) return {.whyUnknown = whyNoPosition(replica)};
  if (samples_.empty()) return {.whyUnknown = whyEmpty_};

  const auto missing = std::ranges::partition_point(samples_, [&](const Sample& sample) {
    const Reach reach = driver.compare(replica.position, sample.position);
    return reach == Reach::reached || reach == Reach::probablyReached;
  });
  if (missing == samples_.end()) return {.value = Duration::zero()};
  // Nothing newer is written while the primary is gone, so the lag stops growing.
  const TimePoint until = std::min(when, after(lastHeard_, probeInterval_));
  const Duration lag = std::max(until - missing->firstSeen, Duration::zero());
  if (missing != samples_.begin()) return {.value = lag};
  return {.whyUnknown = "it has not reached the first position that was seen on the primary",
          .atLeast = lag};
}

std::string describe(const Lag& lag) {
  return lag.value ? describe(*lag.value) : "at least " + describe(lag.atLeast);
}

}  // namespace hads::detail
