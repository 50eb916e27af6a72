#pragma once

#include <optional>
#include <string>
#include <vector>

#include "config/properties.hpp"

namespace hads::detail {

struct PlaceholderRules {
  /// The keys that turn placeholders on or off. Messages name the first.
  std::vector<std::string> switchKeys;
  /// What holds if the entries have none of those keys.
  std::optional<bool> inherited;
  Origin origin;
  /// In Spring's own file a placeholder is never plain text, so one that stays in a URL, user name
  /// or password is a fault.
  bool springFile = false;
};

/// Replaces Spring's `${NAME}` and `${NAME:default}` if that is turned on. Each entry in which one
/// stays gets a `placeholderNote`, unless placeholders are explicitly turned off.
std::vector<Entry> withPlaceholdersReplaced(std::vector<Entry> entries,
                                            const PlaceholderRules& rules);

}  // namespace hads::detail
