#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "sqltext/lexer.hpp"

namespace hads::detail {

/// All the tokens of a text, but for comments. A long text has millions, so each takes 8 bytes.
struct TokenList {
  struct Entry {
    std::uint64_t start : 30;
    std::uint64_t size : 30;
    std::uint64_t kind : 4;
  };

  /// Where the first token starts.
  const char* text = nullptr;
  std::vector<Entry> entries{};
};

/// Throws `UsageError` for a text of a gigabyte or more.
TokenList tokensOf(SqlLexer lexer);

/// A run of tokens without comments, to be asked about by position. A position past either end
/// holds an empty token, so a question can look at a token's neighbours without checking bounds.
class SqlTokens {
 public:
  explicit SqlTokens(const TokenList& list) noexcept : text_{list.text}, tokens_{list.entries} {}

  std::size_t size() const noexcept { return tokens_.size(); }
  SqlToken token(std::size_t at) const noexcept {
    if (at >= tokens_.size()) return {};
    const TokenList::Entry entry = tokens_[at];
    return {static_cast<SqlToken::Kind>(entry.kind), {text_ + entry.start, entry.size}};
  }
  /// The tokens from position `first` up to, but without, position `end`.
  SqlTokens part(std::size_t first, std::size_t end) const noexcept {
    SqlTokens part = *this;
    part.tokens_ = tokens_.subspan(first, end - first);
    return part;
  }
  /// These tokens and the ones that follow, up to the end of a later run of the same list.
  SqlTokens through(const SqlTokens& last) const noexcept {
    SqlTokens both = *this;
    both.tokens_ = {tokens_.data(), last.tokens_.data() + last.tokens_.size()};
    return both;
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
  const char* text_;
  std::span<const TokenList::Entry> tokens_;
};

}  // namespace hads::detail
