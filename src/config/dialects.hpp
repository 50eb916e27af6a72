#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "config/settings.hpp"
#include "hads/factory.hpp"

// Other pools' keys, as further names for the rows of the settings table. Reading them and the
// tables of docs/migrating.md follow from these rows. A list of keys is separated by spaces.

namespace hads::detail {

/// A key that sets one of ours. Of two for the same setting, the later row wins.
struct DialectKey {
  std::string_view setting;
  Setting::Alias alias;
  /// Keys of which one must be true for this one to count. If all that are given are false, the
  /// setting is turned off.
  std::string_view switches{};
  /// The value when only a switch is given. Empty for hads's default.
  std::string_view fallback{};
  bool onByDefault = false;
  /// For one of several limits on the same wait: the shortest wins, not the later row.
  bool onlyShortens = false;
};

/// Keys that set nothing here.
struct SkippedKeys {
  /// As for `listsKey`.
  std::string_view keys;
  std::string_view why;
  /// Going on without it would do harm, so `true` is an error.
  bool refusedIfTrue = false;
};

struct Dialect {
  std::string_view name;
  /// What may stand before any key, such as `c3p0.`.
  std::string_view keyPrefixes{};
  /// Keys that hold driver options: as `KEY.name=value`, or as `KEY=name=value;name=value`.
  std::string_view driverKeys{};
  /// `minIdle` and `initialSize` shrink to fit `maxActive`.
  PoolConfig defaults{};
  std::span<const DialectKey> keys{};
  std::span<const SkippedKeys> skippedKeys{};
};

Dialect dialectOf(SettingsDialect dialect);

/// In lower case and without `-` and `_`. Spring takes keys that agree in this form for the same.
std::string relaxedKey(std::string_view key);
/// Whether the list holds the key, in any of Spring's spellings. A listed key that ends in a dot
/// stands for all that start so.
bool listsKey(std::string_view list, std::string_view key);

/// Null unless the key is known and sets nothing.
const SkippedKeys* findSkippedKey(const Dialect& dialect, std::string_view key);
/// The keys that set or switch something.
std::vector<std::string_view> activeKeysOf(const Dialect& dialect);

}  // namespace hads::detail
