#include "drivers/mariadb/bindings.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "hads/error.hpp"

namespace hads::detail::mariadb {
namespace {

enum_field_types fieldTypeOf(Type type) noexcept {
  switch (type) {
    case Type::boolean:
    case Type::integer:
      return MYSQL_TYPE_LONGLONG;
    case Type::real:
      return MYSQL_TYPE_DOUBLE;
    case Type::decimal:
      return MYSQL_TYPE_NEWDECIMAL;
    case Type::text:
      return MYSQL_TYPE_STRING;
    case Type::bytes:
      return MYSQL_TYPE_BLOB;
    case Type::date:
      return MYSQL_TYPE_DATE;
    case Type::time:
      return MYSQL_TYPE_TIME;
    case Type::timestamp:
      return MYSQL_TYPE_DATETIME;
    default:
      return MYSQL_TYPE_NULL;
  }
}

bool isTemporal(const Value& value) noexcept {
  return value.type() == Type::date || value.type() == Type::time ||
         value.type() == Type::timestamp;
}

/// Describes a value that the server would replace with another, at most with a warning. Else null.
const char* whyUnstorable(const Value& value) noexcept {
  using namespace std::chrono;
  const auto outside = [](Date date) {
    return date < Date{year{0} / 1 / 1} || date > Date{year{9999} / 12 / 31};
  };
  constexpr const char* kYears = "a date outside the years 0 to 9999";
  switch (value.type()) {
    case Type::real:
      return std::isfinite(value.asReal()) ? nullptr : "an infinity or a NaN";
    case Type::date:
      return outside(value.asDate()) ? kYears : nullptr;
    case Type::timestamp:
      return outside(floor<days>(value.asTimestamp())) ? kYears : nullptr;
    case Type::time:
      return value.asTime() > -839h && value.asTime() < 839h ? nullptr : "a time of 839 hours";
    default:
      return nullptr;
  }
}

MYSQL_TIME toMysqlTime(const Value& value) noexcept {
  using namespace std::chrono;
  MYSQL_TIME parts{};
  Time rest{};
  if (value.type() == Type::time) {
    parts.neg = value.asTime() < Time{} ? 1 : 0;
    parts.day = static_cast<unsigned>(abs(value.asTime()) / days{1});
    rest = abs(value.asTime()) % days{1};
  } else {
    const Timestamp moment = value.type() == Type::date ? value.asDate() : value.asTimestamp();
    const year_month_day date{floor<days>(moment)};
    parts.year = static_cast<unsigned>(int{date.year()});
    parts.month = unsigned{date.month()};
    parts.day = unsigned{date.day()};
    rest = moment - floor<days>(moment);
  }
  const hh_mm_ss clock{rest};
  parts.hour = static_cast<unsigned>(clock.hours().count());
  parts.minute = static_cast<unsigned>(clock.minutes().count());
  parts.second = static_cast<unsigned>(clock.seconds().count());
  parts.second_part = static_cast<unsigned long>(clock.subseconds().count());
  return parts;
}

}  // namespace

std::size_t requestSize(std::span<const Value> values) noexcept {
  constexpr std::size_t kEach = 16;
  std::size_t size = kEach;
  for (const Value& value : values) size += kEach + (value.hasText() ? value.asText().size() : 0);
  return size;
}

void Bindings::allocate(std::span<const Value> values, std::size_t width) {
  binds_.assign(width, MYSQL_BIND{});
  slots_.resize(values.size());
  lengths_.resize(values.size());
  // Slots point into it, so it must not move as it is filled.
  times_.clear();
  times_.reserve(static_cast<std::size_t>(std::ranges::count_if(values, isTemporal)));
}

void Bindings::shrink() noexcept {
  constexpr std::size_t kKeptValues = 256;
  if (slots_.capacity() > kKeptValues) *this = {};
}

bool Bindings::store(const Value& value, std::size_t place, std::size_t column) {
  if (const char* why = whyUnstorable(value)) [[unlikely]]
    throw ConversionError{fmt::format("parameter {}: the server cannot hold {}", column, why)};
  Slot& slot = slots_[place];
  if (value.hasText()) {
    slot.pointer = value.asText().empty() ? "" : value.asText().data();
    lengths_[place] = value.asText().size();
  } else if (isTemporal(value)) {
    slot.pointer = &times_.emplace_back(toMysqlTime(value));
  } else if (value.type() == Type::real) {
    slot.real = value.asReal();
  } else {
    slot.integer = value.asInteger();
  }
  return value.hasText() || isTemporal(value);
}

MYSQL_BIND* Bindings::forRow(std::span<const Value> values) {
  allocate(values, values.size());
  for (std::size_t column = 0; column < values.size(); ++column) {
    MYSQL_BIND& bind = binds_[column];
    const bool indirect = store(values[column], column, column);
    bind.buffer_type = fieldTypeOf(values[column].type());
    bind.buffer = indirect ? const_cast<void*>(slots_[column].pointer) : &slots_[column];
    if (values[column].hasText()) bind.length = &lengths_[column];
  }
  return binds_.data();
}

std::size_t Bindings::rowsAlike(std::span<const Value> values, std::size_t width,
                                std::size_t bytes) {
  std::vector<Type> types(width, Type::null);
  std::size_t rows = 0;
  for (std::size_t size = 0; !values.empty(); values = values.subspan(width), ++rows) {
    size += requestSize(values.first(width));
    if (size > bytes && rows > 0) break;
    for (std::size_t column = 0; column < width; ++column) {
      if (values[column].isNull()) continue;
      if (whyUnstorable(values[column]) != nullptr) return std::max<std::size_t>(rows, 1);
      if (types[column] != Type::null && types[column] != values[column].type()) return rows;
      types[column] = values[column].type();
    }
  }
  return rows;
}

MYSQL_BIND* Bindings::forRows(std::span<const Value> values, std::size_t width) {
  allocate(values, width);
  indicators_.resize(values.size());
  const std::size_t rows = values.size() / width;
  for (std::size_t column = 0; column < width; ++column) {
    const std::size_t first = column * rows;
    MYSQL_BIND& bind = binds_[column];
    bind.buffer_type = MYSQL_TYPE_STRING;
    bind.buffer = &slots_[first];
    bind.length = &lengths_[first];
    bind.u.indicator = &indicators_[first];
    for (std::size_t row = 0; row < rows; ++row) {
      const Value& value = values[row * width + column];
      store(value, first + row, column);
      indicators_[first + row] = value.isNull() ? STMT_INDICATOR_NULL : STMT_INDICATOR_NONE;
      if (!value.isNull()) bind.buffer_type = fieldTypeOf(value.type());
    }
  }
  return binds_.data();
}

}  // namespace hads::detail::mariadb
