#pragma once

#include <string>
#include <string_view>

#include "hads/driver.hpp"

namespace hads::detail {

/// The name in quotes, so that the database takes it for a name whatever it holds.
inline std::string quotedName(std::string_view name, SqlDialect dialect) {
  // In double quotes, MariaDB would take the name for a string, and so would SQLite an unknown one.
  const char quote = dialect == SqlDialect::mysql || dialect == SqlDialect::sqlite ? '`' : '"';
  std::string text(1, quote);
  for (const char c : name) text.append(c == quote ? 2 : 1, c);
  return text + quote;
}

}  // namespace hads::detail
