#include "config/spring_boot.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/ascii.hpp"
#include "config/config_file.hpp"

namespace hads::detail {
namespace {

constexpr auto kSpringKeys = std::to_array<SkippedKeys>({
    {"initialize initializationMode platform data dataUsername dataPassword schemaUsername "
     "schemaPassword separator sqlScriptEncoding continueOnError",
     "hads does not run Spring Boot's SQL scripts"},
    {"generateUniqueName embeddedDatabaseConnection", "hads starts no embedded database"},
    {"jndiName", "there is no JNDI; give a url"},
    {"jmxEnabled", "hads has statistics and metrics of its own"},
});

constexpr std::string_view kPoolSections = "hikari. tomcat. dbcp. dbcp2. oracleucp. druid. c3p0.";

/// Tomcat's pool was the default of Spring Boot 1. These are the keys that no dialect has.
constexpr std::string_view kTomcatKeys =
    "abandonWhenPercentageFull alternateUsernameAllowed commitOnReturn dbProperties dbProperties. "
    "fairQueue ignoreExceptionOnPreLoad initSQL jdbcInterceptors logValidationErrors maxAge "
    "poolProperties propagateInterruptState suspectTimeout testOnConnect "
    "useDisposableConnectionFacade useEquals useLock useStatementFacade validationInterval "
    "validator validatorClassName";

/// Under a prefix of the application's own, `schema` may be Spring Boot's key or the pool's.
bool namesScript(const Entry& entry, std::string_view prefix) {
  return relaxedKey(withoutIndex(entry.key)) == "schema" &&
         (prefix == "spring.datasource." || entry.value.starts_with("classpath") ||
          entry.value.starts_with("file:") || ascii::trim(entry.value).ends_with(".sql"));
}

}  // namespace

bool isSpringPrefix(std::string_view prefix) {
  return prefix.starts_with("spring.") || ascii::contains(relaxedKey(prefix), "datasource");
}

std::string noticeOfSpringKey(const Entry& entry, std::string_view prefix, const Dialect& dialect) {
  const std::string_view key = withoutIndex(entry.key);
  for (const SkippedKeys& row : kSpringKeys)
    if (listsKey(row.keys, key)) return fmt::format("{} has no effect: {}", key, row.why);
  if (namesScript(entry, prefix))
    return "schema has no effect: in Spring Boot it names an SQL script, which hads does not run; "
           "hads.schema sets the schema of a connection";
  if (!isSpringPrefix(prefix) || isSettingKey(key)) return {};
  if (listsKey("xa.", key)) return "xa.* has no effect: hads has no distributed transactions";
  if (listsKey(kPoolSections, key) && !listsKey(dialect.keyPrefixes, key))
    return fmt::format("{}.* has no effect: {}", key.substr(0, key.find('.')), kForOtherPool);
  return {};
}

bool isKeyOfAnyPool(std::string_view key) {
  using enum SettingsDialect;
  const auto hasKey = [key](SettingsDialect each) {
    const Dialect dialect = dialectOf(each);
    return findSkippedKey(dialect, key) != nullptr ||
           listsKey(dialect.driverKeys, key.substr(0, key.find('.'))) ||
           std::ranges::any_of(activeKeysOf(dialect),
                               [key](std::string_view known) { return listsKey(known, key); });
  };
  return listsKey(kTomcatKeys, key) || std::ranges::any_of(std::array{druid, hikari, dbcp}, hasKey);
}

}  // namespace hads::detail
