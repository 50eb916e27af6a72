#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "hads/driver.hpp"

namespace hads::detail {

/// Stores the rows of one `copyIn`, a part at a time, inside a transaction that hads has opened.
/// Its destructor must not block.
class RowLoader {
 public:
  virtual ~RowLoader() = default;

  virtual void start(Waiter& /*waiter*/) {}
  /// Keeps one more row, without I/O. True once those kept should be sent.
  virtual bool add(std::span<const Value> row) = 0;
  virtual void send(Waiter& waiter) = 0;
  /// Sends the last rows. Returns how many were stored in all.
  virtual std::uint64_t finish(Waiter& waiter) = 0;

  /// Whether the server is waiting for more rows, so that the connection can run nothing else.
  virtual bool underway() const noexcept { return false; }
  /// Ends that wait. The rows that were sent are left to a rollback.
  virtual void abandon(Waiter& /*waiter*/) {}
};

/// A `DriverConnection` that has PostgreSQL's COPY. The connection outlives what it makes.
class CopyingConnection {
 public:
  /// `sql` is a `COPY ... FROM STDIN`. The names serve to read its errors, and outlive the loader.
  virtual std::unique_ptr<RowLoader> prepareCopyIn(std::string sql, std::string_view table,
                                                   std::span<const std::string> columns) = 0;
  /// A statement that gives the rows of `select` through COPY.
  virtual std::unique_ptr<DriverStatement> prepareCopyOut(std::string select) = 0;

 protected:
  ~CopyingConnection() = default;
};

/// The same error, about that row.
inline SqlError atRow(const SqlError& error, std::uint64_t row) {
  SqlError::Details details = error.details();
  details.row = row;
  return {error.what(),       error.kind(), error.sqlState(),
          error.vendorCode(), error.node(), std::move(details)};
}

}  // namespace hads::detail
