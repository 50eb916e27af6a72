#pragma once

// `read` and `write` for Boost.Asio. This header needs Boost 1.77 or later; the library does not.

#include <boost/asio/associated_cancellation_slot.hpp>
#include <boost/asio/associated_executor.hpp>
#include <boost/asio/async_result.hpp>
#include <boost/asio/cancellation_type.hpp>
#include <boost/asio/execution/outstanding_work.hpp>
#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/prefer.hpp>
#include <boost/asio/system_executor.hpp>
#include <exception>
#include <memory>
#include <optional>
#include <source_location>
#include <stop_token>
#include <type_traits>
#include <utility>

#include "hads/high_available_data_source.hpp"

namespace hads {

namespace detail {

template <class Result>
struct AsioSignature {
  using Type = void(std::exception_ptr, Result);
};
template <>
struct AsioSignature<void> {
  using Type = void(std::exception_ptr);
};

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

/// Carries the end of a call to its handler's executor, which it keeps running until then.
template <class Handler>
class AsioCompletion {
 public:
  explicit AsioCompletion(Handler handler)
      : work_{std::in_place,
              boost::asio::get_associated_executor(handler, boost::asio::system_executor{})},
        handler_{std::in_place, std::move(handler)} {}

  /// Makes the handler's cancellation slot, as well as `options.stop`, end the call.
  void connect(Options& options, boost::asio::cancellation_type honoured) {
    // NOLINTNEXTLINE(bugprone-unchecked-optional-access): the call has not begun.
    auto slot = boost::asio::get_associated_cancellation_slot(*handler_);
    if (!slot.is_connected()) return;
    std::stop_source source;
    if (options.stop.stop_possible()) {
      onStop_ = std::make_unique<std::stop_callback<Forward>>(options.stop, Forward{source});
    }
    options.stop = source.get_token();
    slot.assign([source, honoured](boost::asio::cancellation_type type) mutable {
      if ((type & honoured) != boost::asio::cancellation_type::none) source.request_stop();
    });
  }

  template <class... Result>
  void operator()(std::exception_ptr error, std::optional<Result>... result) && {
    onStop_.reset();
    // NOLINTBEGIN(bugprone-unchecked-optional-access): this runs once.
    boost::asio::post(
        work_->get_executor(), [handler = std::move(*handler_), error = std::move(error),
                                ... result = std::move(result)]() mutable {
          boost::asio::get_associated_cancellation_slot(handler).clear();
          std::move(handler)(std::move(error), result ? std::move(*result) : Result{}...);
        });
    // NOLINTEND(bugprone-unchecked-optional-access)
    // A handler that was moved from may still hold a strand, and the context may end with the work.
    handler_.reset();
    work_.reset();
  }

 private:
  using Executor = boost::asio::associated_executor_t<Handler, boost::asio::system_executor>;

  struct Forward {
    std::stop_source source;
    void operator()() noexcept { source.request_stop(); }
  };

  /// Asio's own guard would keep a strand past the end of its context, so it serves only the
  /// executors of the older style.
  std::optional<std::conditional_t<boost::asio::execution::is_executor<Executor>::value,
                                   AsioWork<Executor>, boost::asio::executor_work_guard<Executor>>>
      work_;
  std::optional<Handler> handler_;
  std::unique_ptr<std::stop_callback<Forward>> onStop_;
};

struct AsioAccess {
  template <class Work, class Token>
  static auto initiate(HighAvailableDataSource& db, bool isWrite, Work work, const Options& options,
                       Token token, std::source_location where) {
    using Cancellation = boost::asio::cancellation_type;
    // A token may start the call later, so nothing of the caller's is referred to.
    const auto start = [&db, isWrite, where](auto handler, auto held, KeptOptions kept) {
      AsioCompletion completion{std::move(handler)};
      // Total cancellation promises no effect, and a cancelled write may have committed.
      completion.connect(
          kept.get(), isWrite ? Cancellation::terminal | Cancellation::partial : Cancellation::all);
      db.start(isWrite, HighAvailableDataSource::taskOf(std::move(held), std::move(completion)),
               kept.get(), where);
    };
    return boost::asio::async_initiate<Token, typename AsioSignature<ResultOf<Work>>::Type>(
        start, token, owning(std::move(work)), db.keep(options));
  }
};

}  // namespace detail

/// `startRead` and `startWrite` as Asio operations, for any completion token. The signature is
/// `void(std::exception_ptr, Result)`, so a result must have a default constructor. They complete
/// on the handler's executor, never inline, and a cancellation ends them with `Cancelled`. Close
/// the data source before destroying an execution context that still has calls under way. With a
/// token that starts the call later, the data source must live until then.
///
/// With g++ 12, name a lambda before `co_await`: that compiler destroys the captures of one that is
/// written inside the expression twice.
template <class Work, class Token>
auto asyncRead(HighAvailableDataSource& db, Work work, const Options& options, Token token,
               std::source_location where = std::source_location::current()) {
  return detail::AsioAccess::initiate(db, false, std::move(work), options, std::move(token), where);
}

template <class Work, class Token>
auto asyncWrite(HighAvailableDataSource& db, Work work, const Options& options, Token token,
                std::source_location where = std::source_location::current()) {
  return detail::AsioAccess::initiate(db, true, std::move(work), options, std::move(token), where);
}

}  // namespace hads
