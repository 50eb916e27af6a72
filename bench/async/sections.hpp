#pragma once

namespace hads::bench {

void asynchronousCalls();
void consistentReads();
void heldConnections();
void monitoredReads();

}  // namespace hads::bench
