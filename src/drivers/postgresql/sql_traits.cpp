#include "drivers/postgresql/sql_traits.hpp"

#include <algorithm>
#include <array>
#include <optional>

#include "base/ascii.hpp"
#include "sqltext/placeholders.hpp"

namespace hads::detail::pg {
namespace {

/// The keywords after which an expression starts.
constexpr std::string_view kBeforeExpression =
    "and or not where when then else on select having by distinct returning case";

/// The built-in functions whose arguments are declared as "any".
constexpr std::string_view kTakeAnyType =
    "concat concat_ws format count num_nulls num_nonnulls json_build_array json_build_object "
    "jsonb_build_array jsonb_build_object";

bool hasRelativeTime(std::string_view literal) noexcept {
  while (!literal.empty()) {
    const auto length = static_cast<std::size_t>(
        std::ranges::find_if_not(literal, ascii::isLetter) - literal.begin());
    const SqlToken word{SqlToken::Kind::word, literal.substr(0, length)};
    if (length > 0 && isOneOf(word, "now today tomorrow yesterday")) return true;
    literal.remove_prefix(std::max<std::size_t>(length, 1));
  }
  return false;
}

/// Walks through a statement once, and tells the use of each placeholder from its surroundings.
class UseFinder {
 public:
  explicit UseFinder(const SqlTokens& sql) noexcept : sql_{sql} {}

  std::vector<ParameterUse> run() {
    std::vector<std::optional<ParameterUse>> found;
    for (std::size_t at = 0; at < sql_.size(); ++at) {
      follow(at);
      const std::size_t number = placeholderNumber(sql_.token(at));
      if (number == 0 || number > kMostParameters) continue;
      found.resize(std::max(found.size(), number));
      std::optional<ParameterUse>& use = found[number - 1];
      use = !use || *use == useAt(at) ? useAt(at) : ParameterUse::other;
    }
    std::vector<ParameterUse> uses;
    uses.reserve(found.size());
    for (const auto& use : found) uses.push_back(use.value_or(ParameterUse::other));
    return uses;
  }

 private:
  enum class Clause { other, values, set };

  void follow(std::size_t at) {
    if (sql_.isSymbol(at, '(') || sql_.isSymbol(at, '[')) {
      open_.push_back(at);
    } else if (!open_.empty()) {
      if (sql_.isSymbol(at, ')') || sql_.isSymbol(at, ']')) open_.pop_back();
    } else if (sql_.is(at, "values") && insertsPlainRows()) {
      clause_ = Clause::values;
    } else if (sql_.is(at, "set") && sql_.is(0, "insert update")) {
      clause_ = Clause::set;
    } else if (sql_.is(at, "on from where returning")) {
      clause_ = Clause::other;
    }
  }

  /// With a UNION or an ORDER BY, the rows are a query whose columns have types of their own.
  bool insertsPlainRows() const noexcept {
    if (!sql_.is(0, "insert")) return false;
    const auto combines = [this](std::size_t at) {
      return sql_.is(at, "select with union intersect except order limit offset fetch for");
    };
    return sql_.findOutsideParentheses(0, combines) == sql_.size();
  }

  ParameterUse useAt(std::size_t at) const noexcept {
    if (isAssigned(at)) return ParameterUse::assigned;
    if (isNullTested(at) || isArgumentOfAnyType(at)) return ParameterUse::anyType;
    const bool cast = (sql_.isSymbol(at + 1, ':') && sql_.isSymbol(at + 2, ':')) ||
                      (sql_.is(at - 2, "cast") && sql_.is(at + 1, "as"));
    return cast ? ParameterUse::cast : ParameterUse::other;
  }

  bool isListItem(std::size_t at) const noexcept {
    return (sql_.isSymbol(at - 1, '(') || sql_.isSymbol(at - 1, ',')) &&
           (sql_.isSymbol(at + 1, ')') || sql_.isSymbol(at + 1, ','));
  }

  /// Whether it comes straight after `column =` in a SET clause.
  bool startsAssignment(std::size_t at) const noexcept {
    return clause_ == Clause::set && open_.empty() && sql_.isSymbol(at - 1, '=') &&
           (sql_.is(at - 3, "set") || sql_.isSymbol(at - 3, ','));
  }

