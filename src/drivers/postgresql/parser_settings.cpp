#include "drivers/postgresql/parser_settings.hpp"

#include <algorithm>

#include "sqltext/effects.hpp"
#include "sqltext/placeholders.hpp"

namespace hads::detail::pg {
namespace {

/// With the words that start `SET TIME ZONE`, `SET XML OPTION` and the like.
constexpr std::string_view kParserSettings =
    "role authorization session_authorization search_path schema time timezone datestyle "
    "intervalstyle timezone_abbreviations standard_conforming_strings backslash_quote lc_monetary "
    "array_nulls xml xmloption transform_null_equals";

/// Beside the calls that write nothing: keywords of writes, and other built-in functions.
constexpr std::string_view kCallsThatSetNothing =
    "conflict returning insert nextval currval lastval setval txid_current make_interval make_date "
    "jsonb_set jsonb_build_array jsonb_array_elements array_append array_remove date_bin daterange "
    "tsrange tstzrange";

/// Whether the name at `at` is that of a table or an alias, with a list of columns behind it.
bool namesColumns(const SqlTokens& sql, std::size_t at) noexcept {
  while (sql.isSymbol(at - 1, '.')) at -= 2;
  return sql.is(at - 1, "into as with recursive");
}

}  // namespace

bool isParserSetting(std::string_view name) noexcept {
  return isOneOf({SqlToken::Kind::word, name}, kParserSettings);
}

ParserEffect::ParserEffect(const SqlTokens& sql) {
  bool evaluates = false;
  for (std::size_t at = 0; at < sql.size(); ++at) {
    if (at == 0 || sql.isSymbol(at - 1, ';')) {
      const std::size_t name = sql.is(at + 1, "local session") ? at + 2 : at + 1;
      setsParserSetting_ |= sql.is(at, "set reset") && isParserSetting(sql.unquoted(name)) &&
                            !sql.isSymbol(name + 1, '.');
      callsUnknown_ |= sql.is(at, "call do execute");
      evaluates = false;
    }
    // Before these, a parenthesis may be part of a definition.
    evaluates = evaluates || sql.is(at, "select insert update delete merge values");
    if (evaluates && sql.isSymbol(at + 1, '(')) readCall(sql, at);
    setsParserSetting_ |= evaluates && sql.is(at, "set") && sql.names(at - 1, "pg_settings");
  }
}

void ParserEffect::readCall(const SqlTokens& sql, std::size_t at) {
  using enum SqlToken::Kind;
  const SqlToken name = sql.token(at);
  if ((name.kind != word && name.kind != quotedName) || namesColumns(sql, at)) return;
  if (sql.names(at, "set_config")) {
    const SqlToken setting = sql.isSymbol(at + 3, ',') ? sql.token(at + 2) : SqlToken{};
    if (const std::size_t number = placeholderNumber(setting); number != 0) {
      settingNames_.push_back(number - 1);
    } else {
      setsParserSetting_ |=
          !setting.text.starts_with('\'') || isParserSetting(sql.unquoted(at + 2));
    }
  } else if (sql.isSymbol(at - 1, '.')) {
    callsUnknown_ |= !sql.is(at - 2, "pg_catalog");
  } else {
    callsUnknown_ = callsUnknown_ || !(isHarmlessCall(name) || name.text.starts_with("pg_") ||
                                       isOneOf(name, kCallsThatSetNothing));
  }
}

bool ParserEffect::appliesTo(std::span<const Value> arguments) const noexcept {
  return setsParserSetting_ || callsUnknown_ ||
         std::ranges::any_of(settingNames_, [arguments](std::size_t index) {
           return index >= arguments.size() || !arguments[index].hasText() ||
                  isParserSetting(arguments[index].asText());
         });
}

}  // namespace hads::detail::pg
