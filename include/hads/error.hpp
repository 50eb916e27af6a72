#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>

#include "hads/export.hpp"

namespace hads {

/// The base of everything that hads throws. No message holds a password.
class HADS_API Error : public std::runtime_error {
 public:
  explicit Error(const std::string& message, std::string node = {});

  /// The node on which it happened; empty if it concerns no single node.
  const std::string& node() const noexcept { return node_; }

 private:
  std::string node_;
};

/// A setting, file or URL is wrong. The message lists every fault found.
class HADS_API ConfigError : public Error {
 public:
  using Error::Error;
};

/// The program broke a rule of the API, such as using a connection that it has returned.
class HADS_API UsageError : public Error {
 public:
  using Error::Error;
};

/// A value is NULL, or does not fit the type asked for.
class HADS_API ConversionError : public Error {
 public:
  using Error::Error;
};

/// No node could serve and nothing was committed: trying again is safe.
class HADS_API Unavailable : public Error {
 public:
  using Error::Error;
};

/// The link died and nothing was committed.
class HADS_API ConnectionLost : public Error {
 public:
  using Error::Error;
};

/// Time ran out and nothing was committed.
class HADS_API Timeout : public Error {
 public:
  using Error::Error;
};

/// A stop token ended the call and nothing was committed.
class HADS_API Cancelled : public Error {
 public:
  using Error::Error;
};

/// Some of the work may have been committed, as when a COMMIT or an autocommit write got no answer.
class HADS_API OutcomeUnknown : public Error {
 public:
  using Error::Error;
};

/// A failover lost the write that a `WriteToken` stands for.
class HADS_API WriteLost : public Error {
 public:
  using Error::Error;
};

/// A write with this `Options::idempotencyKey` has been committed before, so this one did nothing.
class HADS_API AlreadyApplied : public Error {
 public:
  using Error::Error;
};

/// What a refusal means, on every database. Later releases may add kinds.
enum class SqlErrorKind {
  other,
  syntax,
  undefinedTable,
  uniqueViolation,
  foreignKeyViolation,
  notNullViolation,
  checkViolation,
  permissionDenied,
  readOnly,
  deadlock,
  serializationFailure,  ///< Also a conflict with recovery on a standby.
  lockTimeout,           ///< Also SQLite's "database is locked".
  interrupted,           ///< Stopped on the server, by a cancel request or its own time limit.
  transactionAborted,    ///< An earlier error has rolled the transaction back.
  serverFault,           ///< Corrupt data, an I/O error, or a lack of disk space or memory.
  notReady,              ///< The server takes no work at present, as when it has left its group.
};

/// The database refused a statement.
class HADS_API SqlError : public Error {
 public:
  /// What was refused. Each member is empty unless it is known.
  struct Details {
    std::string constraint{};
    std::string table{};
    std::string column{};
    /// The server's explanation, which may quote the data.
    std::string detail{};
    /// Which statement of a list or pipeline failed, counted from 0.
    std::optional<std::size_t> statement{};
    /// Which row of a `copyIn` or a batch failed, counted from 0, where that is known.
    std::optional<std::uint64_t> row{};
  };

  SqlError(const std::string& message, SqlErrorKind kind, std::string sqlState = {},
           int vendorCode = 0, std::string node = {});
  SqlError(const std::string& message, SqlErrorKind kind, std::string sqlState, int vendorCode,
           std::string node, Details details);

  SqlErrorKind kind() const noexcept { return kind_; }
  const std::string& sqlState() const noexcept { return sqlState_; }
  int vendorCode() const noexcept { return vendorCode_; }

  const Details& details() const noexcept;
  const std::string& constraint() const noexcept { return details().constraint; }
  const std::string& table() const noexcept { return details().table; }
  const std::string& column() const noexcept { return details().column; }
  const std::string& detail() const noexcept { return details().detail; }

  /// Whether the same work may succeed if its whole transaction is run again.
  bool retryable() const noexcept {
    return kind_ == SqlErrorKind::deadlock || kind_ == SqlErrorKind::serializationFailure;
  }

 private:
  SqlErrorKind kind_;
  std::string sqlState_;
  int vendorCode_;
  std::shared_ptr<const Details> details_;
};

}  // namespace hads
