#pragma once

#include <exception>
#include <optional>

#include "routing/search.hpp"

namespace hads::detail {

/// Decides, for one `read` or `write`, whether failed work may run again, and paces it.
class Retry {
 public:
  /// Work that kills its own connection, or is simply slow, must not be run for ever.
  static constexpr int kMostLostLinks = 10;
  static constexpr int kMostTimeouts = 3;

  /// It moves `request.deadline`, which must outlive it, when the first failure comes.
  Retry(Router& router, Request& request) noexcept : router_{router}, request_{request} {}

  /// In a catch block: returns when the work should run again, and throws if not.
  void orRethrow();
  /// Counts and reports an attempt that is to follow. False if time is up.
  bool prepare(const Error& cause);
  /// Like `prepare`, and false after too many of them too.
  bool afterLostLink(const Error& cause);
  /// Sleeps up to `duration`, within the deadline. Throws `Cancelled`.
  void pause(Duration duration) const;
  /// Without a timeout, `maxWait` from the first call of this or `prepare`.
  TimePoint deadline();

 private:
  static Duration backOff(int failures);

  Router& router_;
  Request& request_;
  int lostLinks_ = 0;
  int timeouts_ = 0;
  int conflicts_ = 0;
};

}  // namespace hads::detail
