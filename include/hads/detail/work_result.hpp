#pragma once

#include <cstddef>
#include <functional>
#include <tuple>
#include <type_traits>
#include <utility>

#include "hads/connection.hpp"
#include "hads/conversion.hpp"
#include "hads/detail/callback.hpp"
#include "hads/detail/record.hpp"

// What the work of a `read` or `write` must take, and what it may return. Its connection, and the
// results that it read, are gone by the time that the caller gets its result.

namespace hads::detail {

template <class Function>
constexpr void checkArgumentOfWork() noexcept {
  constexpr bool kTakesReference = std::is_invocable_v<Function&, Connection&>;
  static_assert(kTakesReference,
                "the work must take its connection by reference: write (hads::Connection& c)");
}

/// Work that is refused keeps its type of result, so that no other error follows.
template <class Function>
decltype(auto) invokeWork(Function& work, Connection& connection) {
  checkArgumentOfWork<Function>();
  if constexpr (std::is_invocable_v<Function&, Connection&>) {
    return std::invoke(work, connection);
  } else if constexpr (std::is_invocable_v<Function&, Connection>) {
    return std::invoke(work, std::move(connection));
  }
}

template <class T, int Depth = 3>
constexpr bool needsWork();

/// Initialises any member of a struct, or with `OnlyIndependent` any that does not need the work.
template <int Depth, bool OnlyIndependent>
struct MemberProbe {
  template <class T>
    requires(!OnlyIndependent || !needsWork<T, Depth>())
  operator T() const;
};

template <class T, class Probe, class... Probes>
constexpr std::size_t countProbes() {
  if constexpr (sizeof...(Probes) < kMostMembers && requires { T{Probes{}..., Probe{}}; }) {
    return countProbes<T, Probe, Probes..., Probe>();
  } else {
    return sizeof...(Probes);
  }
}

/// Whether a `T` is or holds a handle of the connection, or a view. `Depth` ends the search in
/// types that hold themselves.
template <class T, int Depth>
constexpr bool needsWork() {
  using Plain = std::remove_cvref_t<T>;
  constexpr bool kIsHandle = View<Plain> || OneOf<Plain, Connection, Connection*, Statement, Stream,
                                                  Stream::Iterator, Transaction, const Row*>;
  if constexpr (kIsHandle || Depth == 0 || !std::is_class_v<Plain> ||
                !requires { sizeof(Plain); }) {
    return kIsHandle;
  } else if constexpr (requires { typename Plain::value_type; }) {
    return needsWork<typename Plain::value_type, Depth - 1>();
  } else if constexpr (requires { typename Plain::element_type; }) {
    return OneOf<typename Plain::element_type, Statement, Stream, Transaction>;
  } else if constexpr (TupleLike<Plain>) {
    return []<std::size_t... I>(std::index_sequence<I...>) {
      return (needsWork<std::tuple_element_t<I, Plain>, Depth - 1>() || ...);
    }(std::make_index_sequence<std::tuple_size_v<Plain>>{});
  } else if constexpr (std::is_aggregate_v<Plain>) {
    return countProbes<Plain, MemberProbe<Depth - 1, true>>() <
           countProbes<Plain, MemberProbe<Depth - 1, false>>();
  } else {
    return false;
  }
}

template <class Result>
constexpr void checkResultOfWork() noexcept {
  if constexpr (Task<Result, Connection&>) {
    checkWork<Result, Connection&>();
  } else {
    constexpr bool kOwnsItsData = !needsWork<Result>();
    static_assert(kOwnsItsData,
                  "a stream, statement, transaction or view does not outlive the work that made "
                  "it: return what owns its data, such as a ResultSet or a std::string");
  }
}

}  // namespace hads::detail