  bool isAssigned(std::size_t at) const noexcept {
    if (clause_ == Clause::values) return open_.size() == 1 && isListItem(at);
    return startsAssignment(at) &&
           (at + 1 == sql_.size() || sql_.isSymbol(at + 1, ',') || sql_.isSymbol(at + 1, ';') ||
            sql_.is(at + 1, "from where returning"));
  }

  bool startsExpression(std::size_t at) const noexcept {
    return sql_.isSymbol(at - 1, '(') || sql_.isSymbol(at - 1, '[') || sql_.isSymbol(at - 1, ',') ||
           sql_.is(at - 1, kBeforeExpression) || startsAssignment(at);
  }

  /// In `n + $1 IS NULL` it is the sum that is tested, so the parameter must start the expression.
  bool isNullTested(std::size_t at) const noexcept {
    std::size_t first = at;
    std::size_t after = at + 1;
    for (; sql_.isSymbol(first - 1, '(') && sql_.isSymbol(after, ')'); ++after) --first;
    const std::size_t tested = sql_.is(after + 1, "not") ? after + 2 : after + 1;
    return startsExpression(first) &&
           (sql_.is(after, "isnull notnull") || (sql_.is(after, "is") && sql_.is(tested, "null")));
  }

  bool isArgumentOfAnyType(std::size_t at) const noexcept {
    if (open_.empty() || !isListItem(at)) return false;
    const std::size_t name = open_.back() - 1;
    return sql_.is(name, kTakeAnyType) &&
           (!sql_.isSymbol(name - 1, '.') || sql_.is(name - 2, "pg_catalog"));
  }

  const SqlTokens& sql_;
  /// The positions of the parentheses and brackets that are open.
  std::vector<std::size_t> open_;
  Clause clause_ = Clause::other;
};

}  // namespace

SqlTraits traitsOf(std::string_view text, bool backslashEscapes) {
  const TokenList tokens = tokensOf({text, SqlDialect::postgresql, backslashEscapes});
  const SqlTokens sql{tokens};
  SqlTraits traits;
  if (ascii::contains(text, "$")) traits.parameters = UseFinder{sql}.run();
  for (std::size_t at = 0; at < sql.size(); ++at) {
    if (sql.token(at).kind == SqlToken::Kind::string) {
      traits.hasLiteral = true;
      traits.namesRelativeTime |= hasRelativeTime(sql.token(at).text);
    }
    // What `= NULL` means depends on transform_null_equals.
    traits.hasLiteral |=
        sql.isSymbol(at, '=') && (sql.is(at - 1, "null") || sql.is(at + 1, "null"));
    traits.hasStar |=
        (sql.isSymbol(at, '*') && !sql.isSymbol(at - 1, '(')) || (at == 0 && sql.is(at, "table"));
    traits.hasExecute |= sql.is(at, "execute");
  }
  return traits;
}

Foresight foresightFor(std::string_view sql) noexcept {
  using enum SqlToken::Kind;
  SqlLexer lexer{sql, SqlDialect::postgresql, false};
  SqlToken token = lexer.next();
  while (token.kind == comment || token.text == "(") token = lexer.next();
  if (!isOneOf(token, "select with table values")) return Foresight::none;
  for (; token.kind != end; token = lexer.next()) {
    if (isOneOf(token, "bytea decode convert_to lo_get")) return Foresight::beforeRun;
  }
  return Foresight::beforeRows;
}

bool mentions(std::string_view sql, std::string_view word) noexcept {
  const auto same = [](char a, char b) { return ascii::lower(a) == b; };
  return !std::ranges::search(sql, word, same).empty();
}

bool maySetParserSetting(std::string_view sql) noexcept {
  // The search path decides which table a parameter takes its type from.
  constexpr std::array kNames{"search_path", "set schema",           "timezone_abbreviations",
                              "lc_monetary", "array_nulls",          "xmloption",
                              "xml option",  "transform_null_equals"};
  return mentions(sql, "set") &&
         std::ranges::any_of(kNames, [sql](const char* name) { return mentions(sql, name); });
}

}  // namespace hads::detail::pg
