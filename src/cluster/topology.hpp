#pragma once

#include <atomic>
#include <condition_variable>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <stop_token>
#include <string>
#include <vector>

#include "routing/snapshot.hpp"
#include "runtime/runtime.hpp"

namespace hads::detail {

/// Gathers what is known of all nodes, holds the election of the primary, measures lag, and
/// publishes the outcome as snapshots. Safe from any thread.
class Topology : public std::enable_shared_from_this<Topology> {
 public:
  /// `setSelection` must come next.
  Topology(std::shared_ptr<Runtime> runtime, const Config& config);

  // Changes (topology.cpp). All but `learn` are published before they return.

  void setSelection(std::shared_ptr<const Selection> selection);
  /// `leaving` are the nodes that were listed until now. They are kept until `forget`.
  void setDirectory(std::shared_ptr<const Directory> directory, std::vector<Listing> leaving);
  void forget(const Node& node);
  void learn(Node& node, Observation observation, std::string blocked);
  void drain(std::string_view name, bool force);
  void resume(std::string_view name);
  /// Gives every node that it held.
  std::vector<std::shared_ptr<Node>> close();

  // Snapshots (topology.cpp)

  /// That of the latest snapshot. Relaxed, since the snapshot itself is handed over under the lock.
  std::uint64_t version() const noexcept { return version_.load(std::memory_order_relaxed); }
  std::shared_ptr<const Snapshot> snapshot() const;
  /// Publishes now what `learn` would have published in a moment.
  void refresh();
  /// Returns once there is a newer snapshot, or at `until`, or on a stop request.
  void awaitChange(std::uint64_t version, TimePoint until, const std::stop_token& stop);
  /// Has these nodes probed soon, for a call that is waiting for one of them.
  void hurry(const Directory& directory, Directory::Scope scope);
  /// The same for a write, which any node may turn out to serve.
  void hurryPrimary();

  // Reporting (topology_report.cpp)

  bool awaitProbes(TimePoint until);
  /// Without the router's counters.
  Status status() const;
  /// Why each of these nodes does not serve.
  std::string explain(const Directory& directory, Directory::Scope scope, Access access) const;
  /// Whether each of these nodes has failed, after `since`, for a cause that waiting cannot cure.
  bool hopeless(const Directory& directory, Directory::Scope scope, TimePoint since) const;

 private:
  /// Holds the lock. At its end it publishes, if asked to, and then does what needs no lock.
  class Change {
   public:
    explicit Change(Topology& topology) : topology_{topology}, lock_{topology.mutex_} {}
    Change(const Change&) = delete;
    Change& operator=(const Change&) = delete;
    ~Change();

    bool publish = false;
    std::vector<std::shared_ptr<Node>> toProbe;
    std::vector<std::shared_ptr<Node>> toGate;

   private:
    Topology& topology_;
    std::unique_lock<std::mutex> lock_;
  };

  /// Gives the last snapshot, which may hold the last reference to a user's selector.
  std::shared_ptr<const Snapshot> publish(Change& change);
  void publishAt(TimePoint when);
  void elect(Change& change, TimePoint now);
  void crown(Change& change, const Contender& contender, const Node& node);
  void judgeLag(const Node& node, const Lag& lag);
  bool settled() const;
  NodeStatus statusOf(const Listing& listing) const;

  const std::shared_ptr<Runtime> runtime_;
  const Duration maxLag_;
  const Duration probeInterval_;
  const Duration defaultMaxWait_;
  const Duration startUpGrace_;
  /// Read by every borrow, so it shares its cache line with nothing that changes more often.
  alignas(64) std::atomic<std::uint64_t> version_{0};
  alignas(64) std::atomic<TimePoint> hurriedAt_{};
  std::atomic<TimePoint> hurriedPrimaryAt_{};

  mutable std::mutex mutex_;
  std::condition_variable_any changed_;
  std::shared_ptr<const Snapshot> snapshot_;
  std::shared_ptr<const Directory> directory_ = std::make_shared<Directory>();
  std::shared_ptr<const Selection> selection_;
  std::map<const Node*, Listing> leaving_;
  std::set<std::string, std::less<>> drained_;
  bool closed_ = false;
  bool stale_ = false;
  TimePoint publishAt_ = kNever;
  /// Publishing takes at most a small share of a core, however many nodes there are.
  TimePoint restUntil_;
  TimePoint startUpEnds_ = kNever;

  Election election_;
  bool electionPending_ = false;
  bool tieToReport_ = false;
  std::string whyNoPrimary_;
  /// The primary or, while there is none, the last one.
  struct Reign {
    /// Zero until there has been a primary.
    std::uint64_t number = 0;
    std::uint64_t nodeId = 0;
    std::string name;
    std::string server;
    std::uint64_t epoch = 0;
    std::shared_ptr<const LogHistory> history;
  } reign_;
  std::uint64_t failovers_ = 0;
};

/// As configured, but short enough to notice in time that a replica has passed `maxLag`.
Duration probeIntervalFor(const Config& config);

}  // namespace hads::detail
