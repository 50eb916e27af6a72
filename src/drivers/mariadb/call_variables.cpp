#include "drivers/mariadb/call_variables.hpp"

#include <fmt/format.h>

#include <cmath>
#include <utility>

#include "base/ascii.hpp"
#include "base/utf8.hpp"
#include "hads/error.hpp"

namespace hads::detail::mariadb {
namespace {

std::string inHex(std::string_view bytes) {
  std::string literal = "x'";
  for (const char c : bytes) literal += fmt::format("{:02x}", static_cast<unsigned char>(c));
  return literal + '\'';
}

/// No character of a text stands in it, so no `sql_mode` can change what it means.
std::string expressionFor(const Value& value) {
  switch (value.type()) {
    case Type::null:
      return "NULL";
    case Type::boolean:
    case Type::integer:
      return std::to_string(value.asInteger());
    case Type::real:
      if (!std::isfinite(value.asReal())) throw UsageError{"a setting must be a finite number"};
      return fmt::format("{:.17e}", value.asReal());
    case Type::decimal:
      return Decimal{value.asText()}.text();
    case Type::bytes:
      return "_binary " + inHex(value.asText());
    default:
      const std::string text = toString(value);
      if (!isUtf8(text)) throw UsageError{"the value of a setting is not UTF-8"};
      return fmt::format("CAST(_utf8mb4 {} AS CHAR)", inHex(text));
  }
}

/// The server ignores the case of these names.
std::string variableFor(std::string_view name) {
  constexpr std::size_t kLongestName = 64;
  if (name.starts_with('@')) name.remove_prefix(1);
  if (name.empty() || name.size() > kLongestName || !ascii::isWord(name, "_.$-")) {
    throw UsageError{
        "on MySQL and MariaDB a setting is a user variable, whose name has up to 64 letters, "
        "digits and _.$-"};
  }
  return "@`" + ascii::lower(name) + '`';
}

}  // namespace

void CallVariables::want(std::span<const CallSetting> settings) {
  if (settings.empty() && wanted_.empty()) [[likely]]
    return;
  Values values;
  std::size_t types = 0;
  for (const CallSetting& setting : settings) {
    values.insert_or_assign(variableFor(setting.name()), expressionFor(setting.value()));
    types = types * 31 + std::hash<std::string_view>{}(setting.name()) +
            static_cast<std::size_t>(setting.value().type());
  }
  types_ = types;
  resume(std::move(values));
}

std::string CallVariables::takeChange() {
  if (!std::exchange(isDue_, false)) [[likely]]
    return {};
  std::string list;
  for (const auto& entry : made_) {
    if (!wanted_.contains(entry.first))
      list += fmt::format(", {} = @hads_kept_{}", entry.first, kept_.at(entry.first));
  }
  for (const auto& [name, value] : wanted_) {
    // The init SQL may have given it a value.
    if (const auto [kept, isNew] = kept_.try_emplace(name, kept_.size()); isNew)
      list += fmt::format(", @hads_kept_{} = {}", kept->second, name);
    list += fmt::format(", {} = {}", name, value);
  }
  made_ = wanted_;
  return fmt::format("SET{};", std::string_view{list}.substr(1));
}

void CallVariables::noteReset() noexcept {
  made_.clear();
  kept_.clear();
  isDue_ = !wanted_.empty();
}

CallVariables::Values CallVariables::suspend() noexcept {
  isDue_ = !made_.empty();
  return std::exchange(wanted_, {});
}

void CallVariables::resume(Values values) noexcept {
  wanted_ = std::move(values);
  isDue_ = wanted_ != made_;
}

}  // namespace hads::detail::mariadb
