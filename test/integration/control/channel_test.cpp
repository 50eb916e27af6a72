// The messages of the control channel, from clients that behave and from those that do not.

#include <doctest/doctest.h>

#include <atomic>
#include <random>
#include <thread>
#include <zmq.hpp>

#include "control/request.hpp"
#include "control/zmtp.hpp"
#include "integration/control/application.hpp"
#include "support/ports.hpp"

namespace hads::test {
namespace {

constexpr std::string_view kStatusRequest = R"({"version":1,"command":"status"})";

/// A client such as anyone could write from the manual.
class RawClient {
 public:
  explicit RawClient(const Application& application,
                     zmq::socket_type type = zmq::socket_type::dealer)
      : socket_{context_, type} {
    socket_.set(zmq::sockopt::linger, 0);
    socket_.set(zmq::sockopt::sndhwm, 10);
    socket_.set(zmq::sockopt::rcvhwm, 10);
    socket_.connect(application.endpoint);
  }

  bool send(std::string_view text, zmq::send_flags flags = zmq::send_flags::dontwait) {
    return socket_.send(zmq::buffer(text), flags).has_value();
  }

  /// Null if nothing has come.
  Json poll() {
    zmq::message_t reply;
    return socket_.recv(reply, zmq::recv_flags::dontwait) ? Json::parse(reply.to_string()) : Json{};
  }

  Json ask(std::string_view text) {
    REQUIRE(send(text));
    Json reply;
    REQUIRE(eventually([&] { return !(reply = poll()).is_null(); }));
    return reply;
  }

