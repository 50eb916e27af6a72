#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>

#include "hads/conversion.hpp"
#include "hads/export.hpp"

// The members of an application's struct, and their names.

namespace hads::detail {

inline constexpr std::size_t kMostMembers = 64;

struct AnyField {
  template <class T>
  operator T() const;
};

/// The most initialisers that an aggregate takes, or one more than `kMostMembers`. It may also
/// refuse too few, if a member has no default.
template <class T, class... Fields>
constexpr std::size_t countFields() {
  constexpr bool kTakesThese = requires { T{Fields{}...}; };
  constexpr bool kTakesMore = requires { T{Fields{}..., AnyField{}}; };
  if constexpr ((kTakesThese && !kTakesMore) || sizeof...(Fields) > kMostMembers) {
    return sizeof...(Fields);
  } else {
    return countFields<T, Fields..., AnyField>();
  }
}

/// A function of its own, so that a struct gives one error however often it is taken apart.
template <class T, std::size_t Count>
constexpr void checkMemberCount() noexcept {
  static_assert(Count >= 1 && Count <= kMostMembers, "a struct needs 1 to 64 members: use a tuple");
}

template <class T, class Visit>
  requires TupleLike<std::remove_const_t<T>>
constexpr decltype(auto) withFields(T& record, Visit visit) {
  return std::apply(visit, record);
}

// A structured binding needs a name for each member, so each number of members is a case.
// clang-format off
#define HADS_CASE(count, ...) \
  if constexpr (kCount == (count)) { auto& [__VA_ARGS__] = record; return visit(__VA_ARGS__); }
#define HADS_EIGHT(x) x##1, x##2, x##3, x##4, x##5, x##6, x##7, x##8
#define HADS_EIGHT_CASES(before, x, ...) \
  HADS_CASE((before) + 1, __VA_ARGS__) \
  HADS_CASE((before) + 2, __VA_ARGS__, x##1) \
  HADS_CASE((before) + 3, __VA_ARGS__, x##1, x##2) \
  HADS_CASE((before) + 4, __VA_ARGS__, x##1, x##2, x##3) \
  HADS_CASE((before) + 5, __VA_ARGS__, x##1, x##2, x##3, x##4) \
  HADS_CASE((before) + 6, __VA_ARGS__, x##1, x##2, x##3, x##4, x##5) \
  HADS_CASE((before) + 7, __VA_ARGS__, x##1, x##2, x##3, x##4, x##5, x##6) \
  HADS_CASE((before) + 8, __VA_ARGS__, x##1, x##2, x##3, x##4, x##5, x##6, x##7)
// clang-format on

/// Calls `visit` with the members of a plain struct.
template <class T, class Visit>
constexpr decltype(auto) withFields(T& record, Visit visit) {
  constexpr std::size_t kCount = countFields<std::remove_const_t<T>>();
  HADS_EIGHT_CASES(0, a, first)
  HADS_EIGHT_CASES(8, b, first, HADS_EIGHT(a))
  HADS_EIGHT_CASES(16, c, first, HADS_EIGHT(a), HADS_EIGHT(b))
  HADS_EIGHT_CASES(24, d, first, HADS_EIGHT(a), HADS_EIGHT(b), HADS_EIGHT(c))
  HADS_EIGHT_CASES(32, e, first, HADS_EIGHT(a), HADS_EIGHT(b), HADS_EIGHT(c), HADS_EIGHT(d))
  HADS_EIGHT_CASES(40, f, first, HADS_EIGHT(a), HADS_EIGHT(b), HADS_EIGHT(c), HADS_EIGHT(d),
                   HADS_EIGHT(e))
  HADS_EIGHT_CASES(48, g, first, HADS_EIGHT(a), HADS_EIGHT(b), HADS_EIGHT(c), HADS_EIGHT(d),
                   HADS_EIGHT(e), HADS_EIGHT(f))
  HADS_EIGHT_CASES(56, h, first, HADS_EIGHT(a), HADS_EIGHT(b), HADS_EIGHT(c), HADS_EIGHT(d),
                   HADS_EIGHT(e), HADS_EIGHT(f), HADS_EIGHT(g))
  if constexpr (kCount == 0 || kCount > kMostMembers) {
    checkMemberCount<std::remove_const_t<T>, kCount>();
    return visit();
  }
}

#undef HADS_EIGHT_CASES
#undef HADS_EIGHT
#undef HADS_CASE

/// References to the members of a `Record`.
template <class T>
constexpr auto fieldsOf(T& record) {
  return withFields(record, [](auto&... fields) { return std::tie(fields...); });
}

/// A `Record` whose members have names.
template <class T>
concept Struct = Record<T> && !TupleLike<T>;

/// Gives the members of a `T` addresses that are constants, without building one.
template <class T>
union Unbuilt {
  constexpr Unbuilt() noexcept : nothing{} {}
  // NOLINTNEXTLINE(modernize-use-equals-default): that would be deleted.
  ~Unbuilt() {}

  char nothing;
  T value;
};
template <class T>
inline Unbuilt<T> unbuilt;

/// Before clang 18, a template's argument could point to a member only from inside a struct.
template <class Member>
struct Address {
  const Member* member;
};

template <class T, std::size_t Index>
constexpr auto addressOfMember() {
  auto& member = std::get<Index>(fieldsOf(unbuilt<T>.value));
  return Address<std::remove_cvref_t<decltype(member)>>{__builtin_addressof(member)};
}

/// The compiler spells a member's address or an enumerator out in this function's signature, where
/// its name is the last word.
template <auto Constant>
constexpr auto nameAt() {
  constexpr std::string_view kSignature = __PRETTY_FUNCTION__;
  constexpr std::size_t kEnd = kSignature.find_last_not_of(" ()[]{}>") + 1;
  constexpr std::size_t kStart = kSignature.find_last_of(".: ", kEnd - 1) + 1;
  std::array<char, kEnd - kStart> name{};
  for (std::size_t i = 0; i < name.size(); ++i) name[i] = kSignature[kStart + i];
  return name;
}

template <class T, std::size_t Index>
inline constexpr auto kMemberName = nameAt<addressOfMember<T, Index>()>();

template <class T>
using FieldsOf = decltype(fieldsOf(std::declval<T&>()));

template <class T, std::size_t... I>
constexpr auto namesOfMembers(std::index_sequence<I...>) {
  std::array<std::string_view, sizeof...(I)> names{};
  if constexpr ((requires { nameAt<addressOfMember<T, I>()>(); } && ...)) {
    names = {std::string_view{kMemberName<T, I>.data(), kMemberName<T, I>.size()}...};
  }
  return names;
}

/// They are all empty if a member is a reference, since that has no address of its own.
template <Struct T>
inline constexpr auto kMemberNames =
    namesOfMembers<T>(std::make_index_sequence<std::tuple_size_v<FieldsOf<T>>>{});

/// For each member of a struct, the position of its column.
using MemberOrder = std::array<std::uint8_t, kMostMembers>;

/// By name if every member has a column of its name, and else by position. Throws
/// `ConversionError` if a name then contradicts its position. There is a column for each member.
HADS_API MemberOrder matchMembers(std::span<const std::string_view> members,
                                  std::span<const std::string_view> columns);

}  // namespace hads::detail
