#pragma once

// Calls, transactions and streams for Boost.Asio. This header needs Boost 1.77 or later; the
// library does not.

#include <boost/asio/async_result.hpp>
#include <boost/asio/cancellation_type.hpp>
#include <boost/asio/thread_pool.hpp>
#include <boost/version.hpp>
#include <concepts>
#include <exception>
#include <functional>
#include <memory>
#include <optional>
#include <source_location>
#include <stop_token>
#include <string_view>
#include <type_traits>
#include <utility>

#if __has_include(<boost/asio/deferred.hpp>)
#include <boost/asio/deferred.hpp>
#endif

#include "hads/detail/asio_completion.hpp"
#include "hads/detail/asio_initiation.hpp"
#include "hads/high_available_data_source.hpp"

#if BOOST_VERSION < 108400
namespace boost::asio::detail {
/// To `co_await` a deferred operation that gives an `exception_ptr` and a value, Boost 1.81 tests
/// `*result` where it means `*result.ex_`.
template <class Result>
  requires std::same_as<decltype(Result::ex_), std::exception_ptr*>
bool operator*(const Result& result) noexcept {
  return *result.ex_ != nullptr;
}
}  // namespace boost::asio::detail
#endif

namespace hads {

namespace detail {

#if __has_include(<boost/asio/deferred.hpp>)
template <class T>
  requires boost::asio::is_deferred<T>::value
inline constexpr bool kIsAwaitable<T> = true;
#endif

template <class Result>
struct AsioSignature {
  using Type = void(std::exception_ptr, Result);
};
template <>
struct AsioSignature<void> {
  using Type = void(std::exception_ptr);
};

/// Total cancellation promises no effect. A cancelled write may have committed, and a cancelled
/// step ends its transaction or stream.
inline boost::asio::cancellation_type honouredBy(bool hasEffect) noexcept {
  using Cancellation = boost::asio::cancellation_type;
  return hasEffect ? Cancellation::terminal | Cancellation::partial : Cancellation::all;
}

/// Starts an operation once its token has made a handler. That may be later, so it is given copies.
struct AsioStarter {
  using executor_type = boost::asio::thread_pool::executor_type;
  // NOLINTNEXTLINE(readability-identifier-naming): `cancel_after` looks for this name.
  static executor_type get_executor() { return asioTimerExecutor(); }
};

template <class Handle>
struct AsioOpen : AsioStarter {
  template <class Handler>
  void operator()(Handler handler, std::optional<Sql> query, KeptOptions kept) const {
    const std::stop_token lasting = kept.get().stop;
    AsioCompletion completion{std::move(handler)};
    completion.connect(kept.get().stop, honouredBy(false));
    call.open<Handle>(query ? &*query : nullptr, std::move(completion), std::move(kept), lasting);
  }

  AsioInitiation call;
};

template <HeldStep Step, class... Result>
struct AsioStep : AsioStarter {
  template <class Handler, class... Work>
  void operator()(Handler handler, const std::shared_ptr<HeldConnection>& held,
                  Work... work) const {
    std::stop_token stop;
    AsioCompletion completion{std::move(handler)};
    completion.connect(stop, honouredBy(true));
    if constexpr (Step == HeldStep::work) {
      startStep(held, Step, taskOf(std::move(work)..., std::move(completion)), stop);
    } else {
      startStep(held, Step, ownTask(std::move(completion), Result{}...), stop);
    }
  }
};

/// Asio would refuse a plain handler that does not fit with several long errors.
template <class Result, class Token>
auto checkedToken(Token token) {
  using Traits = boost::asio::async_result<Token, typename AsioSignature<Result>::Type>;
  if constexpr (requires {
                  requires std::same_as<typename Traits::completion_handler_type, Token>;
                }) {
    constexpr bool kFits = kTakesOutcome<Token, Result>;
    checkHandler<Token, kFits>();
    return std::conditional_t<kFits, Token, RefusedCallback>(std::move(token));
  } else {
    return token;
  }
}

template <HeldStep Step, class Result, class Token, class... Work>
auto initiateStep(std::shared_ptr<HeldConnection> held, Token token, Work... work) {
  using Start = std::conditional_t<std::is_void_v<Result>, AsioStep<Step>, AsioStep<Step, Result>>;
  auto checked = checkedToken<Result>(std::move(token));
  return boost::asio::async_initiate<decltype(checked), typename AsioSignature<Result>::Type>(
      Start{}, checked, std::move(held), std::move(work)...);
}

template <class Handle, class Token>
auto initiateOpen(HighAvailableDataSource& db, std::optional<Sql> query, const Options& options,
                  Token token, std::source_location where) {
  auto checked = checkedToken<Handle>(std::move(token));
  return boost::asio::async_initiate<decltype(checked), void(std::exception_ptr, Handle)>(
      AsioOpen<Handle>{{}, {db, false, where}}, checked, std::move(query),
      AsioInitiation::keep(db, options));
}

struct AsioStart : AsioStarter {
  template <class Handler, class Held>
  void operator()(Handler handler, Held held, KeptOptions kept) const {
    if constexpr (std::is_void_v<ResultOf<Held>>) {
      checkCallback<Handler, std::exception_ptr>();
    } else {
      checkCallback<Handler, std::exception_ptr, ResultOf<Held>>();
    }
    AsioCompletion completion{std::move(handler)};
    completion.connect(kept.get().stop, honouredBy(call.isWrite()));
    call.start(std::move(held), std::move(completion), std::move(kept));
  }

