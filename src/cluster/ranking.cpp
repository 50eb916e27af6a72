#include "cluster/ranking.hpp"

#include <algorithm>
#include <optional>

namespace hads::detail {
namespace {

Rank rankForAny(const Listing& listing, const NodeFacts& facts, bool startingUp) {
  const Verdict& verdict = facts.seen.verdict;
  const Rank::Health atBest = listing.weight > 0 ? Rank::sound : Rank::reserve;
  Rank rank{.priority = listing.priority};
  if (verdict.state == NodeState::starting) {
    rank.awaited = startingUp && listing.fromStart && facts.seen.lastError.empty();
    if (rank.awaited) rank.health = atBest;
  } else if (verdict.answering) {
    const bool sound = verdict.state == NodeState::up && facts.blocked.empty();
    rank.health = sound ? atBest : Rank::unstable;
  } else if (verdict.state == NodeState::suspect) {
    rank.health = verdict.silent ? Rank::silent : Rank::doubted;
    rank.awaited = !verdict.silent;
  }
  return rank;
}

Rank rankForRead(Rank rank, Role role, const NodeFacts& facts, const LagLimit& limit) {
  if (role == Role::primary && !facts.isReplica()) {
    rank.fit = Rank::writable;
  } else if (facts.seen.verdict.state != NodeState::starting) {
    const std::optional<bool> fresh = limit.allows(facts.lag);
    if (fresh == false) return {};
    if (!fresh) rank.fit = Rank::lagUnknown;
  }
  // A sound node that may be stale must not win over a primary that answers.
  if (rank.fit == Rank::lagUnknown) rank.health = std::max(rank.health, Rank::doubted);
  return rank;
}

}  // namespace

NodeRanks ranksOf(const Listing& listing, const NodeFacts& facts, bool drained,
                  const Circumstances& circumstances) {
  if (drained) return {};
  Rank any = rankForAny(listing, facts, circumstances.startingUp);
  // There is no other node for writes to go to.
  const Rank write = facts.writeRole == WriteRole::writer ? any : Rank{};
  if (!facts.outlier.empty()) any.health = std::max(any.health, Rank::outlier);
  const auto& server = facts.seen.server;
  if (facts.awaitsVerdict || (server && !server->whyUnfit.empty()))
    any.health = std::max(any.health, Rank::doubted);
  const Rank read = rankForRead(any, roleOf(listing, facts), facts, circumstances.lagLimit);
  return {.ranks = {any, read, write},
          .weight = 1.0 * std::max(listing.weight, 1) * facts.seen.verdict.rampStep,
          .onlyByName = !whyExcluded(facts).empty() || isUnfit(facts.seen) ||
                        refusesItsIsolation(listing, facts),
          .refusesSerializable = server && server->refusesSerializable,
          .multiPrimary = circumstances.multiPrimary,
          .inSyncGroup = server && !server->syncGroup.empty()};
}

bool isCopy(const Listing& listing, const NodeFacts& facts, bool multiPrimary) {
  // One that holds other data will never have the writes, and serves only a call that names it.
  if (!whyExcluded(facts).empty()) return false;
  const auto& server = facts.seen.server;
  return listing.role == Role::replica || facts.isReplica() ||
         (server && (!server->syncGroup.empty() || (multiPrimary && server->replication.active)));
}

Role roleOf(const Listing& listing, const NodeFacts& facts) {
  if (listing.role != Role::automatic || !facts.seen.server) return listing.role;
  const bool chosen = facts.seen.server->syncGroup.empty() || facts.writeRole == WriteRole::writer;
  return !facts.isReplica() && chosen ? Role::primary : Role::replica;
}

bool refusesItsIsolation(const Listing& listing, const NodeFacts& facts) {
  const auto& server = facts.seen.server;
  if (!server || !server->refusesSerializable) return false;
  return listing.isolation == Isolation::serializable ||
         (listing.isolation == Isolation::serverDefault && server->serializableByDefault);
}

}  // namespace hads::detail
