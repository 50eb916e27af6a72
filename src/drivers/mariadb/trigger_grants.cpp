#include "drivers/mariadb/trigger_grants.hpp"

#include <string>

#include "sqltext/lexer.hpp"

namespace hads::detail::mariadb {
namespace {

bool scopeCovers(const SqlToken& scope, std::string_view name) {
  if (scope.text == "*") return true;
  if (scope.kind == SqlToken::Kind::word) return scope.text == name;
  if (scope.text.size() < 2) return false;
  std::string spelled{scope.text.substr(1, scope.text.size() - 2)};
  // A backslash makes an underscore in a database's name stand for itself.
  for (auto at = spelled.find("\\_"); at != std::string::npos; at = spelled.find("\\_", at))
    spelled.erase(at, 1);
  return spelled == name;
}

/// For `GRANT` or `REVOKE privileges ON database.table`.
bool concernsTriggersOf(std::string_view line, std::string_view database, std::string_view table) {
  SqlLexer lexer{line, SqlDialect::mysql, true, {.ansiQuotes = true}};
  bool named = false;
  for (SqlToken token = lexer.next(); !isOneOf(token, "on"); token = lexer.next()) {
    if (token.kind == SqlToken::Kind::end) return false;
    named |= isOneOf(token, "trigger all");
  }
  return named && scopeCovers(lexer.next(), database) && lexer.next().text == "." &&
         scopeCovers(lexer.next(), table);
}

}  // namespace

bool mayListTriggers(const ResultSet& grants, std::string_view database, std::string_view table) {
  bool granted = false;
  for (const auto& row : grants) {
    const auto line = row.get<std::string>(0);
    if (!concernsTriggersOf(line, database, table)) continue;
    if (!line.starts_with("GRANT ")) return false;
    granted = true;
  }
  return granted;
}

}  // namespace hads::detail::mariadb
