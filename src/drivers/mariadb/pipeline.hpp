#pragma once

#include "drivers/mariadb/channel.hpp"
#include "endpoint/pipelining.hpp"

namespace hads::detail::mariadb {

/// Sends statements that only read without waiting for each answer. The server runs those behind
/// an error too, which does no harm; their answers are dropped.
void sendReads(Channel& channel, Pipeline& pipeline, Waiter& waiter);

}  // namespace hads::detail::mariadb
