#pragma once

#include <cstddef>
#include <span>
#include <string_view>

#include "sqltext/lexer.hpp"

namespace hads::detail {

/// A run of tokens without comments, to be asked about by position. A position past either end
/// holds an empty token, so a question can look at a token's neighbours without checking bounds.
class SqlTokens {
 public:
  explicit SqlTokens(std::span<const SqlToken> tokens) noexcept : tokens_{tokens} {}

  std::size_t size() const noexcept { return tokens_.size(); }
  SqlToken token(std::size_t at) const noexcept {
    return at < tokens_.size() ? tokens_[at] : SqlToken{};
  }

  /// Whether the token is one of `words`, a list as for `isOneOf`.
  bool is(std::size_t at, std::string_view words) const noexcept {
    return isOneOf(token(at), words);
  }
  /// The same for a name that may be in quotes.
  bool names(std::size_t at, std::string_view words) const noexcept {
    return isOneOf({SqlToken::Kind::word, unquoted(at)}, words);
  }
  bool isSymbol(std::size_t at, char symbol) const noexcept {
    return token(at).kind == SqlToken::Kind::symbol && token(at).text.front() == symbol;
  }
  std::string_view unquoted(std::size_t at) const noexcept {
    const auto [kind, text] = token(at);
    const bool quoted = kind != SqlToken::Kind::word && text.size() >= 2;
    return quoted ? text.substr(1, text.size() - 2) : text;
  }

  /// Whether `test(position)` holds anywhere.
  template <class Test>
  bool any(Test test) const noexcept {
    for (std::size_t at = 0; at < tokens_.size(); ++at) {
      if (test(at)) return true;
    }
    return false;
  }
  /// The first position, from `from` on and outside parentheses, where `test` holds. It stops at a
  /// parenthesis that closes one opened before `from`, and otherwise gives `size()`.
  template <class Test>
  std::size_t findOutsideParentheses(std::size_t from, Test test) const noexcept {
    std::size_t depth = 0;
    for (std::size_t at = from; at < tokens_.size(); ++at) {
      if (depth == 0 && (isSymbol(at, ')') || test(at))) return at;
      if (isSymbol(at, '(')) ++depth;
      if (isSymbol(at, ')')) --depth;
    }
    return tokens_.size();
  }
  bool has(std::string_view words) const noexcept {
    return any([&](std::size_t at) { return names(at, words); });
  }

 private:
  std::span<const SqlToken> tokens_;
};

}  // namespace hads::detail
