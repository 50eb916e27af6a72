#include "cluster/node.hpp"

#include "base/unique_number.hpp"
#include "cluster/marks.hpp"
#include "cluster/outlier_detector.hpp"
#include "cluster/topology.hpp"

namespace hads::detail {

Node::Node(std::shared_ptr<Pool> pool, std::shared_ptr<Monitor> monitor, std::string displayUrl,
           std::weak_ptr<Topology> topology, std::shared_ptr<OutlierDetector> outliers)
    : outlierScore{outliers->trialGap()},
      id_{uniqueNumber()},
      pool_{std::move(pool)},
      monitor_{std::move(monitor)},
      displayUrl_{std::move(displayUrl)},
      topology_{std::move(topology)},
      outliers_{std::move(outliers)} {
  facts.seen.reason = "not probed yet";
}

std::shared_ptr<Node> Node::of(const Pool& pool) {
  return std::static_pointer_cast<Node>(pool.host().attached());
}

int Node::inUse(TimePoint coarseTime) const noexcept {
  // Counting reads other threads' cache lines, so it is done once in a tick of the coarse clock.
  if (countedAt_.load(std::memory_order_relaxed) != coarseTime) [[unlikely]] {
    countedAt_.store(coarseTime, std::memory_order_relaxed);
    inUse_.store(pool_->inUse(), std::memory_order_relaxed);
  }
  return inUse_.load(std::memory_order_relaxed);
}

void Node::checkLogins() {
  pool_->connector().setLoginCheck(std::shared_ptr<LoginCheck>{shared_from_this(), &others_});
}

void Node::setReplica(bool replica) noexcept {
  // A file that cannot be written has no replication to protect.
  SessionHost& host = pool_->host();
  if (!released_) host.isReplica = replica && host.dialect != SqlDialect::sqlite;
}

void Node::setStanding(Standing standing, std::shared_ptr<Marks> marks) noexcept {
  if (released_) return;
  pool_->host().standing = standing;
  pool_->host().reportsCommits = true;
  const std::lock_guard lock{marksMutex_};
  marks_ = std::move(marks);
}

std::shared_ptr<Marks> Node::marks() const {
  const std::lock_guard lock{marksMutex_};
  return marks_;
}

void Node::committed(const CommitReport& report) noexcept {
  const auto marks = this->marks();
  if (!marks) return;
  if (!pool_->host().isReplica) [[likely]] {
    marks->add(report, !replacedAsPrimary, monitor_->commitsWaitForNoReplica());
  } else if (marks->term() != 0) {
    // Most likely nothing was written. But it may have been promoted a moment ago.
    marks->add({}, false, false);
  }
}

void Node::gatePool() {
  const std::lock_guard lock{gateMutex_};
  if (gate_ == Gate::released) return;
  const Verdict verdict = monitor_->verdict();
  if (drained || verdict.state == NodeState::down) {
    if (std::exchange(gate_, Gate::shut) != Gate::shut) pool_->pause();
  } else if (verdict.state != NodeState::starting) {
    if (std::exchange(gate_, Gate::open) != Gate::open) pool_->resume();
  }
}

void Node::release() noexcept {
  monitor_->stop();
  others_.stop();
  released_ = true;
  const std::lock_guard lock{gateMutex_};
  if (std::exchange(gate_, Gate::released) == Gate::released) return;
  // A pool that lives on is no longer told of a promotion.
  if (!pool_->closed()) pool_->host().isReplica = false;
  pool_->host().standing = Standing::alone;
  pool_->host().reportsCommits = false;
  pool_->resume();
  if (!pool_->closed()) pool_->host().statements.turn(false);
  pool_->host().detach();
}

bool Node::stillWaiting(TimePoint started, TimePoint now) noexcept {
  return monitor_->stillWaiting(started, now);
}

void Node::linkFailed(const std::string& cause) noexcept { monitor_->linkFailed(cause); }

void Node::writeRefused() noexcept {
  monitor_->probeSoon();
  monitor_->resolveAgain();
}

void Node::watchLink(const std::shared_ptr<LinkWatch>& watch) noexcept {
  monitor_->watchLink(watch);
}

void Node::readEnded(const ReadReport& report) noexcept { outliers_->readEnded(*this, report); }

bool Node::readIsLate(StatementKey statement, Duration waited) noexcept {
  return outliers_->compareWithPeer(*this, {statement, waited});
}

bool Node::answersProbes() const noexcept { return monitor_->verdict().answering; }

void Node::troubleSeen() noexcept { monitor_->probeSoon(); }

std::unique_ptr<DriverConnection> Node::connect(Waiter& waiter) {
  auto link = pool_->connector().dial(waiter);
  const auto topology = topology_.lock();
  if (!topology || !topology->servesWell(*this)) return link;
  // One login that leads elsewhere may be a balancer's choice, and does not show a move.
  constexpr int kMostDials = 6;
  for (int dials = 1; dials < kMostDials && others_.leadsElsewhere(*link); ++dials) {
    try {
      link = pool_->connector().dial(waiter);
    } catch (const ConnectError&) {
      break;
    }
  }
  return link;
}

std::unique_ptr<DriverConnection> Node::reconnect(Waiter& waiter) {
  return pool_->connector().reconnect(waiter);
}

void Node::linkMayBeLost() { pool_->retireIdle(); }

bool Node::hasConnections() const { return pool_->hasConnections(); }

void Node::serverReplaced() {
  others_.forget();
  pool_->retireAll();
  replacedAt_ = Clock::now();
  pool_->host().raise(
      Severity::info, EventKind::nodeChanged,
      "another server, or a restarted one, answers at its address; older connections are retired");
}

void Node::observed(Observation observation) {
  latency_.store(observation.latency, std::memory_order_relaxed);
  gatePool();
  if (observation.verdict.state == NodeState::down) outliers_->forget(*this);
  std::string blocked;
  if (observation.verdict.answering && !pool_->hasConnections()) {
    blocked = pool_->closed() ? "its pool is closed" : pool_->connectProblem();
    // No borrower comes here while another node serves, so nothing else would try again.
    if (!blocked.empty()) pool_->requestOne();
  }
  const auto topology = topology_.lock();
  if (!topology) return;
  const std::string identity = observation.server ? observation.server->identity : "";
  const std::uint64_t sequence = observation.sequence;
  topology->learn(*this, std::move(observation), std::move(blocked));
  // The routes must know of a new server before a login to it passes unchecked.
  if (others_.isChanging()) topology->refresh();
  others_.observed(identity, sequence);
  // Through a balancer, another login may reach a better server.
  constexpr int kMostTries = 6;
  if (!topology->isUnreadable(*this)) {
    triesForBetter_ = 0;
  } else if (triesForBetter_ < kMostTries) {
    ++triesForBetter_;
    monitor_->resolveAgain();
  }
}

}  // namespace hads::detail
