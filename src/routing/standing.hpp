#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <optional>

#include "cluster/directory.hpp"
#include "cluster/node.hpp"

namespace hads::detail {

/// How much a node is wanted for one kind of access. Of a borrow's nodes, only those with the
/// lowest rank are offered to the selector.
struct Rank {
  enum Health : std::uint8_t {
    sound,
    /// Its weight is zero.
    reserve,
    /// It answers, but it flaps or its pool cannot connect.
    shaky,
    /// A probe is about to settle whether a broken link was the node's fault.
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

/// A node's place in one snapshot.
struct Standing {
  /// By `Access`.
  std::array<Rank, 3> ranks{};
  double weight = 1;
  /// It serves only a borrow that names it.
  bool onlyByName = false;
};

/// What is the same for every node when standings are worked out.
struct Circumstances {
  /// Zero for no limit.
  Duration maxLag{};
  /// The data source has only just started, and the first node to answer may not be the best.
  bool startingUp = false;
};

Standing standingOf(const Listing& listing, const Knowledge& knowledge, bool drained,
                    const Circumstances& circumstances);

/// As configured, else as its server last said.
Role roleOf(const Listing& listing, const Knowledge& knowledge);

/// Whether a lag is within the limit. Nothing if that is not known.
std::optional<bool> withinLimit(const Lag& lag, Duration maxLag);

}  // namespace hads::detail
