#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <stop_token>
#include <string>
#include <vector>

#include "cluster/databases.hpp"
#include "cluster/marks.hpp"
#include "cluster/node.hpp"
#include "cluster/ranking.hpp"
#include "platform/waiting.hpp"

namespace hads::detail {

/// The nodes and how much each is wanted, at one moment. It never changes.
struct TopologyView {
  std::shared_ptr<const Directory> directory = std::make_shared<Directory>();
  /// One for each of the directory's listings.
  std::vector<NodeRanks> ranks{};
  /// The longest that any node allows.
  Duration maxWait{};
  bool closed = false;
  Databases databases{};
  BorrowFrom borrowFrom = BorrowFrom::preferPrimary;
};

/// Whoever routes by the topology. It is called under the topology's lock, so in order.
class TopologyObserver {
 public:
  /// Gives what it has replaced, for the topology to destroy once it holds no lock.
  virtual std::shared_ptr<const void> publish(std::shared_ptr<const TopologyView> view) = 0;
  /// A node has once more failed for a cause that waiting cannot cure. Calls that began to wait at
  /// `since` or later may now give up.
  virtual void failedAgain(TimePoint since) noexcept = 0;

 protected:
  ~TopologyObserver() = default;
};

/// The shell around each cluster's `ClusterState`. It feeds them what probes have seen, adds drains
/// and outliers, and publishes the outcome. Safe from any thread.
class Topology : public std::enable_shared_from_this<Topology> {
 public:
  Topology(std::shared_ptr<Runtime> runtime, std::shared_ptr<TopologyObserver> observer,
           const Config& config);

  // Changes (topology.cpp). They are published before they return, unless noted.

  /// `leaving` are the nodes that were listed until now. They are kept until `forget`.
  void setDirectory(std::shared_ptr<const Directory> directory, std::vector<Listing> leaving);
  void forget(const Node& node);
  void drain(std::string_view name, bool force);
  void resume(std::string_view name);
  void reconfigure(const RoutingChange& change);
  /// These two are published in a moment, together with others, or by `refresh`.
  void learn(Node& node, Observation observation, std::string blocked);
  void setOutlier(Node& node, std::string reason);
  void refresh();
  /// For the status only.
  void setOtherServers(Node& node, StandIn worst);
  /// Whether another server at the node's address may take its calls. `follow` is that server's.
  StandIn judgeStandIn(Node& node, const Observation& other, FollowCheck& follow);
  /// Gives every node that it held.
  std::vector<std::shared_ptr<Node>> close();

  /// Has the target's nodes probed soon; for a `primary`, all the nodes of its cluster.
  void probeSoon(std::string_view target, bool primary);

  // Questions (topology_report.cpp)

  const Freshness& freshness() const noexcept { return *freshness_; }
  bool awaitProbes(TimePoint until);
  /// Has the node probed now, and waits for the verdict, for `until` or for a stop request.
  void awaitProbe(Node& node, TimePoint until, const std::stop_token& stop);
  /// Whether `awaitProbe`, called at `asked`, would have returned by now.
  bool hasProbed(const Node& node, TimePoint asked) const;
  /// A sound node that could take this one's reads: one of its group, and a replica if possible.
  /// Null if there is none.
  std::shared_ptr<Node> peerOf(const Node& node) const;
  /// Whether each other replica of its group is unfit, and one of them for being an outlier.
  bool isLastSoundReplica(const Node& node) const;
  /// Whether it is a replica whose data, or whose lag, keeps reads from it.
  bool isUnreadable(const Node& node) const;
  /// Whether it takes the writes, or is a readable replica of a cluster that has a primary.
  bool servesWell(const Node& node) const;
  /// Without the counters of calls.
  Status status() const;
  /// Why each of these nodes does not serve.
  std::string explain(const Directory& directory, Directory::Scope scope, Access access) const;
  /// Whether each of these nodes has failed, after `since`, for a cause that waiting cannot cure.
  bool failsForGood(const Directory& directory, Directory::Scope scope, TimePoint since) const;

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
    std::vector<std::shared_ptr<Node>> toProbeSoon;
    std::vector<std::shared_ptr<Node>> toGate;
    std::vector<std::function<void()>> afterwards;

   private:
    Topology& topology_;
    std::unique_lock<std::mutex> lock_;
  };

  // These run under the lock.
  void apply(const RoutingChange& change);

  ClusterState& stateOf(std::string_view cluster);
  void raiseEventsOf(ClusterState& cluster);
  void publishSoon();
  void publishAt(TimePoint when);
  std::shared_ptr<const TopologyView> makeView(Change& change);
  void elect(Change& change, std::string_view cluster, Directory::Scope scope, TimePoint now);
  void markProvisional(TopologyView& view, std::string_view cluster, Directory::Scope scope,
                       TimePoint now);
  // topology_roles.cpp
  const std::shared_ptr<Marks>& marksOf(std::string_view cluster);
  void markLeaders(TopologyView& view, std::string_view cluster, Directory::Scope scope,
                   TimePoint now);
  void tellMarks(Change& change, TopologyView& view, std::string_view cluster,
                 Directory::Scope scope);
  /// Has the marks of the node's cluster learn from its latest probe.
  void showProbeToMarks(Change& change, Node& node);

  void noteMixedDatabases(const Databases& databases);
  void noteRefusedIsolation(const Listing& listing);
  bool isSettled() const;
  NodeStatus statusOf(const Listing& listing) const;
  ClusterStatus statusOfCluster(std::string_view cluster, Directory::Scope scope) const;

  const std::shared_ptr<Runtime> runtime_;
  const std::shared_ptr<TopologyObserver> observer_;
  const std::shared_ptr<Freshness> freshness_ = std::make_shared<Freshness>();
  const Duration probeInterval_;
  const Duration defaultMaxWait_;
  const Duration startUpGrace_;

  mutable std::mutex mutex_;
  Condition changed_;
  ClusterState::Settings settings_;
  BorrowFrom borrowFrom_ = BorrowFrom::preferPrimary;
  std::shared_ptr<const Directory> directory_ = std::make_shared<Directory>();
  /// The one that was published last.
  std::shared_ptr<const TopologyView> view_ = std::make_shared<TopologyView>();
  /// A state outlives its nodes, so that an old primary stays old if it is listed again.
  std::map<std::string, ClusterState, std::less<>> clusters_;
  std::map<std::string, std::shared_ptr<Marks>, std::less<>> marks_;
  std::map<std::uint64_t, Listing> leaving_;
  std::set<std::string, std::less<>> drained_;
  bool closed_ = false;
  /// Something has changed that is not published yet.
  bool stale_ = false;
  bool refusedIsolationNoted_ = false;
  std::set<std::string> mixedDatabasesNoted_;
  TimePoint publishAt_ = kNever;
  /// Publishing takes at most a small share of a core, however many nodes there are.
  TimePoint restUntil_;
  TimePoint startUpEnds_ = kNever;
};

}  // namespace hads::detail
