#include "sqltext/postgres_spelling.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <iterator>

#include "base/ascii.hpp"

namespace hads::detail::pg {
namespace {

constexpr Date kEarliestDay{std::chrono::year::min() / 1 / 1};
constexpr Date kLatestDay{std::chrono::year::max() / 12 / 31};

/// The day of a date or a timestamp; `Date::min()` and `Date::max()` stand for the infinities.
Date dayOf(const Value& value) noexcept {
  if (value.type() == Type::date) return value.asDate();
  if (value.asTimestamp() == Timestamp::min()) return Date::min();
  if (value.asTimestamp() == Timestamp::max()) return Date::max();
  const auto count = value.asTimestamp().time_since_epoch().count();
  constexpr auto kPerDay = Time{std::chrono::days{1}}.count();
  return Date{std::chrono::days{count / kPerDay - (count % kPerDay < 0 ? 1 : 0)}};
}

template <class Number>
void appendNumber(std::string& out, Number number) {
  std::array<char, 32> digits;
  out.append(digits.data(), std::to_chars(digits.begin(), digits.end(), number).ptr);
}

void appendMoment(std::string& out, const Value& value) {
  const Date day = dayOf(value);
  if (day == Date::min() || day == Date::max()) {
    out += day == Date::min() ? "-infinity" : "infinity";
    return;
  }
  const std::chrono::year_month_day civil{day};
  const int year{civil.year()};
  fmt::format_to(std::back_inserter(out), "{:04}-{:02}-{:02}", year > 0 ? year : 1 - year,
                 unsigned{civil.month()}, unsigned{civil.day()});
  if (value.type() == Type::timestamp) {
    out.append(" ").append(toString(Value::time(value.asTimestamp() - day))).append("+00");
  }
  if (year <= 0) out += " BC";
}

constexpr std::string_view kHexMark = "\\x";

bool isHexDigit(char c) noexcept { return ascii::isDigit(c) || (c >= 'a' && c <= 'f'); }
int hexValue(char digit) noexcept { return digit <= '9' ? digit - '0' : digit - 'a' + 10; }

/// Takes one byte off a text in the escape format: `a`, `\\` or `\377`.
std::optional<char> takeEscapedByte(std::string_view& text) noexcept {
  const char first = text.front();
  if (first != '\\' || text.starts_with("\\\\")) {
    text.remove_prefix(first == '\\' ? 2 : 1);
    return first;
  }
  if (text.size() < 4) return std::nullopt;
  unsigned char byte = 0;
  const auto [end, error] = std::from_chars(text.data() + 1, text.data() + 4, byte, 8);
  if (error != std::errc{} || end != text.data() + 4) return std::nullopt;
  text.remove_prefix(4);
  return static_cast<char>(byte);
}

}  // namespace

const char* whyNotBindable(const Value& value) noexcept {
  if (value.hasText()) {
    if (value.asText().size() >= std::size_t{1} << 30) return "a gigabyte or more in one value";
    const bool hasNul =
        value.type() != Type::bytes && value.asText().find('\0') != std::string::npos;
    return hasNul ? "a NUL character in text; bind it as bytes" : nullptr;
  }
  if (value.type() != Type::date && value.type() != Type::timestamp) return nullptr;
  const Date day = dayOf(value);
  const bool infinite = day == Date::min() || day == Date::max();
  return infinite || (day >= kEarliestDay && day <= kLatestDay) ? nullptr : "a year beyond 32767";
}

void appendSpelling(std::string& out, const Value& value) {
  switch (value.type()) {
    case Type::integer:
      appendNumber(out, value.asInteger());
      break;
    case Type::real:
      appendNumber(out, value.asReal());
      break;
    case Type::text:
    case Type::decimal:
      out += value.asText();
      break;
    case Type::date:
    case Type::timestamp:
      appendMoment(out, value);
      break;
    default:
      out += toString(value);
  }
}

std::optional<std::size_t> byteaSize(std::string_view text) noexcept {
  if (text.starts_with(kHexMark)) {
    text.remove_prefix(kHexMark.size());
    if (text.size() % 2 != 0 || !std::ranges::all_of(text, isHexDigit)) return std::nullopt;
    return text.size() / 2;
  }
  std::size_t size = 0;
  for (; !text.empty(); ++size) {
    if (!takeEscapedByte(text)) return std::nullopt;
  }
  return size;
}

void decodeBytea(std::string_view text, char* out) noexcept {
  if (text.starts_with(kHexMark)) {
    for (std::size_t at = kHexMark.size(); at < text.size(); at += 2) {
      *out++ = static_cast<char>(hexValue(text[at]) * 16 + hexValue(text[at + 1]));
    }
    return;
  }
  while (!text.empty()) *out++ = takeEscapedByte(text).value_or('\0');
}

}  // namespace hads::detail::pg
