#pragma once

#include "hads/config.hpp"

namespace hads::bench {

/// The limit of hads's design: four threads, each of which sends 64 of pgbench's reads at a time
/// through libpq's pipeline, every one in its own transaction. Gives the nanoseconds for each.
double pipelinedReads(int port, bool withTenant, Duration length);

}  // namespace hads::bench
