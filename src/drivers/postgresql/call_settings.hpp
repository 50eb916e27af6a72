// The commands that make the `Options::settings` of a call.
#pragma once

#include <span>
#include <string>

#include "drivers/postgresql/own_statements.hpp"
#include "hads/options.hpp"

namespace hads::detail::pg {

/// Throws `UsageError` for one that the driver could not work with.
void requireSettable(std::span<const CallSetting> settings);

/// Whether one of them bears on how the server parses a statement.
bool changeParsing(std::span<const CallSetting> settings) noexcept;

/// Queues one command for each, which makes it for the transaction. Their values are bound.
void queueSettings(OwnStatements& own, std::span<const CallSetting> settings);

/// One command for all, for a script, which can bind nothing.
std::string settingsAsSql(std::span<const CallSetting> settings, bool local);

}  // namespace hads::detail::pg
