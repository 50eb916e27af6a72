#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace hads::detail {

/// What the text of a MySQL INSERT or REPLACE says about the rows that it stores.
struct InsertShape {
  /// One expression of the first row.
  struct Item {
    /// It is NULL, DEFAULT or 0, each of which asks for the next AUTO_INCREMENT value.
    bool asksForKey = false;
    /// Which placeholder it is, if it is nothing else.
    std::optional<std::size_t> placeholder{};
  };

  /// As written, with its quotes and its database.
  std::string table;
  /// Whether it surely stores one row at most.
  bool oneRow = false;
  /// The columns that it lists, without quotes. Empty if it lists none.
  std::vector<std::string> columns;
  /// As many as could be read.
  std::vector<Item> firstRow;
};

/// Nothing if the statement is no INSERT or REPLACE.
std::optional<InsertShape> readInsertShape(std::string_view sql, bool backslashEscapes);

}  // namespace hads::detail
