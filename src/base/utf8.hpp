#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

// The only place that decodes or encodes Unicode. utfcpp does the work.

namespace hads::detail {

bool isUtf8(std::string_view text) noexcept;

/// Removes the first character from the text. If the text does not start with valid UTF-8, it
/// stays as it is and nothing is returned.
std::optional<char32_t> takeCodePoint(std::string_view& text) noexcept;

/// The first `limit` bytes, without a last character that the limit would cut in two.
std::string_view truncateUtf8(std::string_view text, std::size_t limit) noexcept;

/// Nothing if the text is not valid UTF-8.
std::optional<std::u16string> toUtf16(std::string_view text);
/// Nothing if the text has half of a surrogate pair.
std::optional<std::string> fromUtf16(std::u16string_view text);

}  // namespace hads::detail
