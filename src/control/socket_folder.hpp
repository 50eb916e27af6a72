#pragma once

#include <string>
#include <string_view>
#include <vector>

// Many processes that share a folder, each with a socket that is named for its process id.

namespace hads::detail::control {

/// Whether this is an `ipc://` endpoint that has `${pid}` in its file name.
bool holdsProcessId(std::string_view endpoint);
/// The endpoint with this process's id in place of `${pid}`.
std::string withProcessId(std::string endpoint);

/// The paths of the sockets in a folder, sorted. Throws `Error` if it cannot be read.
std::vector<std::string> socketsIn(const std::string& folder);
/// The same for the sockets that any process would make of an endpoint that `holdsProcessId`.
std::vector<std::string> socketsLike(std::string_view endpoint);

}  // namespace hads::detail::control
