#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "cluster/observation.hpp"

namespace hads::detail {

/// One node of a cluster, as an election sees it.
struct Candidate {
  std::string_view name;
  Role role = Role::automatic;
  TimePoint addedAt;
  const Observation* seen = nullptr;
};

enum class WriteRole {
  none,
  writer,
  /// Another server takes the writes, or two claim them: a transaction here must not commit.
  replaced,
  /// An old primary: it is still writable, but a later one has taken its place.
  stale,
  /// It has `role=replica`, but was promoted beside the primary, whose writes it no longer gets.
  diverged,
};

struct ElectionResult {
  /// One for each candidate.
  std::vector<WriteRole> writeRoles{};
  /// The first writer, if `whyNoPrimary` is empty.
  std::size_t primary = 0;
  std::string whyNoPrimary{};
  /// Several servers are writable and nothing decides between them.
  bool tied = false;
  /// The candidates that must be probed before the one writable server can be trusted.
  std::vector<std::size_t> awaited{};
};

/// Decides which nodes take writes, from what probes have seen. Pure, but for what it remembers
/// from one call to the next.
class Election {
 public:
  /// How long a node that has never answered can keep writes from another.
  static constexpr Duration kStartingGrace = std::chrono::seconds{2};

  explicit Election(bool multiPrimary) : multiPrimary_{multiPrimary} {}

  ElectionResult hold(std::span<const Candidate> candidates, TimePoint now);
  /// Whether a later primary of its cluster has been seen.
  bool outdated(const ServerStatus& server) const;

 private:
  struct Newest {
    std::uint64_t epoch = 0;
    std::string seenOn;
  };

  void rememberEpochs(std::span<const Candidate> candidates);
  bool isStale(const Candidate& candidate, std::span<const Candidate> candidates) const;
  /// Lists those that have not been asked since `winner` came to be the only writable server.
  std::vector<std::size_t> unheard(std::span<const Candidate> candidates, const Candidate& winner,
                                   TimePoint now);
  ElectionResult refuse(ElectionResult result, std::string why);

  bool multiPrimary_;
  /// By cluster. It outlives the nodes, so that an old primary stays old while the new one is away.
  std::map<std::string, Newest> newest_;
  /// The server that has won every election from `winningSince_` on.
  std::string winning_;
  TimePoint winningSince_;
  bool confirmed_ = false;
};

/// Equal for two nodes if they are known to be one server.
std::string serverKey(const Candidate& candidate);

}  // namespace hads::detail
