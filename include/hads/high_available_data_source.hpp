#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <source_location>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "hads/async_handles.hpp"
#include "hads/config.hpp"
#include "hads/data_source.hpp"
#include "hads/detail/work.hpp"
#include "hads/event.hpp"
#include "hads/export.hpp"
#include "hads/status.hpp"
#include "hads/subscription.hpp"

namespace hads {

namespace detail {
class CallContext;
class Router;
struct ScopedTarget;
struct RouterParts;
struct AsioInitiation;
}  // namespace detail

/// One data source over many nodes, with a pool for each. See `DataSource` for lifetime and
/// thread safety.
class HADS_API HighAvailableDataSource final : public DataSource {
 public:
  /// Returns without waiting for any database. Throws `ConfigError`.
  explicit HighAvailableDataSource(Config config);
  ~HighAvailableDataSource() override;

  /// An idle connection, or nothing; it never queues. A miss makes a pool grow if it can.
  std::optional<Connection> tryGetConnection(
      const Options& options = {}, std::source_location where = std::source_location::current());

  /// Runs read-only work and returns its result. If the node fails, the work runs again on
  /// another, so it must be safe to repeat. A late statement may be sent to a second node too.
  /// A write inside it is refused. By default it sees the writes that this data source has
  /// finished.
  template <class Function>
    requires detail::NotSql<Function>
  auto read(Function&& work, const Options& options = {},
            std::source_location where = std::source_location::current()) {
    return run(&HighAvailableDataSource::runRead, work, options, where);
  }

  /// Runs the work as one transaction on the primary and returns its result. The work runs again
  /// only when it surely did not commit. An exception from it rolls the transaction back.
  /// Inside other work it is a transaction of its own, and once it may have committed, the work
  /// around it does not run again.
  template <class Function>
    requires detail::NotSql<Function>
  auto write(Function&& work, const Options& options = {},
             std::source_location where = std::source_location::current()) {
    return run(&HighAvailableDataSource::runWrite, work, options, where);
  }

  /// The same for work that is one statement, or a list that runs as by `Connection::pipeline`.
  /// On PostgreSQL such a `write` is one round trip, so a link that is lost at any point of it
  /// gives `OutcomeUnknown`, unless there is a commit table.
  ResultSet read(const Sql& statement, const Options& options = {},
                 std::source_location where = std::source_location::current());
  std::vector<ResultSet> read(std::span<const Sql> statements, const Options& options = {},
                              std::source_location where = std::source_location::current());
  ResultSet write(const Sql& statement, const Options& options = {},
                  std::source_location where = std::source_location::current());
  std::vector<ResultSet> write(std::span<const Sql> statements, const Options& options = {},
                               std::source_location where = std::source_location::current());

  /// Start a `read` or `write`, and return at once. They keep the work, the options and this
  /// thread's target; only `Options::token` must outlive the call. The work runs on a thread of
  /// hads's, and no thread is held while the call waits for a connection.
  ///
  /// `done(std::exception_ptr, std::optional<Result>)` is called exactly once, with an error or a
  /// result; for work without a result it takes only the error. It runs on a thread of hads's, and
  /// should be quick. A call that `close` ends, or that is refused at once, completes on the thread
  /// that closes or starts. What `done` throws becomes an event.
  template <class Work, class Done>
  void startRead(Work work, const Options& options, Done done,
                 std::source_location where = std::source_location::current()) {
    start(false, detail::taskOf(std::move(work), std::move(done)), keep(options), where);
  }
  template <class Work, class Done>
  void startWrite(Work work, const Options& options, Done done,
                  std::source_location where = std::source_location::current()) {
    start(true, detail::taskOf(std::move(work), std::move(done)), keep(options), where);
  }

  /// Begins a transaction on the primary or, with `Access::read`, a read-only one where `read`
  /// would go. `done` gets an `AsyncTransaction`. `Options::timeout` limits each step, and
  /// `Options::token` receives the token of the commit.
  template <class Done>
  void startBegin(const Options& options, Done done,
                  std::source_location where = std::source_location::current()) {
    detail::HandleAccess::open<AsyncTransaction>(context(), nullptr, std::move(done), keep(options),
                                                 options.stop, where);
  }
  /// Starts a query where `read` would go. `done` gets an `AsyncStream`.
  template <class Done>
  void startStream(const Sql& query, const Options& options, Done done,
                   std::source_location where = std::source_location::current()) {
    detail::HandleAccess::open<AsyncStream>(context(), &query, std::move(done), keep(options),
                                            options.stop, where);
  }

