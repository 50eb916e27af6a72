#include "drivers/postgresql/session_identity.hpp"

#include <fmt/format.h>

#include <charconv>

#include "base/ascii.hpp"

namespace hads::detail::pg {
namespace {

/// Differs between servers, and between two runs of one server.
constexpr const char* kServerRun = R"(
  (extract(epoch FROM pg_catalog.pg_postmaster_start_time()) * 1000000)::int8::text || '-' ||
  pg_catalog.current_setting('port'))";

constexpr const char* kProcessStart = "(extract(epoch FROM backend_start) * 1000000)::int8";

/// A session that runs no statement may still wait for a lock, so the wait event comes first.
SessionActivity activityFrom(std::string_view state, std::string_view waitEvent) noexcept {
  if (waitEvent == "ClientRead" || waitEvent == "ClientWrite") {
    return SessionActivity::waitingForClient;
  }
  if (!waitEvent.empty()) return SessionActivity::working;
  if (state.starts_with("idle")) return SessionActivity::waitingForClient;
  // The state is "disabled" with track_activities=off.
  return state.empty() || state == "disabled" ? SessionActivity::unknown : SessionActivity::working;
}

}  // namespace

bool announcesMadeUpPid(const Wire& wire) noexcept {
  constexpr int kHighestLinuxPid = 1 << 22;
  const int pid = PQbackendPID(wire.get());
  return pid <= 0 || pid > kHighestLinuxPid;
}

Introduction askIntroduction(Wire& wire, Waiter& waiter) {
  Result row;
  try {
    row = wire.run(fmt::format(R"({}{}
      SELECT pid, {}, {}, pg_catalog.current_setting('extra_float_digits')::int < 1
      FROM pg_catalog.pg_stat_get_activity(pg_catalog.pg_backend_pid()))",
                               kReadCommitted, kAsLoginRole, kProcessStart, kServerRun),
                   waiter);
  } catch (const SqlError&) {
    return {};
  }
  Introduction said;
  said.roundsFloats = textAt(row, 3) == "t";
  said.pooled = textAt(row, 0) != std::to_string(PQbackendPID(wire.get()));
  const std::string_view started = textAt(row, 1);
  if (said.pooled || started.empty()) return said;
  std::from_chars(started.begin(), started.end(), said.started);
  said.sessionId = fmt::format("{} {} {}", textAt(row, 0), started, textAt(row, 2));
  return said;
}

SessionActivity askActivity(Wire& wire, std::string_view sessionId, Waiter& waiter) {
  const std::string_view pidText = ascii::takeUntil(sessionId, ' ');
  const std::string_view started = ascii::takeUntil(sessionId, ' ');
  const std::string_view serverRun = sessionId;
  int pid = 0;
  std::from_chars(pidText.begin(), pidText.end(), pid);
  // Inside a transaction the server repeats what it saw at the first look.
  if (pid <= 0 || wire.transactionState() != TransactionState::idle) {
    return SessionActivity::unknown;
  }
  Result row;
  try {
    row = wire.run(fmt::format(R"({}{}
      SELECT {}, pid, {}, state, wait_event
      FROM (SELECT) AS one LEFT JOIN pg_catalog.pg_stat_get_activity({}) ON true)",
                               kReadCommitted, kAsLoginRole, kServerRun, kProcessStart, pid),
                   waiter);
  } catch (const SqlError&) {
    return SessionActivity::unknown;
  }
  if (textAt(row, 0) != serverRun) return SessionActivity::unknown;
  if (textAt(row, 1).empty()) return SessionActivity::gone;
  // The start time of another user's process is hidden.
  if (textAt(row, 2).empty()) return SessionActivity::unknown;
  if (textAt(row, 2) != started) return SessionActivity::gone;
  return activityFrom(textAt(row, 3), textAt(row, 4));
}

}  // namespace hads::detail::pg
