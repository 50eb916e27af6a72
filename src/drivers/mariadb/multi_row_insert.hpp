#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>

#include "drivers/mariadb/catalog.hpp"
#include "drivers/mariadb/channel.hpp"
#include "drivers/mariadb/plain_insert.hpp"
#include "drivers/mariadb/table_definition.hpp"

namespace hads::detail::mariadb {

/// Sends the rows of a batch to MySQL as `INSERT ... VALUES (...), (...)`.
///
/// Each placeholder takes its type from its column, as it does in a single row, so the rows need
/// not be alike in their types.
class MultiRowInsert {
 public:
  /// Asks about the table and the session, in one or two round trips. `hidden` is what the catalog
  /// knew of the statement when the transaction began.
  static std::optional<MultiRowInsert> ifSameAsLoop(Channel& channel, PlainInsert insert,
                                                    const HiddenEffects& hidden);

  /// How many of the first rows can be one statement of about `bytes` at most. At least one.
  std::size_t rowsTogether(std::span<const Value> values, std::size_t width,
                           std::size_t bytes) const;
  std::string sqlFor(std::size_t rows) const { return insert_.withRows(rows); }

 private:
  /// Where a row's AUTO_INCREMENT value comes from.
  enum class Key { given, generated, unsure };

  MultiRowInsert(PlainInsert insert, const TableDefinition& table);
  Key keyOf(std::span<const Value> row) const;

  PlainInsert insert_;
  bool hasKey_;
  /// The parameter that goes into the AUTO_INCREMENT column.
  std::optional<std::size_t> keyParameter_;
};

}  // namespace hads::detail::mariadb
