#pragma once

#include <optional>
#include <source_location>

#include "calls/call_context.hpp"

// The calls of a `HighAvailableDataSource`, each in a file of its own.

namespace hads::detail {

struct Resumption;

/// `resumed` is null for a blocking call.
void runRead(CallContext& context, Work work, const Options& options, std::source_location where,
             Resumption* resumed = nullptr);
void runWrite(CallContext& context, Work work, const Options& options, std::source_location where,
              Resumption* resumed = nullptr);

/// Whether the options ask for more than the fast path of a borrow can do.
inline bool needsSlowBorrow(const Options& options) noexcept {
  return options.after != nullptr || options.token != nullptr ||
         options.isolation != Isolation::serverDefault;
}
/// Throws `UsageError` if a borrow is asked for a token.
void refuseTokenOutput(const Options& options);
/// `chosen` is the selector's answer to the fast path, if it was asked.
Connection borrowSlowly(CallContext& context, const Options& options, std::source_location where,
                        const Pool* chosen);
std::optional<Connection> tryBorrow(CallContext& context, const Options& options,
                                    std::source_location where);

}  // namespace hads::detail
