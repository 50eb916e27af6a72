#include "config/properties.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <optional>
#include <utility>

#include "base/utf8.hpp"

namespace hads::detail {
namespace {

constexpr std::string_view kPropertyBlanks = " \t\f";
constexpr std::string_view kEscapeLetters = "tnrf";
constexpr std::string_view kEscapedControls = "\t\n\r\f";

bool isPropertyBlank(char c) { return kPropertyBlanks.find(c) != std::string_view::npos; }

void skipBlanks(std::string_view& text) {
  text.remove_prefix(std::min(text.size(), text.find_first_not_of(kPropertyBlanks)));
}

char16_t takeUtf16Unit(std::string_view& text, int line) {
  std::uint16_t unit = 0;
  if (text.size() < 4 ||
      std::from_chars(text.begin(), text.begin() + 4, unit, 16).ptr != text.begin() + 4)
    throw SyntaxError{line, R"(\u needs four hexadecimal digits; write a backslash as \\)"};
  text.remove_prefix(4);
  return unit;
}

/// Takes all the escapes in a row, because one character may need two of them.
std::string takeUnicodeEscapes(std::string_view& text, int line) {
  std::u16string units;
  while (text.starts_with("\\u")) {
    text.remove_prefix(2);
    units += takeUtf16Unit(text, line);
  }
  std::optional<std::string> characters = fromUtf16(units);
  if (!characters) throw SyntaxError{line, R"(a \u escape is half of a surrogate pair)"};
  return std::move(*characters);
}

/// Moves one character or escape to `out`.
void takeCharacter(std::string_view& text, std::string& out, int line) {
  if (text.starts_with("\\u")) {
    out += takeUnicodeEscapes(text, line);
    return;
  }
  const bool escaped = text.front() == '\\' && text.size() > 1;
  const char c = text[escaped ? 1 : 0];
  text.remove_prefix(escaped ? 2 : 1);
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
  const std::optional<std::u16string> units = toUtf16(text);
  if (!units) throw ConfigError{"a key or value is not UTF-8"};
  for (const char16_t unit : *units) {
    if (unit < 0x20 || unit > 0x7E) {
      out += fmt::format("\\u{:04X}", unsigned{unit});
    } else {
      const auto c = static_cast<char>(unit);
      // An opening brace would make the text look like JSON.
      if (std::string_view{" \\=:#!{"}.find(c) != std::string_view::npos) out += '\\';
      out += c;
    }
  }
}

}  // namespace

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

}  // namespace hads::detail
