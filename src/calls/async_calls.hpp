#pragma once

#include <deque>
#include <memory>
#include <mutex>
#include <span>
#include <unordered_map>
#include <vector>

#include "calls/held_connection.hpp"
#include "calls/lane.hpp"
#include "platform/waiting.hpp"

namespace hads::detail {

/// The asynchronous shell of the call machine, for one data source. A call holds no thread while it
/// waits: for `borrow` it is parked in a lane, and for `pause` on a timer. A worker runs it, alone
/// or in a group. Safe from any thread.
///
/// Pools wake a lane under their own lock, so nothing here calls a pool or the route table under
/// this one.
class AsyncCalls {
 public:
  using Calls = std::vector<AsyncCall::Pointer>;

  /// Whatever it starts keeps `context`, which owns it, alive.
  explicit AsyncCalls(CallContext& context) : context_{context} {}

  void start(Call::Kind kind, std::unique_ptr<AsyncTask> task, KeptOptions options,
             std::source_location where);
  /// Finishes a blocking read of one statement by way of a lane, so that it can join a group. The
  /// caller's thread keeps the call's deadline itself. Throws the call's error.
  void readInGroup(Call& blocking);
  /// Whether such reads of that target are probably waiting in a lane. It takes no lock.
  bool hasBlockingReads(std::string_view target) const noexcept {
    return blockingReads_.at(bucketOf(target)).load(std::memory_order_relaxed) > 0;
  }
  /// Has a worker run one step of a transaction or a stream. False once it is closed.
  bool runStep(std::function<void()> step);
  /// Calls `complete`, and reports what that throws.
  void complete(std::unique_ptr<AsyncTask> task, std::exception_ptr error);
  HeldConnections& held() noexcept { return held_; }

  /// Fails the calls that wait, and waits a bounded time for the others.
  void close() noexcept;
  std::size_t waiting() const;

  // For a group

  /// Has a call wait for its next step, which another thread then takes.
  void park(const AsyncCall::Pointer& call);
  /// Takes a call that is waiting. False if it is not.
  bool withdraw(AsyncCall& call);
  /// Completes the call on this thread if it has finished, and else parks it.
  void goOn(const AsyncCall::Pointer& call);
  void noteCosts(std::span<const StatementKey> statements, Duration each);
  void noteLate(StatementKey statement, TimePoint since);
  void forgetCost(StatementKey statement);
  /// Fires when `close` loses patience.
  const std::stop_token& aborted() const noexcept { return aborted_; }

 private:
  friend AsyncCall::OnStop;

  using Lock = std::unique_lock<std::mutex>;

  /// What the latest snapshot allows.
  struct Limits {
    std::uint64_t version = 0;
    std::size_t running = 0;
    std::size_t waiting = 0;
  };

  static constexpr std::size_t kBuckets = 61;
  static std::size_t bucketOf(std::string_view target) noexcept {
    return target.empty() ? 0 : std::hash<std::string_view>{}(target) % kBuckets;
  }
  void setLane(AsyncCall& call, Lane* lane) noexcept;

  // Parking and timers (async_calls.cpp). Those that take no `Lock` run under it.
  void admit(const AsyncCall::Pointer& call);
  void refreshLimits(Lock& lock);
  void enqueue(const AsyncCall::Pointer& call);
  void setTimer(const AsyncCall::Pointer& call, TimePoint when);
  void leaveLane(AsyncCall& call);
  void stopWaiting(AsyncCall& call);
  void armTimer();
  void expireDue();
  void completeFinished();
  /// Under no lock, once it is closed: completes every call that waits.
  void failWaiting();
  /// Runs `job` under no lock, as work that `close` waits for and that may take any time.
  void occupy(Lock& lock, const std::function<void()>& job);

  // Serving the lanes (async_serving.cpp)
  void wake(Lane& lane);
  void wakeAt(Lane& lane, TimePoint when);
  void serve(Lane& lane);
  /// Waits briefly for a full group, if that is worth it.
  void gather(Lane& lane, Lock& lock);
  bool isHeldBack(const Lane& lane) const noexcept;
  /// One try at a connection. False if the lane should be looked at again.
  bool tryServe(Lane& lane, Lock& lock);
  /// Ends its borrow. False if the lane should be looked at again.
  bool rest(Lane& lane, Lock& lock);
  /// Lets another job serve it.
  void handOn(Lane& lane);
  Calls takeTurn(Lane& lane, bool mayGroup);
  void runAlone(const AsyncCall::Pointer& call, Slot& slot);

  CallContext& context_;
  HeldConnections held_;
  std::stop_source abort_;
  const std::stop_token aborted_ = abort_.get_token();

  mutable std::mutex mutex_;
  /// Every call that waits, by when it must be looked at.
  AsyncCall::Timers timers_;
  /// Calls that have ended at a timer, and wait for their completion.
  std::deque<AsyncCall::Pointer> finished_;
  /// When the reactor will call back. `TimePoint::min()` while a job is on its way to the timers.
  TimePoint armedAt_ = kNever;
  std::unordered_map<Lane::Key, std::shared_ptr<Lane>, Lane::Hash> lanes_;
  /// The lanes that rest because too many calls are running.
  std::vector<std::shared_ptr<Lane>> heldBack_;
  /// By `bucketOf` their target. It changes under the lock, and is only a hint without it.
  std::array<std::atomic<int>, kBuckets> blockingReads_{};
  ReadCosts costs_;
  Limits limits_;
  std::uint64_t lastNumber_ = 0;
  /// Workers that are in `occupy`. Of those, the ones that count against `Limits::running`, and the
  /// ones that are in `completeFinished`.
  std::size_t occupied_ = 0;
  std::size_t running_ = 0;
  std::size_t completing_ = 0;
  Condition lessOccupied_;
  /// The calls of the groups that are running.
  std::size_t inGroups_ = 0;
  /// The call that `expireDue` has taken from its place, and will put back unless it has ended.
  struct Away {
    /// Only ever compared.
    const Lane* lane = nullptr;
    std::uint64_t number = 0;
  };
  Away away_;
  Condition cameBack_;
  bool closed_ = false;
};

}  // namespace hads::detail
