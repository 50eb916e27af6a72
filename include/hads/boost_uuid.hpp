#pragma once

// Binds `boost::uuids::uuid` as its 36 characters, and reads it from those or from 16 bytes. A
// `Converter` of the application wins over this.

#include <boost/uuid/uuid.hpp>
#include <cstdint>
#include <optional>
#include <span>

#include "hads/conversion.hpp"
#include "hads/detail/uuid_text.hpp"
#include "hads/value.hpp"

namespace hads::detail {

template <>
struct DefaultConverter<boost::uuids::uuid> {
  /// A string would not tell 16 bytes from 16 characters.
  using Stored = Value;

  static Stored toSql(const boost::uuids::uuid& uuid) {
    return Value::text(
        uuidText(std::span<const std::uint8_t, kUuidBytes>{uuid.begin(), kUuidBytes}));
  }

  static std::optional<boost::uuids::uuid> fromSql(const Stored& value) {
    boost::uuids::uuid uuid{};
    const std::span<std::uint8_t, kUuidBytes> bytes{uuid.begin(), kUuidBytes};
    if (!readUuid(value, bytes)) return std::nullopt;
    return uuid;
  }
};

}  // namespace hads::detail
