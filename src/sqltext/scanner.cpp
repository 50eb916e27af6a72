#include "sqltext/scanner.hpp"

#include <vector>

#include "sqltext/effects.hpp"
#include "sqltext/lexer.hpp"

namespace hads::detail {
namespace {

/// Gathers tokens into statements. A semicolon in parentheses, or in the body of a trigger or a
/// routine, does not end one.
class StatementSplitter {
 public:
  StatementSplitter(SqlEffects& effects, SqlDialect dialect) noexcept
      : effects_{effects}, dialect_{dialect} {}

  void add(const SqlToken& token) {
    if (token.text == ";" && parentheses_ <= 0 && blocks_ <= 0) {
      finish();
      return;
    }
    if (token.text == "(") ++parentheses_;
    if (token.text == ")") --parentheses_;
    if (!tokens_.empty() && parentheses_ == 0) followBlocks(token);
    tokens_.push_back(token);
  }

  void finish() {
    if (!tokens_.empty()) addEffects(effects_, tokens_, dialect_);
    tokens_.clear();
    parentheses_ = blocks_ = 0;
    hasBody_ = false;
  }

 private:
  void followBlocks(const SqlToken& token) noexcept {
    const SqlToken& last = tokens_.back();
    if (!hasBody_) {
      const bool compound = isOneOf(last, "begin") && isOneOf(token, "not") && tokens_.size() == 1;
      hasBody_ = compound || (isOneOf(tokens_.front(), "create") &&
                              isOneOf(token, "trigger procedure function event"));
      blocks_ = compound ? 1 : 0;
    } else if (isOneOf(last, "end")) {
      // These close what was never counted.
      if (isOneOf(token, "if loop while repeat for")) ++blocks_;
      if (isOneOf(token, "end")) --blocks_;
    } else if (last.text != ".") {
      if (isOneOf(token, "begin case")) ++blocks_;
      if (isOneOf(token, "end")) --blocks_;
    }
  }

  SqlEffects& effects_;
  SqlDialect dialect_;
  std::vector<SqlToken> tokens_;
  std::ptrdiff_t parentheses_ = 0;
  std::ptrdiff_t blocks_ = 0;
  bool hasBody_ = false;
};

/// Appends `$n`, kept apart from a word on either side.
void appendNumbered(std::string& text, std::size_t number, std::string_view following) {
  if (!text.empty() && SqlLexer::isWordCharacter(text.back())) text += ' ';
  text += '$';
  text += std::to_string(number);
  if (!following.empty() && SqlLexer::isWordCharacter(following.front())) text += ' ';
}

}  // namespace

SqlScan scanSql(std::string_view sql, SqlDialect dialect, bool backslashEscapes) {
  using enum SqlToken::Kind;
  SqlScan scan;
  scan.hasNul = sql.find('\0') != std::string_view::npos;
  StatementSplitter splitter{scan.effects, dialect};
  SqlLexer lexer{sql, dialect, backslashEscapes};
  std::size_t copied = 0;
  for (SqlToken token = lexer.next(); token.kind != end; token = lexer.next()) {
    if (token.kind == comment) continue;
    splitter.add(token);
    if (token.kind != placeholder && token.kind != escapedMark) continue;

    const auto start = static_cast<std::size_t>(token.text.data() - sql.data());
    scan.text += sql.substr(copied, start - copied);
    copied = start + token.text.size();
    if (token.kind == placeholder) ++scan.parameters;
    if (token.kind == placeholder && dialect == SqlDialect::postgresql) {
      appendNumbered(scan.text, scan.parameters, sql.substr(copied));
    } else {
      scan.text += '?';
    }
  }
  splitter.finish();
  scan.text += sql.substr(copied);
  return scan;
}

std::size_t endOfSql(std::string_view sql, SqlDialect dialect, bool backslashEscapes) noexcept {
  using enum SqlToken::Kind;
  std::size_t length = 0;
  SqlLexer lexer{sql, dialect, backslashEscapes};
  for (SqlToken token = lexer.next(); token.kind != end; token = lexer.next()) {
    if (token.kind == comment || token.text == ";") continue;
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
