#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "base/unique_number.hpp"
#include "calls/retry_policy.hpp"
#include "hads/async_handles.hpp"
#include "session/call_scope.hpp"

namespace hads::detail {

class Node;

/// What an `AsyncTransaction` or an `AsyncStream` holds. It gets its connection as any asynchronous
/// call does, and a worker runs each step. Safe from any thread.
class HeldConnection : public std::enable_shared_from_this<HeldConnection> {
 public:
  HeldConnection() = default;
  HeldConnection(const HeldConnection&) = delete;
  HeldConnection& operator=(const HeldConnection&) = delete;
  /// The pool rolls back, or discards the rows, in the background.
  ~HeldConnection();

  std::uint64_t id() const noexcept { return id_; }

  /// As `openHeld`.
  void open(const std::shared_ptr<CallContext>& context, const Sql* query,
            std::unique_ptr<AsyncTask> task, KeptOptions options, const std::stop_token& stop,
            std::source_location where);
  /// The borrow has succeeded.
  void take(std::unique_ptr<Connection> connection);
  void start(HeldStep step, std::unique_ptr<AsyncTask> task, const std::stop_token& stop);
  /// The data source is closing: lets go of the connection, now or after the step that is running.
  void abandon();

 private:
  /// Why it has no connection any more.
  struct End {
    Failure kind = Failure::other;
    std::string cause{};
  };

  /// The work of the borrow, which may run again.
  void begin(Connection& connection);
  std::exception_ptr run(HeldStep step, AsyncTask& task, const std::stop_token& stop);
  void carryOut(HeldStep step, AsyncTask& task, Connection& connection);
  void commit(Connection& connection);
  ResultSet fetch(Connection& connection);
  /// For a step that finds it ended. Null if that is no error.
  std::exception_ptr errorAfterEnd(HeldStep step) const;

  const std::uint64_t id_ = uniqueNumber();

  // Set by `open`.
  std::shared_ptr<CallContext> context_;
  std::optional<Sql> query_;
  std::optional<Duration> timeout_;
  std::stop_token stop_;
  WriteToken* token_ = nullptr;
  std::source_location where_;
  bool hasKey_ = false;

  // These belong to the borrow, and then to the step that is running.
  std::shared_ptr<Node> node_;
  TimePoint borrowedAt_{};
  std::uint64_t stream_ = 0;
  ResultSet firstRows_;
  bool committedEarly_ = false;

  std::mutex mutex_;
  /// Null while a step has it.
  std::unique_ptr<Connection> connection_;
  std::optional<End> end_;
  bool busy_ = false;
};

/// Those of one data source that have a connection. Safe from any thread.
class HeldConnections {
 public:
  /// False once it is closed.
  bool add(HeldConnection& held);
  void remove(const HeldConnection& held) noexcept;
  void close();

 private:
  std::mutex mutex_;
  std::map<std::uint64_t, std::weak_ptr<HeldConnection>> all_;
  bool closed_ = false;
};

}  // namespace hads::detail
