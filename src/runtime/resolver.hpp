#pragma once

#include <string>
#include <vector>

#include "hads/driver.hpp"

namespace hads::detail {

/// The numeric addresses of a host, at least one. A name is looked up on a thread of its own,
/// because the system's resolver cannot be interrupted. Throws `ConnectError`.
std::vector<std::string> resolve(const std::string& host, Waiter& waiter);

}  // namespace hads::detail
