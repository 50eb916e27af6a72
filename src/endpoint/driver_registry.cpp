#include "endpoint/driver_registry.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <map>
#include <mutex>

#include "base/ascii.hpp"
#include "build_options.hpp"

namespace hads {
namespace detail {
namespace {

struct BuiltInName {
  std::string_view name;
  /// Also the name of its Meson option.
  std::string_view scheme;
};

constexpr std::array<BuiltInName, 16> kBuiltInNames{{
    {"sqlite", "sqlite"},
    {"org.sqlite.JDBC", "sqlite"},
    {"org.sqlite.SQLiteDataSource", "sqlite"},
    {"postgresql", "postgresql"},
    {"postgres", "postgresql"},
    {"org.postgresql.Driver", "postgresql"},
    {"org.postgresql.ds.PGSimpleDataSource", "postgresql"},
    {"com.impossibl.postgres.jdbc.PGDriver", "postgresql"},
    {"mariadb", "mariadb"},
    {"mysql", "mariadb"},
    {"org.mariadb.jdbc.Driver", "mariadb"},
    {"org.mariadb.jdbc.MariaDbDataSource", "mariadb"},
    {"com.mysql.jdbc.Driver", "mariadb"},
    {"com.mysql.cj.jdbc.Driver", "mariadb"},
    {"com.mysql.cj.jdbc.MysqlDataSource", "mariadb"},
    {"com.mysql.jdbc.jdbc2.optional.MysqlDataSource", "mariadb"},
}};

struct DriverRegistry {
  std::mutex mutex;
  std::map<std::string, std::shared_ptr<Driver>> drivers;
};

/// Never destroyed: a static data source may still be connecting while the process exits.
DriverRegistry& driverRegistry() {
  static DriverRegistry& registry = *std::make_unique<DriverRegistry>().release();
  return registry;
}

/// An application may register its own driver for a built-in scheme that this build left out.
bool isCompiledIn(std::string_view scheme) {
  return (HADS_WITH_SQLITE != 0 && scheme == "sqlite") ||
         (HADS_WITH_POSTGRESQL != 0 && scheme == "postgresql") ||
         (HADS_WITH_MARIADB != 0 && scheme == "mariadb");
}

std::string registryKey(std::string_view name) {
  const std::string_view builtIn = builtInScheme(name);
  return ascii::lower(builtIn.empty() ? name : builtIn);
}

}  // namespace

std::string_view builtInScheme(std::string_view name) {
  for (const BuiltInName& each : kBuiltInNames)
    if (ascii::sameIgnoringCase(each.name, name)) return each.scheme;
  return {};
}

bool hasDriver(std::string_view name) {
  return !builtInScheme(name).empty() || registeredDriver(name) != nullptr;
}

std::shared_ptr<Driver> registeredDriver(std::string_view name) {
  const std::string key = registryKey(name);
  DriverRegistry& registry = driverRegistry();
  const std::lock_guard lock{registry.mutex};
  const auto found = registry.drivers.find(key);
  return found != registry.drivers.end() ? found->second : nullptr;
}

}  // namespace detail

void registerDriver(std::string_view scheme, std::shared_ptr<Driver> driver) {
  if (scheme.empty() || !detail::ascii::isWord(scheme, "+.-_"))
    throw UsageError{"a driver's scheme is a word such as 'oracle', without a colon"};
  if (!driver) throw UsageError{fmt::format("the driver for '{}' is null", scheme)};
  std::string key = detail::registryKey(scheme);
  detail::DriverRegistry& registry = detail::driverRegistry();
  const std::lock_guard lock{registry.mutex};
  if (detail::isCompiledIn(key) || registry.drivers.contains(key))
    throw UsageError{fmt::format("the scheme '{}' has a driver already", scheme)};
  registry.drivers.emplace(std::move(key), std::move(driver));
}

}  // namespace hads
