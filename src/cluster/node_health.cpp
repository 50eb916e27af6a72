#include "cluster/node_health.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/text.hpp"

namespace hads::detail {
namespace {

constexpr Duration kFlapHalfLife = std::chrono::seconds{30};
constexpr Duration kPenaltyUnit = std::chrono::milliseconds{500};
constexpr double kMostFlaps = 12;

}  // namespace

void NodeHealth::probeStarted(TimePoint now) {
  probing_ = true;
  probeStartedAt_ = now;
  nextProbe_ = kNever;
  silentSince_ = std::min(silentSince_, now);
}

void NodeHealth::endProbe(TimePoint next) {
  probing_ = false;
  checkedAt_ = std::max(checkedAt_, probeStartedAt_);
  silentSince_ = queuedSince_ = kNever;
  verdict_.silent = poolerBusy_ = false;
  wantProbe(next);
}

void NodeHealth::probeAnswered(TimePoint now, std::optional<Duration> took) {
  endProbe(after(now, config_.probeInterval));
  failedProbes_ = 0;
  if (took) measure(*took);
  // This answer may be older than the fault that broke a borrower's link.
  if (probeStartedAt_ < linkFailedAt_) return;

  if (verdict_.state == NodeState::down) {
    trustedFrom_ = after(now, penalty());
    returning_ = true;
  }
  verdict_.answering = true;
  verdict_.permanent = false;
  if (now < trustedFrom_) {
    verdict_.state = NodeState::suspect;
    reason_ = "it went down again and again, so it must answer for " + describe(penalty());
    wantProbe(trustedFrom_);
    return;
  }
  verdict_.state = NodeState::up;
  reason_.clear();
  if (std::exchange(returning_, false) && config_.rampUp > Duration::zero()) {
    rampFrom_ = now;
    verdict_.rampStep = 1;
  }
}

void NodeHealth::measure(Duration took) {
  // One stall must not make the node look slow, and so delay noticing the next.
  constexpr Duration kSlack = std::chrono::milliseconds{50};
  constexpr Duration kLongestFirst = std::chrono::milliseconds{500};
  if (latency_) {
    *latency_ += (std::min(took, 2 * *latency_ + kSlack) - *latency_) / 4;
  } else {
    latency_ = std::min(took, kLongestFirst);
  }
}

void NodeHealth::probeFailed(TimePoint now, ProbeFailure kind, std::string cause) {
  endProbe(after(now, config_.recoveryInterval));
  lastError_ = cause;
  lastErrorAt_ = now;
  failedProbes_ = std::min(failedProbes_, config_.failureThreshold - 1) + 1;
  if (kind != ProbeFailure::passing || failedProbes_ >= config_.failureThreshold ||
      verdict_.state == NodeState::down) {
    goDown(now, std::move(cause));
    verdict_.permanent = kind == ProbeFailure::permanent;
  } else {
    suspect(std::move(cause));
  }
}

void NodeHealth::probeAbandoned(TimePoint now) {
  probing_ = false;
  demandProbe(now);
}

void NodeHealth::probeProgressed(TimePoint now) { silentSince_ = now; }

void NodeHealth::poolerAnswered(TimePoint now) {
  if (verdict_.state == NodeState::down || verdict_.state == NodeState::starting) return;
  queuedSince_ = std::min({queuedSince_, silentSince_, now});
  silentSince_ = now + kPoolerCheckGap;
  checkedAt_ = now;
  verdict_.silent = poolerBusy_ = false;
  verdict_.answering = true;
  tick(now);
}

void NodeHealth::linkFailed(TimePoint now, const std::string& cause) {
  lastError_ = cause;
  lastErrorAt_ = now;
  if (!verdict_.answering) {
    demandProbe(now);
    return;
  }
  linkFailedAt_ = now;
  suspect("a connection broke: " + cause);
  wantProbe(now);
}

void NodeHealth::wantProbe(TimePoint when) { nextProbe_ = std::min(nextProbe_, when); }

void NodeHealth::demandProbe(TimePoint now) {
  wantProbe(std::max(now, probeStartedAt_ + kDemandGap));
}

void NodeHealth::excuseSilence(TimePoint now) { excusedUntil_ = now + kDemandGap; }

void NodeHealth::tick(TimePoint now) {
  if (now >= poolerBusyAt()) {
    poolerBusy_ = true;
    verdict_.state = NodeState::suspect;
    reason_ = "its pooler answers, but has no server connection free";
  }
  if (now >= suspectAt()) {
    verdict_.silent = true;
    if (verdict_.state != NodeState::down) {
      suspect("no answer to a probe for " + describe(now - silentSince_));
    }
  }
  if (now >= downAt()) {
    lastError_ = "no answer to a probe for " + describe(config_.downAfter);
    lastErrorAt_ = now;
    goDown(now, lastError_);
  }
  while (now >= nextRampStep()) ++verdict_.rampStep;
}

TimePoint NodeHealth::nextTick() const {
  return std::min({poolerBusyAt(), suspectAt(), downAt(), nextRampStep()});
}

bool NodeHealth::downSince(TimePoint when) const {
  return verdict_.state == NodeState::down || wentDownAt_ >= when;
}

void NodeHealth::suspect(std::string reason) {
  verdict_.answering = false;
  // A node that never answered has nothing to offer, even as a last resort.
  if (verdict_.state != NodeState::starting) verdict_.state = NodeState::suspect;
  reason_ = std::move(reason);
}

void NodeHealth::goDown(TimePoint now, std::string reason) {
  reason_ = std::move(reason);
  if (verdict_.state == NodeState::down) return;
  if (verdict_.state != NodeState::starting) {
    if (flaps_ > 0) flaps_ *= std::exp2(-1.0 * (now - wentDownAt_) / kFlapHalfLife);
    flaps_ = std::min(flaps_ + 1, kMostFlaps);
  }
  verdict_ = {.state = NodeState::down, .silent = verdict_.silent};
  wentDownAt_ = now;
  ++timesDown_;
}

Duration NodeHealth::penalty() const {
  // The first fall is free; each further one doubles the wait.
  const double units = std::exp2(std::round(flaps_) - 1) - 1;
  return std::clamp(std::chrono::duration_cast<Duration>(kPenaltyUnit * units), Duration::zero(),
                    config_.maxFlapPenalty);
}

TimePoint NodeHealth::suspectAt() const {
  if (verdict_.silent || silentSince_ == kNever) return kNever;
  const TimePoint usual = after(silentSince_, 3 * latency_.value_or(Duration::zero()));
  return std::max(after(usual, config_.suspectAfter), excusedUntil_);
}

TimePoint NodeHealth::poolerBusyAt() const {
  return poolerBusy_ || !verdict_.answering ? kNever : after(queuedSince_, config_.suspectAfter);
}

TimePoint NodeHealth::downAt() const {
  if (verdict_.state == NodeState::down || silentSince_ == kNever) return kNever;
  return std::max(after(silentSince_, config_.downAfter), excusedUntil_);
}

TimePoint NodeHealth::nextRampStep() const {
  if (verdict_.rampStep == Verdict::kRampSteps) return kNever;
  return after(rampFrom_, config_.rampUp / (Verdict::kRampSteps - 1) * verdict_.rampStep);
}

}  // namespace hads::detail
