#include "sqltext/lexer.hpp"

#include <algorithm>

#include "base/ascii.hpp"

namespace hads::detail {

bool isOneOf(const SqlToken& token, std::string_view words) noexcept {
  if (token.kind != SqlToken::Kind::word) return false;
  while (words.size() >= token.text.size() && !words.empty()) {
    if (ascii::sameIgnoringCase(ascii::takeUntil(words, ' '), token.text)) return true;
  }
  return false;
}

bool SqlLexer::isConditional(std::string_view opening) noexcept {
  // Every supported server runs a comment for a version before 5.7. MariaDB skips later ones.
  constexpr std::string_view kFirstConditional = "/*!50700";
  if (opening.starts_with("/*M!")) return true;
  return opening.starts_with("/*!") &&
         (opening.size() > kFirstConditional.size() || opening >= kFirstConditional);
}

bool SqlLexer::isWordCharacter(char c) noexcept {
  const char letter = ascii::lower(c);
  return (letter >= 'a' && letter <= 'z') || ascii::isDigit(c) || c == '_' || c == '$' ||
         static_cast<unsigned char>(c) >= 0x80;
}

SqlToken SqlLexer::next() noexcept {
  using enum SqlToken::Kind;
  skipBlanks();
  if (rest_.empty()) return {end, rest_};
  if (rest_.front() == '?') {
    return rest_.starts_with("??") ? take(escapedMark, 2) : take(placeholder, 1);
  }
  if (inExecutableComment_ && rest_.starts_with("*/")) {
    inExecutableComment_ = false;
    return take(comment, 2);
  }
  if (const std::size_t length = executableOpening()) {
    if (variant_.skipsConditionalComments && isConditional(rest_.substr(0, length))) {
      return take(comment, nestedComment());
    }
    inExecutableComment_ = true;
    return take(comment, length);
  }
  if (const std::size_t length = this->comment()) return take(comment, length);
  if (const std::size_t length = this->string()) return take(string, length);
  if (const std::size_t length = this->quotedName()) return take(quotedName, length);
  if (const std::size_t length = this->word()) return take(word, length);
  return take(symbol, 1);
}

void SqlLexer::skipBlanks() noexcept {
  constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
  for (;; rest_.remove_prefix(kByteOrderMark.size())) {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\n\r\f\v"), rest_.size()));
    if (dialect_ != SqlDialect::sqlite || !rest_.starts_with(kByteOrderMark)) return;
  }
}

std::size_t SqlLexer::executableOpening() const noexcept {
  if (dialect_ != SqlDialect::mysql) return 0;
  if (!rest_.starts_with("/*!") && !rest_.starts_with("/*M!")) return 0;
  const std::size_t mark = rest_.find('!') + 1;
  const std::string_view version = rest_.substr(mark, 6);
  const std::size_t digits = std::min(version.find_first_not_of("0123456789"), version.size());
  // A version has five or six digits. Fewer are part of the SQL.
  return digits >= 5 ? mark + digits : mark;
}

std::size_t SqlLexer::comment() const noexcept {
  const bool mysql = dialect_ == SqlDialect::mysql;
  const bool postgres = dialect_ == SqlDialect::postgresql;
  // To MySQL `1--1` is a subtraction.
  const bool dashes = rest_.starts_with("--") &&
                      (!mysql || rest_.size() == 2 || static_cast<unsigned char>(rest_[2]) <= ' ');
  if (dashes || (mysql && rest_.front() == '#')) {
    return std::min(rest_.find_first_of(postgres ? "\n\r" : "\n"), rest_.size());
  }
  if (!rest_.starts_with("/*")) return 0;
  return postgres ? nestedComment() : through("*/", 2);
}

std::size_t SqlLexer::nestedComment() const noexcept {
  std::size_t depth = 0;
  for (std::size_t at = 0; at + 1 < rest_.size(); ++at) {
    const std::string_view pair = rest_.substr(at, 2);
    if (pair != "/*" && pair != "*/") continue;
    depth = pair == "/*" ? depth + 1 : depth - 1;
    if (depth == 0) return at + 2;
    ++at;
  }
  return rest_.size();
}

std::size_t SqlLexer::string() const noexcept {
  const char first = rest_.front();
  if (first == '\'' || (first == '"' && dialect_ == SqlDialect::mysql && !variant_.ansiQuotes)) {
    return quoted(0, backslashEscapes_);
  }
  if (dialect_ != SqlDialect::postgresql) return 0;
  if (rest_.starts_with("E'") || rest_.starts_with("e'")) return escapeString();
  return first == '$' ? dollarString() : 0;
}

std::size_t SqlLexer::dollarString() const noexcept {
  if (rest_.size() < 2 || ascii::isDigit(rest_[1])) return 0;
  for (std::size_t at = 1; at < rest_.size() && isWordCharacter(rest_[at]); ++at) {
    if (rest_[at] == '$') return through(rest_.substr(0, at + 1), at + 1);
  }
  return 0;
}

std::size_t SqlLexer::escapeString() const noexcept {
  std::size_t end = quoted(1, true);
  // A string that follows on a later line continues this one, and has escapes too.
  for (;;) {
    const std::size_t next = rest_.find_first_not_of(" \t\n\r\f", end);
    if (next == std::string_view::npos || rest_[next] != '\'') return end;
    if (rest_.substr(end, next - end).find_first_of("\n\r") == std::string_view::npos) return end;
    end = quoted(next, true);
  }
}

std::size_t SqlLexer::quotedName() const noexcept {
  if (rest_.front() == '"') return quoted(0, false);
  if (dialect_ != SqlDialect::sqlite && dialect_ != SqlDialect::mysql) return 0;
  if (rest_.front() == '`') return quoted(0, false);
  // MariaDB takes brackets with `sql_mode=MSSQL`, and has no other use for them.
  return rest_.front() == '[' ? through("]", 1) : 0;
}

std::size_t SqlLexer::word() const noexcept {
  return static_cast<std::size_t>(std::ranges::find_if_not(rest_, isWordCharacter) - rest_.begin());
}

std::size_t SqlLexer::quoted(std::size_t opening, bool escapes) const noexcept {
  const char quote = rest_[opening];
  for (std::size_t at = opening + 1; at < rest_.size(); ++at) {
    const bool doubled = rest_[at] == quote && at + 1 < rest_.size() && rest_[at + 1] == quote;
    if (doubled || (escapes && rest_[at] == '\\')) {
      ++at;
    } else if (rest_[at] == quote) {
      return at + 1;
    }
  }
  return rest_.size();
}

std::size_t SqlLexer::through(std::string_view closing, std::size_t from) const noexcept {
  const std::size_t at = rest_.find(closing, from);
  return at == std::string_view::npos ? rest_.size() : at + closing.size();
}

SqlToken SqlLexer::take(SqlToken::Kind kind, std::size_t length) noexcept {
  const SqlToken token{kind, rest_.substr(0, length)};
  rest_.remove_prefix(length);
  return token;
}

}  // namespace hads::detail
