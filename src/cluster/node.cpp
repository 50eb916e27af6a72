#include "cluster/node.hpp"

#include "base/unique_number.hpp"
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
  return std::static_pointer_cast<Node>(pool.host().observer());
}

int Node::inUse(TimePoint coarseTime) const noexcept {
  // Counting reads other threads' cache lines, so it is done once in a tick of the coarse clock.
  if (countedAt_.load(std::memory_order_relaxed) != coarseTime) [[unlikely]] {
    countedAt_.store(coarseTime, std::memory_order_relaxed);
    inUse_.store(pool_->inUse(), std::memory_order_relaxed);
  }
  return inUse_.load(std::memory_order_relaxed);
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
  const std::lock_guard lock{gateMutex_};
  if (std::exchange(gate_, Gate::released) == Gate::released) return;
  pool_->resume();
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
  return pool_->connector().connect(waiter);
}

std::unique_ptr<DriverConnection> Node::reconnect(Waiter& waiter) {
  return pool_->connector().reconnect(waiter);
}

void Node::linkMayBeLost() { pool_->retireIdle(); }

bool Node::hasConnections() const { return pool_->hasConnections(); }

void Node::serverReplaced() {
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
  if (const auto topology = topology_.lock()) {
    topology->learn(*this, std::move(observation), std::move(blocked));
  }
}

}  // namespace hads::detail
