#include "base/utf8.hpp"

#include <utf8.h>

#include <iterator>

namespace hads::detail {
namespace {

constexpr std::size_t kLongestCharacter = 4;

}  // namespace

bool isUtf8(std::string_view text) noexcept { return utf8::is_valid(text.begin(), text.end()); }

std::optional<char32_t> takeCodePoint(std::string_view& text) noexcept {
  const std::string_view head = text.substr(0, kLongestCharacter);
  const char* next = head.begin();
  if (utf8::find_invalid(head.begin(), head.end()) == next) return std::nullopt;
  const char32_t code = utf8::unchecked::next(next);
  text = {next, text.end()};
  return code;
}

std::string_view truncateUtf8(std::string_view text, std::size_t limit) noexcept {
  for (std::size_t back = 1; limit < text.size() && back < kLongestCharacter && back <= limit;
       ++back) {
    std::string_view rest = text.substr(limit - back);
    if (takeCodePoint(rest) && text.size() - rest.size() > limit)
      return text.substr(0, limit - back);
  }
  return text.substr(0, limit);
}

std::optional<std::u16string> toUtf16(std::string_view text) {
  if (!isUtf8(text)) return std::nullopt;
  std::u16string units;
  utf8::utf8to16(text.begin(), text.end(), std::back_inserter(units));
  return units;
}

std::optional<std::string> fromUtf16(std::u16string_view text) try {
  std::string bytes;
  utf8::utf16to8(text.begin(), text.end(), std::back_inserter(bytes));
  return bytes;
} catch (const utf8::exception&) {
  return std::nullopt;
}

}  // namespace hads::detail
