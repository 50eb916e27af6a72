// What the topology says about its nodes.

#include <fmt/format.h>

#include <algorithm>

#include "base/text.hpp"
#include "cluster/topology.hpp"

namespace hads::detail {
namespace {

/// Why a node that is up is no use for this access; empty if it is.
std::string whyUseless(const NodeStatus& node, Access access, Duration maxLag) {
  if (access == Access::write && node.role == Role::replica) return "a replica";
  if (access == Access::read && maxLag > Duration::zero() && node.lag > maxLag) {
    return describe(*node.lag) + " behind the primary, over maxLag";
  }
  return {};
}

/// Whether two nodes are meant to get the same statements.
bool areAlike(const Listing& one, const Listing& other) {
  return one.cluster == other.cluster && one.group == other.group;
}

/// Why a node whose probes are answered gets no traffic, or less; empty if nothing is wrong.
std::string whySuspect(const NodeFacts& facts) {
  if (const std::string_view why = whyExcluded(facts); !why.empty()) return std::string{why};
  if (const std::string_view why = whyUnfit(facts.seen); !why.empty()) return std::string{why};
  if (!facts.blocked.empty()) return "cannot connect: " + facts.blocked;
  if (!facts.seen.server && !facts.seen.whyNotCurrent.empty())
    return "cannot connect: " + facts.seen.whyNotCurrent;
  if (facts.others.whyNot.empty()) return facts.outlier;
  return "its address also leads to a server that " + facts.others.whyNot;
}

}  // namespace

bool Topology::awaitProbes(TimePoint until) {
  std::unique_lock lock{mutex_};
  return changed_.waitUntil(lock, until, [this] { return closed_ || isSettled(); }) && !closed_;
}

namespace {

bool showsProbe(const Node& node, TimePoint asked) noexcept {
  return node.facts.seen.checkedAt >= asked || node.facts.seen.verdict.silent;
}

}  // namespace

bool Topology::hasProbed(const Node& node, TimePoint asked) const {
  const std::lock_guard lock{mutex_};
  return closed_ || showsProbe(node, asked);
}

void Topology::awaitProbe(Node& node, TimePoint until, const std::stop_token& stop) {
  const TimePoint asked = Clock::now();
  node.monitor().probeNow();
  const std::stop_callback onStop{stop, [this] {
                                    const std::lock_guard lock{mutex_};
                                    changed_.notifyAll();
                                  }};
  std::unique_lock lock{mutex_};
  changed_.waitUntil(lock, until,
                     [&] { return closed_ || stop.stop_requested() || showsProbe(node, asked); });
}

std::shared_ptr<Node> Topology::peerOf(const Node& node) const {
  std::unique_lock lock{mutex_};
  const auto view = view_;
  lock.unlock();
  const std::vector<Listing>& listings = view->directory->listings();
  const Listing* const own = view->directory->findNode(node.name());
  if (own == nullptr) return nullptr;
  const auto place = static_cast<std::size_t>(own - listings.data());
  const bool writable = view->ranks[place].of(Access::read).fit == Rank::writable;
  std::shared_ptr<Node> primary;
  // From its own place on, so that the nodes do not all have the same peer.
  for (std::size_t step = 1; step < listings.size(); ++step) {
    const std::size_t i = (place + step) % listings.size();
    const Rank& rank = view->ranks[i].of(Access::read);
    if (rank.health > Rank::reserve || view->ranks[i].onlyByName || !areAlike(listings[i], *own)) {
      continue;
    }
    // A primary has writes to do as well, so it is not measured against a replica.
    if ((rank.fit == Rank::writable) == writable) return listings[i].node;
    if (!writable) primary = listings[i].node;
  }
  return primary;
}

bool Topology::isLastSoundReplica(const Node& node) const {
  const std::lock_guard lock{mutex_};
  const std::vector<Listing>& listings = view_->directory->listings();
  const Listing* const own = view_->directory->findNode(node.name());
  bool besideOutlier = false;
  for (std::size_t i = 0; own != nullptr && i < listings.size(); ++i) {
    const Rank& rank = view_->ranks[i].of(Access::read);
    if (&listings[i] == own || !areAlike(listings[i], *own) || rank.fit != Rank::preferred)
      continue;
    if (rank.health < Rank::outlier) return false;
    besideOutlier = besideOutlier || rank.health == Rank::outlier;
  }
  return besideOutlier;
}

bool Topology::isUnreadable(const Node& node) const {
  const std::lock_guard lock{mutex_};
  const NodeFacts& facts = node.facts;
  if (!facts.isReplica()) return false;
  return !whyExcluded(facts).empty() ||
         (facts.lagTerm != 0 && settings_.lagLimit.allows(facts.lag) != true);
}

bool Topology::servesWell(const Node& node) const {
  if (isUnreadable(node)) return false;
  const std::lock_guard lock{mutex_};
  const auto cluster = clusters_.find(node.facts.cluster);
  if (cluster == clusters_.end() || !cluster->second.whyNoPrimary().empty()) return false;
  return node.facts.writeRole == WriteRole::writer || node.facts.isReplica();
}

bool Topology::isSettled() const {
  const auto known = [this](const Listing& listing) {
    const NodeFacts& facts = listing.node->facts;
    const Verdict& verdict = facts.seen.verdict;
    const ClusterState& cluster = clusters_.find(listing.cluster)->second;
    return verdict.state != NodeState::starting && !cluster.electionPending() &&
           !facts.awaitsVerdict &&
           (!verdict.answering || !facts.isReplica() || facts.lagTerm == cluster.term().number);
  };
  return !stale_ && !directory_->listings().empty() &&
         std::ranges::all_of(directory_->listings(), known);
}

NodeStatus Topology::statusOf(const Listing& listing) const {
  const Node& node = *listing.node;
  const NodeFacts& known = node.facts;
  NodeStatus status;
  status.name = node.name();
  status.url = node.displayUrl();
  status.group = listing.group;
  status.weight = listing.weight;
  status.priority = listing.priority;
  status.state = known.seen.verdict.state;
  status.reason = known.seen.reason;
  status.listed = !leaving_.contains(node.id());
  status.role = roleOf(listing, known);
  status.latency = known.seen.latency;
  status.lastError = known.blocked.empty() ? known.seen.lastError : known.blocked;
  if (!status.lastError.empty())
    status.lastErrorAge =
        known.blocked.empty() ? Clock::now() - known.seen.lastErrorAt : Duration{};
  status.failures = known.seen.timesDown;
  status.cluster = listing.cluster;
  status.outlier = !known.outlier.empty();
  status.timesOutlier = known.timesOutlier;
  if (status.role == Role::replica) {
    const Lag lag = known.others.lag ? worseOf(known.lag, *known.others.lag) : known.lag;
    status.lag = lag.value;
    status.whyNoLag = lag.whyUnknown;
  }
  if (status.state != NodeState::down) {
    ReplicationWatch::Faults faults = node.monitor().replicationFaults();
    if (known.seen.writable()) status.whyCommitsStall = std::move(faults.whyCommitsStall);
    if (status.role == Role::replica)
      status.whyNotReplicating = std::move(faults.whyNotReplicating);
  }

  if (!status.listed || node.drained) {
    status.state = NodeState::draining;
    status.reason = status.listed ? "taken out by an operator" : "no longer listed";
  } else if (status.state == NodeState::up) {
    status.reason = whySuspect(known);
    if (!status.reason.empty()) status.state = NodeState::suspect;
  }
  return status;
}

ClusterStatus Topology::statusOfCluster(std::string_view cluster, Directory::Scope scope) const {
  const ClusterState& state = clusters_.find(cluster)->second;
  ClusterStatus status{std::string{cluster}, {}, state.whyNoPrimary(), state.failovers()};
  if (!status.whyNoPrimary.empty()) return status;
  for (const std::uint32_t member : directory_->members(scope)) {
    const Node& node = *directory_->listings()[member].node;
    if (node.facts.writeRole != WriteRole::writer || node.drained) continue;
    status.primary += (status.primary.empty() ? "" : ", ") + node.name();
    if (!settings_.multiPrimary) break;
  }
  if (!status.primary.empty()) return status;
  status.whyNoPrimary = state.term().nodeName + " is the primary, and is drained";
  return status;
}

Status Topology::status() const {
  Status status;
  std::vector<std::shared_ptr<Pool>> pools;
  std::unique_lock lock{mutex_};
  const auto add = [&](const Listing& listing) {
    status.nodes.push_back(statusOf(listing));
    pools.push_back(listing.node->pool());
  };
  for (const Listing& listing : directory_->listings()) add(listing);
  for (const auto& entry : leaving_) add(entry.second);
  for (const auto& [name, scope] : directory_->clusters()) {
    status.clusters.push_back(statusOfCluster(name, scope));
  }
  status.lostWrites = freshness_->lostWrites;
  for (const auto& entry : clusters_) status.failovers += entry.second.failovers();
  if (status.clusters.size() == 1) {
    status.primary = status.clusters.front().primary;
    status.whyNoPrimary = status.clusters.front().whyNoPrimary;
  } else if (status.clusters.empty()) {
    status.whyNoPrimary = closed_ ? "the data source is closed" : "there are no nodes";
  } else {
    status.whyNoPrimary = "there are several clusters, and each has its own";
  }
  lock.unlock();

  for (std::size_t i = 0; i < pools.size(); ++i) status.nodes[i].pool = pools[i]->stats();
  std::ranges::sort(status.nodes, {}, [](const NodeStatus& node) {
    return std::pair<std::string_view, bool>{node.name, !node.listed};
  });
  return status;
}

std::string Topology::explain(const Directory& directory, Directory::Scope scope,
                              Access access) const {
  constexpr std::size_t kMostExplained = 20;
  const auto members = directory.members(scope);
  if (members.empty()) return "there are no nodes";
  std::string text;
  const std::lock_guard lock{mutex_};
  const auto cluster = clusters_.find(directory.listings()[members.front()].cluster);
  if (access == Access::write && cluster != clusters_.end()) text = cluster->second.whyNoPrimary();
  for (const std::uint32_t member : members.first(std::min(members.size(), kMostExplained))) {
    const Listing& listing = directory.listings()[member];
    const NodeStatus node = statusOf(listing);
    std::string cause = node.state == NodeState::up
                            ? whyUseless(node, access, settings_.lagLimit.most)
                            : fmt::format("{}, {}", toString(node.state), node.reason);
    if (cause.empty() && refusesItsIsolation(listing, listing.node->facts)) {
      cause = "it cannot run serializable transactions";
    }
    const std::string pool = listing.node->pool()->explain();
    cause += cause.empty() ? pool : pool.substr(pool.rfind(" ("));
    text += fmt::format("{}{}: {}", text.empty() ? "" : "; ", node.name, cause);
  }
  if (members.size() > kMostExplained) {
    text += fmt::format("; and {} more", members.size() - kMostExplained);
  }
  return text;
}

bool Topology::failsForGood(const Directory& directory, Directory::Scope scope,
                            TimePoint since) const {
  const auto members = directory.members(scope);
  const std::lock_guard lock{mutex_};
  // A node that was replaced has a closed pool, and a successor that `directory` does not list.
  if (members.empty() || &directory != directory_.get()) return false;
  return std::ranges::all_of(members, [&](std::uint32_t member) {
    const Node& node = *directory.listings()[member].node;
    const Observation& seen = node.facts.seen;
    return (seen.verdict.permanent && seen.checkedAt >= since) ||
           node.pool()->failsForGood(since) || node.pool()->closed();
  });
}

}  // namespace hads::detail
