#pragma once

#include <stop_token>

#include "base/clock.hpp"

namespace hads::detail {

/// The `read` or `write` that a connection is lent to. It lives on that call's stack.
class CallScope {
 public:
  /// Limits every statement, as a statement timeout would.
  TimePoint deadline = kNever;
  const std::stop_token* stop = nullptr;

  /// Set by the session: when the first statement of this attempt began.
  TimePoint workStarted = kNever;
  /// Set by the session: part of the work may have been committed before `write`'s own COMMIT, as
  /// DDL does on MySQL. It must not run again.
  bool committedEarly = false;

  /// Asked along with `SessionHost::stillWaiting`. True if the work is better off on another node:
  /// the call then gives up with `ConnectionLost` (or `OutcomeUnknown`, in a COMMIT).
  virtual bool shouldMove(TimePoint now) noexcept = 0;

 protected:
  ~CallScope() = default;
};

}  // namespace hads::detail
