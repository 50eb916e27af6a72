#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace hads::detail::mariadb {

/// `INSERT [INTO] table [(columns)] VALUES (values)`, where each value is a placeholder, a literal
/// or the current time.
struct PlainInsert {
  /// Empty for the session's database.
  std::string database;
  std::string table;
  /// Empty if it lists none.
  std::vector<std::string> columns;
  /// For each placeholder, its place among the values.
  std::vector<std::size_t> placeholders;
  /// The text before the values, and the values with their parentheses.
  std::string head;
  std::string row;

  /// The table as SQL names it.
  std::string quotedTable() const;
  /// The same INSERT for that many rows.
  std::string withRows(std::size_t rows) const;
};

/// Nothing for any other statement, and for one whose meaning depends on the server's settings.
std::optional<PlainInsert> parsePlainInsert(std::string_view sql);

}  // namespace hads::detail::mariadb
