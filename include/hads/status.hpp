#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "hads/config.hpp"
#include "hads/export.hpp"

// Plain copies of what a data source knows at one moment.

namespace hads {

struct Histogram {
  /// The inclusive upper bounds of the buckets.
  static constexpr std::array<std::chrono::microseconds, 11> kBounds{
      std::chrono::microseconds{100}, std::chrono::microseconds{500}, std::chrono::milliseconds{1},
      std::chrono::milliseconds{5},   std::chrono::milliseconds{10},  std::chrono::milliseconds{50},
      std::chrono::milliseconds{100}, std::chrono::milliseconds{500}, std::chrono::seconds{1},
      std::chrono::seconds{5},        std::chrono::seconds{10}};

  /// Observations per bucket, not cumulative. The last is for those above every bound.
  std::array<std::uint64_t, kBounds.size() + 1> buckets{};
  std::uint64_t count = 0;
  Duration sum{};
};

/// A connection that is lent.
struct Holder {
  /// The file and line that borrowed it.
  std::string where;
  /// At least this long; the pool looks once a second.
  Duration held{};
};

struct ClosedCounts {
  std::uint64_t broken = 0;     ///< The link died, or validation or clean-up failed.
  std::uint64_t idle = 0;       ///< `idleTimeout`, `maxIdleTime` or `maxIdle`.
  std::uint64_t expired = 0;    ///< `maxLifetime` or `maxUses`.
  std::uint64_t retired = 0;    ///< The node went down or changed, or the pool shrank or closed.
  std::uint64_t reclaimed = 0;  ///< `reclaimAfter`.
};

struct PoolStats {
  int maxActive = 0;
  int minIdle = 0;
  int maxIdle = 0;

  int active = 0;
  int idle = 0;
  int waiting = 0;

  /// Borrows that were served.
  std::uint64_t requests = 0;
  /// Borrows that were served after queueing.
  std::uint64_t waits = 0;
  std::uint64_t timeouts = 0;
  std::uint64_t created = 0;
  std::uint64_t connectFailures = 0;
  ClosedCounts closed{};
  /// Connections that failed validation.
  std::uint64_t bad = 0;
  /// Borrows that passed `leakThreshold` or `reclaimAfter`.
  std::uint64_t overdue = 0;
  std::uint64_t cacheHits = 0;
  std::uint64_t cacheMisses = 0;

  /// Every served borrow; one that did not queue counts as zero.
  Histogram waitTime{};
  Histogram connectTime{};
  Histogram queryTime{};
  /// One borrow in 64, on a clock that moves in steps of a few milliseconds.
  Histogram holdTime{};

  /// Longest first.
  std::vector<Holder> holders{};

  /// Statements that were left to finish, because the budget for cancels was spent.
  std::uint64_t cancelsRefused = 0;
  /// Statements that failed. They are counted only while the control channel is on.
  std::uint64_t statementErrors = 0;
  /// Why the last attempt to connect failed, if that was within the last 30 seconds.
  std::string connectProblem{};
};

enum class NodeState {
  starting,  ///< Its first probe has not ended.
  up,
  suspect,
  down,
  draining,
};

struct NodeStatus {
  std::string name;
  /// Without credentials or parameters.
  std::string url;
  std::string group;
  int weight = 0;
  int priority = 0;

  NodeState state = NodeState::starting;
  /// Why it is in that state; empty when it is up.
  std::string reason;
  /// False for a node that was removed or replaced and is finishing its work.
  bool listed = true;
  /// As configured, else as its server last said; `automatic` until then.
  Role role = Role::automatic;
  /// For a replica. When it is not known, `whyNoLag` has the reason.
  std::optional<Duration> lag;
  std::string whyNoLag;
  /// The smoothed time of a probe.
  Duration latency{};
  std::string lastError;
  /// How often it went down.
  std::uint64_t failures = 0;
  PoolStats pool;
  /// Empty if it names none.
  std::string cluster{};
  /// Whether it is suspect for serving far worse than another node, and how often it has been.
  bool outlier = false;
  std::uint64_t timesOutlier = 0;
  /// How long ago `lastError` happened, if there is one. It is zero for an error that still
  /// stands, such as a refused login.
  std::optional<Duration> lastErrorAge{};
  /// For a primary whose commits wait for a synchronous replica that is missing. Else empty.
  std::string whyCommitsStall{};
  /// For a replica that does not receive or does not apply its primary's log. Else empty.
  std::string whyNotReplicating{};
};

struct ClusterStatus {
  /// Empty for the nodes that name no cluster.
  std::string name{};
  /// The node that takes writes. When there is none, `whyNoPrimary` has the reason.
  std::string primary{};
  std::string whyNoPrimary{};
  std::uint64_t failovers = 0;
};

/// Reads that went to the primary of a cluster that has replicas, by the reason.
struct ReadsOnPrimary {
  std::uint64_t behind = 0;      ///< A replica lacked a write that the read had to see.
  std::uint64_t noPosition = 0;  ///< The servers report no log positions.
  std::uint64_t noReplica = 0;   ///< No replica could serve, as when all are beyond `maxLag`.
};

struct Status {
  /// By name. A name stands twice while a replaced node is finishing its work.
  std::vector<NodeStatus> nodes;
  /// The node that takes writes. When there is none, `whyNoPrimary` has the reason. With several
  /// clusters there is none: see `clusters`.
  std::string primary;
  std::string whyNoPrimary;

  /// How often writes moved to another server.
  std::uint64_t failovers = 0;
  std::uint64_t readRetries = 0;
  std::uint64_t writeRetries = 0;
  /// Calls that ended in `Unavailable`, and writes that ended in `OutcomeUnknown`.
  std::uint64_t unavailable = 0;
  std::uint64_t unknownOutcomes = 0;

  /// Those of the unavailable calls that were not sent because too little of their time was left.
  std::uint64_t shed = 0;
  /// Statements that were sent to a second node, and those of them that it answered first.
  std::uint64_t hedges = 0;
  std::uint64_t hedgesWon = 0;
  /// Hedges, and retries after a timeout, that were left out because their budget was spent.
  std::uint64_t hedgesRefused = 0;
  std::uint64_t retriesRefused = 0;
  /// Events that were dropped from a flood of their kind.
  std::uint64_t eventsDropped = 0;
  /// Asynchronous calls that are waiting for a connection now.
  std::uint64_t asyncWaiting = 0;

  /// By name.
  std::vector<ClusterStatus> clusters{};
  /// Reads that waited for a replica to apply a write.
  std::uint64_t readsWaited = 0;
  ReadsOnPrimary readsOnPrimary{};
  /// Reads that a replica served although it could not be shown to have this data source's writes.
  std::uint64_t readsUnproven = 0;
  /// Acknowledged writes that a failover has lost.
  std::uint64_t lostWrites = 0;
};

HADS_API std::string_view toString(NodeState state) noexcept;

}  // namespace hads
