#pragma once

#include <string_view>
#include <vector>

#include "config/dialects.hpp"
#include "config/properties.hpp"

namespace hads::detail {

inline constexpr std::string_view kDriverOptionPrefix = "driver.";

/// The entries under `keyPrefix`, each key in its one spelling: without that prefix or the
/// dialect's, `maxActive` for `max-active`, and `driver.NAME` for every driver option. `known` are
/// the keys that set something.
std::vector<Entry> respell(std::vector<Entry> entries, std::string_view keyPrefix,
                           const Dialect& dialect, const std::vector<std::string_view>& known);

}  // namespace hads::detail
