#include "calls/hedger.hpp"

#include <algorithm>
#include <functional>

#include "calls/trial.hpp"

namespace hads::detail {
namespace {

/// How often a win on a later statement may make the work run again, and how often a late start.
constexpr int kMostReruns = 2;
/// How long a copy that lost may run on, beyond the time by which it started later.
constexpr Duration kLoserLingers = std::chrono::seconds{1};

bool isReplica(const NodeRanks& ranks) { return ranks.of(Access::read).fit != Rank::writable; }

}  // namespace

Hedger::Hedger(Attempt& attempt) noexcept
    : attempt_{attempt},
      call_{attempt.call},
      hedges_{call_.context.hedging && call_.options.hedge && !call_.machine().onlyPrimary()} {}

bool Hedger::readStarts(const RepeatableRead& read) noexcept {
  if (!hedges_) return false;
  read_ = &read;
  copy_.reset();
  failedOn_ = nullptr;
  noOtherUntil_ = {};
  won_ = refused_ = false;
  return true;
}

bool Hedger::readEnded(bool succeeded) noexcept {
  const bool takesResults = !succeeded && won_ && !leftByChoice_;
  if (takesResults) takeResults();
  if (copy_) [[unlikely]] {
    const TimePoint now = Clock::now();
    const Duration headStart = std::min(copy_->sentAt(), now) - read_->started;
    copy_->abandon(now + headStart + kLoserLingers);
    if (succeeded) copy_.reset();
    if (const auto late = std::exchange(lateCopy_, nullptr)) late->abandon(now + kLoserLingers);
  }
  if (succeeded && call_.context.outliers->hasOutliers()) [[unlikely]]
    offerAsTrial(call_, *read_);
  read_ = nullptr;
  attempt_.adviseAt = kNever;
  return takesResults;
}

CallScope::Advice Hedger::advise(LateWait wait, const std::shared_ptr<Node>& node,
                                 TimePoint now) noexcept {
  using Advice = CallScope::Advice;
  if (won_ && read_ != nullptr) return Advice::leaveToFinish;
  const std::uint64_t version = call_.router().table().version();
  if (std::exchange(routesVersion_, version) != version) noOtherUntil_ = {};
  Late decision = Late::wait;
  try {
    if (hedges_) describeWait(wait, *node, now);
    decision = decideLate(wait);
    if (decision == Late::copy || decision == Late::startElsewhere) {
      auto permit = permitFor(*node, now);
      wait.mayHedge = permit != nullptr;
      decision = decideLate(wait);
      if (decision == Late::startElsewhere) call_.slowNodes.emplace_back(node, wait.waited);
      if (decision == Late::copy) startCopy(std::move(permit), now);
    }
    if (decision == Late::takeCopy) noteWin(*node, wait);
  } catch (...) {
    // The selector threw, or memory is short. The statement goes on without a hedge.
    noOtherUntil_ = kNever;
  }
  leftByChoice_ = leftByChoice_ || decision == Late::startElsewhere;
  if (decision == Late::takeCopy) return Advice::leaveToFinish;
  return decision == Late::startElsewhere || decision == Late::leave ? Advice::move
                                                                     : Advice::keepWaiting;
}

/// Also sets when to be asked again.
void Hedger::describeWait(LateWait& wait, const Node& node, TimePoint now) {
  using enum LateWait::Subject;
  const Progress& progress = attempt_.progress;
  OutlierDetector& outliers = *call_.context.outliers;
  const TimePoint workStarted = std::min(progress.started, now);
  const TimePoint started = progress.statements > 0 ? progress.lastStarted : workStarted;
  wait.waited = now - started;
  wait.workBefore = started - workStarted;
  wait.timeLeft = call_.limit - started;
  const Duration earliest = outliers.earliestLate();

  if (read_ == nullptr) {
    wait.subject = progress.statements == 0 ? opening : otherRead;
    wait.mayHedge = std::ssize(call_.slowNodes) < kMostReruns && now >= noOtherUntil_;
    wait.lateAfter = earliest + 3 * node.latency();
    attempt_.adviseAt = wait.waited < wait.lateAfter ? started + wait.lateAfter : kNever;
    if (wait.subject == opening || wait.waited < wait.lateAfter || progress.lastStatement == 0)
      return;
    if (progress.awaitsFirstRows && outliers.isUsuallyQuick(node, progress.lastStatement))
      wait.subject = opening;
    wait.nodeIsOutlier = outliers.isOutlier(node);
    wait.lateAfter = outliers.lateAfter(node, progress.lastStatement);
    return;
  }

  wait.subject = progress.statements > read_->steps.size() ? laterRead : firstRead;
  attempt_.adviseAt = started + earliest;
  if (wait.waited < earliest) return;
  wait.lateAfter = outliers.lateAfter(node, read_->key);
  wait.mayHedge = now >= noOtherUntil_ && (wait.subject == firstRead || call_.reruns < kMostReruns);
  describeCopies(wait, node, now);
}

void Hedger::describeCopies(LateWait& wait, const Node& node, TimePoint now) {
  if (lateCopy_ && lateCopy_->state() == ReadCopy::State::succeeded)
    std::exchange(copy_, std::exchange(lateCopy_, nullptr))->abandon(now + kLoserLingers);
  // One more node is tried, unless the statement may be what broke the copy's link.
  if (copy_ && copy_->state() == ReadCopy::State::failed && !copy_->progress.linkBroke &&
      failedOn_ == nullptr) {
    failedOn_ = std::exchange(copy_, nullptr)->node()->pool().get();
  }
  attempt_.adviseAt = now + wait.waited / 16;
  if (!copy_) {
    attempt_.adviseAt = std::max(attempt_.adviseAt, after(now - wait.waited, copyAfter(wait)));
  } else if (copy_->state() == ReadCopy::State::succeeded) {
    wait.copy = LateWait::Copy::answered;
    wait.copyTook = copy_->elapsed();
  } else {
    const bool late = copy_->state() != ReadCopy::State::failed && failedOn_ == nullptr &&
                      now - copiedAt_ >= wait.lateAfter &&
                      call_.context.outliers->isUsuallyQuick(node, read_->key);
    wait.copy = late ? LateWait::Copy::late : LateWait::Copy::running;
  }
}

bool Hedger::mayUse(const Pool& pool, const NodeRanks& ranks) const {
  // A replica that was behind may have caught up, which the copy finds out.
  if (&pool == attempt_.lender || &pool == triedPool() || call_.hasFailedOn(pool)) return false;
  if (ranks.refusesSerializable && call_.options.isolation == Isolation::serializable) return false;
  return isReplica(ranks) || !call_.machine().sparesPrimary();
}

std::shared_ptr<const void> Hedger::permitFor(const Node& node, TimePoint now) {
  CallContext& context = call_.context;
  if (!call_.router().hasReader(call_.target, std::bind_front(&Hedger::mayUse, this),
                                Rank::unstable)) {
    noOtherUntil_ = now + context.suspectAfter;
    return nullptr;
  }
  const bool outlier = context.outliers->isOutlier(node);
  auto permit =
      context.permitHedge({.statement = read_ != nullptr ? read_->key : 0,
                           .blamesNode = outlier || copy_ || context.outliers->hasStrikes(node),
                           .needsBudget = !outlier,
                           .isLongShot = call_.machine().route().primary});
  if (permit.budgetSpent && !std::exchange(refused_, true)) ++context.counters.hedgesRefused;
  refundable_ = !outlier;
  return std::move(permit.held);
}

void Hedger::startCopy(std::shared_ptr<const void> permit, TimePoint now) {
  const Router& router = call_.router();
  auto other =
      router.chooseReader(call_.target, std::bind_front(&Hedger::mayUse, this), Rank::unstable);
  if (!other) {
    noOtherUntil_ = kNever;
    return;
  }
  const auto snapshot = router.table().snapshot();
  const NodeRanks* const ranks = snapshot->ranksOf(*other->pool());
  const bool tookBudget = refundable_;
  // The primary takes the replicas' reads only within the budget.
  refundable_ = refundable_ && ranks != nullptr && isReplica(*ranks);
  const auto trace =
      std::make_shared<Trace>(attempt_.trace, SpanInfo{SpanKind::hedge, other->name()});
  if (copy_) {
    lateCopy_ = copy_;
    lateWait_ = now - copiedAt_;
    failedOn_ = lateCopy_->node()->pool().get();
  }
  copiedAt_ = now;
  copy_ = ReadCopy::start(
      call_.context, *read_,
      {.node = std::move(other),
       .where = call_.where,
       .deadline = call_.limit,
       .timeout = read_->timeout,
       .needs = call_.isUnproven ? Needs{.tokens = call_.needs.tokens} : call_.needs,
       .settings = call_.options.settings,
       .tookBudget = tookBudget,
       .whenEnded = [held = std::move(permit), trace](const ReadCopy& copy) {
         trace->end(copy.error());
       }});
  ++call_.context.counters.hedges;
  attempt_.progress.hedged = true;
}

void Hedger::noteWin(Node& node, const LateWait& wait) {
  CallContext& context = call_.context;
  won_ = true;
  context.noteHedgeWon(read_->key);
  leftByChoice_ = wait.subject == LateWait::Subject::laterRead;
  call_.reruns += leftByChoice_ ? 1 : 0;
  // The budget limits wasted work, and this was not wasted.
  if (refundable_ && context.outliers->isFarSlower(wait.waited, wait.copyTook))
    context.refundHedge();
  context.outliers->wasSlower(node, *copy_->node(), read_->key, wait.waited, wait.copyTook);
  if (!lateCopy_ || !context.outliers->isFarSlower(lateWait_, wait.copyTook)) return;
  context.refundHedge();
  context.outliers->wasSlower(*lateCopy_->node(), *copy_->node(), read_->key, lateWait_,
                              wait.copyTook);
}

/// Moves the work to the copy's session.
void Hedger::takeResults() noexcept {
  for (std::size_t i = 0; i < read_->steps.size(); ++i) *read_->steps[i].out = copy_->takeResult(i);
  ConnectionAccess::exchangeSessions(attempt_.connection, copy_->connection());
  call_.leftItsSlot();
  left_ = attempt_.lender->weak_from_this().lock();
  // Filters saw nothing of the copy. To them, the work changes connections here.
  PoolHost& from = attempt_.lender->host();
  attempt_.lender = copy_->node()->pool().get();
  PoolHost& to = attempt_.lender->host();
  from.tellFilters([&](Filter& filter) { filter.onReturn(from.nodeName); });
  to.tellFilters([&](Filter& filter) { filter.onBorrow(to.nodeName, call_.where); });
}

void Hedger::explain(event::Failed& failure) const {
  failure.leftByChoice = leftByChoice_;
  if (!copy_ || copy_->node()->pool().get() == attempt_.lender) return;
  failure.hedgeNode = call_.indexOf(*copy_->node()->pool());
  if (copy_->state() != ReadCopy::State::succeeded) failure.hedgeUnansweredSince = copy_->sentAt();
}

}  // namespace hads::detail
