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

/// Splits SQL as the database would, as far as quotes and comments go. It takes any bytes: what is
/// never closed runs to the end.
class SqlLexer {
 public:
  SqlLexer(std::string_view sql, SqlDialect dialect, bool backslashEscapes) noexcept
      : rest_{sql}, dialect_{dialect}, backslashEscapes_{backslashEscapes} {}

  SqlToken next() noexcept;

  static bool isWordCharacter(char c) noexcept;

 private:
  // Each gives the length of such a token at the start of the text, or zero.
  std::size_t comment() const noexcept;
  std::size_t string() const noexcept;
  std::size_t quotedName() const noexcept;
  std::size_t word() const noexcept;

  std::size_t nestedComment() const noexcept;
  std::size_t dollarString() const noexcept;
  std::size_t quoted(std::size_t opening, bool escapes) const noexcept;
  std::size_t through(std::string_view closing, std::size_t from) const noexcept;
  SqlToken take(SqlToken::Kind kind, std::size_t length) noexcept;

  std::string_view rest_;
  SqlDialect dialect_;
  bool backslashEscapes_;
};

}  // namespace hads::detail
