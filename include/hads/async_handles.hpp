// Transactions and streams whose steps are asynchronous. No thread is held between the steps.
#pragma once

#include <exception>
#include <memory>
#include <optional>
#include <source_location>
#include <stop_token>
#include <tuple>
#include <utility>

#include "hads/detail/work.hpp"
#include "hads/export.hpp"

namespace hads {
namespace detail {

class CallContext;
class HeldConnection;
struct HandleAccess;

enum class HeldStep { work, commit, rollback, fetch };

HADS_API std::shared_ptr<HeldConnection> newHeldConnection();
/// Borrows for it, and begins a transaction or, with `query`, a stream. `stop` ends later steps.
HADS_API void openHeld(const std::weak_ptr<CallContext>& context, HeldConnection& held,
                       const Sql* query, std::unique_ptr<AsyncTask> task, KeptOptions options,
                       const std::stop_token& stop, std::source_location where);
/// `held` may be null.
HADS_API void startStep(const std::shared_ptr<HeldConnection>& held, HeldStep step,
                        std::unique_ptr<AsyncTask> task, const std::stop_token& stop);

/// A task whose work is the library's own. It has one result or none.
template <class Done, class... Result>
class OwnTask final : public AsyncTask {
 public:
  explicit OwnTask(Done done, Result... result)
      : done_{std::move(done)}, result_{std::move(result)...} {
    if constexpr ((std::same_as<Result, ResultSet> || ...))
      statements.results = &std::get<0>(result_).emplace();
  }

  void complete(std::exception_ptr error) override {
    if (error) result_ = {};
    std::invoke(std::move(done_), std::move(error),
                std::move(std::get<std::optional<Result>>(result_))...);
  }

 private:
  Done done_;
  std::tuple<std::optional<Result>...> result_;
};

template <class Done, class... Result>
std::unique_ptr<AsyncTask> ownTask(Done done, Result... result) {
  auto checked = checkedDone<std::tuple_element_t<0, std::tuple<Result..., void>>>(std::move(done));
  return std::make_unique<OwnTask<decltype(checked), Result...>>(std::move(checked),
                                                                 std::move(result)...);
}

}  // namespace detail

/// A transaction that holds its connection until it is committed, rolled back or destroyed.
/// Destroying it rolls it back in the background. It is not run again after a failure, and a
/// cancel, a timeout or a lost link ends it.
///
/// It runs one step at a time. Each `done` is called as that of `startRead` is, and `stop` cancels
/// that step. It may move between threads, and may outlive its data source.
class AsyncTransaction {
 public:
  /// Each of its steps fails with `UsageError`.
  AsyncTransaction() = default;
  AsyncTransaction(AsyncTransaction&&) noexcept = default;
  AsyncTransaction& operator=(AsyncTransaction&&) noexcept = default;
  ~AsyncTransaction() = default;

  /// The work is an `Sql`, a list of them, or a function that takes a `Connection&`.
  template <class Work = Sql, class Done>
  void startQuery(Work work, Done done, const std::stop_token& stop = {}) {
    detail::startStep(held_, detail::HeldStep::work,
                      detail::taskOf(std::move(work), std::move(done)), stop);
  }
  /// Ends the transaction even if it fails. It never succeeds for work that was rolled back.
  template <class Done>
  void startCommit(Done done, const std::stop_token& stop = {}) {
    detail::startStep(held_, detail::HeldStep::commit, detail::ownTask(std::move(done)), stop);
  }
  /// For a caller who must know that its locks are gone.
  template <class Done>
  void startRollback(Done done, const std::stop_token& stop = {}) {
    detail::startStep(held_, detail::HeldStep::rollback, detail::ownTask(std::move(done)), stop);
  }

 private:
  friend struct detail::HandleAccess;

  std::shared_ptr<detail::HeldConnection> held_;
};

/// The rows of a query, fetched a part at a time. It holds its connection until the last row, an
/// error or its destruction. Otherwise it is as `AsyncTransaction`.
class AsyncStream {
 public:
  AsyncStream() = default;
  AsyncStream(AsyncStream&&) noexcept = default;
  AsyncStream& operator=(AsyncStream&&) noexcept = default;
  ~AsyncStream() = default;

  /// `done` gets a `ResultSet` with the next few hundred rows, which is empty after the last.
  template <class Done>
  void startFetch(Done done, const std::stop_token& stop = {}) {
    detail::startStep(held_, detail::HeldStep::fetch, detail::ownTask(std::move(done), ResultSet{}),
                      stop);
  }

 private:
  friend struct detail::HandleAccess;

  std::shared_ptr<detail::HeldConnection> held_;
};

struct detail::HandleAccess {
  template <class Handle>
  static const std::shared_ptr<HeldConnection>& heldBy(const Handle& handle) noexcept {
    return handle.held_;
  }

  template <class Handle, class Done>
  static void open(const std::weak_ptr<CallContext>& context, const Sql* query, Done done,
                   KeptOptions options, const std::stop_token& stop, std::source_location where) {
    Handle handle;
    HeldConnection& held = *(handle.held_ = newHeldConnection());
    openHeld(context, held, query, ownTask(std::move(done), std::move(handle)), std::move(options),
             stop, where);
  }
};

}  // namespace hads
