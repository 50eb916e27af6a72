#pragma once

#include <string_view>

#include "cluster/observation.hpp"

namespace hads::detail {

/// One node of a cluster, as an election sees it.
struct Candidate {
  std::string_view name;
  Role role = Role::automatic;
  TimePoint addedAt{};
  const Observation* seen = nullptr;
  bool drained = false;

  /// What its server last said. Null if it has never answered.
  const ServerStatus* server() const { return seen->server ? &*seen->server : nullptr; }
};

inline bool sameServer(const ServerStatus& first, const ServerStatus& second) {
  return !first.identity.empty() && first.identity == second.identity;
}

inline bool sameGroup(const ServerStatus& first, const ServerStatus& second) {
  return !first.syncGroup.empty() && first.syncGroup == second.syncGroup;
}

inline bool sameServer(const Candidate& one, const Candidate& other) {
  return &one == &other ||
         (one.server() && other.server() && sameServer(*one.server(), *other.server()));
}

inline bool sameGroup(const Candidate& one, const Candidate& other) {
  return one.server() && other.server() && sameGroup(*one.server(), *other.server());
}

}  // namespace hads::detail
