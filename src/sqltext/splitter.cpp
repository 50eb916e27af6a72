#include "sqltext/splitter.hpp"

#include <cstddef>

namespace hads::detail {
namespace {

/// The runs of tokens between semicolons. A semicolon in parentheses, as in a rule, ends none.
std::vector<SqlTokens> cutAtSemicolons(const SqlTokens& tokens) {
  std::vector<SqlTokens> fragments;
  std::ptrdiff_t depth = 0;
  std::size_t start = 0;
  for (std::size_t at = 0; at <= tokens.size(); ++at) {
    if (tokens.isSymbol(at, '(')) ++depth;
    if (tokens.isSymbol(at, ')')) --depth;
    if (at < tokens.size() && (!tokens.isSymbol(at, ';') || depth > 0)) continue;
    if (at > start) fragments.push_back(tokens.part(start, at));
    start = at + 1;
    depth = 0;
  }
  return fragments;
}

bool opensPostgresBody(const SqlTokens& sql) noexcept {
  if (!sql.is(0, "create") || !sql.is(sql.is(1, "or") ? 3 : 1, "function procedure")) return false;
  const std::size_t begin = sql.findOutsideParentheses(
      0, [&](std::size_t at) { return sql.is(at, "begin") && sql.is(at + 1, "atomic"); });
  return begin < sql.size() && !sql.is(begin + 2, "end");
}

bool opensSqliteBody(const SqlTokens& sql) noexcept {
  std::size_t at = 0;
  while (sql.is(at, "explain query plan")) ++at;
  return sql.is(at, "create") && sql.is(at + (sql.is(at + 1, "temp temporary") ? 2 : 1), "trigger");
}

bool definesRoutine(const SqlTokens& sql) noexcept {
  const auto namesKind = [&](std::size_t at) {
    return sql.is(at, "trigger procedure function event package");
  };
  return sql.is(0, "create alter") && sql.findOutsideParentheses(0, namesKind) < sql.size();
}

/// How many blocks a fragment opens, less those that it closes, taking every BEGIN, CASE and END
/// for a keyword.
std::ptrdiff_t blocksOpenedBy(const SqlTokens& sql) noexcept {
  std::ptrdiff_t blocks = 0;
  for (std::size_t at = 0; at < sql.size(); ++at) {
    if (sql.isSymbol(at - 1, '.')) continue;
    if (sql.is(at, "begin case") && !sql.is(at - 1, "end")) ++blocks;
    if (sql.is(at, "end") && !sql.is(at + 1, "if loop while repeat for")) --blocks;
  }
  return blocks;
}

class StatementSplitter {
 public:
  StatementSplitter(const SqlTokens& tokens, SqlDialect dialect)
      : fragments_{cutAtSemicolons(tokens)}, dialect_{dialect} {
    for (std::size_t index = 0; index < fragments_.size(); ++index) {
      if (mayCloseBody(index)) lastClosing_ = index;
    }
  }

  std::vector<SqlPiece> split() const {
    std::vector<SqlPiece> pieces;
    bool afterMysqlOpening = false;
    for (std::size_t first = 0; first < fragments_.size();) {
      const bool opens = first < lastClosing_ && opensBody(first);
      const std::size_t last = opens ? endOfBody(first) : first;
      if (dialect_ == SqlDialect::mysql) {
        for (std::size_t index = first; index <= last; ++index) {
          const bool maybeInBody = (afterMysqlOpening || index > first) && index <= lastClosing_;
          pieces.push_back({fragments_[index], index == first, maybeInBody});
        }
        afterMysqlOpening |= opens;
      } else {
        pieces.push_back({fragments_[first].through(fragments_[last])});
      }
      first = last + 1;
    }
    return pieces;
  }

 private:
  /// In these dialects a body cannot hold a block, so it ends at the first END after a semicolon.
  bool bodiesAreFlat() const noexcept {
    return dialect_ == SqlDialect::postgresql || dialect_ == SqlDialect::sqlite;
  }

  bool opensBody(std::size_t index) const noexcept {
    const SqlTokens& sql = fragments_[index];
    if (dialect_ == SqlDialect::postgresql) return opensPostgresBody(sql);
    if (dialect_ == SqlDialect::sqlite) return opensSqliteBody(sql);
    if (definesRoutine(sql) || (sql.is(0, "begin") && sql.is(1, "not"))) return true;
    return dialect_ == SqlDialect::mysql &&
           (isCompoundStatement(sql) || (sql.is(0, "set") && sql.is(1, "statement")));
  }

  bool mayCloseBody(std::size_t index) const noexcept {
    const SqlTokens& sql = fragments_[index];
    if (bodiesAreFlat()) return sql.is(0, "end");
    // MySQL takes the body of a JavaScript routine between dollar quotes.
    return sql.any([&](std::size_t at) {
      return sql.is(at, "end") ||
             (sql.token(at).kind == SqlToken::Kind::word && sql.token(at).text.ends_with('$'));
    });
  }

  std::size_t endOfBody(std::size_t first) const noexcept {
    std::size_t last = first;
    if (bodiesAreFlat()) {
      for (++last; !mayCloseBody(last);) ++last;
      return last;
    }
    std::ptrdiff_t blocks = blocksOpenedBy(fragments_[first]);
    while (blocks > 0 && last < lastClosing_) blocks += blocksOpenedBy(fragments_[++last]);
    return last;
  }

  std::vector<SqlTokens> fragments_;
  SqlDialect dialect_;
  /// No body reaches past this fragment.
  std::size_t lastClosing_ = 0;
};

}  // namespace

std::vector<SqlPiece> splitStatements(const SqlTokens& tokens, SqlDialect dialect) {
  return StatementSplitter{tokens, dialect}.split();
}

bool isCompoundStatement(const SqlTokens& statement) noexcept {
  // With `sql_mode=ORACLE`, a block starts with BEGIN, DECLARE or a <<label>>.
  if (statement.is(0, "begin")) return statement.size() > (statement.is(1, "work") ? 2 : 1);
  return statement.is(0, "if case loop while repeat for declare") || statement.isSymbol(0, '<') ||
         statement.isSymbol(1, ':');
}

}  // namespace hads::detail
