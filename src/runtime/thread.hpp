#pragma once

#include <sys/types.h>

#include <functional>
#include <thread>

namespace hads::detail {

/// Starts a thread that receives no signals, so that they go where the application expects.
std::thread startThread(const char* name, std::function<void()> body);

/// Whether a thread of this process is running or only waits for a processor, rather than being
/// asleep. False if /proc cannot tell.
bool isRunnable(pid_t thread) noexcept;

/// Takes over a thread that cannot be joined now: it is the caller, or it is stuck in the resolver
/// or a user's callback. It is joined, once `ended` says so, by a later call of `joinStragglers`
/// or at exit.
void adoptStraggler(std::thread thread, std::function<bool()> ended);
void joinStragglers();

}  // namespace hads::detail
