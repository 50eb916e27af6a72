#include "calls/freshness_check.hpp"

#include <algorithm>
#include <utility>

#include "calls/call_context.hpp"
#include "cluster/node.hpp"

namespace hads::detail {
namespace {

/// A replica that lacks a write of this age is not about to have it, and is not waited for.
constexpr Duration kBriefLag = std::chrono::milliseconds{8};
constexpr Duration kMostPatienceInQueue = std::chrono::milliseconds{50};
/// Nor is it asked again sooner than this.
constexpr Duration kLaggardGap = std::chrono::milliseconds{4};
constexpr Duration kShortestPollGap = std::chrono::microseconds{50};

}  // namespace

FreshnessCheck::FreshnessCheck(CallContext& context, const Pool& lender, Link& link,
                               TimePoint since, TimePoint limit)
    : context_{context},
      lender_{lender},
      link_{link},
      node_{Node::of(lender)},
      marks_{node_ ? node_->marks() : nullptr},
      giveUpAt_{std::min(limit, started_ + context.outliers->earliestLate() +
                                    (node_ ? 4 * node_->latency() : Duration{}))},
      // Under a load that makes calls queue, replay falls behind too, and a wait matters less.
      patience_{kBriefLag + (node_ ? 2 * node_->latency() : Duration{}) +
                std::min(3 * (started_ - since), kMostPatienceInQueue)} {
  if (marks_) marks_->attach(link_.progress, link_.driver(), link_.connectedAt());
}

bool FreshnessCheck::knows(const Needs& needs) {
  if (!knowsTokens(needs.tokens)) return false;
  const Standing standing = lender_.host().standing;
  if (needs.demand.ticket == 0 || standing == Standing::alone) return true;
  if (standing == Standing::primary) return !needs.demand.latest;
  if (!link_.progress || !marks_) return false;
  if (link_.progress->meets(needs.demand)) return true;
  // Its last answer may have been given between a commit and that commit's mark.
  marks_->review(*link_.progress, lender_.connector().driver());
  return !marks_->shortfall(link_.progress.get(), needs.demand);
}

bool FreshnessCheck::expects(const Needs& needs) {
  if (needs.demand.latest) return false;
  if (lender_.host().standing != Standing::copy || !marks_) return true;
  const auto gap = marks_->shortfall(link_.progress.get(), needs.demand);
  return !gap || (!gap->needsCut && !gap->unprovable && gap->newestWrite < started_ - kBriefLag &&
                  gap->askedAt < endOfPatience(*gap));
}

bool FreshnessCheck::knowsTokens(const Positions& tokens) const {
  if (tokens.empty()) return true;
  const auto place = marks_ && link_.progress ? marks_->placeOf(*link_.progress) : nullptr;
  if (!facts_) facts_ = tokenFactsOf(*context_.router->table().snapshot(), lender_);
  return place && place->epoch >= facts_->primaryEpoch &&
         std::ranges::all_of(tokens, [&](const std::string& token) {
           return !token.empty() &&
                  lender_.connector().driver().compare(place->position, token) == Reach::reached;
         });
}

bool FreshnessCheck::hasTokens(const Positions& tokens) {
  if (tokens.empty()) return true;
  return hasWrites(answer_ ? *answer_ : ask(), link_, lender_, tokens,
                   tokenFactsOf(*context_.router->table().snapshot(), lender_));
}

const ServerStatus& FreshnessCheck::ask() {
  const TimePoint askedAt = Clock::now();
  // A member of a group can wait for the group by itself.
  caughtUp_ = answer_ && !answer_->syncGroup.empty();
  learn(link_.ask(caughtUp_ ? &DriverConnection::catchUp : &DriverConnection::progress), askedAt);
  return *answer_;  // NOLINT(bugprone-unchecked-optional-access): `learn` has set it.
}

void FreshnessCheck::learn(ServerStatus answer, TimePoint askedAt) {
  const ServerStatus& kept = answer_.emplace(std::move(answer));
  if (!marks_) return;
  marks_->learn(link_.progress, {kept, lender_.connector().driver(), askedAt, link_.connectedAt(),
                                 lender_.host().standing == Standing::copy});
}

Proof FreshnessCheck::judge(const Needs& needs, ServerStatus answer) {
  learn(std::move(answer), started_);
  if (!hasTokens(needs.tokens)) return Proof::lacksToken;
  return knows({needs.demand}) ? Proof::fresh : Proof::behind;
}

Proof FreshnessCheck::prove(const Needs& needs) {
  if (knows(needs)) return Proof::fresh;
  if (!knowsTokens(needs.tokens) && !hasTokens(needs.tokens)) return Proof::lacksToken;
  const Standing standing = lender_.host().standing;
  if (needs.demand.ticket == 0 || standing == Standing::alone) return Proof::fresh;
  if (standing == Standing::copy) return marks_ ? awaitWrites(needs.demand) : Proof::behind;
  if (!needs.demand.latest || (answer_ ? *answer_ : ask()).writable) return Proof::fresh;
  lender_.host().observer()->writeRefused();
  return Proof::behind;
}

TimePoint FreshnessCheck::endOfPatience(const Marks::Shortfall& gap) const noexcept {
  return after(gap.since, patience_);
}

bool FreshnessCheck::isUnprovable(const Marks::Shortfall& gap) {
  const bool reportsNone = answer_ && answer_->position.empty() && answer_->syncGroup.empty();
  if (!gap.unprovable && !reportsNone) return false;
  marks_->warnOfNoPosition(node_->name(), answer_ ? answer_->whyNoPosition : "");
  return true;
}

bool FreshnessCheck::isHopeless(const Marks::Shortfall& gap) const {
  const bool lags =
      gap.askedAt >= endOfPatience(gap) && (answer_ || gap.askedAt >= started_ - kLaggardGap);
  return lags || Clock::now() >= giveUpAt_ || (answer_ && answer_->position.empty());
}

Proof FreshnessCheck::awaitWrites(const Demand& demand) {
  bool waited = false;
  while (const auto gap = marks_->shortfall(link_.progress.get(), demand)) {
    if (isUnprovable(*gap)) return Proof::impossible;
    if (shouldCatchUp(*gap)) {
      ask();
      continue;
    }
    if (isHopeless(*gap)) return Proof::behind;
    if (gap->needsCut && link_.progress) {
      if (awaitCut()) continue;
      // The call may have to choose the replica that is furthest ahead.
      if (!answer_) ask();
      return marks_->shortfall(link_.progress.get(), demand) ? Proof::behind : Proof::fresh;
    }
    if (link_.progress) {
      waited = keepAsking(demand, *gap) || waited;
    } else {
      ask();
    }
  }
  if (waited) ++context_.counters.readsWaited;
  return Proof::fresh;
}

/// A Galera member with a binary log cannot tell what it has applied without waiting for its group.
/// However old the write, that is worth it unless the member is clearly behind and another can
/// serve.
bool FreshnessCheck::shouldCatchUp(const Marks::Shortfall& gap) const {
  if (caughtUp_ || !answer_ || answer_->syncGroup.empty() || answer_->position.empty() ||
      !gap.positions)
    return false;
  const auto isClose = [this, &reported = answer_->position](const std::string& wanted) {
    return lender_.connector().driver().compare(reported, wanted) < Reach::behind;
  };
  return std::ranges::all_of(*gap.positions, isClose) ||
         context_.router->table().snapshot()->isWriter(lender_);
}

bool FreshnessCheck::awaitCut() {
  if (hasCut_) return false;
  hasCut_ = marks_->readIndex().await(giveUpAt_);
  marks_->review(*link_.progress, lender_.connector().driver());
  return *hasCut_;
}

bool FreshnessCheck::keepAsking(const Demand& demand, Marks::Shortfall gap) {
  const std::shared_ptr<ServerProgress> server = link_.progress;
  const TimePoint waitUntil = std::min(Clock::now() + kBriefLag, giveUpAt_);
  if (!marks_->startAsking(*server, waitUntil)) {
    // The other read's link may be lost.
    if (Clock::now() >= waitUntil) ask();
    return gap.askedAt > gap.since;
  }
  const auto end = [this](ServerProgress* asked) { marks_->endAsking(*asked); };
  const std::unique_ptr<ServerProgress, decltype(end)> turn{server.get(), end};
  for (bool paused = false;;) {
    const bool isFirst = gap.askedAt <= gap.since;
    // A cut may be far younger than the writes in it, so it says nothing of when they arrive.
    const bool isTimed = isFirst && !demand.latest;
    const TimePoint due =
        isFirst ? after(gap.since, isTimed ? server->arrival.get() : Duration{})
                : gap.askedAt + std::max(kShortestPollGap, (gap.askedAt - gap.since) / 8);
    const TimePoint now = Clock::now();
    const bool sleeps = now < due && due < endOfPatience(gap);
    if (sleeps) sleepFor(due - now);
    paused = paused || sleeps || !isFirst;
    const bool hasPosition = !ask().position.empty();
    const auto left = marks_->shortfall(server.get(), demand);
    if (isTimed) server->arrival.note(!left || left->since > gap.since, sleeps);
    if (!left || left->needsCut || !hasPosition || left->askedAt >= endOfPatience(*left) ||
        Clock::now() >= giveUpAt_) {
      return paused;
    }
    gap = *left;
  }
}

std::string FreshnessCheck::position() const {
  const auto place = marks_ && link_.progress ? marks_->placeOf(*link_.progress) : nullptr;
  return place ? place->position : "";
}

}  // namespace hads::detail
