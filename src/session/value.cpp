#include "hads/value.hpp"

#include <fmt/format.h>

#include <array>
#include <charconv>
#include <cmath>
#include <limits>

#include "base/ascii.hpp"
#include "hads/conversion.hpp"
#include "hads/error.hpp"
#include "session/interval_text.hpp"

namespace hads {
namespace {

using namespace std::chrono_literals;

/// Reads text from left to right.
class TextCursor {
 public:
  explicit TextCursor(std::string_view text) noexcept : rest_{text} {}

  bool atEnd() const noexcept { return rest_.empty(); }

  bool take(char c) noexcept {
    if (!rest_.starts_with(c)) return false;
    rest_.remove_prefix(1);
    return true;
  }

  /// Passes a sign. True for a minus.
  bool takeMinus() noexcept { return !take('+') && take('-'); }

  std::string_view digits(std::size_t most = std::string_view::npos) noexcept {
    std::size_t count = 0;
    while (count < rest_.size() && count < most && detail::ascii::isDigit(rest_[count])) ++count;
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return taken;
  }

  /// A number of `least` to `most` digits, nine at most; -1 if there is none.
  int number(std::size_t least, std::size_t most) noexcept {
    const std::string_view text = digits(most);
    int value = -1;
    if (text.size() >= least) std::from_chars(text.data(), text.data() + text.size(), value);
    return value;
  }

 private:
  std::string_view rest_;
};

/// `digits` times ten to the `exponent`, with no zero at either end of `digits`.
struct NormalDecimal {
  bool negative = false;
  std::string digits;
  std::int64_t exponent = 0;

