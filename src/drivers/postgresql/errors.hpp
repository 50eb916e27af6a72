#pragma once

#include <libpq-fe.h>

#include <string>
#include <string_view>

#include "hads/driver.hpp"

namespace hads::detail::pg {

/// A `PG_DIAG_*` field of an error or a notice; empty if it has none.
std::string_view fieldOf(const PGresult* report, int field) noexcept;

/// Whether a function's RAISE made the report, or dblink or postgres_fdw passed it on. Its SQLSTATE
/// then says nothing about this server or this connection.
bool isApplications(const PGresult* report) noexcept;

/// Whether a COMMIT that was answered with this error may still have taken effect.
bool leavesCommitUnknown(const PGresult* report) noexcept;

/// libpq's text on one line, without the places in the server's source code.
std::string tidyMessage(std::string_view message);

/// The server's message, with its detail and hint.
std::string messageOf(const PGresult* report);

SqlError toSqlError(const PGresult* report);
OutcomeUnknown toOutcomeUnknown(const PGresult* report);

/// For what libpq says, at verbose level, of a connection that it could not open.
ConnectError toConnectError(std::string_view message, bool needsPassword);

}  // namespace hads::detail::pg
