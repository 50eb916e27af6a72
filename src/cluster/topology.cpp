// Taking in what happens to the nodes, and publishing it.

#include "cluster/topology.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.hpp"

namespace hads::detail {
namespace {

/// Whether a snapshot made from one would differ from one made from the other.
bool routesAlike(const Observation& one, const Observation& other) {
  if (one.verdict != other.verdict || one.lastError.empty() != other.lastError.empty())
    return false;
  if (one.current != other.current) return false;
  if (!one.server || !other.server) return !one.server && !other.server;
  return one.server->writable == other.server->writable &&
         one.server->identity == other.server->identity &&
         one.server->cluster == other.server->cluster && one.server->epoch == other.server->epoch;
}

Lag lagOf(const Observation& seen, const LogHistory& history, const Driver& driver) {
  if (!seen.server || !seen.current) return {.whyUnknown = "it lets no probe in"};
  try {
    return history.lagOf(*seen.server, seen.askedAt, driver);
  } catch (...) {
    return {.whyUnknown = "the driver failed: " + describe(std::current_exception())};
  }
}

/// True for one caller in each `gap`.
bool takeTurn(std::atomic<TimePoint>& last, Duration gap) {
  const TimePoint now = Clock::now();
  TimePoint seen = last;
  return now >= seen + gap && last.compare_exchange_strong(seen, now);
}

}  // namespace

Duration probeIntervalFor(const Config& config) {
  if (config.maxLag == Duration::zero()) return config.health.probeInterval;
  return std::min(config.health.probeInterval, std::max(config.maxLag / 2, NodeHealth::kDemandGap));
}

Topology::Topology(std::shared_ptr<Runtime> runtime, const Config& config)
    : runtime_{std::move(runtime)},
      maxLag_{config.maxLag},
      probeInterval_{probeIntervalFor(config)},
      defaultMaxWait_{config.pool.maxWait},
      startUpGrace_{config.health.suspectAfter},
      election_{config.multiPrimary} {
  reign_.history = std::make_shared<LogHistory>(probeInterval_);
}

Topology::Change::~Change() {
  const auto last = publish && !topology_.closed_ ? topology_.publish(*this) : nullptr;
  lock_.unlock();
  topology_.changed_.notify_all();
  for (const auto& node : toGate) node->gatePool();
  for (const auto& node : toProbe) node->monitor().probeNow();
}

void Topology::setSelection(std::shared_ptr<const Selection> selection) {
  Change change{*this};
  selection_.swap(selection);
  change.publish = true;
}

void Topology::setDirectory(std::shared_ptr<const Directory> directory,
                            std::vector<Listing> leaving) {
  Change change{*this};
  directory_.swap(directory);
  for (Listing& listing : leaving) leaving_.emplace(listing.node.get(), std::move(listing));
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
  forgotten = leaving_.extract(&node);
}

void Topology::learn(Node& node, Observation observation, std::string blocked) {
  std::unique_lock lock{mutex_};
  const auto history = reign_.history;
  const std::uint64_t reign = reign_.number;
  const bool primary = reign_.nodeId == node.id();
  lock.unlock();
  // Under no lock, since the driver may be the application's.
  std::optional<Lag> lag;
  if (observation.server && !(primary && observation.writable())) {
    lag = lagOf(observation, *history, node.pool()->connector().driver());
  }

  const Change change{*this};
  Knowledge& known = node.knowledge;
  if (observation.sequence < known.seen.sequence) return;
  bool news = electionPending_ || !routesAlike(known.seen, observation) || known.blocked != blocked;
  known.seen = std::move(observation);
  known.blocked = std::move(blocked);
  if (lag && reign == reign_.number) {
    news = news || withinLimit(*lag, maxLag_) != withinLimit(known.lag, maxLag_);
    judgeLag(node, *lag);
    known.lag = std::move(*lag);
    known.lagReign = reign;
  }
  if (reign_.nodeId == node.id() && known.seen.server && known.seen.server->writable) {
    auto longer = std::make_shared<LogHistory>(*reign_.history);
    longer->add(*known.seen.server, known.seen.answeredAt);
    reign_.history = std::move(longer);
  }
  if (!news) return;
  stale_ = true;
  publishAt(restUntil_);
}

void Topology::judgeLag(const Node& node, const Lag& lag) {
  const Knowledge& known = node.knowledge;
  const std::optional<bool> fresh = withinLimit(lag, maxLag_);
  const bool first = known.lagReign != reign_.number;
  if (reign_.number == 0 || known.seen.writable()) return;
  if (first ? fresh == true : fresh == withinLimit(known.lag, maxLag_)) return;
  const std::string message =
      lag.value ? fmt::format("{} behind the primary, {} maxLag", describe(*lag.value),
                              fresh == true ? "within" : "so it gets no reads: that is over")
                : "its lag is unknown, so reads prefer the primary: " + lag.whyUnknown;
  runtime_->raise(fresh == true ? Severity::info : Severity::warning, EventKind::replicaLag,
                  node.name(), message);
}

void Topology::drain(std::string_view name, bool force) {
  Change change{*this};
  const Listing* listing = directory_->findNode(name);
  if (listing == nullptr) throw UsageError{directory_->whyUnknown("node", name)};
  const std::shared_ptr<Node>& node = listing->node;
  if (node->drained) return;
  const auto usable = [](const Listing& other) {
    const Knowledge& known = other.node->knowledge;
    return !other.node->drained && known.seen.verdict.answering && known.blocked.empty() &&
           known.office != Office::superseded;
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
  std::shared_ptr<const Snapshot> last;
  const Change change{*this};
  if (std::exchange(closed_, true)) return nodes;
  for (const Listing& listing : directory_->listings()) nodes.push_back(listing.node);
  for (const auto& entry : leaving_) nodes.push_back(entry.second.node);
  leaving_.clear();
  directory_ = std::make_shared<Directory>();
  auto empty = std::make_shared<Snapshot>(directory_, std::vector<Standing>{}, selection_);
  empty->closed = true;
  version_ = empty->version;
  last = std::exchange(snapshot_, std::move(empty));
  return nodes;
}

std::shared_ptr<const Snapshot> Topology::snapshot() const {
  const std::lock_guard lock{mutex_};
  return snapshot_;
}

void Topology::refresh() {
  Change change{*this};
  change.publish = stale_;
}

void Topology::awaitChange(std::uint64_t version, TimePoint until, const std::stop_token& stop) {
  std::unique_lock lock{mutex_};
  changed_.wait_until(lock, stop, until, [&] { return snapshot_->version != version; });
}

void Topology::hurry(const Directory& directory, Directory::Scope scope) {
  if (scope == Directory::kAll && !takeTurn(hurriedAt_, NodeHealth::kDemandGap / 2)) return;
  for (const std::uint32_t member : directory.members(scope)) {
    directory.listings()[member].node->monitor().probeSoon();
  }
}

void Topology::hurryPrimary() {
  if (!takeTurn(hurriedPrimaryAt_, NodeHealth::kDemandGap / 2)) return;
  std::shared_ptr<const Directory> directory;
  {
    const std::lock_guard lock{mutex_};
    directory = directory_;
    // Only now, since writable copies that are only ever read are nothing to warn of.
    if (std::exchange(tieToReport_, false)) {
      runtime_->raise(Severity::error, EventKind::writesRefused, {}, whyNoPrimary_);
    }
  }
  for (const Listing& listing : directory->listings()) {
    listing.node->monitor().probeSoon();
    listing.node->monitor().resolveAgain();
  }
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

std::shared_ptr<const Snapshot> Topology::publish(Change& change) {
  const TimePoint now = Clock::now();
  stale_ = false;
  publishAt_ = kNever;
  elect(change, now);

  const Circumstances circumstances{maxLag_, now < startUpEnds_};
  std::vector<Standing> standings;
  standings.reserve(directory_->listings().size());
  Duration maxWait = directory_->listings().empty() ? defaultMaxWait_ : Duration::zero();
  for (const Listing& listing : directory_->listings()) {
    const Node& node = *listing.node;
    standings.push_back(standingOf(listing, node.knowledge, node.drained, circumstances));
    maxWait = std::max(maxWait, node.pool()->host().settings.maxWait);
  }
  auto snapshot = std::make_shared<Snapshot>(directory_, std::move(standings), selection_);
  snapshot->maxWait = maxWait;
  snapshot->epoch = reign_.epoch;
  version_ = snapshot->version;

  const TimePoint done = Clock::now();
  restUntil_ = done + std::min<Duration>(4 * (done - now), std::chrono::milliseconds{20});
  if (circumstances.startingUp) publishAt(startUpEnds_);
  if (electionPending_) publishAt(done + NodeHealth::kDemandGap);
  return std::exchange(snapshot_, std::move(snapshot));
}

void Topology::elect(Change& change, TimePoint now) {
  const std::vector<Listing>& listings = directory_->listings();
  std::vector<Contender> contenders;
  contenders.reserve(listings.size());
  for (const Listing& listing : listings) {
    const Node& node = *listing.node;
    contenders.push_back({node.name(), listing.role, node.addedAt(), &node.knowledge.seen});
  }
  ElectionResult result = election_.hold(contenders, now);

  for (std::size_t i = 0; i < listings.size(); ++i) {
    Node& node = *listings[i].node;
    const Office office = result.offices[i];
    if (std::exchange(node.knowledge.office, office) != office && office == Office::superseded) {
      runtime_->raise(Severity::warning, EventKind::writesRefused, node.name(),
                      "it is writable, but a later primary has replaced it; it gets no traffic");
    }
    // It stays deposed through a gap in which nobody is the primary.
    if (office != Office::none) node.deposed = office != Office::writer;
  }
  for (const auto& entry : leaving_) {
    Node& node = *entry.second.node;
    const auto& server = node.knowledge.seen.server;
    if (server && election_.outdated(*server)) node.deposed = true;
  }
  for (const std::size_t i : result.awaited) {
    // One that is starting is being probed already.
    if (contenders[i].seen->verdict.state == NodeState::starting) continue;
    change.toProbe.push_back(listings[i].node);
  }
  electionPending_ = !result.awaited.empty();
  if (result.whyNoPrimary != whyNoPrimary_) tieToReport_ = result.tied;
  whyNoPrimary_ = std::move(result.whyNoPrimary);
  if (whyNoPrimary_.empty()) {
    crown(change, contenders[result.primary], *listings[result.primary].node);
  }
}

void Topology::crown(Change& change, const Contender& contender, const Node& node) {
  if (!contender.seen->server) return;
  const ServerStatus& server = *contender.seen->server;
  std::string key = serverKey(contender);
  const bool moved = key != reign_.server && node.name() != reign_.name;
  if (moved) {
    const bool first = reign_.number == 0;
    failovers_ += first ? 0 : 1;
    runtime_->raise(
        first ? Severity::info : Severity::warning, EventKind::primaryChanged, node.name(),
        first ? "it is writable, and takes the writes"
              : fmt::format("it is writable, and takes the writes in place of {}", reign_.name));
  }
  // After a restart or a promotion, the log may lack positions that it once had.
  if (key != reign_.server || server.epoch != reign_.epoch) {
    auto history = std::make_shared<LogHistory>(probeInterval_);
    history->add(server, contender.seen->answeredAt);
    reign_.history = std::move(history);
    ++reign_.number;
    for (const Listing& listing : directory_->listings()) {
      if (listing.node.get() != &node) change.toProbe.push_back(listing.node);
    }
  }
  reign_.nodeId = node.id();
  reign_.name = node.name();
  reign_.server = std::move(key);
  reign_.epoch = server.epoch;
}

}  // namespace hads::detail
