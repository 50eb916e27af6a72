#pragma once

#include <string>
#include <vector>

namespace hads::cli {

/// Parses the arguments, runs the command that they name, and gives its exit code. Throws
/// `UsageError` if they are wrong, and whatever the command throws.
int runCommand(const std::vector<std::string>& words);

}  // namespace hads::cli
