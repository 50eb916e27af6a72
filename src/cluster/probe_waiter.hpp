#pragma once

#include <functional>

#include "runtime/deadline_waiter.hpp"

namespace hads::detail {

/// Waits for the answer to one probe.
///
/// It gives up on a connection whose packets are being lost. TCP would send them again at ever
/// longer intervals, and so notice the node's return late; a new connection notices at once. A
/// frozen server's kernel still acknowledges, so its connection is kept and answers when it thaws.
///
/// Behind a pooler a probe queues like any client. It keeps its place while the pooler answers.
class ProbeWaiter final : public DeadlineWaiter {
 public:
  struct Limits {
    Duration answer{};
    /// The silence after which unacknowledged packets count as lost.
    Duration packets{};
    /// The silence after which the pooler is asked.
    Duration pooler{};
  };

  /// `poolerAnswers` is empty if there is no pooler. It may block, for a bounded time.
  ProbeWaiter(const Limits& limits, std::stop_token stop, std::function<bool()> poolerAnswers);

 private:
  bool worthWaiting(int socket, Duration silence) noexcept override;

  const Limits limits_;
  const TimePoint started_ = Clock::now();
  const std::function<bool()> poolerAnswers_;
  TimePoint askPoolerAt_ = after(started_, limits_.pooler);
};

}  // namespace hads::detail
