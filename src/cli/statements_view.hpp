#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "control/activity.hpp"

// What `statements` shows people.

namespace hads::cli {

/// The calls that are running, the oldest first. Alike ones are shown once, with their number.
std::string runningText(const std::vector<detail::control::RunningCall>& calls, std::size_t limit);
std::string notesText(const std::vector<detail::control::NodeNote>& notes);
std::string statementsText(const std::vector<detail::control::StatementStats>& statements,
                           std::size_t limit);

}  // namespace hads::cli
