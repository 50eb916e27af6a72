#pragma once

#include <string>
#include <vector>

#include "cli/examination.hpp"
#include "hads/status.hpp"

namespace hads::cli {

/// A finding, with the nodes of which it holds. There are none if it is about the file.
struct SharedFinding {
  detail::Finding finding;
  std::vector<std::string> nodes{};
};

/// What the application means to ask of its servers.
struct Demands {
  std::string commitTable;
  /// How many processes use the file.
  int processes = 1;
};

/// Judges the file against what the servers have shown.
std::vector<SharedFinding> findingsOf(const std::vector<Examination>& examinations,
                                      const Demands& demands);

}  // namespace hads::cli