  bool operator==(const NormalDecimal&) const = default;
};

std::optional<NormalDecimal> parseDecimal(std::string_view text) {
  TextCursor cursor{text};
  const bool negative = cursor.takeMinus();
  std::string digits{cursor.digits()};
  const std::string_view fraction = cursor.take('.') ? cursor.digits() : "";
  digits += fraction;
  std::int64_t exponent = -std::ssize(fraction);
  if (cursor.take('e') || cursor.take('E')) {
    const int sign = cursor.takeMinus() ? -1 : 1;
    const std::int64_t power = cursor.number(1, 9);
    if (power < 0) return std::nullopt;
    exponent += sign * power;
  }
  if (digits.empty() || !cursor.atEnd()) return std::nullopt;

  digits.erase(0, digits.find_first_not_of('0'));
  if (digits.empty()) return NormalDecimal{};
  for (; digits.back() == '0'; digits.pop_back()) ++exponent;
  return NormalDecimal{negative, std::move(digits), exponent};
}

template <class T>
std::optional<T> parseWhole(std::string_view text) noexcept {
  T value{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc{} || end != text.data() + text.size()) return std::nullopt;
  return value;
}

/// Also takes `12.00` and `1e3`.
template <class T>
std::optional<T> parseInteger(std::string_view text) {
  if (const auto plain = parseWhole<T>(text)) return plain;
  const auto number = parseDecimal(text);
  if (!number || number->exponent < 0 || number->exponent > 20) return std::nullopt;
  return parseWhole<T>((number->negative ? "-0" : "0") + number->digits +
                       std::string(static_cast<std::size_t>(number->exponent), '0'));
}

bool isSpelledOut(const Value& value) noexcept {
  return value.type() == Type::decimal || value.type() == Type::text;
}

/// The years that `std::chrono::year` holds.
constexpr Date kFirstDay{std::chrono::year::min() / 1 / 1};
constexpr Date kLastDay{std::chrono::year::max() / 12 / 31};

std::optional<Date> takeDate(TextCursor& cursor) noexcept {
  const int sign = cursor.take('-') ? -1 : 1;
  const int year = cursor.number(4, 5);
  const int month = cursor.take('-') ? cursor.number(2, 2) : -1;
  const int day = cursor.take('-') ? cursor.number(2, 2) : -1;
  if (year < 0 || year > int{std::chrono::year::max()} || month < 0 || day < 0) return std::nullopt;
  const auto date = std::chrono::year{sign * year} / month / day;
  return date.ok() ? std::optional{Date{date}} : std::nullopt;
}

/// `HH:MM`, `HH:MM:SS` or `HH:MM:SS.fff`. Digits beyond the microsecond are dropped.
std::optional<Time> takeClock(TextCursor& cursor) noexcept {
  const int hours = cursor.number(2, 9);
  const int minutes = cursor.take(':') ? cursor.number(2, 2) : -1;
  const int seconds = cursor.take(':') ? cursor.number(2, 2) : 0;
  if (hours < 0 || minutes < 0 || minutes > 59 || seconds < 0 || seconds > 59) return std::nullopt;
  Time time = hours * 1h + minutes * 1min + seconds * 1s;
  if (cursor.take('.')) {
    Time unit = 1s;
    for (const char digit : cursor.digits()) time += (digit - '0') * (unit /= 10);
  }
  return time;
}

/// Nothing, `Z`, `+HH`, `+HHMM` or `+HH:MM`.
std::optional<Time> takeZone(TextCursor& cursor) noexcept {
  if (cursor.atEnd() || cursor.take('Z')) return Time{};
  cursor.take(' ');
  const bool west = cursor.take('-');
  const int hours = west || cursor.take('+') ? cursor.number(2, 2) : -1;
  const int minutes = cursor.take(':') || !cursor.atEnd() ? cursor.number(2, 2) : 0;
  if (hours < 0 || hours > 23 || minutes < 0 || minutes > 59) return std::nullopt;
  return (west ? -1 : 1) * (hours * 1h + minutes * 1min);
}

std::optional<Timestamp> parseTimestamp(std::string_view text) noexcept {
  TextCursor cursor{text};
  const auto date = takeDate(cursor);
  if (!date) return std::nullopt;
  if (cursor.atEnd()) return Timestamp{*date};
  if (!cursor.take(' ') && !cursor.take('T')) return std::nullopt;
  const auto time = takeClock(cursor);
  const auto zone = takeZone(cursor);
  if (!time || *time > 24h || !zone || !cursor.atEnd()) return std::nullopt;
  return *date + *time - *zone;
}

std::string formatDate(Date date) {
  if (date < kFirstDay) return "-infinity";
  if (date > kLastDay) return "infinity";
  const std::chrono::year_month_day civil{date};
  const int year{civil.year()};
  return fmt::format("{}{:04}-{:02}-{:02}", year < 0 ? "-" : "", std::abs(year),
                     unsigned{civil.month()}, unsigned{civil.day()});
}

std::string formatTime(Time time) {
  const auto count = static_cast<std::uint64_t>(time.count());
  const std::uint64_t micros = time < Time{} ? 0 - count : count;
  const std::uint64_t seconds = micros / 1'000'000;
  std::string text =
      fmt::format("{}{:02}:{:02}:{:02}.{:06}", time < Time{} ? "-" : "", seconds / 3600,
                  seconds / 60 % 60, seconds % 60, micros % 1'000'000);
  text.erase(text.find_last_not_of('0') + 1);
  if (text.back() == '.') text.pop_back();
  return text;
}

std::string formatTimestamp(Timestamp time) {
  const Date date =
      std::chrono::floor<std::chrono::days>(std::max(time, Timestamp{kFirstDay} - 1s));
  if (date < kFirstDay || date > kLastDay) return formatDate(date);
  return formatDate(date) + ' ' + formatTime(time - date);
}

std::string formatBytes(std::string_view bytes) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string text = "\\x";
  for (const char byte : bytes) {
    text += kDigits[static_cast<unsigned char>(byte) / 16];
    text += kDigits[static_cast<unsigned char>(byte) % 16];
  }
  return text;
}

}  // namespace

Decimal::Decimal(std::string_view digits) : text_{digits} {
  if (!parseDecimal(digits)) throw ConversionError{"the text of a Decimal is not a number"};
}

bool Decimal::operator==(const Decimal& other) const {
  return parseDecimal(text_) == parseDecimal(other.text_);
}

