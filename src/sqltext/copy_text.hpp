#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

// The text format of PostgreSQL's COPY, and what its errors say of a row. Pure.

namespace hads::detail {

/// Writes `text` as one field, which takes twice its size at most. Returns the field's end, or null
/// if the text has a NUL character.
char* writeCopyField(std::string_view text, char* out) noexcept;

/// Splits a line, as the server writes it, into its fields. It takes any bytes, and decodes them in
/// place.
class CopyLineReader {
 public:
  /// `line` includes its line feed.
  explicit CopyLineReader(std::span<char> line) noexcept : rest_{line} {}

  bool atEnd() const noexcept { return rest_.empty(); }
  /// Nothing for NULL. Requires `!atEnd()`.
  std::optional<std::string_view> next() noexcept;

 private:
  std::span<char> rest_;
};

struct CopyPlace {
  /// Counted from 0.
  std::uint64_t row = 0;
  /// What follows the line's number, such as `, column id: "x"`.
  std::string_view rest{};
};

/// Reads an error's context, such as `COPY users, line 3`. The word before the number may be in
/// any language.
std::optional<CopyPlace> findCopyPlace(std::string_view context, std::string_view table) noexcept;

}  // namespace hads::detail