  AsioInitiation call;
};

/// g++ 12 destroys twice the captures of a lambda, and the members of an aggregate, that are
/// written inside a `co_await` expression. A function can tell only that its argument has no name.
template <class Work, class Operation>
constexpr void checkUnnamedWork() noexcept {
#if defined(__GNUC__) && !defined(__clang__) && __GNUC__ < 13
  if constexpr (!std::is_reference_v<Work> && !std::is_trivially_destructible_v<Work> &&
                Task<Operation>) {
    constexpr std::string_view kTypes = __PRETTY_FUNCTION__;
    constexpr std::string_view kWork = kTypes.substr(0, kTypes.find("; Operation = "));
    constexpr bool kIsSafe = !std::is_aggregate_v<Work> && kWork.find("<lambda") == kWork.npos &&
                             kWork.find("std::function") == kWork.npos;
    static_assert(kIsSafe,
                  "g++ 12 destroys twice what is written inside a co_await expression: give this "
                  "work a name first, and pass the name, or std::ref(name) if it cannot be copied");
  }
#endif
}

template <class Work, class Token>
auto initiate(HighAvailableDataSource& db, bool isWrite, Work&& work, const Options& options,
              Token token, std::source_location where) {
  using Signature = typename AsioSignature<ResultOf<std::decay_t<Work>>>::Type;
  auto checked = checkedToken<ResultOf<std::decay_t<Work>>>(std::move(token));
  const auto operation = [&] {
    return boost::asio::async_initiate<decltype(checked), Signature>(
        AsioStart{{}, {db, isWrite, where}}, checked, owning(std::forward<Work>(work)),
        AsioInitiation::keep(db, options));
  };
  checkUnnamedWork<Work, decltype(operation())>();
  return operation();
}

}  // namespace detail

/// `startRead` and `startWrite` as Asio operations, for any completion token. The signature is
/// `void(std::exception_ptr, Result)`, so a result must have a default constructor. They complete
/// on the handler's executor, never inline, and a cancellation ends them with `Cancelled`.
/// Destroying the handler's execution context cancels them too, and waits for their work.
template <class Work, class Token>
auto asyncRead(HighAvailableDataSource& db, Work&& work, const Options& options, Token token,
               std::source_location where = std::source_location::current()) {
  return detail::initiate(db, false, std::forward<Work>(work), options, std::move(token), where);
}

template <class Work, class Token>
auto asyncWrite(HighAvailableDataSource& db, Work&& work, const Options& options, Token token,
                std::source_location where = std::source_location::current()) {
  return detail::initiate(db, true, std::forward<Work>(work), options, std::move(token), where);
}

/// `startBegin`, `startStream` and the steps of what they give, as Asio operations of the same
/// kind.
template <class Token>
auto asyncBegin(HighAvailableDataSource& db, const Options& options, Token token,
                std::source_location where = std::source_location::current()) {
  return detail::initiateOpen<AsyncTransaction>(db, std::nullopt, options, std::move(token), where);
}

template <class Work = Sql, class Token>
auto asyncQuery(AsyncTransaction& transaction, Work&& work, Token token) {
  const auto operation = [&] {
    return detail::initiateStep<detail::HeldStep::work, detail::ResultOf<std::decay_t<Work>>>(
        detail::HandleAccess::heldBy(transaction), std::move(token),
        detail::owning(std::forward<Work>(work)));
  };
  detail::checkUnnamedWork<Work, decltype(operation())>();
  return operation();
}

template <class Token>
auto asyncCommit(AsyncTransaction& transaction, Token token) {
  return detail::initiateStep<detail::HeldStep::commit, void>(
      detail::HandleAccess::heldBy(transaction), std::move(token));
}

template <class Token>
auto asyncRollback(AsyncTransaction& transaction, Token token) {
  return detail::initiateStep<detail::HeldStep::rollback, void>(
      detail::HandleAccess::heldBy(transaction), std::move(token));
}

template <class Token>
auto asyncStream(HighAvailableDataSource& db, const Sql& query, const Options& options, Token token,
                 std::source_location where = std::source_location::current()) {
  return detail::initiateOpen<AsyncStream>(db, query, options, std::move(token), where);
}

template <class Token>
auto asyncFetch(AsyncStream& stream, Token token) {
  return detail::initiateStep<detail::HeldStep::fetch, ResultSet>(
      detail::HandleAccess::heldBy(stream), std::move(token));
}

}  // namespace hads
