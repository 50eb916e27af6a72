#pragma once

// Calls, transactions and streams for Boost.Asio. This header needs Boost 1.77 or later; the
// library does not.

#include <boost/asio/associated_cancellation_slot.hpp>
#include <boost/asio/associated_executor.hpp>
#include <boost/asio/async_result.hpp>
#include <boost/asio/cancellation_type.hpp>
#include <boost/asio/dispatch.hpp>
#include <boost/asio/execution/blocking.hpp>
#include <boost/asio/execution/context.hpp>
#include <boost/asio/execution/outstanding_work.hpp>
#include <boost/asio/execution_context.hpp>
#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/prefer.hpp>
#include <boost/asio/query.hpp>
#include <boost/asio/require.hpp>
#include <boost/asio/system_executor.hpp>
#include <boost/asio/thread_pool.hpp>
#include <boost/version.hpp>
#include <concepts>
#include <condition_variable>
#include <cstddef>
#include <exception>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <source_location>
#include <stop_token>
#include <string_view>
#include <type_traits>
#include <utility>

#if __has_include(<boost/asio/deferred.hpp>)
#include <boost/asio/deferred.hpp>
#endif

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

/// What an I/O object's executor is to Asio's own operations: it runs the timer of `cancel_after`.
/// Its one thread starts when it is first needed.
inline boost::asio::thread_pool::executor_type asioTimerExecutor() {
  static boost::asio::thread_pool thread{1};
  return thread.get_executor();
}

/// That of an `any_completion_handler` cannot promise not to run a function inline.
template <class Executor>
concept CanPost = !boost::asio::execution::is_executor<Executor>::value ||
                  boost::asio::can_require_v<Executor, boost::asio::execution::blocking_t::never_t>;

/// That of a plain function or of `use_future` has no threads of its own, and runs it on any.
template <class Executor>
concept RunsAnywhere =
    boost::asio::can_require_v<Executor, boost::asio::execution::blocking_t::possibly_t> &&
    !boost::asio::can_require_v<Executor, boost::asio::execution::outstanding_work_t::tracked_t>;

/// Keeps an executor's context running, and lets go of all that belongs to it before that ends.
template <class Executor>
class AsioWork {
 public:
  explicit AsioWork(const Executor& executor)
      : tracked_{
            boost::asio::prefer(executor, boost::asio::execution::outstanding_work_t::tracked)} {}
  // NOLINTNEXTLINE(readability-identifier-naming): as in `executor_work_guard`.
  const auto& get_executor() const noexcept { return tracked_; }

 private:
  std::decay_t<typename boost::asio::prefer_result<
      Executor, boost::asio::execution::outstanding_work_t::tracked_t>::type>
      tracked_;
};

/// The calls whose handlers belong to one execution context. When that is destroyed, it cancels
/// them and waits for their ends, since their work may refer to its coroutines.
class AsioCalls final : public boost::asio::execution_context::service {
 public:
  struct Leave {
    void operator()(AsioCalls* calls) const noexcept {
      const std::lock_guard lock{calls->mutex_};
      if (--calls->count_ == 0) calls->none_.notify_all();
    }
  };
  using Membership = std::unique_ptr<AsioCalls, Leave>;

  // NOLINTNEXTLINE(readability-identifier-naming): Asio looks for this name.
  static inline boost::asio::execution_context::id id;

  explicit AsioCalls(boost::asio::execution_context& context) : service{context} {}

  /// Null if the executor does not tell its context, or has none.
  template <class Executor>
  static Membership join(const Executor& executor) {
    using boost::asio::execution::context_t;
    if constexpr (!boost::asio::execution::is_executor<Executor>::value) {
      return joinContext(executor.context());
    } else if constexpr (boost::asio::can_query_v<Executor, context_t> && !RunsAnywhere<Executor>) {
      return joinContext(boost::asio::query(executor, context_t{}));
    } else {
      return nullptr;
    }
  }

  std::stop_token ending() const noexcept { return ending_.get_token(); }

 private:
  static Membership joinContext(boost::asio::execution_context& context) {
    auto& calls = boost::asio::use_service<AsioCalls>(context);
    const std::lock_guard lock{calls.mutex_};
    ++calls.count_;
    return Membership{&calls};
  }

  /// A cancelled call ends in a bounded time, unless the application's own work blocks.
  void shutdown() override {
    ending_.request_stop();
    std::unique_lock lock{mutex_};
    none_.wait(lock, [this] { return count_ == 0; });
  }

