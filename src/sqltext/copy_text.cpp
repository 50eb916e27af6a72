#include "sqltext/copy_text.hpp"

#include <algorithm>
#include <array>
#include <charconv>

namespace hads::detail {
namespace {

/// For each byte that cannot stand in a field as it is, the letter that follows the backslash.
constexpr std::array<char, 256> kCopyEscapes = [] {
  std::array<char, 256> letters{};
  letters['\0'] = '0';
  letters['\t'] = 't';
  letters['\n'] = 'n';
  letters['\r'] = 'r';
  letters['\\'] = '\\';
  return letters;
}();

/// The server writes no octal or hexadecimal escapes.
char byteOfCopyEscape(char letter) noexcept {
  constexpr std::string_view kLetters = "bfnrtv";
  constexpr std::string_view kBytes = "\b\f\n\r\t\v";
  const std::size_t index = kLetters.find(letter);
  return index != std::string_view::npos ? kBytes[index] : letter;
}

bool skipCopyPrefix(std::string_view& text, std::string_view prefix) noexcept {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

std::optional<CopyPlace> readCopyPlace(std::string_view text, std::string_view table) noexcept {
  if (!skipCopyPrefix(text, "COPY ") || !skipCopyPrefix(text, table) || !skipCopyPrefix(text, ","))
    return std::nullopt;
  text.remove_prefix(std::min(text.find_first_of("0123456789\n"), text.size()));
  std::uint64_t line = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), line);
  if (error != std::errc{} || line == 0) return std::nullopt;
  return CopyPlace{line - 1, {end, text.end()}};
}

}  // namespace

char* writeCopyField(std::string_view text, char* out) noexcept {
  for (const char c : text) {
    const char letter = kCopyEscapes[static_cast<unsigned char>(c)];
    if (letter == 0) [[likely]] {
      *out++ = c;
      continue;
    }
    if (c == '\0') return nullptr;
    *out++ = '\\';
    *out++ = letter;
  }
  return out;
}

std::optional<std::string_view> CopyLineReader::next() noexcept {
  char* const first = rest_.data();
  // The line's last byte ends its last field, whatever it is.
  const std::size_t last = rest_.size() - 1;
  const bool startsAsNull = last >= 2 && first[0] == '\\' && first[1] == 'N';
  std::size_t read = 0;
  std::size_t size = 0;
  while (read < last && first[read] != '\t') {
    const char c = first[read++];
    first[size++] = c == '\\' && read < last ? byteOfCopyEscape(first[read++]) : c;
  }
  rest_ = rest_.subspan(read + 1);
  if (startsAsNull && read == 2) return std::nullopt;
  return std::string_view{first, size};
}

std::optional<CopyPlace> findCopyPlace(std::string_view context, std::string_view table) noexcept {
  // The lines of a trigger or a function come before that of the COPY.
  for (;;) {
    if (const auto place = readCopyPlace(context, table)) return place;
    const std::size_t lineEnd = context.find('\n');
    if (lineEnd == std::string_view::npos) return std::nullopt;
    context.remove_prefix(lineEnd + 1);
  }
}

}  // namespace hads::detail
