#include "support/tcp.hpp"

#include <arpa/inet.h>
#include <linux/filter.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>

#include <array>
#include <stdexcept>
#include <tuple>

namespace hads::test {
namespace {

sockaddr_in addressOf(const std::string& host, int port) {
  sockaddr_in address{};
  address.sin_family = AF_INET;
  address.sin_port = htons(static_cast<std::uint16_t>(port));
  if (::inet_pton(AF_INET, host.c_str(), &address.sin_addr) != 1) {
    throw std::invalid_argument{"not an IPv4 address: " + host};
  }
  return address;
}

Descriptor newSocket() {
  Descriptor socket{::socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0), "socket"};
  const int on = 1;
  ::setsockopt(socket.get(), IPPROTO_TCP, TCP_NODELAY, &on,
               sizeof on);  // Accepted ones inherit it.
  return socket;
}

bool becomesReady(const Descriptor& socket, short events) {
  pollfd entry{socket.get(), events, 0};
  return ::poll(&entry, 1, 2000) == 1;
}

}  // namespace

Descriptor listenOn(const std::string& host, int port) {
  auto socket = newSocket();
  const int on = 1;
  ::setsockopt(socket.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
  const auto address = addressOf(host, port);
  if (::bind(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0 ||
      ::listen(socket.get(), SOMAXCONN) != 0) {
    throw std::system_error{errno, std::generic_category(), "listen on " + std::to_string(port)};
  }
  return socket;
}

Descriptor connectTo(const std::string& host, int port) {
  auto socket = newSocket();
  const auto address = addressOf(host, port);
  std::ignore =
      ::connect(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address);
  return socket;
}

void dropIncomingPackets(const Descriptor& socket, bool drop) {
  if (!socket) return;
  sock_filter keepNothing{BPF_RET | BPF_K, 0, 0, 0};
  const sock_fprog filter{1, &keepNothing};
  const int option = drop ? SO_ATTACH_FILTER : SO_DETACH_FILTER;
  // Detaching gives ENOENT when there is no filter.
  if (::setsockopt(socket.get(), SOL_SOCKET, option, &filter, sizeof filter) != 0 &&
      errno != ENOENT) {
    throw std::system_error{errno, std::generic_category(), "set a socket filter"};
  }
}

std::string exchangeWith(int port, const std::string& request) {
  const auto socket = connectTo("127.0.0.1", port);
  std::string reply;
  if (!becomesReady(socket, POLLOUT) ||
      ::send(socket.get(), request.data(), request.size(), MSG_NOSIGNAL) < 0) {
    return reply;
  }
  std::array<char, 4096> buffer{};
  while (becomesReady(socket, POLLIN)) {
    const auto size = ::recv(socket.get(), buffer.data(), buffer.size(), 0);
    if (size <= 0) break;
    reply.append(buffer.data(), static_cast<std::size_t>(size));
  }
  return reply;
}

}  // namespace hads::test
