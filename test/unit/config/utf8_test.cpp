#include "base/utf8.hpp"

#include <doctest/doctest.h>

#include "base/text.hpp"

namespace hads::test {
namespace {

TEST_CASE("overlong, cut, surrogate and oversized sequences are not UTF-8, and print as escapes") {
  for (const std::string_view bad :
       {"\xC0\xAF", "\xE0\x80\xAF", "\xE2\x82", "\xED\xA0\x80", "\xF4\x90\x80\x80", "\x80"}) {
    std::string_view rest = bad;
    CHECK_FALSE(detail::isUtf8(bad));
    CHECK_FALSE(detail::takeCodePoint(rest).has_value());
    CHECK(detail::printable(bad).size() == 4 * bad.size());
  }
  CHECK(detail::printable("é\xFF😀") == "é\\xff😀");
}

TEST_CASE("a limit never cuts a character in two") {
  std::string lengths;
  for (std::size_t limit = 0; limit <= 8; ++limit)
    lengths += std::to_string(detail::truncateUtf8("a😀é", limit).size());
  CHECK(lengths == "011115577");
}

}  // namespace
}  // namespace hads::test
