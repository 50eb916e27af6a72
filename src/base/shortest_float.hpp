#pragma once

#include <array>
#include <charconv>

namespace hads::detail {

/// The double with the float's shortest digits, so that 19.99 is not shown as 19.989999771118164.
/// Converting it back gives the same float.
inline double withShortestDigits(float number) noexcept {
  std::array<char, 32> digits;
  const char* const end =
      std::to_chars(digits.begin(), digits.end(), number, std::chars_format::scientific).ptr;
  double same = number;
  std::from_chars(digits.data(), end, same);
  // Rounding twice can give a neighbouring float, as it does for 7.038531e-26.
  return static_cast<float>(same) == number ? same : double{number};
}

}  // namespace hads::detail
