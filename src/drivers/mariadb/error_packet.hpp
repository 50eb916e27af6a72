#pragma once

#include <mysql.h>

#include <optional>

#include "drivers/mariadb/errors.hpp"

// SIGNAL can raise any error number, including those that the client library keeps for itself. The
// library reports such an error as a malformed packet, so the driver reads the packet itself.

namespace hads::detail::mariadb {

/// After a failed call: the error that the server answered with. Empty if the failure is the
/// library's or the link's.
std::optional<ServerError> takeServerError(MYSQL* handle);

/// The library takes error 65535 for a progress report, and would wait for an answer for ever.
void catchHighestErrorNumber(MYSQL* handle) noexcept;

}  // namespace hads::detail::mariadb
