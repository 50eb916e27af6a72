#include <doctest/doctest.h>

#include <array>
#include <atomic>
#include <csignal>
#include <thread>

#include "integration/examples/doomed_primary.hpp"
#include "integration/examples/http_request.hpp"
#include "support/paths.hpp"
#include "support/ports.hpp"

namespace hads::test {
namespace {

/// A client that adds to a counter of its own and reads it back, until it gets a wrong answer.
class Visitor {
 public:
  Visitor(int port, std::string counter)
      : port_{port}, counter_{std::move(counter)}, thread_{[this](const std::stop_token& stop) {
          while (!stop.stop_requested() && !failed_) visit();
        }} {}

  /// Waits until it has made some more visits, or has failed.
  [[nodiscard]] bool goesOn() const {
    const int goal = visits_ + 10;
    return eventually([&] { return failed_ || visits_ >= goal; });
  }

  void stopAndCheck(const DatabaseServer& server) {
    thread_ = {};
    CHECK_MESSAGE(!failed_, lastResponse_);
    CHECK(server.value("SELECT n FROM counters WHERE name = '" + counter_ + "'") ==
          std::to_string(visits_));
  }

 private:
  bool gets(int count, const std::string& methodAndPath) {
    lastResponse_ = httpRequest(port_, methodAndPath);
    return lastResponse_.starts_with("HTTP/1.1 200 ") &&
           lastResponse_.ends_with("\r\n\r\n" + std::to_string(count) + "\n");
  }

  void visit() {
    const int count = visits_ + 1;
    failed_ = !gets(count, "POST /" + counter_) || !gets(count, "GET /" + counter_) ||
              !gets(0, "GET /unused");
    visits_ = count;
  }

  const int port_;
  const std::string counter_;
  std::atomic<int> visits_ = 0;
  std::atomic<bool> failed_ = false;
  std::string lastResponse_;
  std::jthread thread_;
};

TEST_CASE("the HTTP service fails no request in a failover, and counts each once") {
  DoomedPrimary cluster;
  const int port = freePort();
  Process service{{buildDir() + "/examples/http_service", std::to_string(port), cluster.url()}};
  REQUIRE(eventually([&] { return !service.out().empty() || !service.running(); }));
  REQUIRE_MESSAGE(service.out() == "listening on 127.0.0.1:" + std::to_string(port) + "\n",
                  service.err());
  CHECK(httpRequest(port, "GET /a'b").starts_with("HTTP/1.1 404 "));
  CHECK(httpRequest(port, "DELETE /gone").starts_with("HTTP/1.1 404 "));
  CHECK(httpRequest(port, "POST /gone").ends_with("\r\n1\n"));
  CHECK(httpRequest(port, "GET /").ends_with("\r\n7\r\ngone 1\n\r\n0\r\n\r\n"));
  CHECK(httpRequest(port, "DELETE /gone").ends_with("\r\n1\n"));
  CHECK(httpRequest(port, "GET /gone").ends_with("\r\n0\n"));
  CHECK(httpRequest(port, "PUT /a").starts_with("HTTP/1.1 501 "));

  std::array<Visitor, 4> visitors{{{port, "a"}, {port, "b"}, {port, "c"}, {port, "d"}}};
  for (const Visitor& visitor : visitors) CHECK(visitor.goesOn());
  cluster.withholdCommitAnswers();
  // The others may all be stuck already, so this one makes sure that a further commit begins.
  Visitor late{port, "late"};
  cluster.failOver();
  CHECK(late.goesOn());
  late.stopAndCheck(*cluster.replica);
  for (const Visitor& visitor : visitors) CHECK(visitor.goesOn());
  for (Visitor& visitor : visitors) visitor.stopAndCheck(*cluster.replica);
  CHECK(cluster.commitWasConfirmed());

  service.signal(SIGTERM);
  CHECK(service.wait() == 0);
}

}  // namespace
}  // namespace hads::test
