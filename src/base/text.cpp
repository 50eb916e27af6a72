#include "base/text.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <optional>

#include "base/utf8.hpp"

namespace hads::detail {
namespace {

/// False for control characters, and for those that break a line or reorder the text around them.
bool isHarmless(char32_t code) {
  const bool control = code < 0x20 || (code >= 0x7F && code < 0xA0);
  const bool reordersText =
      (code >= 0x2028 && code <= 0x202E) || (code >= 0x2066 && code <= 0x2069);
  return !control && !reordersText;
}

/// The length of the harmless character that starts `text`; 0 if there is none.
std::size_t harmlessLength(std::string_view text) {
  std::string_view rest = text;
  const std::optional<char32_t> code = takeCodePoint(rest);
  return code && isHarmless(*code) ? text.size() - rest.size() : 0;
}

}  // namespace

std::string printable(std::string_view text) {
  std::string out;
  while (!text.empty()) {
    const std::size_t length = harmlessLength(text);
    if (length > 0) {
      out += text.substr(0, length);
    } else if (text[0] == '\n') {
      out += "\\n";
    } else if (text[0] == '\t') {
      out += "\\t";
    } else {
      out += fmt::format("\\x{:02x}", static_cast<unsigned char>(text[0]));
    }
    text.remove_prefix(std::max<std::size_t>(length, 1));
  }
  return out;
}

std::string describe(Duration duration) {
  const double seconds = std::chrono::duration<double>{duration}.count();
  if (seconds >= 100) return fmt::format("{:.0f} s", seconds);
  if (seconds >= 0.9995) return fmt::format("{:.3g} s", seconds);
  if (seconds >= 0.0009995 || seconds == 0) return fmt::format("{:.3g} ms", seconds * 1e3);
  return fmt::format("{:.0f} us", seconds * 1e6);
}

std::string describe(const std::exception_ptr& error) {
  std::string text;
  for (std::exception_ptr next = error; next != nullptr;) {
    if (!text.empty()) text += "; ";
    try {
      std::rethrow_exception(next);
    } catch (const std::exception& caught) {
      text += caught.what();
      const auto* nested = dynamic_cast<const std::nested_exception*>(&caught);
      next = nested != nullptr ? nested->nested_ptr() : nullptr;
    } catch (...) {
      text += "an exception that is no std::exception";
      next = nullptr;
    }
  }
  return text;
}

}  // namespace hads::detail
