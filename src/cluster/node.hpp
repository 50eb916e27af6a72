#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <string>

#include "cluster/cluster_state.hpp"
#include "cluster/monitor.hpp"
#include "cluster/other_servers.hpp"
#include "cluster/outlier_score.hpp"
#include "pool/pool.hpp"

namespace hads::detail {

class Marks;
class OutlierDetector;
class Topology;

/// One pool with its monitor. It lets the monitor judge the pool's traffic, and pauses the pool
/// while the node is down or drained. Safe from any thread.
class Node final : public TrafficObserver,
                   public Monitored,
                   public std::enable_shared_from_this<Node> {
 public:
  Node(std::shared_ptr<Pool> pool, std::shared_ptr<Monitor> monitor, std::string displayUrl,
       std::weak_ptr<Topology> topology, std::shared_ptr<OutlierDetector> outliers);

  /// The node whose pool that is. Null once the data source has closed.
  static std::shared_ptr<Node> of(const Pool& pool);

  std::uint64_t id() const noexcept { return id_; }
  const std::string& name() const noexcept { return pool_->host().nodeName; }
  const std::string& displayUrl() const noexcept { return displayUrl_; }
  TimePoint addedAt() const noexcept { return addedAt_; }
  const std::shared_ptr<Pool>& pool() const noexcept { return pool_; }
  Monitor& monitor() const noexcept { return *monitor_; }

  /// As `Candidates`' functions of the same names.
  int inUse(TimePoint coarseTime) const noexcept;
  Duration latency() const noexcept { return latency_.load(std::memory_order_relaxed); }

  /// How many statements that only read have ended well here.
  std::uint64_t goodReads() const noexcept { return goodReads_.load(std::memory_order_relaxed); }
  void countGoodRead() noexcept { goodReads_.fetch_add(1, std::memory_order_relaxed); }

  /// Whether a connection that was lent at that time may lead to another server than a new one.
  bool replacedSince(TimePoint when) const noexcept { return replacedAt_.load() >= when; }

  /// Has each of the pool's logins checked from now on.
  void checkLogins();
  /// As `SessionHost::isReplica`. It does nothing once the node is released.
  void setReplica(bool replica) noexcept;
  /// As `SessionHost::standing`, and the marks of its cluster. The same holds for this.
  void setStanding(Standing standing, std::shared_ptr<Marks> marks) noexcept;
  /// Null until it is listed.
  std::shared_ptr<Marks> marks() const;
  void committed(const CommitReport& report) noexcept override;
  /// Pauses or resumes the pool, by the node's health and by `drained`.
  void gatePool();
  /// Stops probing, and lets go of the pool, which it leaves running unless that is closed.
  void release() noexcept;

  /// Guarded by the topology's lock.
  NodeFacts facts;
  /// Guarded by the outlier detector's lock.
  OutlierScore outlierScore;
  /// The topology sets these two, for those who do not hold its lock.
  std::atomic<bool> drained{false};
  /// Another server has become the primary, so a transaction here must not commit.
  std::atomic<bool> replacedAsPrimary{false};
  /// The last marker that was inserted here found its table.
  std::atomic<bool> hasCommitTable{false};

 private:
  bool stillWaiting(TimePoint started, TimePoint now) noexcept override;
  void linkFailed(const std::string& cause) noexcept override;
  void writeRefused() noexcept override;
  void watchLink(const std::shared_ptr<LinkWatch>& watch) noexcept override;
  void readEnded(const ReadReport& report) noexcept override;
  bool readIsLate(StatementKey statement, Duration waited) noexcept override;
  void troubleSeen() noexcept override;
  bool answersProbes() const noexcept override;

  std::unique_ptr<DriverConnection> connect(Waiter& waiter) override;
  std::unique_ptr<DriverConnection> reconnect(Waiter& waiter) override;
  void linkMayBeLost() override;
  bool hasConnections() const override;
  void serverReplaced() override;
  void observed(Observation observation) override;

  const std::uint64_t id_;
  const std::shared_ptr<Pool> pool_;
  const std::shared_ptr<Monitor> monitor_;
  const std::string displayUrl_;
  const std::weak_ptr<Topology> topology_;
  const std::shared_ptr<OutlierDetector> outliers_;
  OtherServers others_{*this, topology_};
  /// How often the address has been dialled again since its server became unreadable.
  std::atomic<int> triesForBetter_{0};
  std::atomic<bool> released_{false};
  const TimePoint addedAt_ = Clock::now();
  std::atomic<TimePoint> replacedAt_{TimePoint::min()};

  // A counter, and hints for selectors. They order nothing, so relaxed.
  std::atomic<std::uint64_t> goodReads_{0};
  std::atomic<Duration> latency_{};
  mutable std::atomic<int> inUse_{0};
  mutable std::atomic<TimePoint> countedAt_{};

  mutable std::mutex marksMutex_;
  std::shared_ptr<Marks> marks_;
  /// Keeps a pause and a resume from overtaking each other.
  std::mutex gateMutex_;
  enum class Gate { untouched, open, shut, released } gate_ = Gate::untouched;
};

}  // namespace hads::detail
