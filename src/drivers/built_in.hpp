#pragma once

#include <memory>
#include <string_view>

#include "hads/driver.hpp"

namespace hads::detail {

/// The registered or built-in driver for a scheme or a JDBC class name. Throws `ConfigError`, which
/// names the Meson option of a driver that was left out.
std::shared_ptr<Driver> findDriver(std::string_view name);

/// Defined only with `HADS_WITH_SQLITE`.
std::shared_ptr<Driver> makeSqliteDriver();
/// Defined only with `HADS_WITH_POSTGRESQL`.
std::shared_ptr<Driver> makePostgresDriver();
/// For MariaDB and MySQL. Defined only with `HADS_WITH_MARIADB`.
std::shared_ptr<Driver> makeMariadbDriver();

}  // namespace hads::detail