std::string toString(const Value& value) {
  switch (value.type()) {
    case Type::null:
      return "NULL";
    case Type::boolean:
      return value.asBoolean() ? "true" : "false";
    case Type::integer:
      return std::to_string(value.asInteger());
    case Type::real:
      return fmt::to_string(value.asReal());
    case Type::bytes:
      return formatBytes(value.asText());
    case Type::date:
      return formatDate(value.asDate());
    case Type::time:
      return formatTime(value.asTime());
    case Type::timestamp:
      return formatTimestamp(value.asTimestamp());
    default:
      return std::string{value.asText()};
  }
}

std::string_view toString(Type type) noexcept {
  constexpr std::array kNames{"null", "boolean", "integer", "real", "decimal",
                              "text", "bytes",   "date",    "time", "timestamp"};
  return kNames[static_cast<std::size_t>(type)];
}

namespace detail {

std::optional<bool> readBoolean(const Value& value) {
  if (value.type() == Type::text) {
    if (ascii::sameIgnoringCase(value.asText(), "true")) return true;
    if (ascii::sameIgnoringCase(value.asText(), "false")) return false;
  }
  const std::int64_t number = readSigned(value).value_or(-1);
  return number == 0 || number == 1 ? std::optional{number == 1} : std::nullopt;
}

std::optional<std::int64_t> readSigned(const Value& value) {
  if (value.type() == Type::integer || value.type() == Type::boolean) return value.asInteger();
  if (isSpelledOut(value)) return parseInteger<std::int64_t>(value.asText());
  if (value.type() != Type::real) return std::nullopt;
  // Beyond 2^53 a double may be an integer that was rounded when it was stored.
  const double real = value.asReal();
  if (std::trunc(real) != real || std::abs(real) > 0x1p53) return std::nullopt;
  return static_cast<std::int64_t>(real);
}

std::optional<std::uint64_t> readUnsigned(const Value& value) {
  return isSpelledOut(value) ? parseInteger<std::uint64_t>(value.asText()) : std::nullopt;
}

std::optional<double> readDouble(const Value& value) {
  if (value.type() == Type::real) return value.asReal();
  if (value.type() == Type::integer) return static_cast<double>(value.asInteger());
  return isSpelledOut(value) ? parseWhole<double>(value.asText()) : std::nullopt;
}

std::optional<float> readFloat(const Value& value) {
  // The least double that rounds to an infinite float.
  constexpr double kOverflow = 0x1.ffffffp127;
  const auto real = readDouble(value);
  if (!real || (std::isfinite(*real) && std::abs(*real) >= kOverflow)) return std::nullopt;
  return static_cast<float>(*real);
}

std::optional<Decimal> readDecimal(const Value& value) {
  if (!isSpelledOut(value) && value.type() != Type::integer && value.type() != Type::real) {
    return std::nullopt;
  }
  const std::string text = toString(value);
  return parseDecimal(text) ? std::optional{Decimal{text}} : std::nullopt;
}

std::optional<Date> readDate(const Value& value) {
  const auto time = readTimestamp(value);
  if (!time || *time < kFirstDay || *time > kLastDay) return std::nullopt;
  const Date date = std::chrono::floor<std::chrono::days>(*time);
  return date == *time ? std::optional{date} : std::nullopt;
}

std::optional<Time> readTime(const Value& value) {
  if (value.type() == Type::time) return value.asTime();
  if (value.type() != Type::text) return std::nullopt;
  TextCursor cursor{value.asText()};
  const int sign = cursor.take('-') ? -1 : 1;
  const auto time = takeClock(cursor);
  return time && cursor.atEnd() ? std::optional{sign * *time} : parseInterval(value.asText());
}

std::optional<Timestamp> readTimestamp(const Value& value) {
  if (value.type() == Type::timestamp) return value.asTimestamp();
  if (value.type() == Type::text) return parseTimestamp(value.asText());
  if (value.type() != Type::date || value.asDate() < kFirstDay || value.asDate() > kLastDay) {
    return std::nullopt;
  }
  return Timestamp{value.asDate()};
}

void failToBind(const char* what) { throw ConversionError{fmt::format("cannot bind {}", what)}; }

Value keepIn(std::string& scratch, const Value& value) {
  if (!value.hasText()) return value;
  scratch = value.asText();
  return ValueAccess::withText(value.type(), ValueAccess::shapeOf(value), scratch);
}

}  // namespace detail
}  // namespace hads
