#pragma once

#include <array>
#include <compare>
#include <cstdint>

#include "cluster/cluster_state.hpp"
#include "cluster/directory.hpp"
#include "session/server_progress.hpp"

namespace hads::detail {

/// How much a node is wanted for one kind of access. Of a borrow's nodes, only those with the
/// lowest rank are offered to the selector.
struct Rank {
  enum Health : std::uint8_t {
    sound,
    /// Its weight is zero.
    reserve,
    /// It answers, but it flaps or its pool cannot connect.
    unstable,
    /// It answers probes, but serves real calls far worse than another node.
    outlier,
    /// A probe is about to settle whether a broken link was the node's fault. Or its data may be
    /// stale: its lag is unknown, or it is out of step with its group.
    doubted,
    silent,
    unusable,
  };
  enum Fit : std::uint8_t { preferred, writable, lagUnknown };

  Health health = unusable;
  Fit fit = preferred;
  int priority = 0;
  /// It cannot serve yet, but it is worth a short wait.
  bool awaited = false;

  auto operator<=>(const Rank&) const = default;
};

/// How much a node is wanted, for every kind of access.
struct NodeRanks {
  /// By `Access`.
  std::array<Rank, 3> ranks{};
  double weight = 1;
  /// It serves only a borrow that names it.
  bool onlyByName = false;
  bool refusesSerializable = false;
  /// That of its cluster's primary, or of the last primary.
  std::uint64_t primaryEpoch = 0;
  bool multiPrimary = false;
  bool inSyncGroup = false;
  /// A node that is starting may yet show that this one is the wrong one for a call.
  bool provisional = false;
  Standing standing = Standing::alone;
  /// It takes the writes, or will once the other nodes have confirmed that.
  bool leads = false;
  /// No node leads, and a probe that is on its way may show this one to.
  bool mayLead = false;

  const Rank& of(Access access) const noexcept { return ranks[static_cast<std::size_t>(access)]; }
};

/// What is the same for every node when ranks are worked out.
struct Circumstances {
  LagLimit lagLimit{};
  /// The data source has only just started, and the first node to answer may not be the best.
  bool startingUp = false;
  bool multiPrimary = false;
};

NodeRanks ranksOf(const Listing& listing, const NodeFacts& facts, bool drained,
                  const Circumstances& circumstances);

/// Whether it takes writes from another node, so that it may lack some.
bool isCopy(const Listing& listing, const NodeFacts& facts, bool multiPrimary);

/// As configured, else as its server last said. A member of a synchronous group that was not chosen
/// for the writes counts as a replica.
Role roleOf(const Listing& listing, const NodeFacts& facts);

/// Whether the node cannot run transactions at the level that its connections are set to.
bool refusesItsIsolation(const Listing& listing, const NodeFacts& facts);

}  // namespace hads::detail
