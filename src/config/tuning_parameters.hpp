#pragma once

#include <string_view>

namespace hads::detail {

/// Whether a URL parameter is known to affect only speed, logging or reconnecting, so that the
/// application gets the same results without it.
bool onlyTunesDriver(std::string_view parameter);

}  // namespace hads::detail
