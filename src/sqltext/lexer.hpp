#pragma once

#include <cstddef>
#include <string_view>

#include "hads/driver.hpp"

namespace hads::detail {

struct SqlToken {
  enum class Kind { end, word, quotedName, string, comment, placeholder, escapedMark, symbol };

  Kind kind = Kind::end;
  /// Part of the lexer's text, quotes included.
  std::string_view text{};
};

/// Whether the token is a word, in any case, of a list in lower case with spaces between.
bool isOneOf(const SqlToken& token, std::string_view words) noexcept;

/// What MySQL and MariaDB servers do differently from one another, without telling the client.
struct MysqlVariant {
  /// With `sql_mode=ANSI_QUOTES`, double quotes enclose a name, in which a backslash is no escape.
  bool ansiQuotes = false;
  /// The server skips comments such as `/*!80000 ... */`, which ask for a version that it is not.
  bool skipsConditionalComments = false;
};

/// Splits SQL into tokens as the database would, as far as quotes and comments go. It takes any
/// bytes: a quote or a comment that is never closed runs to the end of the text.
///
/// MySQL runs the content of an executable comment, `/*! ... */`. Its opening and its closing are
/// each a comment token, and its content is read like any other SQL.
class SqlLexer {
 public:
  SqlLexer(std::string_view sql, SqlDialect dialect, bool backslashEscapes,
           MysqlVariant variant = {}) noexcept
      : rest_{sql}, dialect_{dialect}, backslashEscapes_{backslashEscapes}, variant_{variant} {}

  SqlToken next() noexcept;

  static bool isWordCharacter(char c) noexcept;
  /// Whether a comment token opens an executable comment that only some servers run.
  static bool isConditional(std::string_view opening) noexcept;

 private:
  void skipBlanks() noexcept;

  // Each gives the length of such a token at the start of the text, or zero.
  std::size_t comment() const noexcept;
  std::size_t executableOpening() const noexcept;
  std::size_t string() const noexcept;
  std::size_t quotedName() const noexcept;
  std::size_t word() const noexcept;

  std::size_t nestedComment() const noexcept;
  std::size_t dollarString() const noexcept;
  std::size_t escapeString() const noexcept;
  std::size_t quoted(std::size_t opening, bool escapes) const noexcept;
  std::size_t through(std::string_view closing, std::size_t from) const noexcept;
  SqlToken take(SqlToken::Kind kind, std::size_t length) noexcept;

  std::string_view rest_;
  SqlDialect dialect_;
  bool backslashEscapes_;
  MysqlVariant variant_;
  bool inExecutableComment_ = false;
};

}  // namespace hads::detail
