#include "drivers/postgresql/server_run.hpp"

#include <fmt/format.h>

#include <string_view>

namespace hads::detail::pg {
namespace {

constexpr std::string_view kPostmasterStart = "pg_catalog.pg_postmaster_start_time()";

/// Since version 15. These statistics are never saved, so they start afresh with each run. The
/// other statistics would not do: a copy of a stopped server has the same reset times.
constexpr std::string_view kPrefetchStatisticsStart =
    "(pg_catalog.pg_stat_get_recovery_prefetch()).stats_reset";

constexpr std::string_view kUnknownStart = "NULL::timestamptz";

std::string serverRunFrom(std::string_view startTime) {
  return fmt::format(
      "(extract(epoch FROM {}) * 1000000)::int8::text || '-' || pg_catalog.current_setting('port')",
      startTime);
}

/// Asks for the privileges, which leaves nothing in the server's log.
std::string_view permittedStartTime(Wire& wire, Refusals& refusals, Waiter& waiter) {
  const bool idle = wire.transactionState() == TransactionState::idle;
  const Result row = wire.run(fmt::format(R"({}
    SELECT has_function_privilege(to_regprocedure('pg_postmaster_start_time()'), 'EXECUTE'),
      has_function_privilege(to_regprocedure('pg_stat_get_recovery_prefetch()'), 'EXECUTE'))",
                                          idle ? kReadCommitted : ""),
                              waiter);
  const bool hasStartTime = textAt(row, 0) == "t";
  refusals.lacksStartTime = !hasStartTime;
  if (hasStartTime) return kPostmasterStart;
  return textAt(row, 1) == "t" ? kPrefetchStatisticsStart : kUnknownStart;
}

}  // namespace

std::string usualServerRun() { return serverRunFrom(kPostmasterStart); }

Result askWithServerRun(Wire& wire, Refusals& refusals, Waiter& waiter,
                        const std::function<Result(const std::string& serverRun)>& ask) {
  // The privileges are read each time, so that all addresses of a server notice a grant together.
  // Until they had, they would pass for different servers.
  if (refusals.lacksStartTime)
    return ask(serverRunFrom(permittedStartTime(wire, refusals, waiter)));
  try {
    return ask(usualServerRun());
  } catch (const SqlError& error) {
    if (!isWithheld(error)) throw;
    const std::string_view permitted = permittedStartTime(wire, refusals, waiter);
    if (permitted == kPostmasterStart) throw;
    return ask(serverRunFrom(permitted));
  }
}

}  // namespace hads::detail::pg
