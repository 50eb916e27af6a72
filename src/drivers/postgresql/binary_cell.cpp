#include "drivers/postgresql/binary_cell.hpp"

#include <endian.h>
#include <fmt/format.h>

#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

#include "base/shortest_float.hpp"
#include "drivers/postgresql/type_ids.hpp"

namespace hads::detail::pg {
namespace {

constexpr std::chrono::days kLastCivilDay = Date{std::chrono::year::max() / 12 / 31} - kServerEpoch;

/// A signed number of two, four or eight bytes, the highest first.
template <class Signed>
Signed fromNetwork(std::string_view cell) noexcept {
  std::uint64_t bits = 0;
  if (cell.size() == sizeof(Signed)) std::memcpy(&bits, cell.data(), sizeof(Signed));
  return static_cast<Signed>(be64toh(bits) >> (64 - 8 * sizeof(Signed)));
}

/// For a day beyond `std::chrono::year`.
std::string spellFarDay(std::chrono::days sinceEpoch) {
  const std::chrono::year_month_day civil{kServerEpoch + sinceEpoch % kCalendarCycle};
  return fmt::format("{}-{:02}-{:02}", int{civil.year()} + 400 * (sinceEpoch / kCalendarCycle),
                     unsigned{civil.month()}, unsigned{civil.day()});
}

void addDate(std::int32_t count, ResultWriter& out) {
  const std::chrono::days sinceEpoch{count};
  if (count == std::numeric_limits<std::int32_t>::min()) {
    out.add(Value::date(Date::min()));
  } else if (count == std::numeric_limits<std::int32_t>::max()) {
    out.add(Value::date(Date::max()));
  } else if (sinceEpoch <= kLastCivilDay) {
    out.add(Value::date(kServerEpoch + sinceEpoch));
  } else {
    out.add(Value::text(spellFarDay(sinceEpoch)));
  }
}

bool isPlainText(Oid type) noexcept {
  return type == oid::kText || type == oid::kVarchar || type == oid::kBpchar || type == oid::kName;
}

}  // namespace

Value realCell(float number) noexcept { return realCell(withShortestDigits(number)); }

Value realCell(double number) noexcept {
  // Only the binary format shows the sign of a NaN.
  return Value::real(std::isnan(number) ? std::numeric_limits<double>::quiet_NaN() : number);
}

void addTimestamp(Time sinceEpoch, const char* zone, ResultWriter& out) {
  constexpr std::chrono::days kDay{1};
  if (sinceEpoch == Time::min() || sinceEpoch == Time::max()) {
    out.add(Value::timestamp(Timestamp{sinceEpoch}));
  } else if (sinceEpoch < kLastCivilDay + kDay) {
    out.add(Value::timestamp(kServerEpoch + sinceEpoch));
  } else {
    out.add(Value::text(fmt::format("{} {}{}", spellFarDay(sinceEpoch / kDay * kDay),
                                    toString(Value::time(sinceEpoch % kDay)), zone)));
  }
}

bool hasKnownBinaryForm(Oid type) noexcept {
  for (const Oid known :
       {oid::kBool, oid::kBytea, oid::kInt2, oid::kInt4, oid::kInt8, oid::kFloat4, oid::kFloat8,
        oid::kDate, oid::kTime, oid::kTimestamp, oid::kTimestampTz}) {
    if (type == known) return true;
  }
  return isPlainText(type);
}

void addBinaryCell(Oid type, std::string_view cell, ResultWriter& out) {
  switch (type) {
    case oid::kBool:
      out.add(Value::boolean(cell.starts_with('\1')));
      break;
    case oid::kInt2:
      out.add(Value::integer(fromNetwork<std::int16_t>(cell)));
      break;
    case oid::kInt4:
      out.add(Value::integer(fromNetwork<std::int32_t>(cell)));
      break;
    case oid::kInt8:
      out.add(Value::integer(fromNetwork<std::int64_t>(cell)));
      break;
    case oid::kFloat4:
      out.add(realCell(std::bit_cast<float>(fromNetwork<std::int32_t>(cell))));
      break;
    case oid::kFloat8:
      out.add(realCell(std::bit_cast<double>(fromNetwork<std::int64_t>(cell))));
      break;
    case oid::kDate:
      addDate(fromNetwork<std::int32_t>(cell), out);
      break;
    case oid::kTime:
      out.add(Value::time(Time{fromNetwork<std::int64_t>(cell)}));
      break;
    case oid::kTimestamp:
    case oid::kTimestampTz:
      addTimestamp(Time{fromNetwork<std::int64_t>(cell)}, type == oid::kTimestamp ? "" : "+00",
                   out);
      break;
    default:
      out.add(isPlainText(type) ? Value::text(cell) : Value::bytes(std::as_bytes(std::span{cell})));
  }
}

}  // namespace hads::detail::pg
