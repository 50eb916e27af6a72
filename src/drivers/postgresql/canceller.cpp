#include "drivers/postgresql/canceller.hpp"

#include <fmt/format.h>

#include "drivers/postgresql/wire.hpp"

namespace hads::detail::pg {

void signalBackend(const BackendAddress& backend, bool endSession, Waiter& waiter) {
  Wire wire{dial(backend.target, waiter)};
  // A commit that waits for a standby is spared: a signal would make it visible, unreplicated.
  wire.run(fmt::format(R"(
    SET LOCAL ROLE NONE;
    SELECT pg_catalog.pg_{}_backend(pid) FROM pg_catalog.pg_stat_get_activity({})
    WHERE (extract(epoch FROM backend_start) * 1000000)::int8 = {}
      AND wait_event IS DISTINCT FROM 'SyncRep')",
                       endSession ? "terminate" : "cancel", backend.pid, backend.started),
           waiter);
}

}  // namespace hads::detail::pg
