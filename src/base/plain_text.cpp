#include "base/plain_text.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace hads::detail {

SyntaxError::SyntaxError(int line, const std::string& cause)
    : ConfigError{fmt::format("line {}: {}", line, cause)}, line_{line}, cause_{cause} {}

std::string_view plainText(std::string_view bytes) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  if (bytes.starts_with("\xFF\xFE") || bytes.starts_with("\xFE\xFF"))
    throw SyntaxError{1, "the text is UTF-16; save it as UTF-8"};
  if (const auto nul = bytes.find('\0'); nul != std::string_view::npos) {
    const std::string_view before = bytes.substr(0, nul);
    throw SyntaxError{1 + static_cast<int>(std::count(before.begin(), before.end(), '\n')),
                      "a NUL byte: this is UTF-16 or binary data, and must be UTF-8 text"};
  }
  if (bytes.starts_with(kByteOrderMark)) bytes.remove_prefix(kByteOrderMark.size());
  return bytes;
}

}  // namespace hads::detail
