#include "cluster/outlier_score.hpp"

#include <algorithm>

namespace hads::detail {
namespace {

constexpr double kCreditPerSuccess = 0.05;
// In trial gaps.
constexpr int kStrikeLasts = 150;
constexpr int kRelapseWithin = 150;
constexpr int kShortestEjection = 2;
constexpr int kAnyStatementAfter = 10;
constexpr int kUntriedReturnAfter = 15;
/// Each relapse doubles the ejection, up to this many times.
constexpr int kMostDoublings = 3;

}  // namespace

double OutlierScore::strikes(TimePoint now, std::uint64_t successes) const noexcept {
  if (strikes_ == 0) return 0;
  const double aged = 1.0 * std::max(now - countedAt_, Duration{}) / (kStrikeLasts * trialGap_);
  const auto good = static_cast<double>(successes - std::min(successes, successes_));
  return std::max(strikes_ - aged - kCreditPerSuccess * good, 0.0);
}

bool OutlierScore::strike(TimePoint now, std::uint64_t successes, double peerStrikes,
                          StatementKey statement) {
  if (ejected_) return false;
  // The cap lets two nodes that were both bad be told apart again soon.
  strikes_ = std::min(strikes(now, successes) + 1, 2 * kStrikesToEject);
  countedAt_ = now;
  successes_ = successes;
  if (strikes_ <= kStrikesToEject - 1 || 2 * peerStrikes >= strikes_) return false;
  eject(now, statement);
  return true;
}

void OutlierScore::eject(TimePoint now, StatementKey statement) noexcept {
  const bool relapse = now < ejectedAt_ + kRelapseWithin * trialGap_;
  relapses_ = relapse ? std::min(relapses_ + 1, kMostDoublings) : 0;
  ejected_ = true;
  ejectedAt_ = statementSeenAt_ = now;
  earliestReturn_ = now + (kShortestEjection << relapses_) * trialGap_;
  statement_ = statement;
  nextTrial_ = now + trialGap_;
  trialsPassed_ = 0;
}

bool OutlierScore::trialDue(TimePoint now, StatementKey statement) const noexcept {
  return ejected_ && now >= nextTrial_ &&
         (statement == statement_ || now >= statementSeenAt_ + kAnyStatementAfter * trialGap_);
}

void OutlierScore::trialStarted(TimePoint now, StatementKey statement) noexcept {
  if (statement == statement_) statementSeenAt_ = now;
  nextTrial_ = kNever;
}

bool OutlierScore::trialEnded(TimePoint now, bool passed) noexcept {
  if (!ejected_) return false;
  nextTrial_ = now + trialGap_;
  trialsPassed_ = passed ? trialsPassed_ + 1 : 0;
  if (trialsPassed_ < kTrialsToReturn || now < earliestReturn_) return false;
  ejected_ = false;
  strikes_ = 0;
  return true;
}

TimePoint OutlierScore::returnsUntriedAt() const noexcept {
  return ejected_ ? after(nextTrial_, kUntriedReturnAfter * trialGap_) : kNever;
}

void OutlierScore::returnUntried(TimePoint now, std::uint64_t successes) noexcept {
  ejected_ = false;
  strikes_ = kStrikesToEject - 2;
  countedAt_ = now;
  successes_ = successes;
}

}  // namespace hads::detail
