#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>

#include "hads/export.hpp"
#include "hads/value.hpp"

namespace hads::detail {

inline constexpr std::size_t kUuidBytes = 16;

/// 36 characters, in lower case.
HADS_API std::string uuidText(std::span<const std::uint8_t, kUuidBytes> uuid);

/// False unless the value is those 36 characters, in either case, or 16 bytes that are not text.
HADS_API bool readUuid(const Value& value, std::span<std::uint8_t, kUuidBytes> uuid);

}  // namespace hads::detail
