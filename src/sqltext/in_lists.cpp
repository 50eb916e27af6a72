#include "sqltext/in_lists.hpp"

#include <fmt/format.h>

#include "sqltext/placeholders.hpp"

namespace hads::detail {
namespace {

/// What takes the place of the tokens from `first` up to a list's placeholder.
struct ListSpelling {
  std::size_t first = 0;
  std::string text{};
};

ListSpelling asArrayComparison(const SqlTokens& sql, std::size_t at, const ListForm& list) {
  const bool negated = sql.is(at - 3, "not") && !sql.isSymbol(at - 4, '.');
  std::string text = negated ? " <> ALL (" : " = ANY (";
  text += sql.token(at).text;
  if (!list.elementType.empty()) text.append("::").append(list.elementType).append("[]");
  return {negated ? at - 3 : at - 2, std::move(text)};
}

ListSpelling asPlaceholders(std::size_t at, const ListForm& list, SqlDialect dialect) {
  // `IN ()` is a syntax error, and `NOT IN (NULL)` would match nothing.
  if (list.placeholders == 0) {
    return {at, dialect == SqlDialect::mysql ? "SELECT NULL FROM DUAL WHERE 1 = 0"
                                             : "SELECT NULL WHERE 1 = 0"};
  }
  std::string text = "?";
  for (std::size_t more = 1; more < list.placeholders; ++more) text += ", ?";
  return {at, std::move(text)};
}

/// A list moves the arguments behind it, so each argument must have one `?` of its own.
void requireOneMarkEach(const SqlTokens& sql, std::size_t arguments, SqlDialect dialect) {
  if (dialect == SqlDialect::sqlite && mayNamePlaceholders(sql, dialect)) {
    throw UsageError{"with a List, every placeholder must be a plain ?"};
  }
  if (const std::size_t marks = countQuestionMarks(sql); marks != arguments) {
    throw UsageError{fmt::format("the number of ? placeholders is {}, and that of arguments is {}",
                                 marks, arguments)};
  }
}

}  // namespace

std::string rewriteInLists(std::string_view sql, std::span<const std::optional<ListForm>> arguments,
                           SqlDialect dialect, bool backslashEscapes) {
  const TokenList all = tokensOf({sql, dialect, backslashEscapes});
  const SqlTokens tokens{all};
  const bool postgres = dialect == SqlDialect::postgresql;
  const bool numbered = postgres && hasNumberedPlaceholders(tokens);
  if (!numbered) requireOneMarkEach(tokens, arguments.size(), dialect);

  std::string text;
  const auto startOf = [&](std::size_t at) {
    return static_cast<std::size_t>(tokens.token(at).text.data() - sql.data());
  };
  std::size_t copied = 0;
  std::size_t marks = 0;
  for (std::size_t at = 0; at < tokens.size(); ++at) {
    const SqlToken token = tokens.token(at);
    std::size_t number = numbered ? placeholderNumber(token) : 0;
    if (!numbered && token.kind == SqlToken::Kind::placeholder) number = ++marks;
    if (number == 0 || number > arguments.size()) continue;
    const std::optional<ListForm>& list = arguments[number - 1];
    if (!list) continue;
    if (!tokens.is(at - 2, "in") || !tokens.isSymbol(at - 1, '(') ||
        !tokens.isSymbol(at + 1, ')')) {
      throw UsageError{fmt::format(
          "argument {} is a List, so its placeholder must stand alone in IN (?)", number)};
    }
    const ListSpelling spelling =
        postgres ? asArrayComparison(tokens, at, *list) : asPlaceholders(at, *list, dialect);
    text.append(sql.substr(copied, startOf(spelling.first) - copied)).append(spelling.text);
    copied = startOf(at) + token.text.size();
  }
  text += sql.substr(copied);
  return text;
}

}  // namespace hads::detail
