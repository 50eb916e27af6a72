#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>

#include "hads/conversion.hpp"
#include "hads/detail/record.hpp"

// Converters for enums. Binding or reading a value that is not listed throws `ConversionError`.

namespace hads {

/// For `EnumAsText`: an enumerator that the database spells in another way.
template <class Enum, std::size_t Size>
struct EnumName {
  // NOLINTNEXTLINE(modernize-avoid-c-arrays): the size is that of a string literal.
  constexpr EnumName(Enum enumerator, const char (&name)[Size]) : value{enumerator} {
    for (std::size_t i = 0; i < text.size(); ++i) text[i] = name[i];
  }

  Enum value;
  std::array<char, Size - 1> text{};
};

namespace detail {

template <class Enum, class Stored>
struct EnumEntry {
  Enum value;
  Stored stored;
};

template <auto Enumerator>
inline constexpr auto kEnumeratorName = nameAt<Enumerator>();

template <auto Given>
constexpr auto textEntry() {
  if constexpr (std::is_enum_v<decltype(Given)>) {
    constexpr std::string_view kName{kEnumeratorName<Given>.data(), kEnumeratorName<Given>.size()};
    return EnumEntry<decltype(Given), std::string_view>{Given, kName};
  } else {
    return EnumEntry<decltype(Given.value), std::string_view>{
        Given.value, {Given.text.data(), Given.text.size()}};
  }
}

/// Compilers spell a value that has no enumerator as a cast, such as `(Colour)7`.
template <auto Given>
inline constexpr bool kHasName = !std::is_enum_v<decltype(Given)> ||
                                 textEntry<Given>().stored.find(')') == std::string_view::npos;

template <class Entries, class Enum>
auto storedFor(const Entries& entries, Enum value) {
  for (const auto& entry : entries) {
    if (entry.value == value) return entry.stored;
  }
  failToBind("an enum's value that its converter does not list");
}

template <class Enum, class Entries, class Stored>
std::optional<Enum> enumeratorFor(const Entries& entries, const Stored& stored) {
  for (const auto& entry : entries) {
    if (entry.stored == stored) return entry.value;
  }
  return std::nullopt;
}

}  // namespace detail

/// Stores each enumerator as its name, or as the text of its `EnumName`.
///
///     template <> struct hads::Converter<Size> : hads::EnumAsText<Size::small, Size::large> {};
template <auto First, auto... Others>
class EnumAsText {
  static_assert((detail::kHasName<First> && ... && detail::kHasName<Others>),
                "a value of this enum has no name: give it one with hads::EnumName");
  static constexpr std::array kEntries{detail::textEntry<First>(), detail::textEntry<Others>()...};
  using Enum = decltype(detail::textEntry<First>().value);

 public:
  using Stored = std::string;
  static Stored toSql(Enum value) { return Stored{detail::storedFor(kEntries, value)}; }
  static std::optional<Enum> fromSql(const Stored& name) {
    return detail::enumeratorFor<Enum>(kEntries, name);
  }
};

/// Stores each enumerator as its number.
///
///     template <> struct hads::Converter<Size> : hads::EnumAsNumber<Size::small, Size::large> {};
template <auto First, decltype(First)... Others>
class EnumAsNumber {
  using Enum = decltype(First);

 public:
  using Stored = std::conditional_t<std::is_signed_v<std::underlying_type_t<Enum>>, std::int64_t,
                                    std::uint64_t>;
  static Stored toSql(Enum value) { return detail::storedFor(kEntries, value); }
  static std::optional<Enum> fromSql(Stored number) {
    return detail::enumeratorFor<Enum>(kEntries, number);
  }

 private:
  using Entry = detail::EnumEntry<Enum, Stored>;
  static constexpr std::array kEntries{Entry{First, static_cast<Stored>(First)},
                                       Entry{Others, static_cast<Stored>(Others)}...};
};

}  // namespace hads
