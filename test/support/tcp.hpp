#pragma once

#include <string>

#include "support/descriptor.hpp"

// Non-blocking IPv4 sockets.

namespace hads::test {

Descriptor listenOn(const std::string& host, int port);

/// Starts to connect. A failure shows as an error on the socket's first use.
Descriptor connectTo(const std::string& host, int port);

/// Makes the kernel drop every packet that arrives for the socket, before TCP acknowledges it.
/// A listening socket then ignores attempts to connect. This needs no privileges.
void dropIncomingPackets(const Descriptor& socket, bool drop);

/// Sends `request` to a loopback port and returns all that comes back, waiting 2 s at most.
std::string exchangeWith(int port, const std::string& request);

}  // namespace hads::test
