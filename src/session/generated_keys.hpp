#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "hads/result_set.hpp"
#include "session/link.hpp"
#include "sqltext/insert_shape.hpp"

namespace hads::detail {

/// Decides how an INSERT on MySQL or MariaDB can tell the value of a column in its first row.
///
/// The server reports one number with each INSERT. That is the AUTO_INCREMENT column's, whichever
/// column was asked for, and it is the last row's if the statement gives the keys itself. MariaDB
/// also has a RETURNING clause, for users who may read the column.
class GeneratedKeys {
 public:
  enum class Source { returningClause, reportedKey };

  explicit GeneratedKeys(Link& link) noexcept : link_{link} {}

  /// Asks the server about the table unless it is known. Throws `UsageError` if neither source
  /// would be right.
  Source sourceFor(std::string_view sql, std::span<const Value> values, std::string_view column);
  /// Call it when tables may have changed, or a name may have come to mean another table.
  void forget() noexcept { tables_.clear(); }

 private:
  struct TableColumn {
    std::string name;
    bool autoIncrement = false;
    bool returnable = false;
    /// An invisible column has no place in a row that lists no columns.
    bool visible = true;
  };
  struct TableFacts {
    std::vector<TableColumn> columns;
    TimePoint expires;

    const TableColumn* find(std::string_view name) const noexcept;
  };

  TableFacts describe(const std::string& table);
  static std::optional<Source> choose(const TableFacts& table, const InsertShape& insert,
                                      std::span<const Value> values, std::string_view name);

  Link& link_;
  std::map<std::string, TableFacts> tables_;
};

}  // namespace hads::detail
