#pragma once

#include "calls/async_calls.hpp"

namespace hads::detail {

/// Runs reads of one quick statement each in one pipeline, and completes them. It never fails a
/// read: one that it cannot answer in time goes back to its lane, and runs by itself from there.
void runTogether(CallContext& context, AsyncCalls::Calls calls, Lane::Lent lent);

}  // namespace hads::detail
