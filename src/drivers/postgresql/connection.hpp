#pragma once

#include <memory>

#include "drivers/postgresql/refusals.hpp"
#include "drivers/postgresql/target.hpp"

namespace hads::detail::pg {

/// Throws `ConnectError`.
std::unique_ptr<DriverConnection> openConnection(const Target& target,
                                                 std::shared_ptr<Refusals> refusals,
                                                 Waiter& waiter);

}  // namespace hads::detail::pg
