#include "cli/output.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <clocale>
#include <cstdio>
#include <cstdlib>
#include <cwchar>
#include <system_error>
#include <utility>

#include "base/text.hpp"
#include "base/utf8.hpp"
#include "hads/error.hpp"

namespace hads::cli {
namespace {

constexpr std::size_t kColumnGap = 2;
/// One long value should not push the other rows' columns off the screen.
constexpr std::size_t kWidestColumn = 80;

bool wantsColour(int stream) {
  const char* refusal = secure_getenv("NO_COLOR");
  const char* terminal = secure_getenv("TERM");
  return isatty(stream) != 0 && (refusal == nullptr || *refusal == '\0') &&
         (terminal == nullptr || std::string_view{terminal} != "dumb");
}

std::string coloured(std::string_view text, Style style) {
  constexpr std::array kCodes{0, 1, 2, 32, 33, 31};
  if (style == Style::plain) return std::string{text};
  return fmt::format("\x1b[{}m{}\x1b[0m", kCodes.at(static_cast<std::size_t>(style)), text);
}

/// The terminal cells that the text takes once it is escaped.
std::size_t displayWidth(std::string_view text) {
  static const locale_t utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
  const std::string shown = detail::printable(text);
  std::wstring wide;
  for (std::string_view rest = shown; const auto code = detail::takeCodePoint(rest);)
    wide += static_cast<wchar_t>(*code);
  const locale_t previous = uselocale(utf8);
  const int width = wcswidth(wide.c_str(), wide.size());
  uselocale(previous);
  return width < 0 ? shown.size() : static_cast<std::size_t>(width);
}

}  // namespace

void print(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0)
    throw Error{"cannot write the output: " + std::generic_category().message(errno)};
}

void complain(std::string_view label, Style style, std::string_view message) {
  const std::string start = coloured(label, wantsColour(STDERR_FILENO) ? style : Style::plain);
  std::fputs(fmt::format("{}: {}\n", start, paragraph(message)).c_str(), stderr);
}

bool outputIsTerminal() { return isatty(STDOUT_FILENO) != 0; }

std::string styled(std::string_view text, Style style) {
  static const bool colour = wantsColour(STDOUT_FILENO);
  return coloured(detail::printable(text), colour ? style : Style::plain);
}

std::string paragraph(std::string_view text) {
  std::string lines;
  while (true) {
    const std::size_t end = std::min(text.find('\n'), text.size());
    lines += detail::printable(text.substr(0, end));
    if (end + 1 >= text.size()) return lines;
    lines += "\n  ";
    text.remove_prefix(end + 1);
  }
}

std::string counted(std::uint64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

Table::Table(std::vector<Heading> headings) : headings_{std::move(headings)} {
  for (Heading& heading : headings_)
    heading.leastWidth = std::max(heading.leastWidth, displayWidth(heading.text));
}

void Table::add(std::vector<Cell> row) {
  for (std::size_t i = 0; i < row.size(); ++i) {
    std::size_t& width = headings_.at(i).leastWidth;
    width = std::max(width, std::min(displayWidth(row[i].text), kWidestColumn));
  }
  rows_.push_back(std::move(row));
}

std::string Table::headingLine() const {
  std::vector<Cell> cells;
  cells.reserve(headings_.size());
  for (const Heading& heading : headings_) cells.push_back({heading.text, Style::bold});
  return line(cells);
}

std::string Table::rowLines() const {
  std::string lines;
  for (const auto& row : rows_) lines += line(row);
  return lines;
}

std::size_t Table::width() const {
  std::size_t total = 0;
  for (const Heading& heading : headings_) total += heading.leastWidth + kColumnGap;
  return total - std::min(total, kColumnGap);
}

std::string Table::line(const std::vector<Cell>& row) const {
  std::string text;
  std::size_t owed = 0;  // Spaces are written only before text, so that no line ends in them.
  for (std::size_t i = 0; i < row.size(); ++i) {
    const Heading& heading = headings_[i];
    const std::size_t slack =
        heading.leastWidth - std::min(heading.leastWidth, displayWidth(row[i].text));
    if (heading.alignRight) owed += slack;
    if (!row[i].text.empty()) {
      text.append(std::exchange(owed, 0), ' ');
      text += styled(row[i].text, row[i].style);
    }
    owed += kColumnGap + (heading.alignRight ? 0 : slack);
  }
  return text + '\n';
}

}  // namespace hads::cli
