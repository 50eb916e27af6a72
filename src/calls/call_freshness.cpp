// The part of `Call` that knows which writes it must see, and what to do at a node that lacks one.
#include <utility>

#include "calls/call.hpp"

namespace hads::detail {
namespace {

/// How long a primary whose link has broken gets to answer a probe before reads do without it.
constexpr Duration kDoubtLasts = std::chrono::milliseconds{70};
/// How many replicas are asked before the primary, and while there is none.
constexpr std::size_t kMostAsked = 2;
constexpr std::size_t kMostAskedWithoutPrimary = 16;

}  // namespace

Needs Call::needsOfCall() const {
  if (kind == Kind::write) return {.tokens = positionsOf(options.after)};
  return {router().freshness().demand(options.consistency),
          positionsOf(options.after, kind == Kind::read ? options.token : nullptr)};
}

bool Call::accepts(Proof proof, const Pool& lender, const FreshnessCheck& check) {
  if (proof == Proof::fresh) {
    noteFresh(lender);
    return true;
  }
  isUnproven = false;
  if (!search_) search_ = std::make_unique<Search>();
  search_->lastProof = proof;
  const bool hasNoBetter =
      proof == Proof::impossible && router().table().snapshot()->isWriter(lender);
  if (hasNoBetter && needs.demand.latest && !context.multiPrimary) return true;
  if ((hasNoBetter && !needs.demand.latest) || (machine_.settles() && mayDoWithoutWrites())) {
    ++context.counters.readsUnproven;
    isUnproven = true;
    return true;
  }
  std::string position = check.position();
  search_->isFurthest = machine_.lagging().empty() || search_->furthest.empty() ||
                        (!position.empty() && lender.connector().driver().compare(
                                                  search_->furthest, position) == Reach::behind);
  if (search_->isFurthest) search_->furthest = std::move(position);
  return false;
}

void Call::noteFresh(const Pool& lender) {
  isUnproven = false;
  if (machine_.onlyPrimary() || (kind != Kind::read && options.access != Access::read)) return;
  const bool onPrimary = lender.host().standing == Standing::primary;
  if (search_ && (onPrimary || machine_.route().primary)) {
    ++(search_->lastProof == Proof::impossible ? context.counters.noPosition
                                               : context.counters.behind);
  } else if (onPrimary && target.empty()) {
    ++context.counters.noReplica;
  } else if (search_ && !target.empty()) {
    ++context.counters.readsWaited;
  }
}

bool Call::mayDoWithoutWrites() const {
  if (!search_ || search_->lastProof == Proof::lacksToken || needs.demand.latest) return false;
  const auto snapshot = router().table().snapshot();
  const auto named = snapshot->scopeOf(target);
  if (!named) return false;
  // A call that names a replica waits for it while there is a primary, unless that is in vain.
  const Directory::Scope scope =
      search_->lastProof == Proof::impossible ? *named : snapshot->directory().clusterOf(*named);
  return !snapshot->route(scope, Access::write).answering() &&
         (!snapshot->expectsPrimary(scope) || Clock::now() >= search_->since + kDoubtLasts);
}

event::Behind Call::describeLag(NodeIndex node) const {
  event::Behind behind{node, primaryAnswers(), false, mayDoWithoutWrites(),
                       !search_ || search_->isFurthest};
  const std::size_t most = behind.mayDoWithout ? kMostAskedWithoutPrimary : kMostAsked;
  if (machine_.lagging().size() + 1 >= most || (search_ && search_->lastProof == Proof::impossible))
    return behind;
  // The one that was asked last in the round before is avoided, but it may be the furthest ahead.
  const auto isLeftOut = [&](const Pool& pool) {
    const auto isIt = [&](NodeIndex asked) { return met_[asked].pool.get() == &pool; };
    return behind.mayDoWithout ? std::ranges::any_of(machine_.lagging(), isIt) || hasFailedOn(pool)
                               : avoids(pool);
  };
  const auto isOther = [&](const Pool& pool, const NodeRanks& ranks) {
    return ranks.of(Access::read).fit != Rank::writable && &pool != met_[node].pool.get() &&
           !isLeftOut(pool);
  };
  behind.othersLeft = router().hasReader(target, isOther, Rank::reserve);
  return behind;
}

}  // namespace hads::detail
