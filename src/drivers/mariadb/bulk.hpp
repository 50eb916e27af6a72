#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string_view>

#include "drivers/mariadb/catalog.hpp"
#include "drivers/mariadb/channel.hpp"
#include "drivers/mariadb/multi_row_insert.hpp"

namespace hads::detail::mariadb {

enum class BatchPath {
  loop,
  /// MariaDB's bulk command.
  bulk,
  /// In bulk, into a table with an AUTO_INCREMENT column.
  bulkWithIds,
  /// On MySQL, which has no such command.
  multiRow,
};

/// How the rows of a batch are sent: together only where that is known to store what a loop would.
///
/// Rows that go together are one statement to the server. So it works out subqueries and some
/// functions only once, a trigger's LAST_INSERT_ID() does not advance, and a table without
/// transactions turns errors after the first row into warnings. The bulk command also ignores
/// sql_mode=EMPTY_STRING_IS_NULL. That leaves an INSERT of bare values into an InnoDB table without
/// insert triggers.
class BatchPlan {
 public:
  /// Below this, a loop is as quick as asking about the table and sending the rows together.
  static constexpr std::size_t fewestRows(Flavour flavour) noexcept {
    return flavour == Flavour::mysql ? 16 : 3;
  }

  /// A loop.
  BatchPlan() = default;
  /// For such an INSERT this asks about the table, and so needs a `Channel::Call`.
  BatchPlan(Channel& channel, std::string_view sql, const HiddenEffects& hidden);

  /// False for the loop that was chosen without a look at the statement.
  bool hasLooked() const noexcept { return bytes_ != 0; }
  /// How many of the first rows go together: at least one, and no more than `most`.
  std::size_t nextPart(std::span<const Value> values, std::size_t rows, std::size_t most) const;
  /// Null unless such rows need a statement of their own.
  const MultiRowInsert* multiRow() const noexcept { return multiRow_ ? &*multiRow_ : nullptr; }

 private:
  BatchPath path_ = BatchPath::loop;
  std::optional<MultiRowInsert> multiRow_;
  /// The size of the largest part.
  std::size_t bytes_ = 0;
};

}  // namespace hads::detail::mariadb
