#pragma once

#include <optional>
#include <source_location>

#include "calls/call_context.hpp"
#include "hads/detail/work.hpp"

// The blocking shell of the call machine: the caller's thread waits, and runs the work.

namespace hads::detail {

class Call;

void runRead(CallContext& context, Work work, const Options& options, std::source_location where);
void runWrite(CallContext& context, Work work, const Options& options, std::source_location where);

/// Whether the options ask for more than the fast path of a borrow can do.
inline bool needsSlowBorrow(const Options& options) noexcept {
  return &options != &kNoOptions &&
         (options.after != nullptr || options.token != nullptr ||
          options.isolation != Isolation::serverDefault || options.consistency ||
          !options.settings.empty() || !options.idempotencyKey.empty());
}

/// Throws `UsageError` if a borrow is asked for a token.
void refuseTokenOutput(const Options& options);

/// `chosen` is the selector's answer to the fast path, if it was asked.
Connection borrowSlowly(CallContext& context, const Options& options, std::source_location where,
                        const Pool* chosen);
std::optional<Connection> tryBorrow(CallContext& context, const Options& options,
                                    std::source_location where);

/// Obeys the call's steps up to `finish`.
void driveOnThisThread(Call& call);

}  // namespace hads::detail
