#pragma once

#include <poll.h>
#include <sys/socket.h>

#include <array>
#include <chrono>
#include <string>

#include "support/eventually.hpp"
#include "support/tcp.hpp"

namespace hads::test {

/// The whole response. Unlike `exchangeWith`, it waits as long as a failover may take.
inline std::string httpRequest(int port, const std::string& methodAndPath) {
  const std::string request =
      methodAndPath + " HTTP/1.1\r\nHost: test\r\nConnection: close\r\n\r\n";
  const Descriptor socket = connectTo("127.0.0.1", port);
  const auto isReady = [&socket](short events) {
    pollfd entry{socket.get(), events, 0};
    return ::poll(&entry, 1, std::chrono::milliseconds{kPatience}.count()) == 1;
  };
  if (!isReady(POLLOUT) || ::send(socket.get(), request.data(), request.size(), MSG_NOSIGNAL) < 0) {
    return "the request was not sent";
  }
  std::string response;
  std::array<char, 1024> buffer{};
  while (isReady(POLLIN)) {
    const auto size = ::recv(socket.get(), buffer.data(), buffer.size(), 0);
    if (size <= 0) break;
    response.append(buffer.data(), static_cast<std::size_t>(size));
  }
  return response;
}

}  // namespace hads::test
