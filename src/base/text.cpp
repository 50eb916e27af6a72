#include "base/text.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace hads::detail {
namespace {

/// The length of the harmless UTF-8 character that starts `text`; 0 if there is none.
std::size_t harmlessLength(std::string_view text) {
  const auto byte = [&](std::size_t i) { return static_cast<unsigned char>(text[i]); };
  const unsigned lead = byte(0);
  if (lead < 0x80) return lead >= 0x20 && lead != 0x7F ? 1 : 0;
  if (lead < 0xC2 || lead > 0xF4) return 0;

  const std::size_t length = 2 + std::size_t{lead >= 0xE0} + std::size_t{lead >= 0xF0};
  if (text.size() < length) return 0;
  unsigned code = lead & (0x7FU >> length);
  for (std::size_t i = 1; i < length; ++i) {
    if ((byte(i) & 0xC0U) != 0x80) return 0;
    code = (code << 6U) | (byte(i) & 0x3FU);
  }
  const bool overlong = (length == 3 && code < 0x800) || (length == 4 && code < 0x10000);
  const bool invalid = overlong || code > 0x10FFFF || (code >= 0xD800 && code <= 0xDFFF);
  const bool reordersText =
      (code >= 0x2028 && code <= 0x202E) || (code >= 0x2066 && code <= 0x2069);
  return invalid || code < 0xA0 || reordersText ? 0 : length;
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
