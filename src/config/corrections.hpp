#pragma once

#include <span>
#include <string>
#include <string_view>

#include "hads/factory.hpp"

namespace hads::detail {

/// A value that another pool accepts and then replaces. Its users' files rely on that.
struct Correction {
  std::string_view setting;
  /// What is wrong with the value, worded to follow its key.
  std::string_view cause;
  /// The value that the pool uses instead. Empty if the given one stands.
  std::string (*replacement)(const PoolConfig& pool);
};

/// In the order in which the pool applies them.
std::span<const Correction> correctionsOf(SettingsDialect dialect);

}  // namespace hads::detail
