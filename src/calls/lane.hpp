#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "calls/async_call.hpp"
#include "calls/lane_queue.hpp"
#include "platform/waiting.hpp"

namespace hads::detail {

/// The asynchronous calls that wait for the same route. One borrow stands in the pools' queues for
/// all of them, so a change of routes wakes one waiter however many calls there are.
class Lane final : public Wakeable, public std::enable_shared_from_this<Lane> {
 public:
  using Queue = LaneQueue<AsyncCall::Pointer>;

  struct Key {
    RouteRequest request;
    /// Reads, writes and blocking callers each have lanes of their own.
    Call::Kind kind = Call::Kind::read;
    bool blocks = false;

    bool operator==(const Key& other) const noexcept;
  };
  struct Hash {
    std::size_t operator()(const Key& key) const noexcept;
  };

  /// It copies what `key` refers to. `onWake` is called as `Wakeable::wake` is.
  Lane(const Key& key, std::function<void(Lane&)> onWake);
  Lane(const Lane&) = delete;
  Lane& operator=(const Lane&) = delete;
  virtual ~Lane() = default;

  const Key& key() const noexcept { return key_; }
  void wake() noexcept override { onWake_(*this); }

  // For the one thread that is serving it, under no lock.

  /// Goes on with the borrow, or starts one for a call that was made at `since`. As `Borrow::step`.
  Slot* tryClaim(const Router& router, TimePoint since);
  /// After `tryClaim` gave nothing.
  TimePoint nextTryAt() { return borrow_ ? borrow_->nextStepAt() : kNever; }
  /// Whether the last slot came only after a wait for a pool that had none to spare.
  bool waitedForBusyPool() const noexcept { return waitedForBusyPool_; }
  void stopBorrowing() noexcept { borrow_.reset(); }

  // `AsyncCalls`' lock guards these.
  Queue calls;
  /// It has come to hold a full group.
  Condition filled;
  /// A job is serving it, or is about to.
  bool served = false;
  /// It has been woken since that job last looked.
  bool woken = false;
  /// When a timer will wake it.
  TimePoint timerAt = kNever;

 private:
  const std::string target_;
  const std::vector<std::shared_ptr<Pool>> avoided_;
  Key key_;
  const std::function<void(Lane&)> onWake_;
  const std::stop_token neverStops_;
  bool waitedForBusyPool_ = false;
  std::optional<RoutedBorrow> borrow_;
};

}  // namespace hads::detail
