#pragma once

#include <any>
#include <chrono>
#include <cstdint>
#include <limits>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "hads/config.hpp"

// Each setting is defined once, in settings_table.cpp or in its listener's folder. Parsing, range
// checks, a node's overrides and the tables of docs/settings.md follow from its row.

namespace hads::detail {

enum class SelectorKind { random, stickyRandom, byName, leastBusy };
enum class SourceKind { unpooled, pooled, highAvailable };

struct Setting;
using SettingTable = std::vector<Setting>;

/// A listener that keys can ask for, with the values of those keys. Each listener's folder
/// provides one, and listeners/table.cpp lists them.
struct ListenerSettings {
  /// For messages, such as "ZooKeeper".
  std::string_view title;
  /// The listener's own configuration struct.
  std::any values;
  /// The rows for `values`, named `GROUP.key`. Giving the first a value chooses this listener.
  SettingTable (*rows)(std::any& values);
  /// Relative paths start at `directory`. Throws `ConfigError`.
  std::shared_ptr<NodeListener> (*make)(const std::any& values, const std::string& prefix,
                                        const std::string& directory);
};

/// Everything that the `hads.*` keys set.
struct Settings {
  Config config{};
  SelectorKind selector = SelectorKind::random;
  Duration stickyPeriod = std::chrono::seconds{5};
  Credentials credentials{};
  /// For every node; its own win.
  Properties driverOptions{};
  std::vector<ListenerSettings> listeners{};
  std::optional<bool> placeholders{};
  bool requireEnd = false;
  bool end = false;
  /// The names of those that were set by a key.
  std::set<std::string> given{};
};

/// Statements that run as one script, so that the database is the one to split them.
struct Script {
  std::vector<std::string>* statements;
};

/// A list that is written with commas or spaces.
struct Words {
  std::vector<std::string>* words;
};

/// One row of the table, bound to the field of an object that must outlive it.
struct Setting {
  /// Of a number, or of a duration in nanoseconds.
  struct Range {
    std::int64_t min = 0;
    std::int64_t max = std::numeric_limits<int>::max();
  };

  /// Another accepted name, from another pool, and what a value means under that name.
  struct Alias {
    /// Leaves the setting as it is.
    static constexpr std::string_view kKeep = "keep";

    std::string_view name{};
    Duration bareUnit{};
    /// The values that replace a negative number and zero. Empty to take the number as it is.
    std::string_view ifNegative{};
    std::string_view ifZero{};
    /// For a boolean that says the opposite.
    bool inverted = false;
  };

  std::string_view name;
  std::variant<int*, std::optional<int>*, bool*, std::optional<bool>*, Duration*,
               std::optional<Duration>*, std::string*, Script, Words, Isolation*, ResetOnReturn*,
               Role*, SelectorKind*, Consistency*, BorrowFrom*, std::optional<SourceKind>*>
      field;
  std::string_view help;
  Range range{};
  Alias alias{};

  /// Throws `ConfigError`, whose message goes after the value's name: "is no duration...". The
  /// field then keeps its value.
  void assign(std::string_view text, Duration bareUnit = {}) const;
  /// Like `assign`, for the name or the alias that the text was given under.
  void assignAs(std::string_view key, std::string_view text) const;
  /// What `assign` reads back. Empty for a field that is not set.
  std::string text() const;
  /// What is wrong with the present value, worded as for `assign`. Empty if nothing.
  std::string fault() const;
  /// The type and range, for people.
  std::string describeType() const;
  /// What joins the elements of a JSON array. Empty if the setting is no list.
  std::string_view separator() const;
};

SettingTable nodeSettings(NodeConfig& node);
SettingTable poolSettings(PoolConfig& pool);
SettingTable routingSettings(Settings& settings);
SettingTable healthSettings(HealthConfig& health);
SettingTable fileSettings(Settings& settings);
SettingTable controlSettings(ControlConfig& control);
/// Every `hads.*` key.
SettingTable allSettings(Settings& settings);

/// The listener that the keys ask for. Null if the nodes are listed in the file itself.
const ListenerSettings* chosenListener(const Settings& settings);

/// By name or alias. Null if there is none.
const Setting* findSetting(const SettingTable& table, std::string_view name);
std::vector<std::string_view> namesOf(const SettingTable& table);

/// Why one of Druid's high-availability keys has no effect here. Empty for any other key.
std::string_view whyWithoutEffect(std::string_view name);

/// The pool's values as text, by name.
Properties toProperties(PoolConfig pool);

/// A value that is out of range, or at odds with another.
struct SettingFault {
  std::string_view name;
  /// The setting that it is at odds with, if any.
  std::string_view other;
  std::string message;
};

std::vector<SettingFault> findFaults(PoolConfig pool);
std::vector<SettingFault> findFaults(Settings& settings);

}  // namespace hads::detail
