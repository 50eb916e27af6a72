#include "sqltext/placeholders.hpp"

#include <algorithm>
#include <charconv>

#include "base/ascii.hpp"

namespace hads::detail {
namespace {

/// Reserved words, which cannot name a column, that a value follows and that follow a value.
constexpr std::string_view kBeforeValue =
    "select where and or not when then else case limit offset like ilike from having on returning "
    "distinct all to for variadic";
constexpr std::string_view kAfterValue =
    "and or when then else end as from where group order having limit offset union intersect "
    "except returning is in asc desc for";
/// These come before a value too, unless they name a column.
constexpr std::string_view kMaybeBeforeValue =
    "by between escape zone first next rows range groups";

/// Appends `$n`, kept apart from a word on either side.
void appendNumbered(std::string& text, std::size_t number, std::string_view following) {
  if (!text.empty() && SqlLexer::isWordCharacter(text.back())) text += ' ';
  text += '$';
  text += std::to_string(number);
  if (!following.empty() && SqlLexer::isWordCharacter(following.front())) text += ' ';
}

bool isQuestionMark(const SqlTokens& sql, std::size_t at) noexcept {
  return sql.token(at).kind == SqlToken::Kind::placeholder;
}

/// Whether the token at `first` and the next have no space between them.
bool touchesNext(const SqlTokens& sql, std::size_t first) noexcept {
  const std::string_view text = sql.token(first).text;
  return text.data() + text.size() == sql.token(first + 1).text.data();
}

bool mayEndValue(const SqlTokens& sql, std::size_t at) noexcept {
  using enum SqlToken::Kind;
  const SqlToken::Kind kind = sql.token(at).kind;
  if (kind == word) return sql.isSymbol(at - 1, '.') || !sql.is(at, kBeforeValue);
  return kind == string || kind == quotedName || sql.isSymbol(at, ')') || sql.isSymbol(at, ']');
}

/// Whether a value comes before the `?`, or before the `@?` that it ends.
bool followsValue(const SqlTokens& sql, std::size_t at) noexcept {
  const bool afterAt = sql.isSymbol(at - 1, '@') && touchesNext(sql, at - 1);
  return mayEndValue(sql, afterAt ? at - 2 : at - 1);
}

bool mayBeOperator(const SqlTokens& sql, std::size_t at) noexcept {
  // As in OPERATOR(pg_catalog.?).
  if (sql.isSymbol(at - 1, '.')) return true;
  const std::string_view next = sql.token(at + 1).text;
  if (next.empty() || ascii::contains(",;:)]", next) || sql.is(at + 1, kAfterValue)) return false;
  // Geometry's ?- and ?| also take a single operand.
  return followsValue(sql, at) || ((next == "-" || next == "|") && touchesNext(sql, at));
}

bool isJsonOperator(const SqlTokens& sql, std::size_t at) noexcept {
  const bool longer =
      (sql.isSymbol(at + 1, '|') || sql.isSymbol(at + 1, '&')) && touchesNext(sql, at);
  const std::size_t operand = longer ? at + 2 : at + 1;
  return followsValue(sql, at) && !(longer && sql.is(at - 1, kMaybeBeforeValue)) &&
         (sql.token(operand).kind == SqlToken::Kind::string || sql.is(operand, "array"));
}

}  // namespace

std::size_t countQuestionMarks(const SqlTokens& sql) noexcept {
  std::size_t count = 0;
  for (std::size_t at = 0; at < sql.size(); ++at) count += isQuestionMark(sql, at) ? 1 : 0;
  return count;
}

std::string rewriteQuestionMarks(std::string_view text, const SqlTokens& sql, bool numbers) {
  std::string rewritten;
  rewritten.reserve(text.size());
  std::size_t copied = 0;
  std::size_t number = 0;
  for (std::size_t at = 0; at < sql.size(); ++at) {
    const SqlToken token = sql.token(at);
    const bool escaped = token.kind == SqlToken::Kind::escapedMark;
    if (!escaped && (!numbers || token.kind != SqlToken::Kind::placeholder)) continue;
    const auto start = static_cast<std::size_t>(token.text.data() - text.data());
    rewritten += text.substr(copied, start - copied);
    copied = start + token.text.size();
    if (escaped) {
      rewritten += '?';
    } else {
      appendNumbered(rewritten, ++number, text.substr(copied));
    }
  }
  rewritten += text.substr(copied);
  return rewritten;
}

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

std::size_t placeholderNumber(const SqlToken& token) noexcept {
  std::size_t number = 0;
  if (token.kind == SqlToken::Kind::word && token.text.starts_with('$')) {
    std::from_chars(token.text.data() + 1, token.text.data() + token.text.size(), number);
  }
  return number;
}

bool hasNumberedPlaceholders(const SqlTokens& sql) noexcept {
  return sql.any([&](std::size_t at) { return placeholderNumber(sql.token(at)) > 0; });
}

std::size_t countNumberedArguments(const SqlTokens& sql) noexcept {
  // In these, they stand for the arguments of what is being defined.
  const bool routine = sql.is(0, "create") && sql.is(sql.is(1, "or") ? 3 : 1, "function procedure");
  if (routine || sql.is(0, "prepare")) return 0;
  std::size_t highest = 0;
  for (std::size_t at = 0; at < sql.size(); ++at) {
    highest = std::max(highest, placeholderNumber(sql.token(at)));
  }
  return highest;
}

bool hasQuestionMarkAsOperand(const SqlTokens& sql) noexcept {
  return sql.any(
      [&](std::size_t at) { return isQuestionMark(sql, at) && !mayBeOperator(sql, at); });
}

bool hasOnlyJsonOperators(const SqlTokens& sql) noexcept {
  const auto isOther = [&](std::size_t at) {
    return sql.token(at).kind == SqlToken::Kind::escapedMark ||
           (isQuestionMark(sql, at) && !isJsonOperator(sql, at));
  };
  return countQuestionMarks(sql) > 0 && !sql.any(isOther);
}

}  // namespace hads::detail
