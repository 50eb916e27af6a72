#include "support/relay.hpp"

#include <doctest/doctest.h>
#include <linux/sockios.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <array>
#include <chrono>

#include "support/eventually.hpp"
#include "support/ports.hpp"
#include "support/tcp.hpp"

namespace hads::test {
namespace {

/// A client and a server, both played by the test, with a relay between them.
struct Relayed {
  Relayed() {
    REQUIRE(eventually([&] { return connect(); }));
  }

  bool connect() {
    const int fd = ::accept4(listener.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (fd >= 0) server = Descriptor{fd, "accept"};
    return fd >= 0;
  }

  static void say(const Descriptor& socket, std::string_view text) {
    REQUIRE(::send(socket.get(), text.data(), text.size(), MSG_NOSIGNAL) > 0);
  }

  /// What has arrived by now, or "<closed>".
  static std::string peek(const Descriptor& socket) {
    std::array<char, 64> buffer{};
    const auto size = ::recv(socket.get(), buffer.data(), buffer.size() - 1, 0);
    return size == 0 || (size < 0 && errno != EAGAIN) ? "<closed>" : buffer.data();
  }

  static std::string hear(const Descriptor& socket) {
    std::string text;
    REQUIRE(eventually([&] { return !(text = peek(socket)).empty(); }));
    return text;
  }

  static int unacknowledged(const Descriptor& socket) {
    int bytes = 0;
    REQUIRE(::ioctl(socket.get(), SIOCOUTQ, &bytes) == 0);
    return bytes;
  }

  static bool hasRetransmitted(const Descriptor& socket) {
    tcp_info info{};
    socklen_t size = sizeof info;
    REQUIRE(::getsockopt(socket.get(), IPPROTO_TCP, TCP_INFO, &info, &size) == 0);
    return info.tcpi_retransmits > 0;
  }

  int port = freePort();
  Descriptor listener = listenOn("127.0.0.1", port);
  Relay relay{port, "127.0.0.1", "127.0.0.2"};
  Descriptor client = connectTo(relay.host(), relay.port());
  Descriptor server;
};

}  // namespace

TEST_CASE_FIXTURE(Relayed, "a relay passes bytes and closes, and counts round trips") {
  for (const auto* part : {"one ", "burst"}) {
    say(client, part);
    CHECK(hear(server) == part);
  }
  say(server, "reply");
  CHECK(hear(client) == "reply");
  say(client, "bye");
  CHECK(hear(server) == "bye");
  client = {};
  CHECK(hear(server) == "<closed>");
  CHECK(relay.roundTrips() == 2);
  CHECK(relay.open() == 0);
  CHECK(relay.peakOpen() == 1);
}

TEST_CASE_FIXTURE(Relayed, "a stalled relay holds bytes and the close until it resumes") {
  relay.stallAll();
  say(client, "late");
  client = {};
  REQUIRE(eventually([&] { return relay.open() == 0; }));
  CHECK(peek(server).empty());
  relay.resume();
  CHECK(hear(server) == "late");
  CHECK(hear(server) == "<closed>");
}

TEST_CASE_FIXTURE(Relayed, "a relay refuses, or holds back, new connections only") {
  SUBCASE("refused") {
    relay.refuse();
    CHECK(hear(connectTo(relay.host(), relay.port())) == "<closed>");
    relay.resume();
  }
  SUBCASE("stalled") { relay.stallNext(); }
  SUBCASE("delayed") { relay.delayNew(std::chrono::minutes{5}); }
  const auto second = connectTo(relay.host(), relay.port());
  REQUIRE(eventually([&] { return relay.accepted() == 2; }));
  say(client, "still");
  CHECK(hear(server) == "still");
  relay.resume();
  CHECK(eventually([&] { return connect(); }));
}

TEST_CASE_FIXTURE(Relayed, "a trigger cuts before the server hears, even across two reads") {
  relay.onClientSends("COMMIT", Relay::Fault::cut, Relay::Moment::beforeForwarding);
  say(client, "COM");
  CHECK(hear(server) == "COM");
  say(client, "MIT");
  CHECK(hear(server) == "<closed>");
  CHECK(hear(client) == "<closed>");
  CHECK(relay.triggered());
}

TEST_CASE_FIXTURE(Relayed, "a trigger withholds the reply") {
  relay.onClientSends("COMMIT", Relay::Fault::stall, Relay::Moment::beforeReply);
  say(client, "COMMIT");
  CHECK(hear(server) == "COMMIT");
  CHECK_FALSE(relay.triggered());
  say(server, "done");
  REQUIRE(eventually([&] { return relay.triggered(); }));
  CHECK(peek(client).empty());
  relay.cutAll();
  CHECK(hear(client) == "<closed>");
}

TEST_CASE_FIXTURE(Relayed, "dropped packets are not acknowledged, and arrive after resume") {
  relay.inflictOnAll(Relay::Fault::drop);
  say(client, "lost");
  const auto second = connectTo(relay.host(), relay.port());
  REQUIRE(eventually([&] { return hasRetransmitted(client) && hasRetransmitted(second); }));
  CHECK(unacknowledged(client) == 4);
  CHECK(relay.accepted() == 1);
  CHECK(peek(server).empty());
  relay.resume();
  CHECK(hear(server) == "lost");
  CHECK(eventually([&] { return relay.accepted() == 2; }));
}

TEST_CASE_FIXTURE(Relayed, "discarded bytes are acknowledged, and the server's end stays open") {
  relay.inflict(Relay::Fault::discard, 0);
  say(client, "lost");
  CHECK(eventually([&] { return unacknowledged(client) == 0; }));
  client = {};
  REQUIRE(eventually([&] { return relay.open() == 0; }));
  CHECK(peek(server).empty());
  relay.resume();
  CHECK(hear(server) == "<closed>");
}

TEST_CASE_FIXTURE(Relayed, "a fault on existing connections leaves spared and new ones working") {
  relay.spareSendersOf("probe");
  say(client, "probe");
  CHECK(hear(server) == "probe");
  const Descriptor probed = std::move(server);
  const auto pooled = connectTo(relay.host(), relay.port());
  REQUIRE(eventually([&] { return connect(); }));

  relay.inflictOnExisting(Relay::Fault::drop);
  say(pooled, "lost");
  CHECK(eventually([&] { return hasRetransmitted(pooled); }));
  say(client, "again");
  CHECK(hear(probed) == "again");
  const auto fresh = connectTo(relay.host(), relay.port());
  REQUIRE(eventually([&] { return connect(); }));
  say(fresh, "new");
  CHECK(hear(server) == "new");
}

TEST_CASE_FIXTURE(Relayed, "a trigger passes the reply and drops the next request") {
  relay.onClientSends("UPDATE", Relay::Fault::drop, Relay::Moment::afterReply);
  say(client, "UPDATE");
  CHECK(hear(server) == "UPDATE");
  say(server, "done");
  CHECK(hear(client) == "done");
  say(client, "COMMIT");
  CHECK(eventually([&] { return hasRetransmitted(client); }));
  CHECK(unacknowledged(client) == 6);
}

TEST_CASE_FIXTURE(Relayed, "a relay delays requests, keeps their order, and counts a text") {
  const std::chrono::milliseconds delay{50};
  relay.delayRoundTrips(delay);
  relay.startCounting("ab");
  const auto sent = std::chrono::steady_clock::now();
  say(client, "ab ab a");
  CHECK(hear(server) == "ab ab a");
  CHECK(std::chrono::steady_clock::now() - sent >= delay);
  say(client, "b");
  client = {};
  CHECK(hear(server) == "b");
  CHECK(hear(server) == "<closed>");
  CHECK(relay.counted() == 3);
}

}  // namespace hads::test
