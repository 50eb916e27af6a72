#pragma once

#include <functional>
#include <optional>
#include <string>
#include <tuple>

#include "calls/async_call.hpp"
#include "routing/routed_borrow.hpp"

namespace hads::detail {

/// The asynchronous calls that wait for the same route. One borrow stands in the pools' queues for
/// all of them, so a change of routes wakes one waiter however many calls there are.
class Lane final : public Wakeable, public std::enable_shared_from_this<Lane> {
 public:
  /// The target, the access, whether it is serializable and whether writes are refused.
  using Key = std::tuple<std::string_view, Access, bool, bool>;

  struct Lent {
    Connection connection;
    Pool* lender;
    /// The connection is closed, and only shows that one is free. A call borrows anew, so that its
    /// ping holds up no other.
    bool unvalidated = false;
  };

  static Key keyOf(const AsyncCall& call) noexcept;
  static RouteRequest requestOf(const Key& key) noexcept;

  /// `onWake` is called as `Wakeable::wake` is.
  Lane(const Key& key, Duration connectPatience, std::function<void(Lane&)> onWake);
  Lane(const Lane&) = delete;
  Lane& operator=(const Lane&) = delete;
  virtual ~Lane() = default;

  const Key& key() const noexcept { return key_; }
  void wake() noexcept override { onWake_(*this); }

  // For the one thread that is serving it, under no lock.

  /// Goes on with the borrow, or starts one for a call. Throws what a borrow throws.
  std::optional<Lent> tryBorrow(const Router& router, TimePoint since, std::source_location where);
  /// After `tryBorrow` gave nothing.
  TimePoint nextTryAt() { return borrow_ ? borrow_->nextStepAt() : kNever; }
  /// Whether the last connection came only after a wait for a pool that had none to spare.
  bool waitedForBusyPool() const noexcept { return waitedForBusyPool_; }
  void stopBorrowing() noexcept { borrow_.reset(); }

  // `AsyncCalls`' lock guards these.

  AsyncCall::Queue calls;
  /// A job is serving it, or is about to.
  bool served = false;
  /// It has been woken since that job last looked.
  bool woken = false;
  /// When a timer will wake it.
  TimePoint timerAt = kNever;

 private:
  const std::string target_;
  const Key key_;
  const Duration connectPatience_;
  const std::function<void(Lane&)> onWake_;
  const std::stop_token neverStops_;
  bool waitedForBusyPool_ = false;
  bool unvalidated_ = false;
  std::optional<RoutedBorrow> borrow_;
};

}  // namespace hads::detail
