#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <source_location>
#include <stop_token>

#include "calls/call.hpp"
#include "calls/work.hpp"
#include "calls/write_token.hpp"
#include "session/session_host.hpp"
#include "session/trace.hpp"

namespace hads::detail {

class Lane;

/// One asynchronous call, from its start to its completion. While it waits, `AsyncCalls`' lock
/// guards it. Otherwise it belongs to the thread that took it.
struct AsyncCall {
  using Pointer = std::shared_ptr<AsyncCall>;
  using Timers = std::multimap<TimePoint, Pointer>;
  /// By `number`.
  using Queue = std::map<std::uint64_t, Pointer>;

  AsyncCall(bool writes, std::unique_ptr<AsyncTask> given, KeptOptions copied,
            std::source_location line)
      : isWrite{writes}, task{std::move(given)}, kept{std::move(copied)}, where{line} {}

  const bool isWrite;
  std::unique_ptr<AsyncTask> task;
  const Work work = task->function.run != nullptr ? task->function : workOf(task->statements);
  KeptOptions kept;
  const Options& options = kept.get();
  const std::source_location where;
  const TimePoint since = Clock::now();
  /// The end of its timeout. `kNever` without one.
  const TimePoint limit = limitOf(options.timeout, since);
  const bool needsPrimary = isWrite || options.access == Access::write ||
                            lacksPosition(options.after) || lacksPosition(options.token);
  Trace trace;

  /// Its place in the order of calls.
  std::uint64_t number = 0;
  TimePoint waitUntil = kNever;
  /// Not zero if it is a read of one statement whose options let it travel with others.
  StatementKey statement = 0;
  /// Its group was late or failed, so it needs the hedges and retries of a call by itself.
  bool alone = false;
  LostGroup lostGroup;

  // Why it is waiting, which decides its error if it waits in vain.
  bool wasSent = false;
  bool lacksToken = false;
  bool shed = false;

  /// Set while it waits.
  std::optional<Timers::iterator> timer;
  /// Set while it is in a lane's queue too.
  Lane* lane = nullptr;
  Queue::iterator place;

  /// Last, so that it is gone before anything that it looks at.
  std::optional<std::stop_callback<std::function<void()>>> onStop;
};

}  // namespace hads::detail
