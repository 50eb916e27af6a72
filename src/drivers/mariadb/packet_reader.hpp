#pragma once

#include <bit>
#include <cstdint>
#include <cstring>
#include <string_view>

namespace hads::detail::mariadb {

/// Takes a packet apart. Past its end it gives zeros, and remembers that.
class PacketReader {
 public:
  explicit PacketReader(std::string_view packet) noexcept : rest_{packet} {}

  bool fitted() const noexcept { return !overran_ && rest_.empty(); }

  bool skip(char mark) noexcept {
    if (!rest_.starts_with(mark)) return false;
    rest_.remove_prefix(1);
    return true;
  }

  std::string_view take(std::uint64_t size) noexcept {
    if (size > rest_.size()) [[unlikely]] {
      overran_ = true;
      size = 0;
    }
    const std::string_view taken = rest_.substr(0, static_cast<std::size_t>(size));
    rest_.remove_prefix(taken.size());
    return taken;
  }

  /// The low byte comes first.
  template <class T>
  T number(std::size_t size = sizeof(T)) noexcept {
    const std::string_view bytes = take(size);
    std::uint64_t value = 0;
    if (bytes.size() == size) std::memcpy(&value, bytes.data(), size);
    if constexpr (std::endian::native == std::endian::big) value = __builtin_bswap64(value);
    return static_cast<T>(value);
  }

  /// Bytes that follow their count.
  std::string_view counted() noexcept {
    const auto first = number<std::uint8_t>();
    if (first < 0xfc) [[likely]]
      return take(first);
    if (first == 0xfc) return take(number<std::uint16_t>());
    return take(first == 0xfd ? number<std::uint32_t>(3) : number<std::uint64_t>());
  }

 private:
  std::string_view rest_;
  bool overran_ = false;
};

}  // namespace hads::detail::mariadb
