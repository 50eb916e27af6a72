#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "control/activity.hpp"
#include "routing/route_table.hpp"
#include "runtime/runtime.hpp"

namespace hads::detail::control {

class ServerLook;

/// Answers requests for statements, and never waits: workers ask the servers, and the client asks
/// again until they are done. It belongs to the control channel's thread.
class ActivityReporter {
 public:
  ActivityReporter(std::shared_ptr<Runtime> runtime, std::shared_ptr<const RouteTable> table);

  /// `look` is that of a report that was pending. Zero starts a look, or joins one that is running.
  Activity report(std::uint64_t look);

 private:
  bool isPending() const;
  void startLook();

  std::shared_ptr<Runtime> runtime_;
  std::shared_ptr<const RouteTable> table_;
  std::uint64_t look_ = 0;
  /// One for each node.
  std::vector<std::shared_ptr<ServerLook>> servers_;
};

}  // namespace hads::detail::control
