#include "calls/write_token.hpp"

#include <doctest/doctest.h>

#include <random>

#include "hads/error.hpp"

namespace hads::detail {
namespace {

TEST_CASE("any position survives a token's text, which is fit for a cookie") {
  std::minstd_rand random{7};
  for (int i = 0; i < 500; ++i) {
    std::string position(random() % 60, '\0');
    for (char& c : position) c = static_cast<char>(random());
    const std::string text = tokenFor(position).text();
    CHECK(text.find_first_not_of("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
                                 "0123456789.-_") == std::string::npos);
    CHECK(positionOf(WriteToken::parse(text)) == position);
  }
}

TEST_CASE("a token's text keeps its format") { CHECK(tokenFor("0-1:5").text() == "h1.0-1_3a5"); }

TEST_CASE("text that is no token is refused") {
  for (const char* text : {"x", "h2.a", "h1.a b", "h1._", "h1._4", "h1._4g", "h1._-1", "h1.\xff"}) {
    CHECK_THROWS_AS(WriteToken::parse(text), UsageError);
  }
  CHECK_THROWS_AS(WriteToken::parse("h1." + std::string(9000, 'a')), UsageError);
  CHECK(WriteToken::parse("").text().empty());
}

TEST_CASE("a position that is too long makes a token that only the primary satisfies") {
  CHECK(tokenFor(std::string(9000, 'a')).text() == tokenFor("").text());
}

}  // namespace
}  // namespace hads::detail
