#pragma once

#include <string>
#include <string_view>

#include "hads/options.hpp"

namespace hads::detail {

/// The message of a `slowQuery` event.
std::string describeSlowStatement(std::string_view redactedSql, Duration elapsed);

}  // namespace hads::detail
