#pragma once

#include <concepts>
#include <coroutine>
#include <exception>
#include <functional>
#include <optional>
#include <type_traits>
#include <utility>

// Checks of the application's functions, each of which gives one compile error. hads calls those
// functions and awaits nothing, so a coroutine among them would never run.

namespace hads::detail {

template <class Result, class... Args>
using PromiseOf = typename std::coroutine_traits<Result, Args...>::promise_type;

/// Whether a `T` stands for something that is still to be awaited or started.
template <class T>
inline constexpr bool kIsAwaitable = requires(T task) { task.await_ready(); } ||
                                     requires(T task) { std::move(task).operator co_await(); } ||
                                     requires(T task) { operator co_await(std::move(task)); } ||
                                     requires { typename T::sender_concept; };

/// What a function that takes `Args` returns if it is a coroutine, or hands one on.
template <class Result, class... Args>
concept Task = std::is_class_v<Result> &&
               (kIsAwaitable<Result> || requires { typename PromiseOf<Result, Args...>; });

/// Such a coroutine starts by itself, so it is a sound way to leave a callback.
template <class Result, class... Args>
concept EagerTask = requires(PromiseOf<Result, Args...> promise) {
  { promise.initial_suspend() } -> std::same_as<std::suspend_never>;
};

/// Work must have ended when it returns, so not even an eager coroutine will do.
template <class Result, class Argument>
constexpr void checkWork() noexcept {
  constexpr bool kIsPlain = !Task<Result, Argument>;
  static_assert(kIsPlain,
                "hads does not await its work, so this coroutine would not run while it has the "
                "connection: pass a plain function, without co_await or co_return");
}

template <class Function, class... Args>
constexpr void checkCallback() noexcept {
  if constexpr (std::invocable<Function, Args...>) {
    using Result = std::remove_cvref_t<std::invoke_result_t<Function, Args...>>;
    constexpr bool kRuns = !Task<Result, Args...> || EagerTask<Result, Args...>;
    static_assert(kRuns,
                  "hads does not await a callback, so this coroutine would never run: pass a plain "
                  "function that spawns it");
  }
}

/// Takes the place of a callback that has been refused, so that no other error follows.
struct RefusedCallback {
  template <class Function>
  RefusedCallback(const Function&) noexcept {}
  template <class... Args>
  void operator()(const Args&...) const noexcept {}
};

/// Whether it takes an error and then, unless there is no result, a `Passed`.
template <class Function, class Result, class Passed = Result>
inline constexpr bool kTakesOutcome = std::is_invocable_v<Function, std::exception_ptr, Passed>;
template <class Function, class Passed>
inline constexpr bool kTakesOutcome<Function, void, Passed> =
    std::is_invocable_v<Function, std::exception_ptr>;

template <class Done, bool Fits>
constexpr void checkDone() noexcept {
  static_assert(Fits,
                "the callback must take (std::exception_ptr, std::optional<Result>), or only "
                "(std::exception_ptr) if the work returns nothing");
}

template <class Handler, bool Fits>
constexpr void checkHandler() noexcept {
  static_assert(Fits,
                "the handler must take (std::exception_ptr, Result), or only (std::exception_ptr) "
                "if the work returns nothing");
}

/// The callback of `startRead` or `startWrite`. The check is a function of its own, because clang
/// follows an assertion that fails in a class with errors for the uses of that class.
template <class Result, class Done>
auto checkedDone(Done done) {
  constexpr bool kFits = kTakesOutcome<Done, Result, std::optional<Result>>;
  checkDone<Done, kFits>();
  return std::conditional_t<kFits, Done, RefusedCallback>(std::move(done));
}

template <class T>
concept HasOneSignature =
    std::is_function_v<std::remove_pointer_t<T>> || requires { &T::operator(); };

/// A `std::function` that refuses a coroutine. An empty one does nothing.
template <class Argument>
class Callback : public std::function<void(Argument)> {
  using Plain = std::function<void(Argument)>;

 public:
  Callback() = default;
  template <class Function>
    requires(!std::same_as<Function, Callback> && std::convertible_to<Function, Plain>)
  Callback(Function callable) : Plain{std::move(callable)} {
    checkCallback<Function&, Argument>();
  }
  template <HasOneSignature Function>
    requires(!std::convertible_to<Function, Plain>)
  Callback(Function) {
    static_assert(std::is_invocable_v<Function&, Argument>,
                  "the callback must take (const hads::Notification&) for listen, or "
                  "(const hads::Event&) for a hook");
  }

  void operator()(Argument argument) const {
    if (*this) Plain::operator()(argument);
  }
};

}  // namespace hads::detail
