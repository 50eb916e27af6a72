#include "sqltext/scanner.hpp"

#include <algorithm>
#include <charconv>
#include <set>
#include <vector>

#include "base/ascii.hpp"
#include "sqltext/effects.hpp"
#include "sqltext/lexer.hpp"
#include "sqltext/splitter.hpp"

namespace hads::detail {
namespace {

SqlEffects effectsOfTokens(std::span<const SqlToken> tokens, SqlDialect dialect) {
  SqlEffects effects;
  for (const SqlPiece& piece : splitStatements(tokens, dialect))
    addEffects(effects, piece, dialect);
  return effects;
}

std::size_t countPlaceholders(std::span<const SqlToken> tokens) noexcept {
  return static_cast<std::size_t>(
      std::ranges::count(tokens, SqlToken::Kind::placeholder, &SqlToken::kind));
}

/// The highest of PostgreSQL's own placeholders, `$1` and so on.
std::size_t highestNumbered(const SqlTokens& sql) noexcept {
  // In these, they stand for the arguments of what is being defined.
  if (sql.is(0, "create prepare")) return 0;
  std::size_t highest = 0;
  for (std::size_t at = 0; at < sql.size(); ++at) {
    const std::string_view text = sql.token(at).text;
    std::size_t number = 0;
    if (text.starts_with('$')) std::from_chars(text.data() + 1, text.data() + text.size(), number);
    highest = std::max(highest, number);
  }
  return highest;
}

/// Whether it may have placeholders that are not a plain `?`: SQLite's `?1`, `:a`, `@a` and `$a`,
/// or the `:a` that MariaDB takes with `sql_mode=ORACLE`.
bool mayNamePlaceholders(const SqlTokens& sql, SqlDialect dialect) noexcept {
  return sql.any([&](std::size_t at) {
    const auto [kind, text] = sql.token(at);
    if (dialect == SqlDialect::mysql) {
      // A dollar may also quote the body of a routine, whose question marks are its own.
      return (text == ":" && !sql.isSymbol(at + 1, '=')) || text.starts_with('$');
    }
    const SqlToken next = sql.token(at + 1);
    const bool numbered = kind == SqlToken::Kind::placeholder &&
                          next.kind == SqlToken::Kind::word && ascii::isDigit(next.text.front());
    return dialect == SqlDialect::sqlite &&
           (numbered || text == ":" || text == "@" || text == "#" || text.starts_with('$'));
  });
}

/// Drops the first statement that has a stray backslash or an unclosed quote, and all after it,
/// since the server stops there. Reading a text with the wrong kind of quotes usually leaves one.
void dropFromFirstMalformed(std::vector<SqlToken>& tokens) {
  const auto malformed = [](const SqlToken& token) {
    const std::string_view text = token.text;
    const bool quoted = text.front() == '\'' || text.front() == '"';
    return text == "\\" || (quoted && (text.size() < 2 || text.back() != text.front()));
  };
  auto end = std::ranges::find_if(tokens, malformed);
  if (end == tokens.end()) return;
  while (end != tokens.begin() && end->text != ";") --end;
  tokens.erase(end, tokens.end());
}

void addReading(SqlScan& scan, std::span<const SqlToken> tokens) {
  scan.parametersInDoubt |= countPlaceholders(tokens) != scan.parameters;
  addAlternative(scan.effects, effectsOfTokens(tokens, SqlDialect::mysql));
}

/// How many different versions the text's executable comments ask for.
std::size_t countConditions(std::string_view sql, bool backslashEscapes) {
  std::set<std::string_view> openings;
  SqlLexer lexer{sql, SqlDialect::mysql, backslashEscapes};
  for (SqlToken token = lexer.next(); token.kind != SqlToken::Kind::end; token = lexer.next()) {
    if (SqlLexer::isConditional(token.text)) openings.insert(token.text);
  }
  return openings.size();
}

/// What a MySQL text means can depend on the server's version and `sql_mode`. This adds what it
/// would do under the settings that the first reading did not assume.
void addMysqlReadings(SqlScan& scan, std::string_view sql, bool backslashEscapes) {
  const std::size_t conditions =
      ascii::contains(sql, "/*") ? countConditions(sql, backslashEscapes) : 0;
  if (conditions > 0) {
    addReading(
        scan,
        tokensOf({sql, SqlDialect::mysql, backslashEscapes, {.skipsConditionalComments = true}}));
  }
  if (conditions > 1) {
    // A server may run some of them and skip the others.
    assumeAnything(scan.effects);
    scan.effects.statementsInDoubt = scan.parametersInDoubt = true;
  }
  if (!ascii::contains(sql, "\\")) return;
  const auto addIfValid = [&](const SqlLexer& lexer) {
    std::vector<SqlToken> tokens = tokensOf(lexer);
    dropFromFirstMalformed(tokens);
    if (!tokens.empty()) addReading(scan, tokens);
  };
  if (backslashEscapes && ascii::contains(sql, "\\\"")) {
    addIfValid({sql, SqlDialect::mysql, true, {.ansiQuotes = true}});
  }
  // A script can turn escapes on or off for its later statements.
  if (scan.effects.statements > 1 && ascii::contains(ascii::lower(sql), "sql_mode")) {
    addIfValid({sql, SqlDialect::mysql, !backslashEscapes});
  }
}

/// Appends `$n`, kept apart from a word on either side.
void appendNumbered(std::string& text, std::size_t number, std::string_view following) {
  if (!text.empty() && SqlLexer::isWordCharacter(text.back())) text += ' ';
  text += '$';
  text += std::to_string(number);
  if (!following.empty() && SqlLexer::isWordCharacter(following.front())) text += ' ';
}

/// The text with the placeholders that the driver wants, and `?` for each `??`.
std::string rewritePlaceholders(std::string_view sql, std::span<const SqlToken> tokens,
                                SqlDialect dialect) {
  using enum SqlToken::Kind;
  std::string text;
  std::size_t copied = 0;
  std::size_t number = 0;
  for (const SqlToken& token : tokens) {
    if (token.kind != placeholder && token.kind != escapedMark) continue;
    const auto start = static_cast<std::size_t>(token.text.data() - sql.data());
    text += sql.substr(copied, start - copied);
    copied = start + token.text.size();
    if (token.kind == placeholder && dialect == SqlDialect::postgresql) {
      appendNumbered(text, ++number, sql.substr(copied));
    } else {
      text += '?';
    }
  }
  return text += sql.substr(copied);
}

}  // namespace

SqlScan scanSql(std::string_view sql, SqlDialect dialect, bool backslashEscapes) {
  const std::vector<SqlToken> tokens = tokensOf({sql, dialect, backslashEscapes});
  SqlScan scan{.text = rewritePlaceholders(sql, tokens, dialect),
               .parameters = countPlaceholders(tokens),
               .parametersInDoubt = mayNamePlaceholders(SqlTokens{tokens}, dialect),
               .hasNul = sql.find('\0') != std::string_view::npos,
               .effects = effectsOfTokens(tokens, dialect)};
  if (dialect == SqlDialect::postgresql) {
    scan.parameters = std::max(scan.parameters, highestNumbered(SqlTokens{tokens}));
  }
  if (dialect == SqlDialect::mysql) addMysqlReadings(scan, sql, backslashEscapes);
  return scan;
}

std::size_t endOfSql(std::string_view sql, SqlDialect dialect, bool backslashEscapes) noexcept {
  using enum SqlToken::Kind;
  std::size_t length = 0;
  SqlLexer lexer{sql, dialect, backslashEscapes};
  for (SqlToken token = lexer.next(); token.kind != end; token = lexer.next()) {
    // The closing of an executable comment has to stay with its opening.
    if ((token.kind == comment && token.text != "*/") || token.text == ";") continue;
    length = static_cast<std::size_t>(token.text.data() - sql.data()) + token.text.size();
  }
  return length;
}

std::string redactSql(std::string_view sql, SqlDialect dialect, bool backslashEscapes) {
  using enum SqlToken::Kind;
  std::string text;
  SqlLexer lexer{sql, dialect, backslashEscapes};
  const char* lastEnd = nullptr;
  for (SqlToken token = lexer.next(); token.kind != end; token = lexer.next()) {
    if (token.kind == comment) continue;
    if (!text.empty() && token.text.data() != lastEnd) text += ' ';
    text += token.kind == string ? "'...'" : token.text;
    lastEnd = token.text.data() + token.text.size();
  }
  return text;
}

}  // namespace hads::detail
