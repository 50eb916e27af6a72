#include "cluster/cluster_state.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <tuple>

#include "base/text.hpp"
#include "base/unique_number.hpp"

namespace hads::detail {
namespace {

auto routingFieldsOf(const ServerStatus& server) {
  return std::tie(server.writable, server.identity, server.cluster, server.epoch,
                  server.refusesSerializable, server.serializableByDefault, server.whyUnfit,
                  server.lastResort, server.syncGroup, server.database, server.replication.active,
                  server.replication.connected, server.replication.origin,
                  server.replication.sources);
}

/// Whether the routes are the same after either observation.
bool routesAlike(const Observation& one, const Observation& other) {
  if (one.verdict != other.verdict || one.current != other.current ||
      one.whyNotCurrent != other.whyNotCurrent ||
      one.lastError.empty() != other.lastError.empty()) {
    return false;
  }
  if (!one.server || !other.server) return !one.server && !other.server;
  return routingFieldsOf(*one.server) == routingFieldsOf(*other.server) &&
         one.server->replication.applied.size() == other.server->replication.applied.size();
}

}  // namespace

std::string_view whyExcluded(WriteRole role) noexcept {
  if (role == WriteRole::stale) return "it is writable, but a later primary has replaced it";
  if (role == WriteRole::foreign) {
    return "it holds another cluster's data, as its system identifier or its GTIDs show; remove "
           "it, or give it its own cluster key";
  }
  if (role != WriteRole::diverged) return {};
  return "it has role=replica, but was promoted and no longer follows the primary";
}

std::string_view whyExcluded(const NodeFacts& facts) noexcept {
  const std::string_view why = whyExcluded(facts.writeRole);
  return why.empty() ? facts.follow.whyDiverged() : why;
}

ClusterState::ClusterState(const Settings& settings)
    : settings_{settings},
      election_{settings.multiPrimary},
      term_{.history = std::make_shared<LogHistory>(settings.probeInterval)} {}

bool ClusterState::learn(const Member& node, Observation seen, std::string blocked,
                         std::optional<MeasuredLag> lag) {
  NodeFacts& facts = *node.facts;
  if (seen.sequence < facts.seen.sequence) return false;
  bool news = electionPending_ || !routesAlike(facts.seen, seen) || facts.blocked != blocked;
  reportFitness(node, seen);
  facts.seen = std::move(seen);
  facts.blocked = std::move(blocked);
  if (lag && lag->term == term_.number) news = learnLag(node, std::move(*lag)) || news;

  if (term_.nodeId == node.id && facts.seen.server && facts.seen.server->writable) {
    // A copy, since other threads are measuring lag against the old one.
    auto longer = std::make_shared<LogHistory>(*term_.history);
    longer->add(*facts.seen.server, facts.seen.answeredAt);
    term_.history = std::move(longer);
    if (primary_.server && primary_.server->identity == facts.seen.server->identity)
      primary_ = facts.seen;
  }
  return checkFollowing(node) || news;
}

bool ClusterState::checkFollowing(const Member& node) {
  NodeFacts& facts = *node.facts;
  const std::string_view before = facts.follow.whyDiverged();
  const bool hasPrimary = whyNoPrimary_.empty() && primary_.verdict.answering && primary_.current;
  if (!facts.isReplica() || settings_.multiPrimary) {
    facts.follow = {};
  } else if (hasPrimary) {
    facts.follow.update(facts.seen, primary_, term_.number);
  }
  const std::string_view why = facts.follow.whyDiverged();
  if (before.empty() && !why.empty()) {
    raise(Severity::warning, EventKind::nodeSuspect, node.name,
          fmt::format("suspect: {}; it gets no traffic", why));
  } else if (!before.empty() && why.empty()) {
    raise(Severity::info, EventKind::nodeUp, node.name, "up: it is fit for work again");
  }
  const bool awaits =
      hasPrimary && facts.follow.undecided() && facts.seen.verdict.answering && facts.seen.current;
  return std::exchange(facts.awaitsVerdict, awaits) != awaits || why != before;
}

void ClusterState::reportFitness(const Member& node, const Observation& seen) {
  const std::string_view why = whyUnfit(seen);
  if (why == whyUnfit(node.facts->seen)) return;
  if (why.empty()) {
    raise(Severity::info, EventKind::nodeUp, node.name, "up: it is fit for work again");
  } else {
    raise(Severity::warning, EventKind::nodeSuspect, node.name, fmt::format("suspect: {}", why));
  }
}

bool ClusterState::learnLag(const Member& node, MeasuredLag measured) {
  NodeFacts& facts = *node.facts;
  // A replica that has stopped does not become fresh by a failover, or by turning probes away.
  if (!measured.lag.value && facts.seen.server && !facts.seen.server->position.empty()) {
    measured.lag.atLeast =
        std::max(measured.lag.atLeast, facts.lag.value.value_or(facts.lag.atLeast));
  }
  facts.lag = std::move(measured.lag);
  const std::optional<bool> fresh = settings_.lagLimit.allows(facts.lag);
  const bool changed = std::exchange(facts.withinLimit, fresh) != fresh;
  const bool first = std::exchange(facts.lagTerm, measured.term) != measured.term;
  const bool reports = first ? fresh != true : changed;
  if (!reports || term_.number == 0 || !facts.isReplica() || isUnfit(facts.seen)) return changed;
  raise(fresh == true ? Severity::info : Severity::warning, EventKind::replicaLag, node.name,
        fresh ? fmt::format("{} behind the primary, {} maxLag", describe(facts.lag),
                            *fresh ? "within" : "so it gets no reads: that is over")
              : "its lag is unknown, so reads prefer the primary: " + facts.lag.whyUnknown);
  return changed;
}

std::vector<std::size_t> ClusterState::elect(std::span<const Member> members, TimePoint now) {
  std::vector<Candidate> candidates;
  candidates.reserve(members.size());
  for (const Member& node : members) {
    candidates.push_back({node.name, node.role, node.addedAt, &node.facts->seen, node.drained});
  }
  ElectionResult result = election_.hold(candidates, now);
  for (std::size_t i = 0; i < members.size(); ++i) setWriteRole(members[i], result.writeRoles[i]);
  electionPending_ = !result.awaited.empty();
  if (result.whyNoPrimary != whyNoPrimary_) tieToReport_ = result.tied;
  whyNoPrimary_ = std::move(result.whyNoPrimary);

  std::vector<std::size_t> toProbe = std::move(result.awaited);
  // A node that is starting is being probed already.
  std::erase_if(toProbe, [&](std::size_t i) {
    return members[i].facts->seen.verdict.state == NodeState::starting;
  });
  if (whyNoPrimary_.empty()) {
    noteWriters(candidates, result);
    const bool newTerm = setPrimary(members[result.primary], candidates[result.primary]);
    // Their lag must be measured against the new primary.
    for (std::size_t i = 0; i < members.size() && newTerm; ++i) {
      if (i != result.primary) toProbe.push_back(i);
    }
  }
  for (const Member& node : members) checkFollowing(node);
  return toProbe;
}

void ClusterState::noteWriters(std::span<const Candidate> candidates,
                               const ElectionResult& result) {
  const auto before = std::exchange(writers_, {});
  for (std::size_t i = 0; i < candidates.size(); ++i) {
    if (result.writeRoles[i] == WriteRole::writer)
      writers_.emplace_back(candidates[i].name, serverKey(candidates[i]));
  }
  // A restart changes the server's key, and a change of address the node's name.
  const auto same = [](const auto& one, const auto& other) {
    return one.first == other.first || one.second == other.second;
  };
  if (std::ranges::find_first_of(writers_, before, same) != writers_.end()) return;
  const std::string_view name = candidates[result.primary].name;
  if (before.empty()) {
    raise(Severity::info, EventKind::primaryChanged, name,
          settings_.multiPrimary ? "it is writable, and takes writes, as will any other that is"
                                 : "it is writable, and takes the writes");
    return;
  }
  ++failovers_;
  raise(Severity::warning, EventKind::primaryChanged, name,
        "it is writable, and takes the writes in place of " + term_.nodeName);
}

void ClusterState::setWriteRole(const Member& node, WriteRole role) {
  if (std::exchange(node.facts->writeRole, role) == role) return;
  if (role == WriteRole::follower) {
    raise(Severity::warning, EventKind::configuration, node.name,
          "it is writable, but replicates from another node, so it counts as a replica; set "
          "read_only there");
  }
  if (whyExcluded(role).empty()) return;
  raise(Severity::warning, EventKind::writesRefused, node.name,
        fmt::format("{}; it gets no traffic", whyExcluded(role)));
}

bool ClusterState::setPrimary(const Member& node, const Candidate& candidate) {
  if (!candidate.seen->server) return false;
  const ServerStatus& server = *candidate.seen->server;
  std::string key = serverKey(candidate);
  // After a restart or a promotion, the log may lack positions that it once had.
  const bool newTerm = key != term_.server || server.epoch != term_.epoch;
  if (newTerm) {
    auto history = std::make_shared<LogHistory>(settings_.probeInterval);
    history->add(server, candidate.seen->answeredAt);
    term_.history = std::move(history);
    term_.number = uniqueNumber();
  }
  primary_ = *candidate.seen;
  term_.nodeId = node.id;
  term_.nodeName = node.name;
  term_.server = std::move(key);
  term_.epoch = server.epoch;
  return newTerm;
}

void ClusterState::writeIsWaiting() {
  if (std::exchange(tieToReport_, false)) {
    raise(Severity::error, EventKind::writesRefused, {}, whyNoPrimary_);
  }
}

void ClusterState::raise(Severity severity, EventKind kind, std::string_view node,
                         std::string message) {
  events_.push_back({.severity = severity,
                     .kind = kind,
                     .node = std::string{node},
                     .message = std::move(message)});
}

}  // namespace hads::detail
