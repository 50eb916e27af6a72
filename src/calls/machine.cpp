#include "calls/machine.hpp"

#include <algorithm>
#include <utility>

namespace hads::detail {
namespace {

constexpr Duration kFirstPatience = std::chrono::milliseconds{20};
/// Without a primary, the replica that is furthest ahead is worth the time of a login.
constexpr Duration kLongestSearch = std::chrono::milliseconds{80};
constexpr Duration kLongestPatience = std::chrono::minutes{1};
constexpr Duration kFirstLookGap = std::chrono::milliseconds{20};
/// So that a deadlock between nested calls is found in time.
constexpr Duration kLongestNestedLookGap = std::chrono::milliseconds{100};
constexpr Duration kLongestCrashProbe = std::chrono::seconds{1};
/// PostgreSQL still answers for a moment after one of its processes has died.
constexpr Duration kCrashShowsAfter = std::chrono::milliseconds{50};

}  // namespace

CallMachine::CallMachine(const Terms& terms) noexcept
    : terms_{terms},
      waitingSince_{terms.since},
      deadline_{endOfWait(terms.since)},
      route_{.primary = terms.needsPrimary},
      onlyPrimary_{terms.needsPrimary} {}

TimePoint CallMachine::endOfWait(TimePoint now) const noexcept {
  return std::min(terms_.limit, after(now, terms_.maxWait));
}

// Getting a connection

Step CallMachine::borrow(TimePoint now) {
  wait_ = Wait::nothing;
  route_.avoided.clear();
  if (!route_.primary || onlyPrimary_) {
    route_.avoided = lagging_;
    if (behind_ && patience_ > Duration{} && lagging_.empty()) route_.avoided.push_back(*behind_);
    route_.avoided.insert(route_.avoided.end(), failedOn_.begin(), failedOn_.end());
  }
  // Do not wait long for another node: the one that was behind may catch up first.
  lookGap_ = patience_ > Duration{} ? patience_ : kFirstLookGap;
  if (awaitsFurthest()) lookGap_ = std::min(lookGap_, patienceInSearch(now));
  return goOnBorrowing(now);
}

Step CallMachine::goOnBorrowing(TimePoint now) const {
  const bool looks =
      terms_.kind != Kind::borrow || terms_.nested || patience_ > Duration{} || awaitsFurthest();
  return {Step::Kind::borrow, looks ? std::min(deadline_, now + lookGap_) : deadline_};
}

TimePoint CallMachine::latestStart(std::optional<Duration> usual) const noexcept {
  if (terms_.limit == kNever || terms_.kind == Kind::borrow) return kNever;
  const Duration needed = usual.value_or(Duration{});
  // A call that hardly waited is always sent, so slow work is measured anew and not locked out.
  return std::max(terms_.limit - needed - needed / 8,
                  waitingSince_ + (terms_.limit - waitingSince_) / 10);
}

Step CallMachine::next(const event::Waited& waited, TimePoint now) {
  if (!waited.gotConnection && now >= deadline_) return expire(now);
  if (waited.deadlocked) return {.kind = Step::Kind::expire, .cause = Step::Cause::deadlocked};
  if (waited.contended && now >= latestStart(waited.usual)) {
    Step step = pause(Wait::shed, terms_.limit);
    step.sheds = true;
    return step;
  }
  if (waited.gotConnection) return {Step::Kind::run};
  if (patience_ == Duration{}) {
    lookGap_ = std::min(2 * lookGap_, terms_.nested ? kLongestNestedLookGap : kLongestPatience);
    if (awaitsFurthest() && lookGap_ > patienceInSearch(now)) {
      // That replica may be stuck.
      for (const NodeIndex node : std::exchange(standIns_, {})) std::erase(lagging_, node);
      return borrow(now);
    }
    Step step = goOnBorrowing(now);
    step.continues = true;
    return step;
  }
  // A replica that gives no connection cannot be the one to serve, however far ahead it is.
  if (mayDoWithout_ && !lagging_.empty() && !waited.primaryAnswers) return settle(now);
  // The others may be exhausted for good, while the one that was behind catches up.
  if (!route_.primary) behind_.reset();
  return askNextForWrites(waited.primaryAnswers, now);
}

Step CallMachine::next(const event::Returned& returned, TimePoint now) {
  wasSent_ = wasSent_ || returned.wasSent;
  if (returned.wasSent) deadline_ = endOfWait(now);
  // By now the replicas may have its writes, and the primary may be what made its group late.
  if (returned.wasSent && patience_ > Duration{}) route_.primary = onlyPrimary_;
  return now >= deadline_ ? expire(now) : borrow(now);
}

Step CallMachine::expire(TimePoint now) const {
  Step step{Step::Kind::expire};
  if (wasSent_ && now >= terms_.limit) {
    step.cause = Step::Cause::unanswered;
  } else if (wait_ == Wait::shed) {
    step.cause = Step::Cause::shed;
  } else if (patience_ > Duration{}) {
    step.cause = Step::Cause::behind;
  }
  return step;
}

Step CallMachine::pause(Wait why, TimePoint until) {
  wait_ = why;
  return {Step::Kind::pause, until};
}

Step CallMachine::next(const event::Paused& /*paused*/, TimePoint now) {
  if (wait_ == Wait::forCrash) return probe(Wait::forLastProbe, now, kLongestCrashProbe);
  const bool ends = wait_ == Wait::shed || (wait_ == Wait::forWrites && now >= deadline_);
  return ends ? expire(now) : borrow(now);
}

// Finding a node that has the call's writes: replicas, then the primary, a pause, and so on

Step CallMachine::next(const event::Behind& behind, TimePoint now) {
  if (!route_.primary || onlyPrimary_) behind_ = behind.node;
  metLag_ = true;
  patience_ = std::max(patience_, kFirstPatience);
  if (now >= terms_.limit) return expire(now);
  route_.preferred.reset();
  settles_ = false;
  mayDoWithout_ = behind.mayDoWithout;
  if (behind.isFurthest) furthest_ = behind.node;
  if (behind.mayDoWithout) standIns_.push_back(behind.node);
  if (behind.othersLeft && !route_.primary) {
    if (behind.mayDoWithout) patience_ = patienceInSearch(now);
    lagging_.push_back(behind.node);
    return borrow(now);
  }
  if (!behind.mayDoWithout) return askNextForWrites(behind.primaryAnswers, now);
  lagging_.push_back(behind.node);
  return settle(now);
}

/// It leaves time to go back to a replica that has answered.
Duration CallMachine::patienceInSearch(TimePoint now) const noexcept {
  const Duration wanted = std::max(kFirstPatience, waitingSince_ + kLongestSearch - now);
  return std::clamp((deadline_ - now) / 2, Duration{1}, wanted);
}

Step CallMachine::settle(TimePoint now) {
  std::erase(lagging_, furthest_);
  std::erase(standIns_, furthest_);
  settles_ = true;
  patience_ = {};
  route_.primary = onlyPrimary_;
  return borrow(now);
}

Step CallMachine::askNextForWrites(bool primaryAnswers, TimePoint now) {
  lagging_.clear();
  standIns_.clear();
  if (!route_.primary && primaryAnswers) {
    route_.primary = true;
    return borrow(now);
  }
  route_.primary = onlyPrimary_;
  // It grows, so that the call gets its turn even in a long queue.
  patience_ = std::min(2 * patience_, kLongestPatience);
  return pause(Wait::forWrites, std::min(deadline_, now + tokenPause(now - waitingSince_)));
}

Duration tokenPause(Duration waited) noexcept {
  return std::clamp<Duration>(waited / 4, std::chrono::milliseconds{5},
                              std::chrono::milliseconds{500});
}

// After a failure

Step CallMachine::next(event::Failed failed, TimePoint now) {
  // All runs after the first failure share one wait. Leaving a node by choice uses none of it.
  if (!failure_.error || failed.leftByChoice) deadline_ = endOfWait(now);
  waitingSince_ = now;
  failure_ = std::move(failed);
  FailedAttempt& attempt = failure_.attempt;
  if (attempt.failure == Failure::unavailable && doubt_.error && !attempt.fromNestedCall) {
    // The second node could not be asked, so the first one's answer stands.
    return {.kind = Step::Kind::finish, .error = doubt_.error};
  }
  learnFromFailure();

  const bool refusedWrite = attempt.isWrite && attempt.failure == Failure::readOnly &&
                            !attempt.fromNestedCall && !attempt.committedEarly && failure_.node;
  if (refusedWrite) return probe(Wait::forProbes, now, terms_.longestProbe);
  // The first lost link is nearly always the node's own fault, and its retry must not wait.
  if (attempt.failure == Failure::linkLost && std::ssize(suspects_) >= kMostCrashes) {
    return probe(Wait::forProbes, now, kLongestCrashProbe);
  }
  attempt.stillPrimary = true;
  return retryOrFinish(now);
}

void CallMachine::learnFromFailure() {
  FailedAttempt& attempt = failure_.attempt;
  attempt.isWrite = terms_.kind == Kind::write;
  // Of a borrow, only asking a node about a token is worth repeating.
  if (terms_.kind == Kind::borrow && !failure_.node && attempt.failure != Failure::unavailable) {
    attempt.failure = Failure::other;
  }
  const bool wasSeeking = std::exchange(patience_, {}) > Duration{};
  if (wasSeeking) route_.primary = onlyPrimary_;
  lagging_.clear();
  standIns_.clear();
  settles_ = false;
  route_.preferred.reset();
  if (failure_.node && !attempt.isWrite) {
    std::erase(failedOn_, *failure_.node);
    failedOn_.push_back(*failure_.node);
  }
  if (failure_.mustSettleHere) route_.pinned = failure_.node;

  noteCrashes(failure_.crashedBefore);
  // The statement has been on the hedge's node already, so no further node is put at risk.
  if (attempt.failure == Failure::linkLost) route_.preferred = failure_.hedgeNode;
  if (failure_.brokeLink && failure_.node) {
    sparesPrimary_ = true;
    if (failure_.hedgeNode && failure_.hedgeUnansweredSince != kNever) {
      suspect(*failure_.hedgeNode, failure_.hedgeUnansweredSince, false);
    }
    suspect(*failure_.node, failure_.workStarted, true);
  }

  if (leavesReplica()) {
    attempt.failure = Failure::replicaError;
    attempt.hasOtherNode = true;
  } else if (doubt_.error) {
    attempt.hasOtherNode = false;
  }
  // An unanswered COMMIT counts as a lost link.
  const Failure counted =
      attempt.failure == Failure::outcomeUnknown ? Failure::linkLost : attempt.failure;
  attempt.times = ++times_[static_cast<std::size_t>(counted)];
}

/// Whether the error is one that a sound replica can give, and another node is left to ask.
bool CallMachine::leavesReplica() {
  if (!failure_.primaryMayAnswer) return false;
  primaryRefused_ = primaryRefused_ || failure_.onPrimary || onlyPrimary_;
  // A migration that is on its way does not take a table from a replica that had it.
  const bool lostTable =
      failure_.attempt.failure == Failure::nodeError && !doubt_.error && failure_.knownStatement;
  if (primaryRefused_ || lostTable) return false;
  if (failure_.primaryAnswers && !sparesPrimary_) return route_.primary = onlyPrimary_ = true;
  return failure_.onReplica && !doubt_.error && failure_.attempt.hasOtherNode;
}

void CallMachine::suspect(NodeIndex node, TimePoint since, bool linkBroke) {
  // A crash from now on belongs to this run, and must not count for an earlier one too.
  std::erase_if(suspects_, [node](const Suspect& earlier) {
    return earlier.node == node && !earlier.crashed;
  });
  suspects_.push_back({node, since, linkBroke});
}

void CallMachine::noteCrashes(std::uint32_t crashed) noexcept {
  for (Suspect& suspect : suspects_) {
    suspect.crashed = suspect.crashed || (crashed & 1U) != 0;
    crashed >>= 1U;
  }
}

Step CallMachine::probe(Wait why, TimePoint now, Duration longest) {
  wait_ = why;
  return {Step::Kind::probe, std::min(deadline_, after(now, longest))};
}

Step CallMachine::next(const event::Probed& probed, TimePoint now) {
  FailedAttempt& attempt = failure_.attempt;
  attempt.stillPrimary = probed.stillPrimary;
  if (attempt.failure != Failure::linkLost) return retryOrFinish(now);

  noteCrashes(probed.crashed);
  attempt.crashes = static_cast<int>(std::ranges::count(suspects_, true, &Suspect::crashed));
  const Suspect& last = suspects_.back();
  if (wait_ == Wait::forProbes && attempt.crashes == kMostCrashes - 1 && !last.crashed &&
      last.linkBroke) {
    return pause(Wait::forCrash, std::min(deadline_, now + kCrashShowsAfter));
  }
  std::erase_if(suspects_, [](const Suspect& suspect) { return !suspect.crashed; });
  return retryOrFinish(now);
}

Step CallMachine::retryOrFinish(TimePoint now) {
  FailedAttempt& attempt = failure_.attempt;
  const bool hasBudget = std::exchange(attempt.budgetLeft, true);
  // Random, so that two transactions that collided do not meet again.
  const auto longest = static_cast<std::uint64_t>(decideRetry(attempt).longestPause.count());
  Duration rest{longest == 0 ? 0 : failure_.random % longest};
  attempt.timeLeft = now + rest <= deadline_;
  const bool needsBudget = decideRetry(attempt).action == RetryDecision::Action::runAgainFromBudget;
  attempt.budgetLeft = hasBudget;

  const RetryDecision::Action action = decideRetry(attempt).action;
  if (action != RetryDecision::Action::runAgain &&
      action != RetryDecision::Action::runAgainFromBudget) {
    return {.kind = Step::Kind::finish,
            .lacksBudget = needsBudget,
            .error = failure_.error,
            .report = action};
  }
  if (attempt.failure == Failure::nodeError)
    doubt_ = {failure_.error, failure_.node, failure_.statement};
  if (attempt.failure == Failure::replicaError) doubt_ = {failure_.error};
  // If a new statement is what crashed the server, the reads that fell with it get away first.
  if (failure_.brokeLink && failure_.statement != 0 && !failure_.knownStatement) {
    rest = std::max(rest, terms_.crashPause);
  }
  Step step =
      rest > Duration{} ? pause(Wait::toRetry, std::min(now + rest, terms_.limit)) : borrow(now);
  step.retries = true;
  step.error = failure_.error;
  return step;
}

}  // namespace hads::detail
