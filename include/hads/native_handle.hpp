#pragma once

#include <concepts>

// What `Connection::withNativeHandle` can lend. Include the client library's own header to use one.

struct pg_conn;   // NOLINT(readability-identifier-naming): libpq's `PGconn`.
struct st_mysql;  // NOLINT(readability-identifier-naming): MariaDB Connector/C's `MYSQL`.
struct sqlite3;   // NOLINT(readability-identifier-naming)

namespace hads::detail {

enum class NativeLibrary { libpq, connectorC, sqlite };

template <class Handle>
constexpr NativeLibrary libraryOf() noexcept {
  if constexpr (std::same_as<Handle, pg_conn>) {
    return NativeLibrary::libpq;
  } else if constexpr (std::same_as<Handle, st_mysql>) {
    return NativeLibrary::connectorC;
  } else {
    static_assert(std::same_as<Handle, sqlite3>,
                  "a native handle is a PGconn, MariaDB Connector/C's MYSQL, or an sqlite3");
    return NativeLibrary::sqlite;
  }
}

}  // namespace hads::detail