 private:
  zmq::context_t context_;
  zmq::socket_t socket_;
};

std::string refusalCode(const Json& reply) {
  return reply.contains("error") ? reply["error"].value("code", "") : "";
}

void checkStillServes(const Application& application) {
  CHECK(application.steer({"status"}).exitCode == 0);
  CHECK(application.source->getConnection().queryOne<int>("SELECT count(*) FROM users") == 2);
}

TEST_CASE("a plain REQ socket can use every request of the manual") {
  const Application application;
  RawClient client{application, zmq::socket_type::req};

  const Json status = client.ask(kStatusRequest);
  CHECK(status.at("version") == 1);
  CHECK(nodeNamed(status.at("status"), "db2").at("state") == "up");

  CHECK(client.ask(R"({"version":1,"command":"drain","node":"db2","later":0})").at("node") ==
        "db2");
  CHECK(application.stateOf("db2") == "draining");
  CHECK(refusalCode(client.ask(R"({"version":1,"command":"drain","node":"db1"})")) == "lastNode");
  CHECK(client.ask(R"({"version":1,"command":"resume","node":"db2"})").at("node") == "db2");

  const Json events = client.ask(R"({"version":1,"command":"events","after":1})");
  CHECK(events.at("events").at(0).at("sequence") == 2);
  CHECK(events.at("instance") == status.at("instance"));
}

TEST_CASE("a malformed request gets a refusal and changes nothing") {
  const Application application;
  RawClient client{application};
  const std::vector<std::pair<std::string, std::string>> requests{
      {"", "malformed"},
      {"status", "malformed"},
      {std::string{"\xff\x00\xfe", 3}, "malformed"},
      {"[]", "malformed"},
      {R"({"version":1,"command":"status")", "malformed"},
      {R"({"version":1,"command":"status","x":1e999})", "malformed"},
      {R"({"command":"status"})", "unsupportedVersion"},
      {R"({"version":2,"command":"drain","node":"db1"})", "unsupportedVersion"},
      {R"({"version":1})", "malformed"},
      {R"({"version":1,"command":"query","sql":"DELETE FROM users"})", "unknownCommand"},
      {R"({"version":1,"command":"drain"})", "malformed"},
      {R"({"version":1,"command":"drain","node":"db1","force":"yes"})", "malformed"},
      {R"({"version":1,"command":"drain","node":"db9"})", "unknownNode"},
      {R"({"version":1,"command":"resume","node":""})", "unknownNode"},
      {R"({"version":1,"command":"events","after":-1})", "malformed"},
      {std::string(2000, '[') + std::string(2000, ']'), "tooLarge"},
      {std::string{kStatusRequest} + std::string(5000, ' '), "tooLarge"},
  };
  for (const auto& request : requests) {
    CAPTURE(request.first);
    CHECK(refusalCode(client.ask(request.first)) == request.second);
  }
  for (int i = 0; i < 100; ++i) client.send("part", zmq::send_flags::sndmore);
  CHECK(refusalCode(client.ask(kStatusRequest)) == "malformed");

  CHECK(application.stateOf("db1") == "up");
  checkStillServes(application);
}

TEST_CASE("a damaged request is refused, or means what it says") {
  namespace control = detail::control;
  const std::string whole = encode(control::Request{control::Command::drain, 0, "db1", true});
  std::mt19937 random{6};
  int refused = 0;
  for (int round = 0; round < 2000; ++round) {
    std::string text = whole;
    text[random() % text.size()] = static_cast<char>(random());
    const auto parsed = control::parseRequest(text);
    if (const auto* request = std::get_if<control::Request>(&parsed))
      CHECK(Json::parse(text).at("node") == request->node);
    else
      ++refused;
  }
  CHECK(refused > 1000);
}

TEST_CASE("a client with heartbeats keeps its connection") {
  const Application application;
  zmq::context_t context;
  zmq::socket_t socket{context, zmq::socket_type::req};
  socket.set(zmq::sockopt::linger, 0);
  socket.set(zmq::sockopt::heartbeat_ivl, 5);
  socket.set(zmq::sockopt::heartbeat_timeout, 60'000);
  socket.set(zmq::sockopt::rcvtimeo, 60'000);
  socket.set(zmq::sockopt::reconnect_ivl, -1);
  socket.connect(application.endpoint);
  for (int i = 0; i < 20; ++i) {
    zmq::message_t reply;
    REQUIRE(socket.send(zmq::buffer(std::string_view{kStatusRequest})).has_value());
    REQUIRE(socket.recv(reply).has_value());
    CHECK(Json::parse(reply.to_string()).contains("status"));
  }
}

TEST_CASE("heartbeats that have piled up do not crowd out a reply") {
  using namespace std::string_view_literals;
  detail::control::ZmtpConnection connection;
  const auto takeOutput = [&] {
    std::string all;
    for (std::string_view bytes; !(bytes = connection.output()).empty();) {
      all += bytes;
      connection.markWritten(bytes.size());
    }
    return all;
  };
  // A client's greeting is the same as the server's.
  connection.receive(takeOutput() + "\4\6\5READY");
  REQUIRE_FALSE(connection.nextMessage().has_value());
  takeOutput();

  for (int i = 0; i < 100; ++i) connection.receive("\4\7\4PING\0\0"sv);
  connection.receive("\0\3ask"sv);
  REQUIRE(connection.nextMessage().has_value());
  connection.send({"reply"});
  CHECK(takeOutput() == "\4\5\4PONG\0\5reply"sv);
}

TEST_CASE("a huge request is dropped unread") {
  const Application application;
  RawClient client{application};
  REQUIRE(
      client.send(R"({"version":1,"command":"drain","node":"db1"})" + std::string(8 << 20, ' ')));

  // What was sent behind it is lost with the connection.
  Json reply;
  REQUIRE(eventually([&] {
    client.send(kStatusRequest);
    return !(reply = client.poll()).is_null();
  }));
  CHECK(nodeNamed(reply.at("status"), "db1").at("state") == "up");
  checkStillServes(application);
}

TEST_CASE("a flooding client is refused while others are served") {
  const Application application;
  std::atomic<bool> refused = false;
  const std::jthread flooder{[&](const std::stop_token& stop) {
    RawClient client{application};
    while (!stop.stop_requested()) {
      const bool sent = client.send(R"({"version":1,"command":"events","after":99999})");
      if (refusalCode(client.poll()) == "tooManyRequests") refused = true;
      if (!sent) std::this_thread::yield();
    }
  }};
  REQUIRE(eventually([&] { return refused.load(); }));
  checkStillServes(application);
}

TEST_CASE("a subscriber that never reads loses its replies and holds nothing up") {
  Application application;
  for (int i = 0; i < 5; ++i) {
    application.source->drain("db1");
    application.source->resume("db1");
  }
  RawClient deaf{application};
  // Enough replies to fill the queues on both sides and the socket between them.
  constexpr int kRequests = 700;
  int sent = 0;
  while (sent < kRequests && deaf.send(R"({"version":1,"command":"events"})", {})) ++sent;
  REQUIRE(deaf.send(R"({"version":1,"command":"drain","node":"db2"})", {}));
  // Its requests are carried out in order, so all of them have been answered once one of these is.
  REQUIRE(eventually([&] {
    deaf.send(R"({"version":1,"command":"drain","node":"db2"})");
    return application.stateOf("db2") == "draining";
  }));
  checkStillServes(application);

  application.source.reset();
  int received = 0;
  while (eventually([&] { return !deaf.poll().is_null(); }, std::chrono::milliseconds{50}))
    ++received;
  CHECK(received > 0);
  CHECK(received < kRequests);
}

}  // namespace
}  // namespace hads::test
