#pragma once

namespace hads::bench {

/// The section `monitor`: what the statistics of `hads statements` cost.
void monitoredReads();

}  // namespace hads::bench
