#pragma once

// What the simulated driver and the simulated servers say to each other.

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "hads/driver.hpp"

namespace hads::test::sim {

using SessionId = std::uint64_t;

/// Each query gives one row: a number, and the name of the server that answered.
inline constexpr const char* kSumOfBalances = "SELECT sum(balance), server FROM accounts";
inline constexpr const char* kCountTransfer = "SELECT count(*), server FROM ledger WHERE id = ?";
inline constexpr const char* kCommitTable = "commits";

// The messages of the errors that faults cause.
inline constexpr const char* kDiskError = "could not read a block";
inline constexpr const char* kWrongPassword = "the password is wrong";

struct Request {
  enum class Kind {
    login,
    configure,
    probe,
    begin,
    statement,
    commit,
    rollback,
    position,
    activity,
    cancel,
    terminate,
  };

  Kind kind = Kind::probe;
  /// The SQL, or the password of a login.
  std::string text{};
  std::vector<std::string> values{};
  bool readOnly = false;
  /// The session that `activity`, `cancel` and `terminate` are about.
  SessionId other = 0;
};

struct Reply {
  std::optional<SqlError> error{};
  /// A query's number.
  std::optional<std::int64_t> number{};
  std::uint64_t affected = 0;
  /// The server's name after a query, or the position that was asked for.
  std::string text{};
  ServerStatus status{};
  SessionActivity activity = SessionActivity::unknown;
  TransactionState transaction = TransactionState::idle;
};

inline Reply refusal(const std::string& message, SqlErrorKind kind) {
  return {.error = SqlError{message, kind}};
}

}  // namespace hads::test::sim
