#pragma once

#include <libpq-fe.h>

#include <chrono>
#include <string_view>

#include "hads/result_set.hpp"

// The binary format saves the server printing values, and the client parsing them.

namespace hads::detail::pg {

/// The day from which the server counts dates and timestamps.
constexpr Date kServerEpoch{std::chrono::year{2000} / 1 / 1};
/// The 400 years after which the calendar repeats.
constexpr std::chrono::days kCalendarCycle{146'097};

/// A `real` becomes the double with the same shortest digits, so that 19.99 is shown as 19.99.
Value realCell(float number) noexcept;
Value realCell(double number) noexcept;

/// Beyond the year 32767 it adds text, which ends in `zone`.
void addTimestamp(Time sinceEpoch, const char* zone, ResultWriter& out);

bool hasKnownBinaryForm(Oid type) noexcept;

/// Adds a cell that is not NULL. A type whose form is not known is added as bytes.
void addBinaryCell(Oid type, std::string_view cell, ResultWriter& out);

}  // namespace hads::detail::pg
