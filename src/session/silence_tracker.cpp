#include "session/silence_tracker.hpp"

#include <linux/sockios.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

namespace hads::detail {
namespace {

int unsentBytes(int socket) noexcept {
  int bytes = 0;
  return ioctl(socket, SIOCOUTQ, &bytes) == 0 ? bytes : 0;
}

bool isRetransmitting(int socket) noexcept {
  tcp_info info{};
  socklen_t size = sizeof info;
  return getsockopt(socket, IPPROTO_TCP, TCP_INFO, &info, &size) == 0 && info.tcpi_retransmits > 0;
}

}  // namespace

bool SilenceTracker::linkIsLost(int socket, TimePoint now, const DriverConnection& driver,
                                SessionHost& host) noexcept {
  if (now - silentSince_ < LinkWatch::kWatchAfter) return false;
  const int unsent = unsentBytes(socket);
  if (!watch_) {
    try {
      watch_ = std::make_shared<LinkWatch>(driver.sessionId());
    } catch (...) {
      return false;
    }
    unsent_ = unsent;
    watch_->setUnacknowledged(isRetransmitting(socket));
    host.watchLink(watch_);
    return false;
  }
  // A large request on a slow link: the server is rightly waiting for the rest of it.
  if (unsent != unsent_) {
    restart(now);
    return false;
  }
  watch_->setUnacknowledged(isRetransmitting(socket));
  // The verdict is read first, since the reply may have come while this thread was not running.
  pollfd reply{.fd = socket, .events = POLLIN, .revents = 0};
  return watch_->lost() && poll(&reply, 1, 0) == 0;
}

}  // namespace hads::detail
