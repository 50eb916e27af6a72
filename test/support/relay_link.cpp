#include "support/relay_link.hpp"

#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cerrno>

#include "support/tcp.hpp"

namespace hads::test {

int StreamSearch::find(std::string_view text, std::string_view bytes) {
  if (text.empty()) return 0;
  tail_ += bytes;
  int found = 0;
  for (auto at = tail_.find(text); at != std::string::npos; at = tail_.find(text, at + 1)) ++found;
  tail_.erase(0, tail_.size() - std::min(tail_.size(), text.size() - 1));
  return found;
}

bool RelayEnd::wantsToRead() const {
  constexpr std::size_t kMostBuffered = 1U << 20U;
  std::size_t buffered = 0;
  for (const Chunk& chunk : pending) buffered += chunk.bytes.size();
  return socket && !closed && buffered < kMostBuffered;
}

std::string RelayEnd::read(std::chrono::milliseconds delay) {
  if (!wantsToRead()) return {};
  std::array<char, 65536> buffer;
  const auto size = ::recv(socket.get(), buffer.data(), buffer.size(), MSG_DONTWAIT);
  if (size <= 0) {
    closed = size == 0 || errno != EAGAIN;
    return {};
  }
  pending.push_back({RelayClock::now() + delay, {buffer.data(), static_cast<std::size_t>(size)}});
  return pending.back().bytes;
}

void RelayEnd::passTo(const RelayEnd& other) {
  while (other.socket && hasOutput()) {
    std::string& bytes = pending.front().bytes;
    const auto sent =
        ::send(other.socket.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
    if (sent < 0) {
      if (errno != EAGAIN) pending.clear();
      return;
    }
    bytes.erase(0, static_cast<std::size_t>(sent));
    if (bytes.empty()) pending.pop_front();
  }
}

void RelayEnd::reset() {
  const linger abortive{1, 0};
  if (socket) ::setsockopt(socket.get(), SOL_SOCKET, SO_LINGER, &abortive, sizeof abortive);
  *this = {.closed = true};
}

pollfd RelayEnd::interest(bool wantsToWrite) const {
  const auto events =
      static_cast<short>((wantsToRead() ? POLLIN : 0) | (wantsToWrite ? POLLOUT : 0));
  return {events != 0 ? socket.get() : -1, events, 0};
}

void RelayLink::suffer(Relay::Fault next) {
  dropIncomingPackets(client.socket, next == Relay::Fault::drop);
  fault = next;
  if (next != Relay::Fault::cut) return;
  fault.reset();
  client.reset();
  server.reset();
}

void RelayLink::sufferAfterReply(Relay::Fault next) {
  // The filter comes first, or a quick client's next request would be acknowledged.
  dropIncomingPackets(client.socket, next == Relay::Fault::drop);
  server.passTo(client);
  suffer(next);
}

void RelayLink::resume() {
  if (lostBytes) suffer(Relay::Fault::cut);
  dropIncomingPackets(client.socket, false);
  fault.reset();
  faultOnReply.reset();
  dialAt = {};
  for (RelayEnd::Chunk& chunk : client.pending) chunk.due = {};
}

void RelayLink::forward() {
  if (!fault) {
    client.passTo(server);
    server.passTo(client);
  } else if (fault == Relay::Fault::discard) {
    lostBytes = lostBytes || !client.pending.empty() || !server.pending.empty();
    client.pending.clear();
    server.pending.clear();
  }
}

std::optional<RelayClock::time_point> RelayLink::nextDue() const {
  if (awaitsDial()) return dialAt;
  if (fault || client.pending.empty() || client.hasOutput()) return std::nullopt;
  return client.pending.front().due;
}

}  // namespace hads::test
