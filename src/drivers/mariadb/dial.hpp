#pragma once

#include <mysql.h>

#include <memory>
#include <string>

#include "drivers/mariadb/options.hpp"
#include "hads/driver.hpp"

namespace hads::detail::mariadb {

/// Tells the server that the session ends, if that can be done without waiting.
struct CloseHandle {
  void operator()(MYSQL* handle) const noexcept;
};
using Handle = std::unique_ptr<MYSQL, CloseHandle>;

struct Dialled {
  Handle handle;
  /// The address that answered. Empty for a Unix socket.
  std::string address;
};

/// Connects and logs in, at `address` or, if that is empty, at each address of the host in turn.
/// Throws `ConnectError`.
Dialled dial(const ConnectOptions& options, const std::string& address, Waiter& waiter);

/// Like `dial`, for a login long after the options were made. If the server rejects their user
/// name and password, it tries the current ones.
Handle dialAgain(const ConnectOptions& options, const std::string& address, Waiter& waiter);

}  // namespace hads::detail::mariadb