  std::stop_source ending_;
  std::mutex mutex_;
  std::condition_variable none_;
  std::size_t count_ = 0;
};

/// Carries the end of a call to its handler's executor, which it keeps running until then.
template <class Handler>
class AsioCompletion {
 public:
  explicit AsioCompletion(Handler handler)
      : context_{AsioCalls::join(executorOf(handler))},
        work_{std::in_place, executorOf(handler)},
        handler_{std::in_place, std::move(handler)} {}

  /// Makes the handler's cancellation slot and the end of its context, as well as `stop`,
  /// end the call.
  void connect(std::stop_token& stop, boost::asio::cancellation_type honoured) {
    // NOLINTNEXTLINE(bugprone-unchecked-optional-access): the call has not begun.
    auto slot = boost::asio::get_associated_cancellation_slot(*handler_);
    if (!slot.is_connected() && !context_) return;
    std::stop_source source;
    const std::stop_token ending = context_ ? context_->ending() : std::stop_token{};
    onStop_ = std::make_unique<OnStop>(stop, ending, source);
    stop = source.get_token();
    if (!slot.is_connected()) return;
    slot.assign([source, honoured](boost::asio::cancellation_type type) mutable {
      if ((type & honoured) != boost::asio::cancellation_type::none) source.request_stop();
    });
  }

  template <class... Result>
  void operator()(std::exception_ptr error, std::optional<Result>... result) && {
    onStop_.reset();
    // NOLINTBEGIN(bugprone-unchecked-optional-access): this runs once.
    const bool cancellable =
        boost::asio::get_associated_cancellation_slot(*handler_).is_connected();
    deliver(cancellable, [handler = std::move(*handler_), error = std::move(error),
                          ... result = std::move(result)]() mutable {
      boost::asio::get_associated_cancellation_slot(handler).clear();
      std::move(handler)(std::move(error), result ? std::move(*result) : Result{}...);
    });
    // NOLINTEND(bugprone-unchecked-optional-access)
    // A handler that was moved from may still hold a strand, and the context may end with the work.
    handler_.reset();
    work_.reset();
    context_.reset();
  }

 private:
  using Executor = boost::asio::associated_executor_t<Handler, boost::asio::system_executor>;

  struct Forward {
    std::stop_source source;
    /// On a copy, because the call may end, and destroy this, before the request returns.
    void operator()() const noexcept { std::stop_source{source}.request_stop(); }
  };
  struct OnStop {
    OnStop(const std::stop_token& one, const std::stop_token& other, const std::stop_source& source)
        : first{one, Forward{source}}, second{other, Forward{source}} {}

    std::stop_callback<Forward> first;
    std::stop_callback<Forward> second;
  };

  static Executor executorOf(const Handler& handler) {
    return boost::asio::get_associated_executor(handler, boost::asio::system_executor{});
  }

  /// Asio's own guard would keep a strand past the end of its context, so it serves only the
  /// executors of the older style.
  using Guard = std::conditional_t<boost::asio::execution::is_executor<Executor>::value,
                                   AsioWork<Executor>, boost::asio::executor_work_guard<Executor>>;

  /// Takes `finish` to the handler's executor from another thread than the one that has it now.
  template <class Finish>
  struct Relay {
    /// First, so that it outlives what is left of the handler.
    Guard work;
    Finish finish;
    void operator()() { boost::asio::dispatch(work.get_executor(), std::move(finish)); }
  };

  /// `cancel_after` and `parallel_group` signal the slot from their own handlers, which must not
  /// run beside this one. So where the handler's executor does not see to that, one thread does.
  template <class Finish>
  void deliver(bool cancellable, Finish finish) {
    // NOLINTNEXTLINE(bugprone-unchecked-optional-access): the call has not ended.
    const Guard& work = *work_;
    if constexpr (RunsAnywhere<Executor> || !CanPost<Executor>) {
      if (cancellable) {
        boost::asio::post(asioTimerExecutor(), Relay<Finish>{work, std::move(finish)});
      } else {
        boost::asio::post(boost::asio::system_executor{}, Relay<Finish>{work, std::move(finish)});
      }
    } else {
      boost::asio::post(work.get_executor(), std::move(finish));
    }
  }

  AsioCalls::Membership context_;
  std::optional<Guard> work_;
  std::optional<Handler> handler_;
  std::unique_ptr<OnStop> onStop_;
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
