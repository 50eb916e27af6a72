#pragma once

#include <optional>
#include <string>

#include "drivers/postgresql/backend.hpp"
#include "drivers/postgresql/refusals.hpp"
#include "drivers/postgresql/statement.hpp"

// What the driver asks a server about itself. An ordinary user may ask all of it, unless the
// server withholds some functions.

namespace hads::detail::pg {

/// Where functions are withheld it lacks the position, and perhaps the identity too.
ServerStatus askStatus(Backend& backend, Refusals& refusals, Waiter& waiter);

/// The end of a primary's log, which includes every commit that is visible, flushed or not. Empty
/// if the server will not say.
std::string askCommitPosition(Query& question, Refusals& refusals, Waiter& waiter);

// The questions that calls ask, in parts, for a server that withholds nothing. The full ones cost
// as much as several queries. What they show changes seldom, so `Backend::known` keeps it, and
// quick ones ask only how far the log has got. Each SQL lasts as long as the program.

/// Whether `progressSql` is the quick one.
bool knowsStatus(const Backend& backend) noexcept;
const char* progressSql(bool quick);
/// Nothing if the server's role has changed since the last full question.
std::optional<ServerStatus> progressIn(const Result& row, bool quick, Backend& backend);

const char* commitPositionSql(bool quick);
/// `flushed` is false if the commit may not have waited for its log. Nothing if it takes the full
/// question to tell.
std::optional<std::string> commitPositionIn(const Result& row, bool quick, bool flushed,
                                            Backend& backend);

}  // namespace hads::detail::pg
