#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "hads/value.hpp"

namespace hads::detail::pg {

/// Spells rows in COPY's text format. It keeps its memory from one part to the next.
class CopyEncoder {
 public:
  /// Throws `ConversionError` for a value that PostgreSQL cannot be given. Requires a value.
  void add(std::span<const Value> row);

  std::string_view text() const noexcept { return {buffer_.data(), size_}; }
  void clear() noexcept { size_ = 0; }

 private:
  /// Where the next field goes, with room for that many bytes and a separator.
  char* room(std::size_t bytes);
  /// Returns the field's end, or null if the value is not bindable.
  char* write(const Value& value);
  char* writeRare(const Value& value);

  std::string buffer_;
  std::size_t size_ = 0;
  std::uint64_t rows_ = 0;
};

}  // namespace hads::detail::pg
