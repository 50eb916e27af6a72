// What follows from an election for a plain borrow, and for the freshness of reads.
#include <algorithm>
#include <utility>

#include "cluster/topology.hpp"

namespace hads::detail {
namespace {

/// Until then, a node that has not yet answered is worth waiting for.
TimePoint awaitedUntil(const Listing& listing) {
  const Observation& seen = listing.node->facts.seen;
  const bool awaited =
      listing.fromStart && seen.verdict.state == NodeState::starting && seen.lastError.empty();
  return awaited ? listing.node->addedAt() + Election::kStartingGrace : TimePoint::min();
}

}  // namespace

void Topology::markProvisional(TopologyView& view, std::string_view cluster, Directory::Scope scope,
                               TimePoint now) {
  const auto members = directory_->members(scope);
  TimePoint until = TimePoint::min();
  for (const std::uint32_t member : members)
    until = std::max(until, awaitedUntil(directory_->listings()[member]));
  if (now >= until) return;
  publishAt(until);
  const bool mayBeMixed = nameSeveralDatabases(*directory_, scope);
  // Only beside a primary does a replica show that it belongs to another cluster.
  const bool mayBeForeign = now < startUpEnds_ && stateOf(cluster).term().number == 0;
  for (const std::uint32_t member : members) {
    view.ranks[member].provisional =
        mayBeMixed || (mayBeForeign && directory_->listings()[member].node->facts.isReplica());
  }
}

void Topology::markLeaders(TopologyView& view, std::string_view cluster, Directory::Scope scope,
                           TimePoint now) {
  const ClusterState& state = stateOf(cluster);
  const auto members = directory_->members(scope);
  const bool hasPrimary = state.whyNoPrimary().empty();
  bool anyWritable = false;
  for (const std::uint32_t member : members) {
    const Listing& listing = directory_->listings()[member];
    const NodeFacts& facts = listing.node->facts;
    const bool writable = facts.seen.verdict.answering && roleOf(listing, facts) == Role::primary &&
                          !facts.isReplica() && whyExcluded(facts).empty();
    anyWritable = anyWritable || writable;
    view.ranks[member].leads =
        !listing.node->drained &&
        (hasPrimary ? facts.writeRole == WriteRole::writer : writable && state.electionPending());
  }
  if (hasPrimary || anyWritable) return;
  for (const std::uint32_t member : members) {
    const Listing& listing = directory_->listings()[member];
    const Node& node = *listing.node;
    const Verdict& verdict = node.facts.seen.verdict;
    const bool doubted = node.id() == state.term().nodeId && !verdict.answering &&
                         verdict.state == NodeState::suspect && !verdict.silent;
    view.ranks[member].mayLead =
        !node.drained && listing.role != Role::replica && (doubted || now < awaitedUntil(listing));
  }
}

const std::shared_ptr<Marks>& Topology::marksOf(std::string_view cluster) {
  const auto found = marks_.find(cluster);
  if (found != marks_.end()) return found->second;
  return marks_[std::string{cluster}] = std::make_shared<Marks>(runtime_, freshness_);
}

void Topology::tellMarks(Change& change, TopologyView& view, std::string_view cluster,
                         Directory::Scope scope) {
  const ClusterState& state = stateOf(cluster);
  const std::shared_ptr<Marks>& marks = marksOf(cluster);
  const auto members = directory_->members(scope);
  const auto listsCopy = [this](std::uint32_t member) {
    const Listing& listing = directory_->listings()[member];
    return isCopy(listing, listing.node->facts, settings_.multiPrimary);
  };
  const bool hasCopies = std::ranges::any_of(members, listsCopy);
  const bool newTerm = marks->term() != state.term().number;
  const auto& primary = state.primary().server;
  const bool inGroup = primary && !primary->syncGroup.empty();
  marks->setCircumstances(
      {.term = state.term().number,
       .losesWrites = !inGroup && !settings_.multiPrimary,
       .hasCopies = hasCopies,
       .whyNoPosition = primary && primary->position.empty() ? whyNoPosition(*primary) : ""});

  std::vector<std::weak_ptr<Node>> writers;
  for (const std::uint32_t member : members) {
    const std::shared_ptr<Node>& node = directory_->listings()[member].node;
    const bool writes = node->facts.writeRole == WriteRole::writer;
    const bool isPrimary = node->id() == state.term().nodeId;
    Standing& standing = view.ranks[member].standing;
    // One that was made writable beside the primary has no better claim to its writes than before.
    const bool isRival = node->facts.writeRole == WriteRole::replaced && !isPrimary &&
                         state.term().number != 0 && whyExcluded(node->facts).empty();
    if (listsCopy(member) || (isRival && !settings_.multiPrimary && node->facts.wasCopy)) {
      standing = Standing::copy;
      node->facts.wasCopy = true;
    } else if (hasCopies && (writes || isPrimary)) {
      standing = Standing::primary;
    }
    node->setStanding(standing, marks);
    if (writes && (isPrimary || settings_.multiPrimary)) writers.push_back(node);
    if (newTerm && isPrimary) showProbeToMarks(change, *node);
  }
  marks->readIndex().setWriters(std::move(writers), state.term().number);
}

void Topology::showProbeToMarks(Change& change, Node& node) {
  const Observation& seen = node.facts.seen;
  if (!seen.server) return;
  const Term& term = stateOf(node.facts.cluster).term();
  const bool isPrimary = node.id() == term.nodeId && seen.server->writable &&
                         seen.server->epoch == term.epoch &&
                         serverKey({.name = node.name(), .seen = &seen}) == term.server;
  change.afterwards.emplace_back([marks = marksOf(node.facts.cluster),
                                  kept = node.shared_from_this(), server = *seen.server,
                                  askedAt = seen.askedAt, isPrimary, number = term.number] {
    const Pool& pool = *kept->pool();
    const Marks::Evidence evidence{server, pool.connector().driver(), askedAt, askedAt,
                                   pool.host().standing == Standing::copy};
    try {
      if (isPrimary) marks->judgeWrites(evidence, kept->name(), number);
      marks->probed(evidence);
    } catch (...) {
      // The driver cannot compare, which the node's lag shows as well.
      return;
    }
  });
}

}  // namespace hads::detail
