#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "cluster/election.hpp"
#include "cluster/follow_check.hpp"
#include "cluster/lag.hpp"
#include "cluster/stand_in.hpp"
#include "hads/event.hpp"

namespace hads::detail {

/// All that is known of one node.
struct NodeFacts {
  Observation seen{};
  /// Why its pool is empty and cannot connect, although the node answers probes.
  std::string blocked{};
  WriteRole writeRole = WriteRole::none;
  Lag lag{.whyUnknown = "not measured yet"};
  /// The number of the term whose primary `lag` was measured against.
  std::uint64_t lagTerm = 0;
  /// What the limit made of `lag` then.
  std::optional<bool> withinLimit{};
  /// Why it is an outlier. Empty if it is none.
  std::string outlier{};
  std::uint64_t timesOutlier = 0;
  /// The name of the cluster in which it was listed last.
  std::string cluster{};
  FollowCheck follow{};
  /// The primary answers, and more probes will tell whether this replica follows it.
  bool awaitsVerdict = false;
  /// It has held a copy of another node's writes.
  bool wasCopy = false;
  /// The worst that is known of the other servers at its address.
  StandIn others{};

  /// Whether its server is known to be read-only, or to replicate from another node.
  bool isReplica() const {
    return seen.server && (!seen.server->writable || writeRole == WriteRole::follower);
  }
};

/// The time during which one run of one server is the primary.
struct Term {
  /// Zero until there has been a primary.
  std::uint64_t number = 0;
  std::uint64_t nodeId = 0;
  std::string nodeName{};
  /// As `serverKey` gives it.
  std::string server{};
  std::uint64_t epoch = 0;
  std::shared_ptr<const LogHistory> history{};
};

/// One cluster's roles, primary and lag. Observations and the time go in; facts and events come
/// out. It has no lock, thread or clock of its own.
class ClusterState {
 public:
  struct Settings {
    bool multiPrimary = false;
    LagLimit lagLimit{};
    Duration probeInterval{};
  };
  struct Member {
    std::uint64_t id = 0;
    std::string_view name{};
    NodeFacts* facts = nullptr;
    Role role = Role::automatic;
    TimePoint addedAt{};
    bool drained = false;
  };
  /// A replica's lag, worked out from the history of the term with that number.
  struct MeasuredLag {
    Lag lag;
    std::uint64_t term = 0;
  };

  explicit ClusterState(const Settings& settings);

  void setSettings(const Settings& settings) noexcept { settings_ = settings; }

  /// Takes in a node's latest observation. True if an election is due, or routes would change.
  bool learn(const Member& node, Observation seen, std::string blocked,
             std::optional<MeasuredLag> lag);
  /// Sets each member's `writeRole`. Gives the places of the members that should be probed now.
  std::vector<std::size_t> elect(std::span<const Member> members, TimePoint now);
  /// A write is waiting for a primary. Only then are two writable servers worth an error, since
  /// writable copies may well be meant for reading alone.
  void writeIsWaiting();
  /// The events since this was last called.
  std::vector<Event> takeEvents() noexcept { return std::exchange(events_, {}); }

  /// The present term or, while there is no primary, the last one.
  const Term& term() const noexcept { return term_; }
  /// The latest observation of the term's primary in which that was still so.
  const Observation& primary() const noexcept { return primary_; }
  /// Empty while there is a primary.
  const std::string& whyNoPrimary() const noexcept { return whyNoPrimary_; }
  /// One server is writable, and others must answer a probe before it can be trusted.
  bool electionPending() const noexcept { return electionPending_; }
  std::uint64_t failovers() const noexcept { return failovers_; }
  /// Whether a later primary than that server has been seen.
  bool outdated(const ServerStatus& server) const { return election_.outdated(server); }

 private:
  /// True if routes would change.
  bool learnLag(const Member& node, MeasuredLag measured);
  /// True if routes would change.
  bool checkFollowing(const Member& node);
  void reportFitness(const Member& node, const Observation& seen);
  /// Counts a failover, and raises an event, if none of the last writers is a writer any more.
  void noteWriters(std::span<const Candidate> candidates, const ElectionResult& result);
  void setWriteRole(const Member& node, WriteRole role);
  /// True if that begins a new term.
  bool setPrimary(const Member& node, const Candidate& candidate);
  void raise(Severity severity, EventKind kind, std::string_view node, std::string message);

  Settings settings_;
  Election election_;
  Term term_;
  Observation primary_;
  /// The name and the `serverKey` of each node that took writes when any last did.
  std::vector<std::pair<std::string, std::string>> writers_;
  std::string whyNoPrimary_ = "no node has answered yet";
  bool electionPending_ = false;
  bool tieToReport_ = false;
  std::uint64_t failovers_ = 0;
  std::vector<Event> events_;
};

/// Why a node in that role gets no traffic but by name. Empty for the other roles.
std::string_view whyExcluded(WriteRole role) noexcept;
/// The same for any cause that lies in its data.
std::string_view whyExcluded(const NodeFacts& facts) noexcept;

}  // namespace hads::detail
