#pragma once

#include <memory>
#include <string>
#include <vector>

#include "simulation/cluster.hpp"

namespace hads::test::sim {

/// A bug to plant in the driver, to show that the checker finds its consequences.
enum class Bug {
  none,
  /// It says of a COMMIT without an answer that it surely was not applied.
  deniesLostCommits,
  /// It says of every server that it has every write.
  ignoresPositions,
};

/// Registers a driver for these clusters, and returns its scheme. A URL is
/// `SCHEME://CLUSTER/SERVER`, in which the server is a number. The driver uses only hads's public
/// interface, and does not keep the clusters alive.
std::string registerDriverFor(const std::vector<std::shared_ptr<Cluster>>& clusters, Bug bug);

}  // namespace hads::test::sim
