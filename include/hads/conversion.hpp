#pragma once

#include <chrono>
#include <concepts>
#include <cstdint>
#include <functional>
#include <limits>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "hads/export.hpp"
#include "hads/value.hpp"

namespace hads {

/// Specialise it to bind and read a type of your own. `Stored` is any type that hads knows.
/// `fromSql` may return a `std::optional`, which is empty for a value that does not fit.
///
///     template <> struct hads::Converter<Isbn> {
///       using Stored = std::string;
///       static Stored toSql(const Isbn& isbn);
///       static Isbn fromSql(const Stored& text);
///     };
template <class T>
struct Converter {};

class List;

namespace detail {

template <class T, class... Others>
concept OneOf = (std::same_as<T, Others> || ...);

/// The optional headers specialise this, which leaves `Converter` free for the application.
template <class T>
struct DefaultConverter {};
template <class T>
using ConverterOf = std::conditional_t<requires { typename Converter<T>::Stored; }, Converter<T>,
                                       DefaultConverter<T>>;

template <class T>
concept Custom = requires { typename ConverterOf<T>::Stored; };
template <class T>
concept Integer = std::integral<T> && !OneOf<T, bool, char, wchar_t, char8_t, char16_t, char32_t>;
template <class T>
concept Optional = std::same_as<T, std::optional<typename T::value_type>>;
template <class T>
concept TimeSpan = std::same_as<T, std::chrono::duration<typename T::rep, typename T::period>>;
template <class T>
concept Instant = std::same_as<T, std::chrono::sys_time<typename T::duration>>;
template <class T>
concept View = OneOf<T, std::string_view, std::span<const std::byte>, Value>;
template <class T>
concept Array = std::same_as<T, std::vector<typename T::value_type, typename T::allocator_type>> &&
                !OneOf<typename T::value_type, Value, std::byte, unsigned char>;
template <class T>
concept TupleLike = requires { std::tuple_size<T>::value; };
/// A container such as Boost's uuid may be an aggregate too, but has no members to take apart.
template <class T>
concept PlainAggregate = std::is_aggregate_v<T> && !requires { typename T::iterator; };
/// A type that stands for a whole row rather than one column.
template <class T>
concept Record = !Custom<T> && (TupleLike<T> || PlainAggregate<T>);
template <class T>
concept TextLike = std::convertible_to<const T&, std::string_view>;
/// The first test keeps out the types that claim to convert to anything, such as nlohmann's json.
template <class T>
concept BytesLike = requires(const T& from) { std::span{from}; } &&
                    (std::convertible_to<const T&, std::span<const std::byte>> ||
                     std::convertible_to<const T&, std::span<const unsigned char>>);

/// Whether a `T` read from a cell would point into its result.
template <class T>
constexpr bool isView() {
  if constexpr (Optional<T>) {
    return isView<typename T::value_type>();
  } else {
    return View<T>;
  }
}

// Each gives nothing unless the value has that meaning and fits.
HADS_API std::optional<bool> readBoolean(const Value& value);
HADS_API std::optional<std::int64_t> readSigned(const Value& value);
HADS_API std::optional<std::uint64_t> readUnsigned(const Value& value);
HADS_API std::optional<double> readDouble(const Value& value);
HADS_API std::optional<float> readFloat(const Value& value);
HADS_API std::optional<Decimal> readDecimal(const Value& value);
HADS_API std::optional<Date> readDate(const Value& value);
HADS_API std::optional<Time> readTime(const Value& value);
HADS_API std::optional<Timestamp> readTimestamp(const Value& value);

/// Throws `ConversionError`.
[[noreturn]] HADS_API void failToBind(const char* what);

template <class To, class From>
constexpr bool spanFits(From span) {
  using Wide = std::chrono::duration<long double, typename To::period>;
  return Wide{span} >= Wide{To::min()} && Wide{span} <= Wide{To::max()};
}

template <TimeSpan T>
std::optional<T> exactSpan(Time span) {
  if constexpr (std::same_as<T, Time>) return span;
  if (!spanFits<T>(span)) return std::nullopt;
  const T cast = std::chrono::duration_cast<T>(span);
  if (std::integral<typename T::rep> && cast != span) return std::nullopt;
  return cast;
}

template <TimeSpan T>
Time toMicroseconds(T span) {
  if (!spanFits<Time>(span)) failToBind("a time that is out of range");
  return std::chrono::floor<Time>(span);
}

template <Integer T>
std::optional<T> readInteger(const Value& value) {
  const auto narrow = [](auto wide) {
    return std::in_range<T>(wide) ? std::optional{static_cast<T>(wide)} : std::nullopt;
  };
  if (value.type() == Type::integer) [[likely]]
    return narrow(value.asInteger());
  if (const auto wide = readSigned(value)) return narrow(*wide);
  if (const auto wide = readUnsigned(value)) return narrow(*wide);
  return std::nullopt;
}

template <class T>
std::optional<T> readChrono(const Value& value) {
  if constexpr (OneOf<T, Date, std::chrono::year_month_day>) {
    if (const auto date = readDate(value)) return T{*date};
  } else if constexpr (TimeSpan<T>) {
    if (const auto time = readTime(value)) return exactSpan<T>(*time);
  } else if (const auto time = readTimestamp(value)) {
    if (const auto span = exactSpan<typename T::duration>(time->time_since_epoch()))
      return T{*span};
  }
  return std::nullopt;
}

template <class T>
std::optional<T> readCharacters(const Value& value) {
  if constexpr (std::same_as<T, std::string>) {
    if (!value.hasText() && !value.isNull()) return toString(value);
  }
  if (!value.hasText()) return std::nullopt;
  const std::string_view text = value.asText();
  const auto* first = reinterpret_cast<const typename T::value_type*>(text.data());
  if constexpr (OneOf<T, std::string, std::string_view>) {
    return std::optional<T>{std::in_place, first, text.size()};
  } else {
    return std::optional<T>{std::in_place, first, first + text.size()};
  }
}

/// The type to read an array's element as, where its text alone would not convert to a `T`.
template <class T>
constexpr Type elementTypeFor() {
  if constexpr (Custom<T>) {
    return elementTypeFor<typename ConverterOf<T>::Stored>();
  } else if constexpr (Optional<T>) {
    return elementTypeFor<typename T::value_type>();
  } else if constexpr (Instant<T> || std::same_as<T, std::chrono::year_month_day>) {
    return Type::timestamp;
  } else if constexpr (OneOf<T, Bytes, std::vector<unsigned char>>) {
    return Type::bytes;
  } else if constexpr (std::same_as<T, bool>) {
    return Type::boolean;
  } else {
    static_assert(!Array<T>, "hads has only arrays of one dimension");
    return std::same_as<T, float> ? Type::real : Type::text;
  }
}

/// Gives each element to `take`, for the length of that call. False if `take` refuses one, or the
/// value is no array of one dimension.
HADS_API bool readElements(const Value& array, Type type,
                           const std::function<bool(const Value&)>& take);

/// Nothing if the value does not fit a `T`.
template <class T>
std::optional<T> fromValue(const Value& value);

template <Array T>
std::optional<T> readArray(const Value& value) {
  using Element = typename T::value_type;
  static_assert(!isView<Element>(), "a view cannot point into an array: read an owning type");
  T all;
  const auto take = [&all](const Value& element) {
    std::optional<Element> read = fromValue<Element>(element);
    if (!read) return false;
    all.push_back(*std::move(read));
    return true;
  };
  if (!readElements(value, elementTypeFor<Element>(), take)) return std::nullopt;
  return all;
}

template <class T>
std::optional<T> fromValue(const Value& value) {
  if constexpr (Custom<T>) {
    auto stored = fromValue<typename ConverterOf<T>::Stored>(value);
    if (!stored) return std::nullopt;
    return ConverterOf<T>::fromSql(*std::move(stored));
  } else if constexpr (Optional<T>) {
    if (value.isNull()) return std::optional<T>{std::in_place};
    auto present = fromValue<typename T::value_type>(value);
    if (!present) return std::nullopt;
    return std::optional<T>{std::in_place, std::move(present)};
  } else if constexpr (std::same_as<T, Value>) {
    return value;
  } else if constexpr (std::same_as<T, bool>) {
    return readBoolean(value);
  } else if constexpr (Integer<T>) {
    return readInteger<T>(value);
  } else if constexpr (std::same_as<T, double>) {
    return value.type() == Type::real ? value.asReal() : readDouble(value);
  } else if constexpr (std::same_as<T, float>) {
    return readFloat(value);
  } else if constexpr (std::same_as<T, Decimal>) {
    return readDecimal(value);
  } else if constexpr (TimeSpan<T> || Instant<T> || std::same_as<T, std::chrono::year_month_day>) {
    return readChrono<T>(value);
  } else if constexpr (Array<T>) {
    return readArray<T>(value);
  } else if constexpr (View<T> || OneOf<T, std::string, Bytes, std::vector<unsigned char>>) {
    return readCharacters<T>(value);
  } else {
    static_assert(!std::is_enum_v<T>,
                  "hads cannot read this enum: derive its hads::Converter from hads::EnumAsText "
                  "or hads::EnumAsNumber");
    static_assert(std::is_enum_v<T>,
                  "hads cannot read this type: specialise hads::Converter for it, or include "
                  "<hads/nlohmann_json.hpp> or <hads/boost_uuid.hpp>");
    return std::nullopt;
  }
}

/// `value` with its text moved into `scratch`.
HADS_API Value keepIn(std::string& scratch, const Value& value);

template <class T>
Value chronoToValue(const T& from) {
  if constexpr (std::same_as<T, std::chrono::year_month_day>) {
    if (!from.ok()) failToBind("a date that is not in the calendar");
    return Value::date(from);
  } else if constexpr (std::same_as<T, Date>) {
    return Value::date(from);
  } else if constexpr (TimeSpan<T>) {
    return Value::time(toMicroseconds(from));
  } else {
    return Value::timestamp(Timestamp{toMicroseconds(from.time_since_epoch())});
  }
}

/// Adds an element to a literal that so far has no closing brace. Throws `ConversionError`.
HADS_API void appendElement(std::string& literal, const Value& element);

/// The result points into `from` or `scratch`, so by default it lasts for the full expression.
template <class T>
Value toValue(const T& from, std::string&& scratch = {}) {
  if constexpr (Custom<T>) {
    using Stored = typename ConverterOf<T>::Stored;
    return keepIn(scratch, toValue<Stored>(ConverterOf<T>::toSql(from)));
  } else if constexpr (Optional<T>) {
    return from ? toValue(*from, std::move(scratch)) : Value{};
  } else if constexpr (OneOf<T, std::nullopt_t, std::nullptr_t>) {
    return {};
  } else if constexpr (std::same_as<T, Value>) {
    return from;
  } else if constexpr (std::same_as<T, bool>) {
    return Value::boolean(from);
  } else if constexpr (Integer<T>) {
    if (std::in_range<std::int64_t>(from)) return Value::integer(static_cast<std::int64_t>(from));
    return keepIn(scratch, Value::decimal(std::to_string(from)));
  } else if constexpr (OneOf<T, float, double>) {
    return Value::real(from);
  } else if constexpr (std::same_as<T, Decimal>) {
    return Value::decimal(from.text());
  } else if constexpr (TimeSpan<T> || Instant<T> || std::same_as<T, std::chrono::year_month_day>) {
    return chronoToValue(from);
  } else if constexpr (Array<T>) {
    scratch = "{";
    for (const auto& element : from)
      appendElement(scratch, toValue<typename T::value_type>(element));
    return ValueAccess::withText(Type::text, Shape::array, scratch += '}');
  } else if constexpr (std::same_as<T, List>) {
    return from.packed();
  } else if constexpr (OneOf<T, const char*, char*>) {
    return from == nullptr ? Value{} : Value::text(from);
  } else if constexpr (TextLike<T>) {
    return Value::text(from);
  } else if constexpr (BytesLike<T>) {
    return Value::bytes(std::as_bytes(std::span{from}));
  } else {
    constexpr bool kIsRecord = Record<T>;
    static_assert(!kIsRecord,
                  "hads cannot bind this struct or tuple as one value: pass it as the only "
                  "argument, or specialise hads::Converter for it");
    static_assert(!std::is_enum_v<T>,
                  "hads cannot bind this enum: derive its hads::Converter from hads::EnumAsText "
                  "or hads::EnumAsNumber");
    static_assert(kIsRecord || std::is_enum_v<T>,
                  "hads cannot bind this type: specialise hads::Converter for it, or include "
                  "<hads/nlohmann_json.hpp> or <hads/boost_uuid.hpp>");
    return {};
  }
}

}  // namespace detail
}  // namespace hads
