// Taking in what happens to the nodes, and publishing it.

#include "cluster/topology.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.hpp"

namespace hads::detail {
namespace {

Lag lagOf(const Observation& seen, const LogHistory& history, const Driver& driver) {
  if (!seen.server || !seen.current) return {.whyUnknown = "it lets no probe in"};
  try {
    return history.lagOf(*seen.server, seen.askedAt, driver);
  } catch (...) {
    return {.whyUnknown = "the driver failed: " + describe(std::current_exception())};
  }
}

}  // namespace

Topology::Topology(std::shared_ptr<Runtime> runtime, std::shared_ptr<TopologyObserver> observer,
                   const Config& config)
    : runtime_{std::move(runtime)},
      observer_{std::move(observer)},
      probeInterval_{config.health.probeInterval},
      defaultMaxWait_{config.pool.maxWait},
      startUpGrace_{config.health.suspectAfter},
      settings_{config.multiPrimary} {
  apply({config.consistency, config.maxLag, config.requireKnownLag, config.borrowFrom});
}

void Topology::apply(const RoutingChange& change) {
  if (change.consistency) freshness_->consistency = *change.consistency;
  borrowFrom_ = change.borrowFrom.value_or(borrowFrom_);
  LagLimit& limit = settings_.lagLimit;
  limit.most = change.maxLag.value_or(limit.most);
  if (change.maxLag || change.requireKnownLag) {
    limit.requiresKnownLag =
        change.requireKnownLag.value_or(false) || limit.most != Config::kDefaultMaxLag;
  }
  // Short enough to notice in time that a replica has passed the limit.
  settings_.probeInterval =
      limit.most == Duration::zero() || !limit.requiresKnownLag
          ? probeInterval_
          : std::min(probeInterval_, std::max(limit.most / 2, NodeHealth::kDemandGap));
  for (auto& entry : clusters_) entry.second.setSettings(settings_);
}

void Topology::reconfigure(const RoutingChange& change) {
  Change published{*this};
  apply(change);
  published.publish = change.maxLag || change.requireKnownLag || change.borrowFrom;
  if (!change.maxLag) return;
  for (const Listing& listing : directory_->listings())
    published.toProbeSoon.push_back(listing.node);
}

Topology::Change::~Change() {
  std::shared_ptr<const void> lastView;
  std::shared_ptr<const void> lastRoutes;
  if (publish && !topology_.view_->closed) {
    const TimePoint started = Clock::now();
    lastView = std::exchange(topology_.view_, topology_.makeView(*this));
    lastRoutes = topology_.observer_->publish(topology_.view_);
    const TimePoint done = Clock::now();
    // The limit is for a publication that was slow only because its thread was descheduled.
    const Duration longestRest = std::chrono::milliseconds{20} +
                                 std::ssize(topology_.view_->ranks) * std::chrono::microseconds{20};
    topology_.restUntil_ = done + std::min(4 * (done - started), longestRest);
  }
  lock_.unlock();
  topology_.changed_.notifyAll();
  for (const auto& job : afterwards) job();
  for (const auto& node : toGate) node->gatePool();
  for (const auto& node : toProbe) node->monitor().probeNow();
  for (const auto& node : toProbeSoon) node->monitor().probeSoon();
}

void Topology::setDirectory(std::shared_ptr<const Directory> directory,
                            std::vector<Listing> leaving) {
  Change change{*this};
  directory_.swap(directory);
  for (const Listing& listing : directory_->listings())
    listing.node->facts.cluster = listing.cluster;
  for (Listing& listing : leaving) leaving_.emplace(listing.node->id(), std::move(listing));
  for (const std::string& name : drained_) {
    const Listing* listing = directory_->findNode(name);
    if (listing != nullptr && listing->node->name() == name) listing->node->drained = true;
  }
  if (startUpEnds_ == kNever && !directory_->listings().empty()) {
    startUpEnds_ = after(Clock::now(), startUpGrace_);
  }
  change.publish = true;
}

void Topology::forget(const Node& node) {
  decltype(leaving_)::node_type forgotten;
  const std::lock_guard lock{mutex_};
  forgotten = leaving_.extract(node.id());
}

ClusterState& Topology::stateOf(std::string_view cluster) {
  const auto found = clusters_.find(cluster);
  if (found != clusters_.end()) return found->second;
  return clusters_.try_emplace(std::string{cluster}, settings_).first->second;
}

void Topology::raiseEventsOf(ClusterState& cluster) {
  for (Event& event : cluster.takeEvents()) runtime_->raise(std::move(event));
}

void Topology::learn(Node& node, Observation observation, std::string blocked) {
  std::unique_lock lock{mutex_};
  const Term& term = stateOf(node.facts.cluster).term();
  const auto history = term.history;
  const std::uint64_t termNumber = term.number;
  const bool primary = term.nodeId == node.id();
  lock.unlock();
  // Under no lock, since the driver may be the application's.
  std::optional<ClusterState::MeasuredLag> lag;
  if (observation.server && !(primary && observation.writable())) {
    lag = {lagOf(observation, *history, node.pool()->connector().driver()), termNumber};
  }

  Change change{*this};
  const TimePoint checkedBefore = node.facts.seen.checkedAt;
  const TimePoint answeredBefore = node.facts.seen.answeredAt;
  const std::uint64_t sequenceBefore = node.facts.seen.sequence;
  ClusterState& cluster = stateOf(node.facts.cluster);
  if (cluster.learn({node.id(), node.name(), &node.facts}, std::move(observation),
                    std::move(blocked), std::move(lag))) {
    publishSoon();
  }
  raiseEventsOf(cluster);
  const Observation& seen = node.facts.seen;
  if (seen.sequence != sequenceBefore && seen.answeredAt > answeredBefore) {
    showProbeToMarks(change, node);
    if (settings_.probeInterval < probeInterval_) {
      change.afterwards.emplace_back([&node, due = seen.answeredAt + settings_.probeInterval] {
        node.monitor().probeBy(due);
      });
    }
  }
  if (node.facts.awaitsVerdict) {
    change.toProbeSoon.push_back(node.shared_from_this());
    if (const Listing* leader = directory_->findNode(cluster.term().nodeName))
      change.toProbeSoon.push_back(leader->node);
  }
  if (node.facts.seen.verdict.permanent || !node.facts.blocked.empty()) {
    // A pool's last connect may be as much older than the probe as its back-off is long.
    observer_->failedAgain(std::max(checkedBefore, TimePoint{}) - 2 * ConnectBackOff::kLongest);
  }
}

void Topology::setOutlier(Node& node, std::string reason) {
  const std::lock_guard lock{mutex_};
  node.facts.timesOutlier += reason.empty() ? 0 : 1;
  node.facts.outlier = std::move(reason);
  publishSoon();
}

void Topology::setOtherServers(Node& node, StandIn worst) {
  const std::lock_guard lock{mutex_};
  if (node.facts.others.whyNot.empty() && !worst.whyNot.empty()) {
    runtime_->raise(Severity::warning, EventKind::nodeSuspect, node.name(),
                    "suspect: its address also leads to a server that " + worst.whyNot);
  }
  node.facts.others = std::move(worst);
}

StandIn Topology::judgeStandIn(Node& node, const Observation& other, FollowCheck& follow) {
  std::unique_lock lock{mutex_};
  const ClusterState& cluster = stateOf(node.facts.cluster);
  const std::optional<ServerStatus> probed = node.facts.seen.server;
  const bool replica = node.facts.isReplica();
  const Observation primary = cluster.primary();
  const Term term = cluster.term();
  const ClusterState::Settings settings = settings_;
  lock.unlock();
  if (!probed || !other.server) return {};
  const ServerStatus& server = *other.server;
  if (!replica) return {whyNoWriter(server, *probed, settings.multiPrimary)};
  const bool hasPrimary = primary.server && !settings.multiPrimary;
  StandIn verdict{whyNoReader(server, *probed, hasPrimary ? &*primary.server : nullptr)};
  if (!verdict.whyNot.empty() || (server.writable && !server.replication.active)) return verdict;

  if (hasPrimary) follow.update(other, primary, term.number);
  const Lag lag = lagOf(other, *term.history, node.pool()->connector().driver());
  const bool measurable =
      primary.server && !primary.server->position.empty() && !probed->position.empty();
  if (!follow.whyDiverged().empty() || follow.unproven()) {
    verdict.whyNot = "does not follow the primary";
  } else if (!settings.lagLimit.allows(lag).value_or(!measurable)) {
    verdict.whyNot = settings.lagLimit.allows(lag)
                         ? fmt::format("is {} behind the primary, over maxLag", describe(lag))
                         : "has an unknown lag: " + lag.whyUnknown;
  }
  verdict.lag = lag;
  return verdict;
}

void Topology::drain(std::string_view name, bool force) {
  Change change{*this};
  const Listing* listing = directory_->findNode(name);
  if (listing == nullptr) throw UsageError{directory_->whyUnknown("node", name)};
  const std::shared_ptr<Node>& node = listing->node;
  if (node->drained) return;
  const auto usable = [listing](const Listing& other) {
    const NodeFacts& known = other.node->facts;
    return other.cluster == listing->cluster && !other.node->drained &&
           known.seen.verdict.answering && known.blocked.empty() && whyExcluded(known).empty() &&
           !isUnfit(known.seen);
  };
  if (!force && usable(*listing) && std::ranges::count_if(directory_->listings(), usable) == 1) {
    throw UsageError{node->name() + " is the last usable node; draining it needs force",
                     node->name()};
  }
  drained_.insert(node->name());
  node->drained = true;
  runtime_->raise(Severity::info, EventKind::nodeDrained, node->name(), "taken out by an operator");
  change.toGate.push_back(node);
  change.publish = true;
}

void Topology::resume(std::string_view name) {
  std::shared_ptr<Node> node;
  {
    const Change change{*this};
    const Listing* listing = directory_->findNode(name);
    if (listing != nullptr) node = listing->node;
    const std::string fullName{node ? node->name() : name};
    if (drained_.erase(fullName) == 0) {
      if (!node) throw UsageError{directory_->whyUnknown("node", name)};
      return;
    }
    if (node) node->drained = false;
    runtime_->raise(Severity::info, EventKind::nodeResumed, fullName, "put back by an operator");
  }
  if (node) node->gatePool();
  Change change{*this};
  change.publish = true;
}

std::vector<std::shared_ptr<Node>> Topology::close() {
  std::vector<std::shared_ptr<Node>> nodes;
  Change change{*this};
  if (std::exchange(closed_, true)) return nodes;
  for (const Listing& listing : directory_->listings()) nodes.push_back(listing.node);
  for (const auto& entry : leaving_) nodes.push_back(entry.second.node);
  leaving_.clear();
  directory_ = std::make_shared<Directory>();
  for (const auto& entry : marks_) {
    entry.second->readIndex().setWriters({}, 0);
    change.afterwards.emplace_back([marks = entry.second] { marks->readIndex().closeIfIdle(); });
  }
  change.publish = true;
  return nodes;
}

void Topology::refresh() {
  Change change{*this};
  change.publish = stale_;
}

void Topology::probeSoon(std::string_view target, bool primary) {
  std::unique_lock lock{mutex_};
  const auto directory = directory_;
  if (directory->listings().empty()) return;
  const auto* named = directory->find(target);
  Directory::Scope scope = named != nullptr ? named->second : Directory::kAll;
  if (primary) {
    scope = directory->clusterOf(scope);
    ClusterState& cluster =
        stateOf(directory->listings()[directory->members(scope).front()].cluster);
    cluster.writeIsWaiting();
    raiseEventsOf(cluster);
  }
  lock.unlock();
  for (const std::uint32_t member : directory->members(scope)) {
    Monitor& monitor = directory->listings()[member].node->monitor();
    monitor.probeSoon();
    if (primary) monitor.resolveAgain();
  }
}

void Topology::publishSoon() {
  stale_ = true;
  publishAt(restUntil_);
}

void Topology::publishAt(TimePoint when) {
  if (when >= publishAt_) return;
  publishAt_ = when;
  runtime_->reactor().at(when, [weak = weak_from_this(), when] {
    const auto self = weak.lock();
    if (!self) return;
    Change change{*self};
    change.publish = self->publishAt_ == when;
  });
}

std::shared_ptr<const TopologyView> Topology::makeView(Change& change) {
  const TimePoint now = Clock::now();
  stale_ = false;
  publishAt_ = kNever;
  for (const auto& [name, scope] : directory_->clusters()) elect(change, name, scope, now);
  for (const auto& entry : leaving_) {
    Node& node = *entry.second.node;
    const auto& server = node.facts.seen.server;
    if (server && stateOf(node.facts.cluster).outdated(*server)) node.replacedAsPrimary = true;
  }

  const Circumstances circumstances{settings_.lagLimit, now < startUpEnds_, settings_.multiPrimary};
  if (circumstances.startingUp) publishAt(startUpEnds_);
  auto view = std::make_shared<TopologyView>(
      TopologyView{.directory = directory_, .closed = closed_, .borrowFrom = borrowFrom_});
  view->ranks.reserve(directory_->listings().size());
  if (directory_->listings().empty()) view->maxWait = defaultMaxWait_;
  for (const Listing& listing : directory_->listings()) {
    const Node& node = *listing.node;
    view->ranks.push_back(ranksOf(listing, node.facts, node.drained, circumstances));
    view->ranks.back().primaryEpoch = stateOf(listing.cluster).term().epoch;
    view->maxWait = std::max(view->maxWait, node.pool()->host().settings.maxWait);
    noteRefusedIsolation(listing);
  }
  for (const auto& [name, scope] : directory_->clusters()) {
    markProvisional(*view, name, scope, now);
    markLeaders(*view, name, scope, now);
    tellMarks(change, *view, name, scope);
  }
  view->databases = Databases{*directory_};
  noteMixedDatabases(view->databases);
  return view;
}

void Topology::noteMixedDatabases(const Databases& databases) {
  const std::set<std::string> before = std::exchange(mixedDatabasesNoted_, {});
  for (const auto& cluster : directory_->clusters()) {
    const std::string why = databases.whyMixed(directory_->members(cluster.second));
    if (why.empty()) continue;
    mixedDatabasesNoted_.emplace(cluster.first);
    if (!before.contains(std::string{cluster.first}))
      runtime_->raise(Severity::error, EventKind::configuration, {}, why);
  }
}

void Topology::elect(Change& change, std::string_view cluster, Directory::Scope scope,
                     TimePoint now) {
  const auto places = directory_->members(scope);
  const auto nodeAt = [&](std::size_t i) -> const auto& {
    return directory_->listings()[places[i]].node;
  };
  std::vector<ClusterState::Member> members;
  members.reserve(places.size());
  for (const std::uint32_t place : places) {
    const Listing& listing = directory_->listings()[place];
    Node& node = *listing.node;
    members.push_back(
        {node.id(), node.name(), &node.facts, listing.role, node.addedAt(), node.drained});
  }
  ClusterState& state = stateOf(cluster);
  for (const std::size_t i : state.elect(members, now)) change.toProbe.push_back(nodeAt(i));
  for (std::size_t i = 0; i < members.size(); ++i) {
    // It stays replaced through a gap in which nobody is the primary.
    const WriteRole role = members[i].facts->writeRole;
    if (role != WriteRole::none) nodeAt(i)->replacedAsPrimary = role != WriteRole::writer;
    nodeAt(i)->setReplica(members[i].facts->isReplica());
    if (members[i].facts->awaitsVerdict) change.toProbeSoon.push_back(nodeAt(i));
  }
  raiseEventsOf(state);
  if (state.electionPending()) publishAt(now + NodeHealth::kDemandGap);
}

void Topology::noteRefusedIsolation(const Listing& listing) {
  if (refusedIsolationNoted_ || !refusesItsIsolation(listing, listing.node->facts)) return;
  refusedIsolationNoted_ = true;
  runtime_->raise(Severity::warning, EventKind::configuration, listing.node->name(),
                  "the isolation level is serializable, which a standby cannot run, so reads go to "
                  "the primary");
}

}  // namespace hads::detail
