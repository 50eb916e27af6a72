#include "drivers/built_in.hpp"

#include <fmt/format.h>

#include <map>

#include "base/ascii.hpp"
#include "build_options.hpp"
#include "endpoint/driver_registry.hpp"

namespace hads::detail {
namespace {

using DriversByScheme = std::map<std::string_view, std::shared_ptr<Driver>>;

std::unique_ptr<DriversByScheme> makeBuiltInDrivers() {
  auto drivers = std::make_unique<DriversByScheme>();
#if HADS_WITH_SQLITE
  drivers->emplace("sqlite", makeSqliteDriver());
#endif
#if HADS_WITH_POSTGRESQL
  drivers->emplace("postgresql", makePostgresDriver());
#endif
#if HADS_WITH_MARIADB
  drivers->emplace("mariadb", makeMariadbDriver());
#endif
  return drivers;
}

}  // namespace

std::shared_ptr<Driver> findDriver(std::string_view name) {
  // Never destroyed: a static data source may still be connecting while the process exits.
  static const DriversByScheme& builtIn = *makeBuiltInDrivers().release();
  const std::string_view scheme = builtInScheme(name);
  if (const auto found = builtIn.find(scheme); found != builtIn.end()) return found->second;
  if (auto driver = registeredDriver(name)) return driver;
  if (!scheme.empty()) {
    throw ConfigError{
        fmt::format("this build has no driver for '{}'; add it with the Meson option -D{}=enabled",
                    name, scheme)};
  }
  throw ConfigError{fmt::format(
      "no driver for {}; sqlite, postgresql, mysql and mariadb are built in, and registerDriver "
      "adds others",
      ascii::isWord(name, "+.-_") ? fmt::format("'{}'", name) : "that name")};
}

}  // namespace hads::detail
