#include "cluster/lag.hpp"

#include <doctest/doctest.h>

#include "support/fake_clock.hpp"

namespace hads::detail {
namespace {

using namespace std::chrono_literals;

class CountingDriver final : public Driver {
 public:
  std::unique_ptr<DriverConnection> connect(const Endpoint& /*to*/, Waiter& /*waiter*/) override {
    return nullptr;
  }
  Reach compare(std::string_view server, std::string_view wanted) const override {
    return std::stoi(std::string{server}) >= std::stoi(std::string{wanted}) ? Reach::reached
                                                                            : Reach::behind;
  }
};

struct Logs {
  test::FakeClock clock;
  LogHistory history{1s};
  CountingDriver driver;

  static ServerStatus at(int position) { return {true, "", "", 0, std::to_string(position), ""}; }
  void primaryAt(int position) { history.add(at(position), clock.advance(1s)); }
  Lag replicaAt(int position) const { return history.lagOf(at(position), clock.now(), driver); }
};

TEST_CASE_FIXTURE(Logs, "a replica of an idle primary has no lag") {
  for (int i = 0; i < 60; ++i) primaryAt(7);
  CHECK(replicaAt(7).value == 0s);
}

TEST_CASE_FIXTURE(Logs, "lag is the age of the oldest write that a replica lacks") {
  for (const int position : {1, 2, 2, 2, 3, 3}) primaryAt(position);
  CHECK(replicaAt(1).value == 4s);
  CHECK(replicaAt(2).value == 1s);
  CHECK(replicaAt(4).value == 0s);
}

TEST_CASE_FIXTURE(Logs, "lag stops growing while the primary is gone") {
  for (const int position : {1, 2}) primaryAt(position);
  clock.advance(1h);
  CHECK(replicaAt(1).value == 1s);
}

TEST_CASE_FIXTURE(Logs, "a lag that cannot be measured is unknown, with the reason") {
  CHECK(replicaAt(1).whyUnknown == "no primary is known");
  primaryAt(5);
  CHECK_FALSE(replicaAt(4).value);
  history.add({true, "", "", 0, "", "no GTIDs"}, clock.advance(1s));
  CHECK(replicaAt(5).whyUnknown == "no GTIDs");
}

TEST_CASE_FIXTURE(Logs, "a long history stays within a tenth of the true lag") {
  constexpr int kLast = 5000;
  for (int position = 0; position <= kLast; ++position) primaryAt(position);
  for (const int behind : {2, 10, 100, 1000, kLast}) {
    const Duration truth = (behind - 1) * 1s;
    CHECK(replicaAt(kLast - behind).value <= truth);
    CHECK(replicaAt(kLast - behind).value >= truth * 9 / 10);
  }
}

}  // namespace
}  // namespace hads::detail
