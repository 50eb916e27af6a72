#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "support/database_server.hpp"

namespace hads::test {

/// PostgreSQL's functions that describe the server and its log, which a managed service may revoke.
inline std::vector<std::string> controlFunctions() {
  return {"pg_control_system",        "pg_control_checkpoint",     "pg_control_recovery",
          "pg_walfile_name",          "pg_walfile_name_offset",    "pg_current_wal_lsn",
          "pg_current_wal_flush_lsn", "pg_current_wal_insert_lsn", "pg_last_wal_receive_lsn",
          "pg_last_wal_replay_lsn",   "pg_postmaster_start_time"};
}

/// Keeps functions from ordinary users while it lives. The server must be running at its end.
class WithheldFunctions {
 public:
  WithheldFunctions(const DatabaseServer& server, const std::vector<std::string>& functions)
      : server_{server} {
    for (const std::string& function : functions) list_ += (list_.empty() ? "" : ", ") + function;
    server_.sql("REVOKE EXECUTE ON FUNCTION " + list_ + " FROM PUBLIC");
  }
  WithheldFunctions(const WithheldFunctions&) = delete;
  WithheldFunctions& operator=(const WithheldFunctions&) = delete;
  ~WithheldFunctions() { server_.sql("GRANT EXECUTE ON FUNCTION " + list_ + " TO PUBLIC"); }

 private:
  const DatabaseServer& server_;
  std::string list_;
};

/// How often the server's log says that a function was refused.
inline int refusalsLoggedBy(const DatabaseServer& server) {
  constexpr std::string_view kRefusal = "permission denied for function";
  const std::string log = server.log();
  int count = 0;
  for (auto at = log.find(kRefusal); at != std::string::npos; at = log.find(kRefusal, at + 1))
    ++count;
  return count;
}

}  // namespace hads::test
