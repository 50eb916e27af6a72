#pragma once

#include <atomic>

#include "runtime/sleeper.hpp"
#include "runtime/wait_queue.hpp"

namespace hads::detail {

struct Slot;

/// A borrow as the queues of one or several pools see it. It takes the first slot that is offered.
/// Pools call it under their own lock, so the borrow must leave every queue before it uses that
/// slot or destroys this object.
class PoolWaiter {
 public:
  explicit PoolWaiter(Wakeable& sleeper) noexcept : sleeper_{sleeper} {}

  /// False if it has a slot already.
  bool offer(Slot& slot) noexcept {
    Slot* none = nullptr;
    if (!slot_.compare_exchange_strong(none, &slot)) return false;
    wake();
    return true;
  }
  void wake() noexcept { sleeper_.wake(); }

  bool served() const noexcept { return slot_ != nullptr; }
  Slot* take() noexcept { return slot_.exchange(nullptr); }

 private:
  Wakeable& sleeper_;
  std::atomic<Slot*> slot_{nullptr};
};

using PoolQueue = WaitQueue<PoolWaiter>;

}  // namespace hads::detail
