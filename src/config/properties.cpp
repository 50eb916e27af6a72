#include "config/properties.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdint>
#include <optional>

namespace hads::detail {
namespace {

constexpr std::string_view kPropertyBlanks = " \t\f";
constexpr std::string_view kEscapeLetters = "tnrf";
constexpr std::string_view kEscapedControls = "\t\n\r\f";
constexpr std::uint32_t kHighSurrogates = 0xD800;
constexpr std::uint32_t kLowSurrogates = 0xDC00;
constexpr std::uint32_t kSupplementary = 0x10000;

bool isPropertyBlank(char c) { return kPropertyBlanks.find(c) != std::string_view::npos; }
bool isSurrogate(std::uint32_t code, std::uint32_t half) { return (code & ~0x3FFU) == half; }

void skipBlanks(std::string_view& text) {
  text.remove_prefix(std::min(text.size(), text.find_first_not_of(kPropertyBlanks)));
}

void appendUtf8(std::string& out, std::uint32_t code) {
  constexpr std::array<std::uint32_t, 4> kLeads{0, 0xC0, 0xE0, 0xF0};
  const unsigned tail = unsigned{code >= 0x80} + unsigned{code >= 0x800} + unsigned{code > 0xFFFF};
  out += static_cast<char>(kLeads.at(tail) | (code >> (6 * tail)));
  for (unsigned i = tail; i-- > 0;) out += static_cast<char>(0x80 | ((code >> (6 * i)) & 0x3F));
}

std::optional<std::uint32_t> takeCodePoint(std::string_view& text) noexcept {
  constexpr std::array<std::uint32_t, 4> kSmallest{0, 0x80, 0x800, kSupplementary};
  std::uint32_t code = static_cast<unsigned char>(text.front());
  const unsigned tail = unsigned{code >= 0xC0} + unsigned{code >= 0xE0} + unsigned{code >= 0xF0};
  if ((code >= 0x80 && tail == 0) || code >= 0xF8 || text.size() <= tail) return std::nullopt;
  if (tail > 0) code &= 0x3FU >> tail;
  for (const char c : text.substr(1, tail)) {
    if ((c & 0xC0) != 0x80) return std::nullopt;
    code = (code << 6) | static_cast<std::uint32_t>(c & 0x3F);
  }
  if (code < kSmallest[tail] || code > 0x10FFFF) return std::nullopt;
  if (isSurrogate(code, kHighSurrogates) || isSurrogate(code, kLowSurrogates)) return std::nullopt;
  text.remove_prefix(tail + 1);
  return code;
}

std::uint32_t takeUtf16Unit(std::string_view& text, int line) {
  std::uint32_t unit = 0;
  if (text.size() < 4 ||
      std::from_chars(text.begin(), text.begin() + 4, unit, 16).ptr != text.begin() + 4)
    throw SyntaxError{line, R"(\u needs four hexadecimal digits; write a backslash as \\)"};
  text.remove_prefix(4);
  return unit;
}

std::uint32_t takeUnicodeEscape(std::string_view& text, int line) {
  const std::uint32_t unit = takeUtf16Unit(text, line);
  if (isSurrogate(unit, kHighSurrogates) && text.starts_with("\\u")) {
    text.remove_prefix(2);
    const std::uint32_t low = takeUtf16Unit(text, line);
    if (isSurrogate(low, kLowSurrogates))
      return kSupplementary + ((unit - kHighSurrogates) << 10) + (low - kLowSurrogates);
  }
  if (isSurrogate(unit, kHighSurrogates) || isSurrogate(unit, kLowSurrogates))
    throw SyntaxError{line, R"(a \u escape is half of a surrogate pair)"};
  return unit;
}

/// Moves one character or escape to `out`.
void takeCharacter(std::string_view& text, std::string& out, int line) {
  const bool escaped = text.front() == '\\' && text.size() > 1;
  const char c = text[escaped ? 1 : 0];
  text.remove_prefix(escaped ? 2 : 1);
  if (escaped && c == 'u') {
    appendUtf8(out, takeUnicodeEscape(text, line));
    return;
  }
  const auto letter = escaped ? kEscapeLetters.find(c) : std::string_view::npos;
  out += letter == std::string_view::npos ? c : kEscapedControls[letter];
}

Entry splitEntry(std::string_view text, int line) {
  const auto atSeparator = [&text] { return text.starts_with('=') || text.starts_with(':'); };
  Entry entry{.line = line};
  while (!text.empty() && !atSeparator() && !isPropertyBlank(text.front()))
    takeCharacter(text, entry.key, line);
  skipBlanks(text);
  if (atSeparator()) text.remove_prefix(1);
  skipBlanks(text);
  while (!text.empty()) {
    entry.looseBlanks = isPropertyBlank(text.front()) ? entry.looseBlanks + 1 : 0;
    takeCharacter(text, entry.value, line);
  }
  return entry;
}

std::string_view takeLine(std::string_view& text) {
  const auto* const end = std::ranges::find_if(text, [](char c) { return c == '\n' || c == '\r'; });
  const std::string_view line{text.begin(), end};
  text.remove_prefix(line.size());
  if (!text.empty()) text.remove_prefix(text.starts_with("\r\n") ? 2 : 1);
  return line;
}

bool isContinued(std::string_view line) {
  const std::size_t backslashes = line.size() - (line.find_last_not_of('\\') + 1);
  return backslashes % 2 == 1;
}

void appendEscaped(std::string& out, std::string_view text) {
  while (!text.empty()) {
    const std::optional<std::uint32_t> code = takeCodePoint(text);
    if (!code) throw ConfigError{"a key or value is not UTF-8"};
    if (*code >= kSupplementary) {
      const std::uint32_t offset = *code - kSupplementary;
      out += fmt::format("\\u{:04X}\\u{:04X}", kHighSurrogates + (offset >> 10),
                         kLowSurrogates + (offset & 0x3FF));
    } else if (*code < 0x20 || *code > 0x7E) {
      out += fmt::format("\\u{:04X}", *code);
    } else {
      const auto c = static_cast<char>(*code);
      // An opening brace would make the text look like JSON.
      if (std::string_view{" \\=:#!{"}.find(c) != std::string_view::npos) out += '\\';
      out += c;
    }
  }
}

}  // namespace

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

std::vector<Entry> parseProperties(std::string_view text) {
  text = plainText(text);
  std::vector<Entry> entries;
  std::string logical;
  int first = 0;
  for (int number = 1; !text.empty(); ++number) {
    std::string_view line = takeLine(text);
    skipBlanks(line);
    if (logical.empty()) {
      if (line.empty() || line.front() == '#' || line.front() == '!') continue;
      first = number;
    }
    logical += line;
    if (isContinued(line)) {
      logical.pop_back();
      if (!text.empty() || logical.empty()) continue;
    }
    if (entries.size() == kMaxEntries)
      throw SyntaxError{first, fmt::format("more than the limit of {} keys", kMaxEntries)};
    entries.push_back(splitEntry(logical, first));
    logical.clear();
  }
  return entries;
}

std::string writeProperties(const Properties& properties) {
  std::string out;
  for (const auto& [key, value] : properties) {
    appendEscaped(out, key);
    out += '=';
    appendEscaped(out, value);
    out += '\n';
  }
  return out;
}

bool isUtf8(std::string_view text) noexcept {
  while (!text.empty())
    if (!takeCodePoint(text)) return false;
  return true;
}

}  // namespace hads::detail
