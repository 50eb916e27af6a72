#pragma once

#include <optional>
#include <string>
#include <vector>

#include "hads/driver.hpp"
#include "platform/clock.hpp"

namespace hads::detail {

struct Lag {
  std::optional<Duration> value{};
  std::string whyUnknown{};
  /// What is known of it even without `value`.
  Duration atLeast{};
};

struct LagLimit {
  /// Zero for no limit.
  Duration most{};
  /// Whether a lag that is unknown may be over it.
  bool requiresKnownLag = true;

  /// Whether a lag is within the limit. Nothing if that is not known, and has to be.
  std::optional<bool> allows(const Lag& lag) const noexcept {
    if (most == Duration::zero()) return true;
    if (lag.value.value_or(lag.atLeast) > most) return false;
    return lag.value || !requiresKnownLag ? std::optional{true} : std::nullopt;
  }
};

/// Why its `position` is empty.
std::string whyNoPosition(const ServerStatus& server);
/// As in "2 s" or "at least 2 s".
std::string describe(const Lag& lag);

/// Where the primary's log stood, and when. A replica's lag is the age of the oldest of these
/// positions that it lacks. Unlike the servers' own figures, that is right on an idle primary and
/// on a replica that is cut off, and needs no clock but ours. A plain value.
class LogHistory {
 public:
  static constexpr std::size_t kMostSamples = 256;

  /// The primary is asked once in each `probeInterval`.
  explicit LogHistory(Duration probeInterval) : probeInterval_{probeInterval} {}

  /// The primary said this no later than `when`.
  void add(const ServerStatus& primary, TimePoint when);
  /// The replica said this no earlier than `when`.
  Lag lagOf(const ServerStatus& replica, TimePoint when, const Driver& driver) const;

 private:
  struct Sample {
    std::string position;
    TimePoint firstSeen;
  };

  Duration probeInterval_;
  std::vector<Sample> samples_;
  TimePoint lastHeard_ = TimePoint::min();
  std::string whyEmpty_ = "no primary is known";
};

}  // namespace hads::detail
