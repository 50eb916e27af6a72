#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace hads::detail {

/// As FIPS 180-4 defines it. It is here so that a program need link no cryptographic library.
std::array<std::uint32_t, 8> sha256(std::string_view text);

}  // namespace hads::detail
