#include "drivers/mariadb/io_scope.hpp"

#include <dlfcn.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>

#include <cerrno>
#include <csignal>
#include <utility>

#include "platform/waiting.hpp"

namespace hads::detail::mariadb {
namespace {

/// The library's callback has no argument for a context.
thread_local IoScope* innermostScope = nullptr;

sigset_t onlySigpipe() noexcept {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGPIPE);
  return signals;
}

bool sigpipePending() noexcept {
  sigset_t pending;
  return sigpending(&pending) == 0 && sigismember(&pending, SIGPIPE) == 1;
}

/// OpenSSL keeps errors by thread, and the library does not clear them: one left by another
/// connection would turn "not ready yet" into a failure. The library may use another TLS package,
/// so this is not linked.
void clearTlsErrors() noexcept {
  static const auto clear = reinterpret_cast<void (*)()>(dlsym(RTLD_DEFAULT, "ERR_clear_error"));
  if (clear != nullptr) clear();
}

/// The library makes the socket blocking once it is connected, and its TLS calls then never come
/// to the callback. With a timeout on the socket the first of them does, and ends the blocking.
void keepFromBlocking(int socket) noexcept {
  const timeval instant{.tv_sec = 0, .tv_usec = 1};
  setsockopt(socket, SOL_SOCKET, SO_RCVTIMEO, &instant, sizeof instant);
  fcntl(socket, F_SETFL, O_NONBLOCK);
  fcntl(socket, F_SETFD, FD_CLOEXEC);
}

/// The server sends each answer of a pipeline by itself, and waking for each would cost both sides
/// more than the statement does. No server answers in much less than this, so little time is lost.
void letAnswersGather(std::size_t count) noexcept {
  constexpr std::chrono::microseconds kQuickestAnswer{15};
  constexpr std::size_t kFewest = 4;
  if (count >= kFewest) sleepFor(static_cast<int>(count) * kQuickestAnswer);
}

}  // namespace

IoScope::IoScope(Waiter* waiter, bool tls) noexcept
    : outer_{std::exchange(innermostScope, this)}, waiter_{waiter} {
  if (!tls) return;
  clearTlsErrors();
  const sigset_t sigpipe = onlySigpipe();
  sigset_t before;
  pthread_sigmask(SIG_BLOCK, &sigpipe, &before);
  unblocksSigpipe_ = sigismember(&before, SIGPIPE) == 0;
  discardsSigpipe_ = unblocksSigpipe_ || !sigpipePending();
}

IoScope::~IoScope() {
  innermostScope = outer_;
  if (!discardsSigpipe_) return;
  const sigset_t sigpipe = onlySigpipe();
  const timespec noWait{};
  while (sigpipePending()) sigtimedwait(&sigpipe, nullptr, &noWait);
  if (unblocksSigpipe_) pthread_sigmask(SIG_UNBLOCK, &sigpipe, nullptr);
}

void IoScope::attach(MYSQL* handle) noexcept {
  mysql_optionsv(handle, MARIADB_OPT_IO_WAIT, &IoScope::onWait);
}

int IoScope::onWait(my_socket socket, my_bool reading, int /*timeout*/) noexcept {
  if (innermostScope != nullptr && innermostScope->wait(socket, reading != 0)) return 1;
  errno = ETIMEDOUT;
  return 0;
}

bool IoScope::wait(int socket, bool reading) noexcept {
  if (waiter_ == nullptr || gaveUp_) return false;
  if (onDialled_) keepFromBlocking(socket);
  if (reading && beforeReading_ && beforeReading_()) beforeReading_ = nullptr;
  if (reading && answersBehind_ != nullptr) letAnswersGather(*answersBehind_);
  // During the TLS handshake the library asks to read when it has to write, which is too little
  // data to fill a socket.
  gaveUp_ = !waiter_->wait(socket, reading ? POLLIN : POLLOUT);
  if (gaveUp_ || !onDialled_ || reading) return !gaveUp_;

  // The library would report EINPROGRESS in place of the cause.
  socklen_t size = sizeof connectError_;
  getsockopt(socket, SOL_SOCKET, SO_ERROR, &connectError_, &size);
  if (connectError_ == 0) onDialled_(socket);
  return connectError_ == 0 && !gaveUp_;
}

void startClientLibrary() {
  [[maybe_unused]] static const bool started = [] {
    // It ignores SIGPIPE for the whole process, over any handler of the application's.
    struct sigaction before{};
    sigaction(SIGPIPE, nullptr, &before);
    mysql_library_init(0, nullptr, nullptr);
    sigaction(SIGPIPE, &before, nullptr);
    return true;
  }();
}

}  // namespace hads::detail::mariadb
