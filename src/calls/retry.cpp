#include "calls/retry.hpp"

#include <fmt/format.h>

#include "base/text.hpp"

namespace hads::detail {
namespace {

std::string nodeOf(const std::exception_ptr& error) {
  try {
    std::rethrow_exception(error);
  } catch (const Error& known) {
    return known.node();
  } catch (...) {
    return {};
  }
}

/// Random, so that two transactions that collided do not meet again.
Duration randomPartOf(Duration longest) {
  if (longest == Duration::zero()) return {};
  return Duration{SelectorState::seeded().drawn % static_cast<std::uint64_t>(longest.count())};
}

}  // namespace

void Retry::orThrow(FailedAttempt attempt, const OutcomeUnknown* inDoubt) {
  using Action = RetryDecision::Action;
  const std::exception_ptr error = std::current_exception();
  const TimePoint failedAt = Clock::now();
  if (!deadline_) deadline_ = call_.endOfWait();
  if (call_.resumption != nullptr) call_.resumption->mayWaitAgain = false;
  attempt.isWrite = isWrite_;
  attempt.fromNestedCall = call_.isNestedFailure(error);
  attempt.nestedWrite = call_.nestedWrite;
  attempt.committedEarly = call_.committedEarly;
  attempt.usedUpInput = call_.usedUpInput;
  attempt.inDoubt = inDoubt != nullptr;
  attempt.times = countFailure(attempt.failure);
  if (attempt.failure == Failure::linkLost) attempt.crashes = countCrashes();
  if (attempt.failure == Failure::timeout) call_.timedOut();

  RetryDecision decision = decideRetry(attempt);
  pause_ = randomPartOf(decision.longestPause);
  attempt.timeLeft = failedAt + pause_ <= *deadline_;
  if (attempt.timeLeft && decision.action == Action::runAgainFromBudget) {
    attempt.budgetLeft = call_.context.takeRetry();
    if (!attempt.budgetLeft) ++call_.context.counters.retriesRefused;
  }
  decision = decideRetry(attempt);
  if (decision.action == Action::runAgain || decision.action == Action::runAgainFromBudget) {
    // So that the next borrow goes by what this failure has shown.
    call_.router().topology().refresh();
    announce(error);
    return;
  }

  const std::exception_ptr last = errorFor(attempt, decision.action, inDoubt);
  if (!attempt.fromNestedCall) {
    const Failure reported = classify(last);
    if (reported == Failure::unavailable) ++call_.context.counters.unavailable;
    if (reported == Failure::outcomeUnknown) ++call_.context.counters.unknownOutcomes;
  }
  call_.failed(last);
  std::rethrow_exception(last);
}

int Retry::countFailure(Failure failure) noexcept {
  if (failure == Failure::outcomeUnknown) failure = Failure::linkLost;
  return ++times_[static_cast<std::size_t>(failure)];
}

void Retry::pauseIfDue() {
  if (pause_ > Duration::zero()) call_.pause(std::exchange(pause_, {}));
}

void Retry::attemptStarts(Connection& connection) {
  linkWasDead_ = timesOf(Failure::linkLost) > 0 && ConnectionAccess::hasHungUp(connection);
  for (Exposure& earlier : exposures_) {
    earlier.crashed = earlier.node->monitor().crashedSince(earlier.since);
  }
}

void Retry::noteExposure(std::shared_ptr<Node> node, TimePoint since, bool linkBroke) {
  if (!node) return;
  // A crash from now on belongs to this attempt, and must not count for an earlier one too.
  std::erase_if(exposures_,
                [&](const Exposure& earlier) { return earlier.node == node && !earlier.crashed; });
  exposures_.push_back({std::move(node), since, linkBroke});
}

int Retry::countCrashes() {
  // The first lost link is nearly always the node's own fault, and its retry must not wait.
  if (std::ssize(exposures_) < kMostCrashes) return 0;
  const auto crashes = [this] { return std::ranges::count(exposures_, true, &Exposure::crashed); };
  for (Exposure& exposure : exposures_) probe(exposure);
  if (crashes() == kMostCrashes - 1 && !exposures_.back().crashed && exposures_.back().linkBroke) {
    // PostgreSQL still answers for a moment after one of its processes has died.
    Sleeper{*call_.stop}.sleepUntil(std::min(Clock::now() + NodeHealth::kDemandGap, deadline()));
    probe(exposures_.back());
  }
  std::erase_if(exposures_, [](const Exposure& exposure) { return !exposure.crashed; });
  return static_cast<int>(exposures_.size());
}

void Retry::probe(Exposure& exposure) {
  constexpr Duration kLongestWait = std::chrono::seconds{1};
  Monitor& monitor = exposure.node->monitor();
  if (!exposure.crashed && !monitor.crashedSince(exposure.since)) {
    const TimePoint until = std::min(Clock::now() + kLongestWait, deadline());
    call_.router().topology().awaitProbe(*exposure.node, until, *call_.stop);
  }
  exposure.crashed = monitor.crashedSince(exposure.since);
}

void Retry::announce(const std::exception_ptr& error) const {
  CallContext& context = call_.context;
  ++(isWrite_ ? context.counters.writeRetries : context.counters.readRetries);
  context.runtime->raise(
      Severity::info, EventKind::retry, nodeOf(error),
      fmt::format("a {} runs again: {}", isWrite_ ? "write" : "read", describe(error)));
}

std::exception_ptr Retry::errorFor(const FailedAttempt& attempt, RetryDecision::Action action,
                                   const OutcomeUnknown* inDoubt) {
  std::exception_ptr error = std::current_exception();
  if (action == RetryDecision::Action::rethrow) return error;
  if (action == RetryDecision::Action::reportCrashes) {
    return std::make_exception_ptr(ConnectionLost{
        fmt::format("{} servers crashed while they ran this work, so it is not run again: {}",
                    attempt.crashes, describe(error)),
        nodeOf(error)});
  }
  if (inDoubt != nullptr) {
    return std::make_exception_ptr(
        OutcomeUnknown{fmt::format("{}; the commit table could not settle it: {}", inDoubt->what(),
                                   describe(error)),
                       inDoubt->node()});
  }
  return std::make_exception_ptr(OutcomeUnknown{
      fmt::format("{}: {}",
                  attempt.committedEarly
                      ? "part of the work may have been committed by itself"
                      : "a write inside the work may have committed, so it is not run again",
                  describe(error)),
      nodeOf(error)});
}

}  // namespace hads::detail
