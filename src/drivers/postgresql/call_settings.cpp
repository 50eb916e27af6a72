#include "drivers/postgresql/call_settings.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <optional>

#include "base/ascii.hpp"
#include "drivers/postgresql/baseline.hpp"
#include "drivers/postgresql/parser_settings.hpp"

namespace hads::detail::pg {
namespace {

/// It gives no column, which saves the server from sending one.
constexpr const char* kSetLocally = "SELECT WHERE pg_catalog.set_config($1, $2, true) IS NULL";

/// Nothing for NULL, which stands for the setting's default.
std::optional<std::string> textOf(const Value& value) {
  if (value.isNull()) return std::nullopt;
  // Both a timeout and an interval take this form.
  if (value.type() == Type::time) return fmt::format("{}us", value.asTime().count());
  return toString(value) + (value.type() == Type::timestamp ? "+00" : "");
}

}  // namespace

void requireSettable(std::span<const CallSetting> settings) {
  for (const CallSetting& setting : settings) {
    const Value& value = setting.value();
    if (value.type() == Type::text && value.asText().find('\0') != std::string_view::npos)
      throw UsageError{"the value of a setting has a NUL character"};
    for (const char* const name :
         {"client_encoding", "extra_float_digits", "standard_conforming_strings"}) {
      if (ascii::sameIgnoringCase(setting.name(), name))
        throw UsageError{fmt::format("{} cannot be set for one call", name)};
    }
  }
}

bool changeParsing(std::span<const CallSetting> settings) noexcept {
  return std::ranges::any_of(settings, [](const CallSetting& setting) {
    return !ascii::contains(setting.name(), ".") && isParserSetting(setting.name());
  });
}

void queueSettings(OwnStatements& own, std::span<const CallSetting> settings) {
  for (const CallSetting& setting : settings) {
    const std::string name{setting.name()};
    const std::optional<std::string> value = textOf(setting.value());
    own.queue(kSetLocally, std::array{name.c_str(), value ? value->c_str() : nullptr});
  }
}

std::string settingsAsSql(std::span<const CallSetting> settings, bool local) {
  std::string sql;
  for (const CallSetting& setting : settings) {
    const std::optional<std::string> value = textOf(setting.value());
    sql +=
        fmt::format("{} pg_catalog.set_config({}, {}, {})", sql.empty() ? "SELECT" : ",",
                    escapedLiteral(setting.name()), value ? escapedLiteral(*value) : "NULL", local);
  }
  return sql;
}

}  // namespace hads::detail::pg
