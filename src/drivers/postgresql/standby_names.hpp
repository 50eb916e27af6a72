#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace hads::detail::pg {

/// The meaning of `synchronous_standby_names`.
struct StandbyNames {
  /// How many standbys a commit waits for.
  int needed = 0;
  std::vector<std::string> names{};

  /// Whether a standby with this `application_name` counts.
  bool includes(std::string_view name) const;
};

/// Takes `a, b`, `2 (a, b)`, `FIRST 2 (a, b)` and `ANY 2 (a, b)`, which the server has checked.
StandbyNames parseStandbyNames(std::string_view setting);

}  // namespace hads::detail::pg
