#include "session/init_tables.hpp"

#include <algorithm>

#include "base/ascii.hpp"
#include "sqltext/lexer.hpp"

namespace hads::detail {
namespace {

SqlToken nextBesideComments(SqlLexer& lexer) noexcept {
  SqlToken token = lexer.next();
  while (token.kind == SqlToken::Kind::comment) token = lexer.next();
  return token;
}

/// Without its quotes. Empty if the token is no name.
std::string_view bareNameOf(const SqlToken& token) noexcept {
  if (token.kind == SqlToken::Kind::word) return token.text;
  const bool quoted = token.kind == SqlToken::Kind::quotedName || token.text.starts_with('"');
  return quoted && token.text.size() > 2 ? token.text.substr(1, token.text.size() - 2) : "";
}

}  // namespace

InitTables::InitTables(std::span<const std::string> initSql, SqlDialect dialect)
    : dialect_{dialect}, reachedUnseen_{dialect == SqlDialect::mysql} {
  for (const std::string& sql : initSql) {
    reachedUnseen_ |=
        dialect == SqlDialect::sqlite && ascii::contains(ascii::lower(sql), "trigger");
    SqlLexer lexer{sql, dialect, dialect == SqlDialect::mysql};
    for (SqlToken token = lexer.next(); token.kind != SqlToken::Kind::end; token = lexer.next()) {
      if (!isOneOf(token, "temp temporary pg_temp")) continue;
      token = nextBesideComments(lexer);
      if (token.text != "." && !isOneOf(token, "table view")) continue;
      token = nextBesideComments(lexer);
      while (isOneOf(token, "if not exists")) token = nextBesideComments(lexer);
      if (SqlLexer ahead = lexer; nextBesideComments(ahead).text == ".")
        token = nextBesideComments(ahead);
      if (!bareNameOf(token).empty()) names_.emplace_back(bareNameOf(token));
    }
  }
}

bool InitTables::mayBeChangedBy(const SqlScan& statement, bool backslashEscapes) const noexcept {
  if (names_.empty()) [[likely]]
    return false;
  const SqlEffects& effects = statement.effects;
  if (dialect_ == SqlDialect::mysql && effects.callsFunction) return true;
  return effects.mayWrite && (reachedUnseen_ || areNamedIn(statement.text, backslashEscapes));
}

bool InitTables::areNamedIn(std::string_view sql, bool backslashEscapes) const noexcept {
  SqlLexer lexer{sql, dialect_, backslashEscapes};
  for (SqlToken token = lexer.next(); token.kind != SqlToken::Kind::end; token = lexer.next()) {
    const auto isIt = [name = bareNameOf(token)](const std::string& table) {
      return ascii::sameIgnoringCase(table, name);
    };
    if (std::ranges::any_of(names_, isIt)) return true;
  }
  return false;
}

}  // namespace hads::detail
