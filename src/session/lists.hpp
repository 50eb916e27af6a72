#pragma once

#include <algorithm>
#include <forward_list>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "hads/driver.hpp"

// Drivers know nothing of a `List`, and only PostgreSQL has arrays. So a statement whose values
// `needExpansion` must pass through `expandLists` before it is looked up.

namespace hads::detail {

/// Whether the values hold a list, or an array that the database cannot take.
inline bool needExpansion(std::span<const Value> values, SqlDialect dialect) noexcept {
  const Shape taken = dialect == SqlDialect::postgresql ? Shape::array : Shape::single;
  return std::ranges::any_of(values, [taken](const Value& value) {
    const Shape shape = ValueAccess::shapeOf(value);
    return shape != Shape::single && shape != taken;
  });
}

/// A statement without lists. It may be moved, but not copied, and its values last only as long as
/// those that it was made from.
struct ExpandedStatement {
  std::string sql{};
  std::vector<Value> values{};
  /// The text of the arrays that took the place of lists.
  std::forward_list<std::string> arrays{};
};

/// Throws `UsageError` for a list outside `IN (?)`, and `ConversionError` for an array that the
/// database cannot take.
ExpandedStatement expandLists(std::string_view sql, std::span<const Value> values,
                              SqlDialect dialect, bool backslashEscapes);

/// For the rows of a batch, which share one text. Throws if the values `needExpansion`.
void refuseExpansion(std::span<const Value> values, SqlDialect dialect);

}  // namespace hads::detail
