#pragma once

#include <algorithm>
#include <array>
#include <exception>
#include <memory>
#include <optional>
#include <vector>

#include "calls/call.hpp"
#include "calls/retry_policy.hpp"

namespace hads::detail {

/// The shell around `decideRetry` for one call: it keeps the counts, finds out about crashes, takes
/// from the budget, pauses, and throws the error that the caller gets.
class Retry {
 public:
  Retry(Call& call, bool isWrite) noexcept : call_{call}, isWrite_{isWrite} {}

  /// When the wait for the next connection must end. Without a timeout, all the attempts after the
  /// first failure share one `maxWait`.
  TimePoint deadline() const { return deadline_ ? *deadline_ : call_.endOfWait(); }
  /// The attempt was left by choice, for a better node, so it has used up none of that time.
  void restartDeadline() noexcept { deadline_.reset(); }

  /// An attempt is about to run the work on `connection`.
  void attemptStarts(Connection& connection);
  /// Whether the attempt's link broke while the work was using it, and not before.
  bool workBrokeLink() const noexcept { return call_.linkBroke && !linkWasDead_; }

  /// The work was running on that node at `since`, and may have crashed its server.
  void noteExposure(std::shared_ptr<Node> node, TimePoint since, bool linkBroke);

  /// Call it from a handler, with the facts that only the call knows. It returns if the work should
  /// run again, after `pauseIfDue`. `inDoubt` is the error of a COMMIT that is not settled.
  void orThrow(FailedAttempt attempt, const OutcomeUnknown* inDoubt = nullptr);
  void pauseAtLeast(Duration pause) noexcept { pause_ = std::max(pause_, pause); }
  /// Throws `Cancelled`.
  void pauseIfDue();

 private:
  struct Exposure {
    std::shared_ptr<Node> node;
    TimePoint since;
    bool linkBroke = false;
    bool crashed = false;
  };

  int timesOf(Failure failure) const noexcept { return times_[static_cast<std::size_t>(failure)]; }
  int countFailure(Failure failure) noexcept;
  int countCrashes();
  void probe(Exposure& exposure);
  void announce(const std::exception_ptr& error) const;
  static std::exception_ptr errorFor(const FailedAttempt& attempt, RetryDecision::Action action,
                                     const OutcomeUnknown* inDoubt);

  Call& call_;
  const bool isWrite_;
  std::optional<TimePoint> deadline_;
  std::array<int, static_cast<std::size_t>(Failure::other) + 1> times_{};
  std::vector<Exposure> exposures_;
  Duration pause_{};
  bool linkWasDead_ = false;
};

}  // namespace hads::detail
