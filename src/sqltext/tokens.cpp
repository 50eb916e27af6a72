#include "sqltext/tokens.hpp"

namespace hads::detail {

TokenList tokensOf(SqlLexer lexer) {
  using enum SqlToken::Kind;
  // They are counted first, because a vector that grows needs up to three times its size.
  std::size_t count = 0;
  SqlLexer ahead = lexer;
  for (SqlToken token = ahead.next(); token.kind != end; token = ahead.next()) ++count;
  TokenList list;
  list.entries.reserve(count);

  constexpr std::uint64_t kLargest = (std::uint64_t{1} << 30) - 1;
  for (SqlToken token = lexer.next(); token.kind != end; token = lexer.next()) {
    if (token.kind == comment) continue;
    if (list.text == nullptr) list.text = token.text.data();
    const auto start = static_cast<std::uint64_t>(token.text.data() - list.text);
    if (start + token.text.size() > kLargest) throw UsageError{"the SQL takes a gigabyte or more"};
    list.entries.push_back({start & kLargest, token.text.size() & kLargest,
                            static_cast<std::uint64_t>(token.kind) & 0xf});
  }
  return list;
}

}  // namespace hads::detail
