#include "drivers/mariadb/table_definition.hpp"

#include <algorithm>
#include <span>
#include <vector>

#include "sqltext/lexer.hpp"

namespace hads::detail::mariadb {
namespace {

/// These give each row a value of its own, the time of the statement, or a constant.
constexpr std::string_view kSureDefaults =
    "uuid uuid_to_bin now curdate curtime utc_timestamp utc_date unix_timestamp json_array "
    "json_object concat replace hex unhex lower upper";

using DefinitionTokens = std::span<const SqlToken>;

/// The length of the first item of a list, up to the comma or parenthesis that ends it.
std::size_t itemLength(DefinitionTokens tokens) noexcept {
  std::size_t depth = 0;
  for (std::size_t at = 0; at < tokens.size(); ++at) {
    const std::string_view text = tokens[at].text;
    if (depth == 0 && (text == "," || text == ")")) return at;
    if (text == "(") ++depth;
    if (text == ")") --depth;
  }
  return tokens.size();
}

bool callsUnsureFunction(DefinitionTokens expression) noexcept {
  for (std::size_t at = 0; at + 2 < expression.size(); ++at) {
    const SqlToken& name = expression[at];
    if (name.kind != SqlToken::Kind::word || expression[at + 1].text != "(") continue;
    // With a seed, RAND starts anew in each statement.
    const bool unseeded = isOneOf(name, "rand") && expression[at + 2].text == ")";
    if (!unseeded && !isOneOf(name, kSureDefaults)) return true;
  }
  return false;
}

bool defaultIsUnsure(DefinitionTokens column) noexcept {
  for (std::size_t at = 0; at + 1 < column.size(); ++at) {
    if (!isOneOf(column[at], "default") || column[at + 1].text != "(") continue;
    const DefinitionTokens rest = column.subspan(at + 2);
    return callsUnsureFunction(rest.first(itemLength(rest)));
  }
  return false;
}

/// Indexes follow all the columns, so counting them as columns moves no key.
void readColumn(DefinitionTokens column, std::size_t& visibleColumns, TableDefinition& table) {
  const auto has = [column](std::string_view word) {
    return std::ranges::any_of(column.subspan(1),
                               [word](const SqlToken& token) { return isOneOf(token, word); });
  };
  table.hasUnsureDefault |= defaultIsUnsure(column);
  const bool visible = !has("invisible");
  if (table.key.empty() && has("auto_increment")) {
    const std::string_view name = column.front().text;
    const bool quoted = column.front().kind != SqlToken::Kind::word;
    table.key = quoted ? name.substr(1, name.size() - 2) : name;
    if (visible) table.keyPlace = visibleColumns;
  }
  if (visible) ++visibleColumns;
}

}  // namespace

TableDefinition parseTableDefinition(std::string_view createTable) {
  std::vector<SqlToken> tokens;
  SqlLexer lexer{createTable, SqlDialect::mysql, true, {.ansiQuotes = true}};
  for (SqlToken token = lexer.next(); token.kind != SqlToken::Kind::end; token = lexer.next()) {
    if (token.kind != SqlToken::Kind::comment) tokens.push_back(token);
  }

  TableDefinition table;
  table.temporary = createTable.starts_with("CREATE TEMPORARY");
  DefinitionTokens rest{std::ranges::find(tokens, "(", &SqlToken::text), tokens.end()};
  std::size_t visibleColumns = 0;
  while (!rest.empty() && rest.front().text != ")") {
    rest = rest.subspan(1);
    const std::size_t length = itemLength(rest);
    if (length > 0) readColumn(rest.first(length), visibleColumns, table);
    rest = rest.subspan(length);
  }
  const auto engine = std::ranges::find(rest, "ENGINE", &SqlToken::text);
  table.innodb = rest.end() - engine > 2 && isOneOf(engine[2], "innodb");
  return table;
}

}  // namespace hads::detail::mariadb
