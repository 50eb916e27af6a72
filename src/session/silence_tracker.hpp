#pragma once

#include <memory>

#include "session/session_host.hpp"

namespace hads::detail {

/// Follows one wait on a socket, and has the link watched once it has been silent for long.
class SilenceTracker {
 public:
  /// A new wait begins: bytes have moved since the last.
  void restart(TimePoint now) noexcept {
    silentSince_ = now;
    watch_.reset();
  }

  /// To be asked after each slice of the wait.
  bool linkIsLost(int socket, TimePoint now, const DriverConnection& driver,
                  SessionHost& host) noexcept;

 private:
  TimePoint silentSince_;
  /// What the socket had still to send when the watch began.
  int unsent_ = 0;
  std::shared_ptr<LinkWatch> watch_;
};

}  // namespace hads::detail
