#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "hads/driver.hpp"

namespace hads::detail {

/// How an argument that is a list is sent.
struct ListForm {
  /// Except on PostgreSQL: how many placeholders it takes.
  std::size_t placeholders = 0;
  /// On PostgreSQL, where it is one array: the type of the elements. Empty to have it inferred.
  std::string_view elementType{};
};

/// Rewrites each `IN (?)` whose argument is a list. `arguments` has an entry for every argument.
/// Throws `UsageError` if a list's placeholder stands anywhere else.
std::string rewriteInLists(std::string_view sql, std::span<const std::optional<ListForm>> arguments,
                           SqlDialect dialect, bool backslashEscapes);

}  // namespace hads::detail
