#pragma once

#include <array>
#include <concepts>
#include <cstddef>
#include <memory>
#include <span>
#include <string_view>
#include <type_traits>
#include <utility>

#include "hads/conversion.hpp"
#include "hads/detail/record.hpp"
#include "hads/export.hpp"
#include "hads/value.hpp"

namespace hads {

namespace detail {
using Parameters = std::span<const Value>;

/// A range of values that stands for all the arguments.
template <class T>
concept AllValues = !Custom<T> && std::convertible_to<const T&, Parameters>;
/// A struct or tuple whose members are the arguments. An array of bytes is a tuple, but one value.
template <class T>
concept AllFields = Record<T> && !AllValues<T> && !TextLike<T> && !BytesLike<T>;

template <class Run, class... Args>
decltype(auto) withPlainValues(Run run, const Args&... args) {
  if constexpr (sizeof...(Args) == 1 && (AllValues<Args> && ...)) {
    return run(args...);
  } else {
    return run(std::array<Value, sizeof...(Args)>{toValue(args)...});
  }
}

/// Calls `run` with the arguments as values, which last for that call.
template <class Run, class... Args>
decltype(auto) withValues(Run run, const Args&... args) {
  if constexpr (sizeof...(Args) == 1 && (AllFields<Args> && ...)) {
    return withFields(args...,
                      [&](const auto&... fields) { return withPlainValues(run, fields...); });
  } else {
    return withPlainValues(run, args...);
  }
}

/// The text of a statement whose arguments follow it. A plain `string_view` would take
/// `{"SELECT ?", 70}` for 70 bytes of text.
struct SqlText : std::string_view {
  template <std::convertible_to<std::string_view> Text>
  constexpr SqlText(Text&& text) : std::string_view(std::forward<Text>(text)) {}
  template <std::convertible_to<const char*> Text>
  constexpr SqlText(Text&& text, std::size_t length) : std::string_view{text, length} {
    using Given = std::remove_reference_t<Text>;
    static_assert(!std::is_array_v<Given> || !std::is_const_v<Given>,
                  "pass a statement and its arguments without braces around them");
  }
};
}  // namespace detail

/// A statement with its arguments, which are as for `Connection::query`. It owns both. Immutable,
/// so safe from any thread; copies share the data.
class HADS_API Sql {
 public:
  template <class... Args>
  Sql(std::string_view text, const Args&... args) {
    detail::withValues([&](detail::Parameters values) { keep(text, values); }, args...);
  }

  /// These last as long as this object or a copy of it, and are empty after a move. The value of a
  /// `List` or an array can be passed on, but its content is private.
  std::string_view text() const noexcept { return storage_ ? text_ : std::string_view{}; }
  std::span<const Value> arguments() const noexcept {
    return storage_ ? arguments_ : detail::Parameters{};
  }

 private:
  void keep(std::string_view text, detail::Parameters values);

  std::shared_ptr<const void> storage_;
  std::string_view text_;
  std::span<const Value> arguments_;
};

}  // namespace hads
