#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <stop_token>
#include <vector>

#include "calls/lane.hpp"
#include "calls/read_costs.hpp"
#include "runtime/call_threads.hpp"

namespace hads::detail {

class CallContext;

/// The asynchronous calls of one data source. A call waits in a lane, without a thread, until there
/// is a connection for it. It then runs on a thread as a blocking call would, or with other reads
/// in one pipeline. Safe from any thread.
///
/// Pools wake a lane under their own lock, so nothing here calls a pool or the route table under
/// this one.
class AsyncCalls {
 public:
  using Calls = std::vector<AsyncCall::Pointer>;

  /// Whatever it starts keeps `context`, which owns it, alive.
  explicit AsyncCalls(CallContext& context) : context_{context} {}

  // Starting and ending (async_calls.cpp)

  void start(bool isWrite, std::unique_ptr<AsyncTask> task, KeptOptions options,
             std::source_location where);
  /// For a blocking read of one statement, so that it can travel with others.
  void readAndWait(const Statements& statement, const Options& options, std::source_location where);
  /// Fails the calls that wait, and waits a bounded time for the others.
  void close() noexcept;
  std::size_t waiting() const;

  // For a group of reads

  /// Puts a read that has been sent back in its lane, where it keeps its turn.
  void sendBack(const AsyncCall::Pointer& call, bool alone);
  /// Takes a call that is waiting. False if it is not.
  bool withdraw(AsyncCall& call);
  void noteCosts(std::span<const StatementKey> statements, Duration each);
  void complete(AsyncCall& call, std::exception_ptr error) noexcept;
  /// Fires when `close` loses patience.
  const std::stop_token& aborted() const noexcept { return aborted_; }

 private:
  using Lock = std::unique_lock<std::mutex>;

  /// What the latest snapshot allows.
  struct Limits {
    std::uint64_t version = 0;
    Duration maxWait{};
    std::size_t running = 0;
    std::size_t waiting = 0;
  };

  void refreshLimits(Lock& lock);
  // Those that take no `Lock` run under it.
  void enqueue(const AsyncCall::Pointer& call);
  void setTimer(const AsyncCall::Pointer& call, TimePoint when);
  void leaveLane(AsyncCall& call);
  void stopWaiting(AsyncCall& call);
  void cancel(AsyncCall& call);
  void armTimer(TimePoint notBefore = TimePoint::min());
  void expireDue();
  std::exception_ptr whyNotServed(const AsyncCall& call);

  // Serving (async_serving.cpp)

  void wake(Lane& lane);
  void wakeAt(Lane& lane, TimePoint when);
  void serve(Lane& lane);
  /// One try at a connection. False if the lane should be looked at again.
  bool tryServe(Lane& lane, Lock& lock);
  /// Ends its borrow. False if the lane should be looked at again.
  bool rest(Lane& lane, Lock& lock);
  /// Lets another job serve it.
  void handOn(Lane& lane);
  /// The first call that can still finish in time, and the reads that may travel with it.
  Calls takeNext(Lane& lane, bool mayGroup);
  void run(Calls calls, Lane::Lent lent);
  void runAlone(const AsyncCall::Pointer& call, Lane::Lent lent);
  void waitForToken(const AsyncCall::Pointer& call);

  CallContext& context_;
  const std::shared_ptr<CallThreads> threads_ = std::make_shared<CallThreads>();
  std::stop_source abort_;
  const std::stop_token aborted_ = abort_.get_token();
  std::once_flag started_;

  mutable std::mutex mutex_;
  /// Every call that waits, by when it must be looked at.
  AsyncCall::Timers timers_;
  /// When the reactor will call back. `TimePoint::min()` while a job is on its way to the timers.
  TimePoint armedAt_ = kNever;
  std::map<Lane::Key, std::shared_ptr<Lane>> lanes_;
  /// The lanes that rest because too many calls are running.
  std::vector<std::shared_ptr<Lane>> heldBack_;
  ReadCosts costs_;
  Limits limits_;
  std::uint64_t lastNumber_ = 0;
  /// Threads that are running a call or a group.
  std::size_t running_ = 0;
  /// Threads that are in `expireDue`.
  std::size_t expiring_ = 0;
  bool closed_ = false;
};

}  // namespace hads::detail
