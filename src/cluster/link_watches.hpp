#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include "session/link_watch.hpp"

namespace hads::detail {

/// The silent links of one node, about which its probes ask the server. Safe from any thread.
class LinkWatches {
 public:
  struct Outcome {
    /// Some link may be lost.
    bool suspicious = false;
    /// `kNever` if no link is being watched.
    TimePoint nextLook = kNever;
  };

  /// The watch ends when its call lets go of it.
  void add(const std::shared_ptr<LinkWatch>& watch);

  /// Looks at each link that is due, through the connection of a probe that was just answered.
  /// `beforeEach` runs before each question. For one probe at a time.
  Outcome look(DriverConnection& probe, Waiter& waiter, Duration latency,
               const std::function<void()>& beforeEach);

 private:
  std::vector<std::shared_ptr<LinkWatch>> current();

  std::mutex mutex_;
  std::vector<std::weak_ptr<LinkWatch>> watches_;
};

}  // namespace hads::detail
