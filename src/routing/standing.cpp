#include "routing/standing.hpp"

namespace hads::detail {
namespace {

Rank rankForAny(const Listing& listing, const Knowledge& knowledge, bool startingUp) {
  const Verdict& verdict = knowledge.seen.verdict;
  const Rank::Health atBest = listing.weight > 0 ? Rank::sound : Rank::reserve;
  Rank rank{.priority = listing.priority};
  if (verdict.state == NodeState::starting) {
    rank.awaited = startingUp && listing.founding && knowledge.seen.lastError.empty();
    if (rank.awaited) rank.health = atBest;
  } else if (verdict.answering) {
    const bool sound = verdict.state == NodeState::up && knowledge.blocked.empty();
    rank.health = sound ? atBest : Rank::shaky;
  } else if (verdict.state == NodeState::suspect) {
    rank.health = verdict.silent ? Rank::silent : Rank::doubted;
    rank.awaited = !verdict.silent;
  }
  return rank;
}

Rank rankForRead(Rank rank, Role role, const Knowledge& knowledge, Duration maxLag) {
  if (role == Role::primary && (!knowledge.seen.server || knowledge.seen.writable())) {
    rank.fit = Rank::writable;
  } else if (knowledge.seen.verdict.state != NodeState::starting) {
    const std::optional<bool> fresh = withinLimit(knowledge.lag, maxLag);
    if (fresh == false) return {};
    if (!fresh) rank.fit = Rank::lagUnknown;
  }
  // A sound node that may be stale must not win over a primary that answers.
  if (rank.fit == Rank::lagUnknown) rank.health = std::max(rank.health, Rank::doubted);
  return rank;
}

}  // namespace

Standing standingOf(const Listing& listing, const Knowledge& knowledge, bool drained,
                    const Circumstances& circumstances) {
  if (drained) return {};
  const Rank any = rankForAny(listing, knowledge, circumstances.startingUp);
  const Rank read = rankForRead(any, roleOf(listing, knowledge), knowledge, circumstances.maxLag);
  const Rank write = knowledge.office == Office::writer ? any : Rank{};
  return {.ranks = {any, read, write},
          .weight = 1.0 * std::max(listing.weight, 1) * knowledge.seen.verdict.rampStep,
          .onlyByName = knowledge.office == Office::superseded};
}

Role roleOf(const Listing& listing, const Knowledge& knowledge) {
  if (listing.role != Role::automatic || !knowledge.seen.server) return listing.role;
  return knowledge.seen.writable() ? Role::primary : Role::replica;
}

std::optional<bool> withinLimit(const Lag& lag, Duration maxLag) {
  if (maxLag == Duration::zero()) return true;
  if (!lag.value) return std::nullopt;
  return *lag.value <= maxLag;
}

}  // namespace hads::detail
