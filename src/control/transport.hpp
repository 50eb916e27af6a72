#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "hads/config.hpp"

namespace hads::detail::control {

/// A client that sends a larger frame is disconnected before the frame is read.
inline constexpr std::size_t kMaxFrameBytes = std::size_t{64} << 10;
/// A request has at most two frames. One more is kept, to tell that there were too many.
inline constexpr std::size_t kFramesKept = 3;
/// Replies queued for one client. Further ones are dropped.
inline constexpr int kQueueLength = 8;

using Frames = std::vector<std::string>;

/// What a transport calls, on the channel's thread.
struct Handlers {
  /// Makes the reply to a message, which has at least one frame.
  std::function<Frames(const std::string& client, Frames message)> answer;
  std::function<void(Severity, std::string)> report;
};

/// Carries messages between clients and the control channel.
class Transport {
 public:
  virtual ~Transport() = default;

  /// Sleeps until there may be something to do. False once `stop` has been called.
  virtual bool wait() = 0;
  /// Does what `wait` found, and answers at most one message.
  virtual void serve() = 0;
  /// The only function that another thread may call.
  virtual void stop() noexcept = 0;
};

/// Both throw `ConfigError`.
std::unique_ptr<Transport> listenOnFile(const std::string& path, Handlers handlers);
std::unique_ptr<Transport> listenOnNetwork(const ControlConfig& config, Handlers handlers);

/// Checks the keys that a `tcp://` endpoint needs. Throws `ConfigError`.
void checkKeys(const ControlConfig& config);

}  // namespace hads::detail::control
