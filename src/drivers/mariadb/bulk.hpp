#pragma once

#include <bit>
#include <cstddef>
#include <string_view>

#include "drivers/mariadb/channel.hpp"

namespace hads::detail::mariadb {

enum class BatchPath {
  loop,
  bulk,
  /// In bulk, into a table with an AUTO_INCREMENT column.
  bulkWithIds,
};

/// Chooses MariaDB's bulk command only where it is known to store what a loop would.
///
/// The command is one statement to the server. So it works out subqueries and some functions only
/// once, a trigger's LAST_INSERT_ID() does not advance, and a table without transactions turns
/// errors after the first row into warnings. It also ignores sql_mode=EMPTY_STRING_IS_NULL. That
/// leaves an INSERT of bare values into an InnoDB table without insert triggers. For such a text
/// this asks about the table, in one round trip, and so needs a `Channel::Call`.
BatchPath chooseBatchPath(Channel& channel, std::string_view sql);

/// The most rows, up to `rows`, that leave no gap in AUTO_INCREMENT ids when sent together. The
/// server reserves 1, 2, 4 and so on, and drops those that are left at the end of the command.
constexpr std::size_t rowsWithoutGap(std::size_t rows) noexcept {
  return std::bit_floor(rows + 1) - 1;
}

}  // namespace hads::detail::mariadb
