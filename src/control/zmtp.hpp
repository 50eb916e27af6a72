#pragma once

#include <cstddef>
#include <deque>
#include <optional>
#include <string>
#include <string_view>

#include "control/transport.hpp"

namespace hads::detail::control {

/// The server's side of one connection in ZeroMQ's wire protocol, ZMTP 3 (its RFCs 23 and 37), as a
/// ROUTER socket without encryption. It does no I/O.
class ZmtpConnection {
 public:
  /// Starts with the server's greeting in `output`.
  ZmtpConnection();

  void receive(std::string_view bytes) { input_ += bytes; }
  /// The next whole message, cut to `kFramesKept` frames. Nothing if more bytes are needed.
  std::optional<Frames> nextMessage();
  /// Whether the client has broken the protocol or a limit, and must be disconnected.
  bool failed() const noexcept { return state_ == State::failed; }

  /// Queues a message, or drops it if too many wait already.
  void send(const Frames& message);
  /// The next bytes to write. Empty if there are none.
  std::string_view output() const;
  void markWritten(std::size_t count);

 private:
  enum class State { awaitsGreeting, awaitsReady, open, failed };

  struct Frame {
    unsigned flags;
    std::string body;
  };

  void takeGreeting();
  std::optional<Frame> takeFrame();
  void obey(std::string_view command);
  void enqueue(std::string bytes);

  State state_ = State::awaitsGreeting;
  std::string input_;
  Frames message_;
  std::deque<std::string> output_;
  std::size_t written_ = 0;
};

}  // namespace hads::detail::control
