#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "hads/driver.hpp"
#include "sqltext/scanner.hpp"

namespace hads::detail {

/// The temporary tables that the init SQL makes. No server reports a change of their rows.
class InitTables {
 public:
  InitTables(std::span<const std::string> initSql, SqlDialect dialect);

  bool mayBeChangedBy(const SqlScan& statement, bool backslashEscapes) const noexcept;

 private:
  bool areNamedIn(std::string_view sql, bool backslashEscapes) const noexcept;

  SqlDialect dialect_;
  std::vector<std::string> names_;
  /// A statement may write to them without naming them, and the driver would not notice. MySQL may
  /// hide a trigger, or show a lasting table of the same name. On SQLite, only a trigger of the
  /// init SQL can reach them. PostgreSQL's driver compares their rows after any user code.
  bool reachedUnseen_;
};

}  // namespace hads::detail
