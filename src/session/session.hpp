#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "base/fork.hpp"
#include "hads/config.hpp"
#include "hads/connection.hpp"
#include "hads/driver.hpp"
#include "hads/filter.hpp"
#include "platform/clock.hpp"
#include "session/call_scope.hpp"
#include "session/link.hpp"
#include "session/session_host.hpp"
#include "session/statement_runner.hpp"
#include "session/transactions.hpp"

namespace hads::detail {

/// How the statements, streams and transactions of one borrow reach its session.
class SessionRef {
 public:
  /// Null once the connection has gone back.
  Session* session = nullptr;
};

/// One physical connection with its statement cache and transaction state. One thread at a time,
/// but for `revoke`. Its destructor does not block.
class Session {
 public:
  /// Applies the connection defaults and runs the init SQL. Throws what the driver throws.
  Session(std::shared_ptr<SessionHost> host, std::unique_ptr<DriverConnection> link,
          Waiter& waiter);
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  ~Session();

  enum class Condition { clean, needsCleaning, broken };

  /// Ends a borrow that used the session, without I/O: the borrower's statements, streams and
  /// transactions throw from now on, and its timeout and stop token are forgotten.
  Condition endLoan() noexcept;
  /// Closes streams, rolls back and resets, as needed. False if the session is sound but cannot be
  /// reset. Throws all its errors, chained.
  bool clean(Waiter& waiter);
  /// Pings or runs the validation query. Throws if that fails.
  void validate(Waiter& waiter);

  /// From any thread: takes the session from its borrower, whose calls throw from then on, and
  /// closes the link, which rolls its work back. False while a call is running.
  bool revoke() noexcept;

  /// As `DriverConnection::socket`.
  int socket() const noexcept;
  /// Whether its driver keeps more than a megabyte that only closing gives back.
  bool hasLargeBuffers() const noexcept { return link_.driver().retainedBytes() > (1U << 20U); }
  std::optional<AbandonedStatement> takeAbandonedStatement() noexcept {
    return link_.takeAbandonedStatement();
  }
  /// Takes over a borrower, with its limits and prepared statements, from the session that it had.
  void takeBorrowerFrom(Session& other) noexcept;

  /// Marks the session as in use for the length of one call by the borrower. Throws in a forked
  /// child and after `revoke`.
  class Guard {
   public:
    explicit Guard(Session& session) : session_{session} { session.enter(); }
    Guard(const Guard&) = delete;
    Guard& operator=(const Guard&) = delete;
    ~Guard() {
      session_.link_.reportDoubt();
      session_.activity_.store(Activity::resting, std::memory_order_release);
    }

    Link& link() const noexcept { return session_.link_; }
    Transactions& transactions() const noexcept { return session_.transactions_; }
    StatementRunner& statements() const noexcept { return session_.statements_; }

    Transactions::Id begin(const TransactionOptions& options) const;
    /// Closes an open stream, then ends a level or, without one, the whole transaction.
    void rollback(std::optional<Transactions::Id> level, Pace pace) const;

   private:
    Session& session_;
  };

  /// Whether filters have been told of the present borrow, and so must be told of its return.
  std::atomic<bool> seenByFilters{true};

  /// The borrower's own, so `revoke` leaves them alone.
  CallLimits& limits() noexcept { return link_.limits(); }
  const std::shared_ptr<SessionRef>& ref();
  StatementRecorder& recorder() noexcept { return statements_.recorder(); }
  const SessionHost& host() const noexcept { return *host_; }
  void setBorrowersLine(const std::atomic<std::source_location>& line) noexcept {
    link_.borrowedAt = &line;
  }

  /// Whether its server is known to have those writes. It takes no lock.
  bool meets(const Demand& demand) const noexcept {
    if (demand.ticket == 0) return true;
    const Standing standing = host_->standing;
    if (standing != Standing::copy) return standing == Standing::alone || !demand.latest;
    return link_.progress && link_.progress->meets(demand);
  }

  /// They last until the session is cleaned or goes back. Throws `UsageError`.
  void useSettings(std::span<const CallSetting> settings);

  /// Runs what is left of the call's `Prelude`, or throws what that failed with.
  void sendPrelude() {
    if (statements_.hasPrelude()) [[unlikely]]
      Guard{*this}.statements().sendPrelude();
  }
  const std::exception_ptr& preludeFailure() const noexcept { return statements_.preludeFailure(); }
  /// At the end of a `read`'s function: ends the transaction that kept its local settings.
  void endWorkLevel();
  /// At the end of an attempt: cleans the session at once if it may hold a lock, so that the
  /// caller's next call does not meet it.
  void releaseLocks(const CallScope& scope) noexcept;
  /// `clean`, for a borrower who wants to hear of its errors.
  void cleanNow(TimePoint deadline = kNever);

 private:
  enum class Activity { resting, inUse, revoked };

  void enter();
  void runInitSql(Waiter& waiter);
  void forgetResults() noexcept;
  void reset(Waiter& waiter);
  void clearRef() noexcept;
  void dropSettings() noexcept;

  std::shared_ptr<SessionHost> host_;
  ForkGuard fork_;
  bool revocable_;
  bool cannotReset_ = false;
  bool hasSettings_ = false;
  std::atomic<Activity> activity_{Activity::resting};
  std::shared_ptr<SessionRef> sessionRef_;
  Link link_;
  /// Null unless the driver has one.
  SessionKeeping* keeper_;
  Transactions transactions_;
  StatementRunner statements_;
};

/// What the pool and the router may do with a `Connection` beyond its public functions.
struct ConnectionAccess {
  static Connection make(Loan* loan, Session* session, bool readOnly) noexcept {
    return Connection{loan, session, readOnly};
  }
  /// While a scope is set, moving the connection away or closing it must do no harm.
  static void setScope(Connection& connection, CallScope* scope) noexcept {
    connection.scope_ = scope;
    if (connection.used_) connection.session_->limits().scope = scope;
  }

  /// Takes the session into use, and leaves its prelude alone.
  static Session& sessionOf(Connection& connection) { return connection.session(); }

  /// The same, without taking it into use.
  static const Session& peekAt(const Connection& connection) noexcept {
    return *connection.session_;
  }
  static bool isUsed(const Connection& connection) noexcept { return connection.used_; }

  /// Moves the work that runs on `connection` to the session of `other`, which gets the old one.
  static void exchangeSessions(Connection& connection, Connection& other) noexcept;
};

/// Throws `UsageError` for a setting that no database could make.
void checkCallSettings(std::span<const CallSetting> settings);

/// For one step of hads's own on a lent connection.
inline Session::Guard guardOf(Connection& connection) {
  return Session::Guard{ConnectionAccess::sessionOf(connection)};
}

}  // namespace hads::detail
