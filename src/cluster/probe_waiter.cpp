#include "cluster/probe_waiter.hpp"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <utility>

#include "cluster/node_health.hpp"

namespace hads::detail {
namespace {

constexpr Duration kLongestQueuedProbe = std::chrono::minutes{1};

bool losesPackets(int socket) noexcept {
  tcp_info info{};
  socklen_t size = sizeof info;
  return getsockopt(socket, IPPROTO_TCP, TCP_INFO, &info, &size) == 0 &&
         (info.tcpi_state == TCP_SYN_SENT || info.tcpi_unacked > 0);
}

}  // namespace

ProbeWaiter::ProbeWaiter(const Limits& limits, std::stop_token stop,
                         std::function<bool()> poolerAnswers)
    : DeadlineWaiter{after(Clock::now(), limits.answer), std::move(stop)},
      limits_{limits},
      poolerAnswers_{std::move(poolerAnswers)} {}

bool ProbeWaiter::worthWaiting(int socket, Duration silence) noexcept {
  if (poolerAnswers_ && Clock::now() >= askPoolerAt_) {
    const bool answers = poolerAnswers_();
    const TimePoint now = Clock::now();
    askPoolerAt_ = now + NodeHealth::kPoolerCheckGap;
    if (answers && now - started_ < kLongestQueuedProbe) {
      setDeadline(after(askPoolerAt_, limits_.answer));
    }
  }
  return silence < limits_.packets || !losesPackets(socket);
}

}  // namespace hads::detail
