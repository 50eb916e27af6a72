#pragma once

#include <array>
#include <bit>
#include <cmath>
#include <optional>
#include <random>
#include <string>
#include <vector>

#include "hads/value.hpp"

namespace hads::test {

/// Seeded values for arrays and lists.
class RandomItems {
 public:
  std::uint64_t below(std::uint64_t limit) { return random_() % limit; }

  /// Of any width, so that it is an `int4` as often as an `int8`.
  std::int64_t integer() {
    const std::uint64_t shift = below(64);
    return static_cast<std::int64_t>(random_()) >> shift;
  }
  template <class Real, class Bits>
  Real real() {
    const auto real = std::bit_cast<Real>(static_cast<Bits>(random_()));
    return std::isnormal(real) ? real : Real{};
  }
  /// Made of what SQL and array literals treat specially.
  std::string text() {
    constexpr std::array kPieces{"a", " ",  "'",  "\"", "\\", "?",    "$1",   "{",   "}",
                                 ",", "\n", "\t", "é",  "🐘", "NULL", "null", "\\x", "[1:1]="};
    std::string text;
    for (auto count = below(4); count > 0; --count) text += kPieces[below(kPieces.size())];
    return text;
  }
  Bytes bytes() {
    constexpr std::array<std::uint64_t, 4> kSpecial{0, '\\', '"', 'x'};
    Bytes bytes(below(6));
    for (std::byte& byte : bytes) {
      byte = static_cast<std::byte>(below(2) == 0 ? kSpecial[below(4)] : random_());
    }
    return bytes;
  }
  /// From about 700 BC to the year 4700.
  Date date() { return Date{std::chrono::days{static_cast<int>(below(2'000'000)) - 1'000'000}}; }
  Time time() { return Time{below(86'400'000'000)}; }

  /// Up to `most` results of `make`, and some NULLs among them.
  template <class Make>
  auto several(std::uint64_t most, Make make) {
    std::vector<std::optional<decltype(make())>> items(below(most + 1));
    for (auto& item : items) {
      if (below(8) != 0) item = make();
    }
    return items;
  }

 private:
  std::mt19937_64 random_{20261229};
};

}  // namespace hads::test
