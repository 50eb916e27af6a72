#include "calls/hedger.hpp"

#include <algorithm>

#include "calls/trial.hpp"

namespace hads::detail {
namespace {

/// How often a win on a later statement may make the work run again.
constexpr int kMostReruns = 2;
/// How long a hedge that lost may run on, beyond the time by which it started later.
constexpr Duration kLoserLingers = std::chrono::seconds{1};

bool isReplica(const NodeRanks& ranks) { return ranks.of(Access::read).fit != Rank::writable; }

}  // namespace

bool Hedger::hedgeHasWon(TimePoint now, bool silent) noexcept {
  if (statement_ == nullptr || won_) return won_ && statement_ != nullptr;
  const auto node = Node::of(*call_.lender);
  const Duration waited = now - statement_->started;
  const Duration earliest = call_.context.outliers->earliestLate();
  call_.adviseAt = waited < earliest ? statement_->started + earliest : now + waited / 16;
  if (!node || waited < earliest) return false;
  try {
    if (hedgeAt_ == TimePoint{}) hedgeAt_ = firstHedgeTime(*node);
    if (!hedge_ && now >= hedgeAt_) startHedge(*node, now);
    if (!hedge_) {
      call_.adviseAt = std::max(call_.adviseAt, hedgeAt_);
      return false;
    }
    if (hedge_->state() != StatementCopy::State::succeeded) return false;
    // If both need about as long, the first is not stuck, and finishing it costs least.
    if (silent || waited >= hedge_->elapsed() + hedge_->elapsed() / 2) noteWin(*node, now);
  } catch (...) {
    // The selector threw, or memory is short. The statement goes on without a hedge.
    hedgeAt_ = kNever;
  }
  return won_;
}

TimePoint Hedger::firstHedgeTime(const Node& node) const {
  Duration delay = call_.context.outliers->lateAfter(node, statement_->key);
  if (call_.statements > 1) {
    if (call_.nestedWrite || reruns_ >= kMostReruns) return kNever;
    // A win throws away the work so far, so the wait must have cost as much.
    delay = std::max(delay, statement_->started - call_.workStarted);
  }
  return after(statement_->started, delay);
}

void Hedger::startHedge(const Node& node, TimePoint now) {
  CallContext& context = call_.context;
  const auto eligible = [this](const Pool& pool, const NodeRanks& ranks) {
    if (&pool == call_.lender) return false;
    return constraints == nullptr ||
           ((isReplica(ranks) || !constraints->replicasOnly) &&
            std::ranges::count(constraints->avoided, &pool, &std::shared_ptr<Pool>::get) == 0);
  };
  const bool outlier = context.outliers->isOutlier(node);
  const Router& router = call_.router();
  const std::string_view target = router.targetOf(call_.options);
  if (!router.hasReader(target, eligible, Rank::unstable)) {
    hedgeAt_ = now + context.suspectAfter;
    return;
  }
  const auto [permit, budgetSpent] =
      context.permitHedge(statement_->key, outlier || context.outliers->hasStrikes(node), outlier);
  if (budgetSpent && !std::exchange(refused_, true)) ++context.counters.hedgesRefused;
  if (!permit) return;
  hedgeAt_ = kNever;
  auto other = router.chooseReader(target, eligible, Rank::unstable);
  if (!other) return;
  const auto snapshot = router.table().snapshot();
  const NodeRanks* const ranks = snapshot->ranksOf(*other->pool());
  // The primary takes the replicas' reads only within the budget.
  refundable_ = !outlier && ranks != nullptr && isReplica(*ranks);
  const TokenFacts facts = tokenFactsOf(*snapshot, *other->pool());
  hedge_ = StatementCopy::start(
      *context.runtime, *statement_,
      {.node = std::move(other),
       .where = call_.where,
       .deadline = call_.limit,
       .timeout = statement_->timeout,
       .positions = constraints != nullptr ? constraints->positions : Positions{},
       .facts = facts,
       .whenEnded = [held = permit](const StatementCopy& /*copy*/) {}});
  ++context.counters.hedges;
}

void Hedger::noteWin(Node& node, TimePoint now) {
  CallContext& context = call_.context;
  won_ = true;
  ++context.counters.hedgesWon;
  reruns_ += call_.statements > 1 ? 1 : 0;
  const Duration waited = now - statement_->started;
  // The budget limits wasted work, and this was not wasted.
  if (refundable_ && context.outliers->isFarSlower(waited, hedge_->elapsed()))
    context.refundHedge();
  context.outliers->wasSlower(node, *hedge_->node(), statement_->key, waited, hedge_->elapsed());
}

bool Hedger::takeResult(Connection& connection, ResultWriter& out) noexcept {
  if (!won_ || call_.statements > 1) return false;
  out = std::move(hedge_->result());
  ConnectionAccess::exchangeSessions(connection, hedge_->connection());
  call_.lender = hedge_->node()->pool().get();
  return true;
}

void Hedger::statementEnded(bool succeeded) noexcept {
  if (hedge_) [[unlikely]] {
    const TimePoint now = Clock::now();
    const Duration headStart = std::min(hedge_->sentAt(), now) - statement_->started;
    hedge_->abandon(now + headStart + kLoserLingers);
    if (succeeded) hedge_.reset();
  }
  if (succeeded && call_.context.outliers->hasOutliers()) [[unlikely]]
    offerAsTrial(call_, *statement_);
  statement_ = nullptr;
  call_.adviseAt = kNever;
}

}  // namespace hads::detail
