#pragma once

#include <functional>
#include <string>

#include "drivers/postgresql/refusals.hpp"
#include "drivers/postgresql/wire.hpp"

namespace hads::detail::pg {

/// Gives `ask` an SQL expression that names this run of the server, and returns its result. The
/// name is the same at every address of the server, and differs between servers and after a
/// restart. It is NULL if the user may call nothing that tells. `ask` runs a second time if the
/// first expression turns out to be withheld.
Result askWithServerRun(Wire& wire, Refusals& refusals, Waiter& waiter,
                        const std::function<Result(const std::string& serverRun)>& ask);

/// The expression for a server that withholds nothing.
std::string usualServerRun();

}  // namespace hads::detail::pg
