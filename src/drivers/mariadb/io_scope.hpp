#pragma once

#include <mysql.h>

#include <cstddef>
#include <functional>
#include <utility>

#include "hads/driver.hpp"

namespace hads::detail::mariadb {

/// Surrounds calls of the client library on this thread: their waits go to a `Waiter`, and under
/// TLS they raise no SIGPIPE.
class IoScope {
 public:
  /// Without a waiter, a call that would block fails.
  IoScope(Waiter* waiter, bool tls) noexcept;
  ~IoScope();
  IoScope(const IoScope&) = delete;
  IoScope& operator=(const IoScope&) = delete;

  /// Makes a handle wait through the innermost scope.
  static void attach(MYSQL* handle) noexcept;

  /// The calls to come open a socket. `onDialled` is given it once TCP has connected.
  void beginConnecting(std::function<void(int)> onDialled) noexcept {
    onDialled_ = std::move(onDialled);
  }
  /// Calls `step` before each wait to read, until it returns true.
  void beforeReading(std::function<bool()> step) noexcept { beforeReading_ = std::move(step); }
  /// `count` outlives this. It is the number of answers behind the one that is being read.
  void followAnswers(const std::size_t& count) noexcept { answersBehind_ = &count; }
  /// The errno of the last attempt to connect, or zero.
  int connectError() const noexcept { return connectError_; }
  bool gaveUp() const noexcept { return gaveUp_; }
  bool wait(int socket, bool reading) noexcept;

 private:
  static int onWait(my_socket socket, my_bool reading, int timeout) noexcept;

  IoScope* outer_;
  Waiter* waiter_;
  std::function<void(int)> onDialled_;
  std::function<bool()> beforeReading_;
  const std::size_t* answersBehind_ = nullptr;
  bool gaveUp_ = false;
  int connectError_ = 0;
  bool unblocksSigpipe_ = false;
  bool discardsSigpipe_ = false;
};

/// Starts the client library, once, and never ends it: the application may use it too.
void startClientLibrary();

}  // namespace hads::detail::mariadb
