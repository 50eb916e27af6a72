#include "hads/detail/uuid_text.hpp"

#include <charconv>
#include <cstring>
#include <string_view>

namespace hads::detail {
namespace {

constexpr std::size_t kUuidCharacters = 36;

bool followsHyphen(std::size_t byte) noexcept {
  return byte == 4 || byte == 6 || byte == 8 || byte == 10;
}

}  // namespace

std::string uuidText(std::span<const std::uint8_t, kUuidBytes> uuid) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string text;
  text.reserve(kUuidCharacters);
  for (std::size_t byte = 0; byte < uuid.size(); ++byte) {
    if (followsHyphen(byte)) text += '-';
    text += kDigits[uuid[byte] >> 4];
    text += kDigits[uuid[byte] & 0xf];
  }
  return text;
}

bool readUuid(const Value& value, std::span<std::uint8_t, kUuidBytes> uuid) {
  if (!value.hasText()) return false;
  const std::string_view text = value.asText();
  if (value.type() == Type::bytes && text.size() == uuid.size()) {
    std::memcpy(uuid.data(), text.data(), text.size());
    return true;
  }
  if (text.size() != kUuidCharacters) return false;
  const char* next = text.begin();
  for (std::size_t byte = 0; byte < uuid.size(); ++byte, next += 2) {
    if (followsHyphen(byte) && *next++ != '-') return false;
    if (std::from_chars(next, next + 2, uuid[byte], 16).ptr != next + 2) return false;
  }
  return true;
}

}  // namespace hads::detail
