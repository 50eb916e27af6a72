#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "config/dialects.hpp"
#include "config/properties.hpp"

namespace hads::detail {

inline constexpr std::string_view kDriverOptionPrefix = "driver.";

struct Respelled {
  std::vector<Entry> entries;
  /// The line and the message for each entry that was left out.
  std::vector<std::pair<int, std::string>> notices;
};

/// The entries under `keyPrefix`, which is empty or ends in a dot, each key in its one spelling:
/// without that prefix or the dialect's, `maxActive` for `max-active`, and `driver.NAME` for every
/// driver option. `known` are the keys that set something.
Respelled respell(std::vector<Entry> entries, std::string_view keyPrefix, const Dialect& dialect,
                  const std::vector<std::string_view>& known);

}  // namespace hads::detail
