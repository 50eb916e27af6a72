#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

namespace hads::detail::mariadb {

/// What MySQL's SHOW CREATE TABLE tells about inserting several rows at once.
struct TableDefinition {
  bool temporary = false;
  bool innodb = false;
  /// A default calls a function that may give other values within one statement than in several.
  bool hasUnsureDefault = false;
  /// The AUTO_INCREMENT column. Empty if there is none.
  std::string key;
  /// Its place in an INSERT that lists no columns. Nothing if it is invisible.
  std::optional<std::size_t> keyPlace;
};

TableDefinition parseTableDefinition(std::string_view createTable);

}  // namespace hads::detail::mariadb