  /// Calls `callback`, on a thread of its own, for each NOTIFY on a PostgreSQL channel. It follows
  /// the primary of `options.target`. Returns once it is listening, or else after `maxWait` or
  /// `options.timeout`, and goes on trying. Throws `UsageError` on other databases. The callback
  /// may be called before this returns. What it throws becomes an event.
  [[nodiscard]] Subscription listen(std::string_view channel, NotificationCallback callback,
                                    const Options& options = {});

  /// Takes a node out: it finishes its work and gets no more until `resume`, even if it is
  /// replaced or listed anew. Throws `UsageError` for an unknown name and, unless `force`, for the
  /// last usable node.
  void drain(std::string_view node, bool force = false);
  void resume(std::string_view node);

  /// Null for `randomSelector()`.
  void setSelector(std::shared_ptr<DataSourceSelector> selector);
  /// Takes effect for the calls that begin afterwards. Throws `ConfigError`.
  void reconfigure(const RoutingChange& change);

  /// Waits until there are nodes, each has been probed and the primary, if any, is known. False
  /// if `timeout` came first. Borrowing does not need this.
  bool awaitProbes(Duration timeout);

  Status status() const;
  /// Those of the last 1,024 events whose sequence number is above `after`, oldest first.
  std::vector<Event> events(std::uint64_t after = 0) const;

  /// It also fails the asynchronous calls that wait, and waits for those that run. After two
  /// seconds it cancels them.
  void close() noexcept override;

 private:
  friend class TargetScope;
  friend struct detail::AsioInitiation;

  using Runner = void (HighAvailableDataSource::*)(detail::Work, const Options&,
                                                   std::source_location);

  template <class Function>
  auto run(Runner runner, Function& work, const Options& options, std::source_location where) {
    using Result = detail::ResultOf<Function>;
    detail::checkResultOfWork<Result>();
    if constexpr (std::is_void_v<Result>) {
      auto attempt = [&work](Connection& connection) { detail::invokeWork(work, connection); };
      (this->*runner)(refer(attempt), options, where);
    } else {
      std::optional<Result> result;
      auto attempt = [&](Connection& c) { result.emplace(detail::invokeWork(work, c)); };
      (this->*runner)(refer(attempt), options, where);
      return std::move(*result);  // NOLINT(bugprone-unchecked-optional-access): the work has run.
    }
  }

  template <class Attempt>
  static detail::Work refer(Attempt& attempt) noexcept {
    return {&attempt, [](void* callable, Connection& connection) {
              (*static_cast<Attempt*>(callable))(connection);
            }};
  }

  std::weak_ptr<detail::CallContext> context() const;
  /// With this thread's target, unless they name one.
  detail::KeptOptions keep(const Options& options) const;
  void start(bool isWrite, std::unique_ptr<detail::AsyncTask> task, detail::KeptOptions options,
             std::source_location where);
  void runRead(detail::Work work, const Options& options, std::source_location where);
  void runWrite(detail::Work work, const Options& options, std::source_location where);
  Connection borrow(const Options& options, std::source_location where) override;

  std::unique_ptr<detail::RouterParts> parts_;
  detail::Router* router_ = nullptr;
  detail::CallContext* calls_ = nullptr;
};

/// Sets the target of this thread's borrows from one data source, and restores the previous one
/// when it ends. `Options::target` wins over it.
///
/// Throws `UsageError` unless it is on its thread's own stack. Coroutines and fibers share their
/// threads, so they must use `Options::target`.
class HADS_API TargetScope {
 public:
  TargetScope(HighAvailableDataSource& source, std::string target);
  TargetScope(const TargetScope&) = delete;
  TargetScope& operator=(const TargetScope&) = delete;
  ~TargetScope();

 private:
  detail::ScopedTarget* target_;
};

}  // namespace hads
