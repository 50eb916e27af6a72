#pragma once

// How the end of a call reaches an Asio handler, and how a cancellation reaches the call.

#include <boost/asio/associated_cancellation_slot.hpp>
#include <boost/asio/associated_executor.hpp>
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
#include <condition_variable>
#include <cstddef>
#include <exception>
#include <memory>
#include <mutex>
#include <optional>
#include <stop_token>
#include <type_traits>
#include <utility>

namespace hads::detail {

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
    std::stop_token ending = context_ ? context_->ending() : std::stop_token{};
    if (!slot.is_connected() && !stop.stop_possible()) {
      stop = std::move(ending);
      return;
    }
    std::stop_source source;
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

}  // namespace hads::detail
