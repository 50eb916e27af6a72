// What the topology says about its nodes.

#include <fmt/format.h>

#include <algorithm>

#include "base/text.hpp"
#include "cluster/topology.hpp"

namespace hads::detail {
namespace {

/// Why a node that is up is no use for this access; empty if it is.
std::string whyUnfit(const NodeStatus& node, Access access, Duration maxLag) {
  if (access == Access::write && node.role == Role::replica) return "a replica";
  if (access == Access::read && maxLag > Duration::zero() && node.lag > maxLag) {
    return describe(*node.lag) + " behind the primary, over maxLag";
  }
  return {};
}

}  // namespace

bool Topology::awaitProbes(TimePoint until) {
  std::unique_lock lock{mutex_};
  return changed_.wait_until(lock, until, [this] { return closed_ || settled(); }) && !closed_;
}

bool Topology::settled() const {
  const auto known = [this](const Listing& listing) {
    const Knowledge& knowledge = listing.node->knowledge;
    const Verdict& verdict = knowledge.seen.verdict;
    const bool replica = knowledge.seen.server && !knowledge.seen.writable();
    return verdict.state != NodeState::starting &&
           (!verdict.answering || !replica || knowledge.lagReign == reign_.number);
  };
  return !stale_ && !electionPending_ && !directory_->listings().empty() &&
         std::ranges::all_of(directory_->listings(), known);
}

NodeStatus Topology::statusOf(const Listing& listing) const {
  const Node& node = *listing.node;
  const Knowledge& known = node.knowledge;
  NodeStatus status;
  status.name = node.name();
  status.url = node.displayUrl();
  status.group = listing.group;
  status.weight = listing.weight;
  status.priority = listing.priority;
  status.state = known.seen.verdict.state;
  status.reason = known.seen.reason;
  status.listed = !leaving_.contains(&node);
  status.role = roleOf(listing, known);
  status.latency = known.seen.latency;
  status.lastError = known.blocked.empty() ? known.seen.lastError : known.blocked;
  status.failures = known.seen.timesDown;
  if (status.role == Role::replica) {
    status.lag = known.lag.value;
    status.whyNoLag = known.lag.whyUnknown;
  }

  if (!status.listed || node.drained) {
    status.state = NodeState::draining;
    status.reason = status.listed ? "taken out by an operator" : "no longer listed";
  } else if (status.state == NodeState::up && known.office == Office::superseded) {
    status.state = NodeState::suspect;
    status.reason = "it is writable, but a later primary has replaced it";
  } else if (status.state == NodeState::up && !known.blocked.empty()) {
    status.state = NodeState::suspect;
    status.reason = "cannot connect: " + known.blocked;
  }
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
  status.whyNoPrimary = closed_ ? "the data source is closed" : whyNoPrimary_;
  if (status.whyNoPrimary.empty()) {
    const auto writer = std::ranges::find_if(directory_->listings(), [](const Listing& listing) {
      return listing.node->knowledge.office == Office::writer && !listing.node->drained;
    });
    if (writer == directory_->listings().end()) {
      status.whyNoPrimary = reign_.name + " is the primary, and is drained";
    } else {
      status.primary = writer->node->name();
    }
  }
  status.failovers = failovers_;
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
  if (access == Access::write) text = whyNoPrimary_;
  for (const std::uint32_t member : members.first(std::min(members.size(), kMostExplained))) {
    const Listing& listing = directory.listings()[member];
    const NodeStatus node = statusOf(listing);
    std::string cause = node.state == NodeState::up
                            ? whyUnfit(node, access, maxLag_)
                            : fmt::format("{}, {}", toString(node.state), node.reason);
    const std::string pool = listing.node->pool()->explain();
    cause += cause.empty() ? pool : pool.substr(pool.rfind(" ("));
    text += fmt::format("{}{}: {}", text.empty() ? "" : "; ", node.name, cause);
  }
  if (members.size() > kMostExplained) {
    text += fmt::format("; and {} more", members.size() - kMostExplained);
  }
  return text;
}

bool Topology::hopeless(const Directory& directory, Directory::Scope scope, TimePoint since) const {
  const auto members = directory.members(scope);
  const std::lock_guard lock{mutex_};
  // A node that was replaced has a closed pool, and a successor that `directory` does not list.
  if (members.empty() || &directory != directory_.get()) return false;
  return std::ranges::all_of(members, [&](std::uint32_t member) {
    const Node& node = *directory.listings()[member].node;
    const Observation& seen = node.knowledge.seen;
    return (seen.verdict.permanent && seen.checkedAt >= since) || node.pool()->hopeless(since) ||
           node.pool()->closed();
  });
}

}  // namespace hads::detail
