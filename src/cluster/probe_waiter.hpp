#pragma once

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include "runtime/deadline_waiter.hpp"

namespace hads::detail {

/// Gives up on a connection whose packets are being lost. TCP would send them again at ever longer
/// intervals, and so notice the node's return late; a new connection notices at once. A frozen
/// server's kernel still acknowledges, so its connection is kept and answers when it thaws.
class ProbeWaiter final : public DeadlineWaiter {
 public:
  ProbeWaiter(TimePoint deadline, std::stop_token stop, Duration lostAfter) noexcept
      : DeadlineWaiter{deadline, std::move(stop)}, lostAfter_{lostAfter} {}

 private:
  bool worthWaiting(int socket, Duration silence) noexcept override {
    tcp_info info{};
    socklen_t size = sizeof info;
    return silence < lostAfter_ || getsockopt(socket, IPPROTO_TCP, TCP_INFO, &info, &size) != 0 ||
           (info.tcpi_state != TCP_SYN_SENT && info.tcpi_unacked == 0);
  }

  Duration lostAfter_;
};

}  // namespace hads::detail
