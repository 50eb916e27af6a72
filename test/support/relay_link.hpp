#pragma once

#include <poll.h>

#include <chrono>
#include <deque>
#include <optional>
#include <string>
#include <string_view>

#include "support/descriptor.hpp"
#include "support/relay.hpp"

// One connection through a Relay. Only the relay's thread uses these types.

namespace hads::test {

using RelayClock = std::chrono::steady_clock;

/// Finds a text in a stream of bytes, even when two reads split it.
class StreamSearch {
 public:
  /// How many occurrences of `text` end within `bytes`. An empty text never occurs.
  int find(std::string_view text, std::string_view bytes);

 private:
  std::string tail_;
};

/// One socket of a relayed connection, and the bytes read from it that are still to be passed on.
struct RelayEnd {
  struct Chunk {
    RelayClock::time_point due;
    std::string bytes;
  };

  /// Returns what arrived, and queues it to be passed on after `delay`.
  std::string read(std::chrono::milliseconds delay);
  void passTo(const RelayEnd& other);
  void reset();

  bool wantsToRead() const;
  bool hasOutput() const { return !pending.empty() && pending.front().due <= RelayClock::now(); }
  bool finished() const { return closed && pending.empty(); }
  pollfd interest(bool wantsToWrite) const;

  Descriptor socket{};
  std::deque<Chunk> pending{};
  bool closed = false;
};

struct RelayLink {
  void suffer(Relay::Fault next);
  /// Passes on what the server has sent so far, and nothing after that.
  void sufferAfterReply(Relay::Fault next);
  void resume();
  /// Passes on the bytes that are due, unless a fault prevents it.
  void forward();

  bool isOver() const { return !fault && (client.finished() || server.finished()); }
  bool awaitsDial() const { return !fault && !server.socket && !server.closed; }
  /// When a delay ends, if one is running.
  std::optional<RelayClock::time_point> nextDue() const;

  RelayEnd client{};
  RelayEnd server{};
  RelayClock::time_point dialAt{};
  std::optional<Relay::Fault> fault{};
  bool lostBytes = false;
  bool spared = false;
  bool clientSpokeLast = false;

  std::optional<Relay::Fault> faultOnReply{};
  bool passesReply = false;

  StreamSearch triggerSearch{};
  StreamSearch sparedSearch{};
  StreamSearch countedSearch{};
};

}  // namespace hads::test
