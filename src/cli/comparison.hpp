#pragma once

#include <string>
#include <vector>

#include "cli/instances.hpp"

// What several instances say together. Those that gave no status are left out.

namespace hads::cli {

/// The nodes of all instances, each once: with its worst state and that state's reason, its highest
/// lag and probe time, its latest error, and the sum of its pools. Only `nodes` is filled.
Status combinedStatus(const std::vector<Instance>& instances);

struct Disagreement {
  struct View {
    /// Empty for a cluster without a primary, and `absent` for a node that is not listed.
    std::string value{};
    std::vector<std::string> endpoints{};
  };

  /// `primary` for a cluster; `state`, `role` or `url` for a node.
  std::string about{};
  /// Of the cluster or the node.
  std::string name{};
  /// The most common first.
  std::vector<View> views{};
};

std::vector<Disagreement> disagreementsOf(const std::vector<Instance>& instances);

}  // namespace hads::cli
