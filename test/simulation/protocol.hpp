#pragma once

// What the simulated driver and the simulated servers say to each other.

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "hads/driver.hpp"

namespace hads::test::sim {

using SessionId = std::uint64_t;

// Each query takes the number of its call. It gives one row: a number, the name of the server that
// answered, and the tenant that its session had before it ran, which is zero for none.
inline constexpr const char* kSumOfBalances = "SELECT * FROM total WHERE caller = ?";
inline constexpr const char* kCountTransfer = "SELECT * FROM transfers WHERE caller = ? AND id = ?";
/// These are the same as the first, and make the call's number the tenant, which their text does
/// not show: for the transaction, and for the session.
inline constexpr const char* kEnterTenant = "SELECT * FROM as_tenant WHERE caller = ?";
inline constexpr const char* kLogIn = "SELECT * FROM logged_in WHERE caller = ?";
/// The same as the first, and takes that many milliseconds.
inline constexpr const char* kSleep = "SELECT * FROM slow WHERE caller = ? AND time = ?";

inline constexpr const char* kCommitTable = "commits";

// The messages of the errors that faults cause.
inline constexpr const char* kDiskError = "could not read a block";
inline constexpr const char* kWrongPassword = "the password is wrong";

struct Request {
  enum class Kind {
    login,
    configure,
    reset,
    probe,
    begin,
    statement,
    fetch,
    commit,
    rollback,
    position,
    activity,
    cancel,
    terminate,
    terminateIfIdle,
  };

  Kind kind = Kind::probe;
  /// The SQL, or the password of a login.
  std::string text{};
  std::vector<std::string> values{};
  bool readOnly = false;
  /// The session that `activity` and the kinds after it are about.
  SessionId other = 0;
  /// They do nothing to a session that is committing.
  bool sparesCommit = false;
  /// The server skips it if a request before it in the same round trip has failed.
  bool skippedAfterError = false;
  /// The tenant that the call's settings give this statement. Zero for none.
  std::int64_t tenant = 0;
};

struct Reply {
  std::optional<SqlError> error{};
  /// A query's number.
  std::optional<std::int64_t> number{};
  std::int64_t tenant = 0;
  std::uint64_t affected = 0;
  /// The server's name after a query, or the position that was asked for.
  std::string text{};
  std::optional<ServerStatus> status{};
  SessionActivity activity = SessionActivity::unknown;

  // The session's state afterwards.
  TransactionState transaction = TransactionState::idle;
  bool sessionChanged = false;
};

inline Reply refusal(const std::string& message, SqlErrorKind kind) {
  return {.error = SqlError{message, kind}};
}

}  // namespace hads::test::sim
