#include "drivers/postgresql/canceller.hpp"

#include <fmt/format.h>

#include <utility>

#include "drivers/postgresql/wire.hpp"

namespace hads::detail::pg {
namespace {

Credentials lookUpCredentials(const Target& target, const ConnectError& rejection) {
  try {
    return target.currentCredentials();
  } catch (...) {
    // The text of the application's exception may hold a secret.
    throw ConnectError{
        fmt::format("{}; looking up the current credentials failed too", rejection.what()),
        rejection.reason()};
  }
}

/// The password may have been rotated since the connection to be cancelled was opened.
Handle dialWithCurrentCredentials(Target target, Waiter& waiter) {
  try {
    return dial(target, waiter);
  } catch (const ConnectError& error) {
    if (error.reason() != ConnectError::Reason::credentials || !target.currentCredentials) throw;
    Credentials now = lookUpCredentials(target, error);
    if (now.username == target["user"] && now.password == target["password"]) throw;
    if (!now.username.empty()) target.keywords["user"] = std::move(now.username);
    if (!now.password.empty()) target.keywords["password"] = std::move(now.password);
  }
  return dial(std::move(target), waiter);
}

}  // namespace

void signalBackend(const BackendAddress& backend, bool endSession, Waiter& waiter) {
  Wire wire{dialWithCurrentCredentials(backend.target, waiter)};
  // A commit that waits for a standby is spared: a signal would make it visible, unreplicated.
  const Result row = wire.run(fmt::format(R"({}{}
    SELECT backend_start IS NULL,
      CASE WHEN (extract(epoch FROM backend_start) * 1000000)::int8 = {}
            AND wait_event IS DISTINCT FROM 'SyncRep' THEN pg_catalog.pg_{}_backend(pid) END
    FROM pg_catalog.pg_stat_get_activity({}))",
                                          kReadCommitted, kAsLoginRole, backend.started,
                                          endSession ? "terminate" : "cancel", backend.pid),
                              waiter);
  if (textAt(row, 0) == "t") {
    throw Error{fmt::format("the user {} may not signal the server process {}, another user's",
                            PQuser(wire.get()), backend.pid)};
  }
}

void checkPooler(const Target& target, Waiter& waiter) {
  using enum ConnectError::Reason;
  try {
    dial(target, waiter);
  } catch (const ConnectError& error) {
    if (error.reason() != credentials && error.reason() != full) throw;
  }
}

}  // namespace hads::detail::pg
