#include "cluster/node_health.hpp"

#include <doctest/doctest.h>

#include "support/fake_clock.hpp"

namespace hads::detail {
namespace {

using namespace std::chrono_literals;

struct Patient {
  test::FakeClock clock;
  NodeHealth health{HealthConfig{}};

  NodeState state() const { return health.verdict().state; }
  void pass(Duration time) { health.tick(clock.advance(time)); }
  void answer(Duration took = 1ms) {
    health.probeStarted(clock.now());
    health.probeAnswered(clock.advance(took), took);
  }
  void fail(ProbeFailure kind) {
    health.probeStarted(clock.now());
    health.probeFailed(clock.advance(1ms), kind, "the cause");
  }
  /// Goes down, and gives the time for which it must answer before it is up again.
  Duration flap() {
    fail(ProbeFailure::refused);
    answer();
    const TimePoint back = clock.now();
    while (state() != NodeState::up) {
      pass(health.nextProbe() - clock.now());
      answer(0ms);
    }
    return clock.now() - back;
  }
};

TEST_CASE_FIXTURE(Patient, "a node is probed at once, and is up when it answers") {
  CHECK(state() == NodeState::starting);
  CHECK(health.nextProbe() <= clock.now());
  answer();
  CHECK(health.verdict() == Verdict{.state = NodeState::up, .answering = true});
  CHECK(health.nextProbe() == clock.now() + 1s);
}

TEST_CASE_FIXTURE(Patient, "silence makes a node suspect after 200 ms and down after 5 s") {
  answer();
  health.probeStarted(clock.now());
  pass(199ms);
  CHECK(state() == NodeState::up);
  pass(5ms);
  CHECK(health.verdict() == Verdict{.state = NodeState::suspect, .silent = true});
  pass(4795ms);
  CHECK(state() == NodeState::suspect);
  pass(1ms);
  CHECK(state() == NodeState::down);
  CHECK(health.reason() == "no answer to a probe for 5 s");
}

TEST_CASE_FIXTURE(Patient, "a link that is usually slow is given longer") {
  answer(150ms);
  health.probeStarted(clock.now());
  pass(600ms);
  CHECK(state() == NodeState::up);
  pass(50ms);
  CHECK(state() == NodeState::suspect);
}

TEST_CASE_FIXTURE(Patient, "one stall hardly delays noticing the next") {
  answer();
  answer(4s);
  health.probeStarted(clock.now());
  pass(250ms);
  CHECK(state() == NodeState::suspect);
}

TEST_CASE_FIXTURE(Patient, "silence goes on across abandoned connections") {
  answer();
  for (int i = 0; i < 10; ++i) {
    health.probeStarted(clock.now());
    pass(500ms);
    health.probeAbandoned(clock.now());
    CHECK(health.nextProbe() == clock.now());
  }
  CHECK(state() == NodeState::down);
}

TEST_CASE_FIXTURE(Patient, "a pause of our own process is not the node's silence") {
  answer();
  health.probeStarted(clock.now());
  health.excuseSilence(clock.advance(1min));
  pass(0s);
  CHECK(state() == NodeState::up);
  pass(50ms);
  CHECK(state() == NodeState::down);
}

TEST_CASE_FIXTURE(Patient, "a refusal takes a node down at once, other failures on the third") {
  answer();
  SUBCASE("refused") { fail(ProbeFailure::refused); }
  SUBCASE("unreachable") {
    fail(ProbeFailure::passing);
    fail(ProbeFailure::passing);
    CHECK(state() == NodeState::suspect);
    fail(ProbeFailure::passing);
  }
  CHECK(health.verdict() == Verdict{.state = NodeState::down});
  CHECK(health.reason() == "the cause");
  CHECK(health.nextProbe() == clock.now() + 250ms);
}

TEST_CASE_FIXTURE(Patient, "a node that never answered is no last resort") {
  health.probeStarted(clock.now());
  pass(1s);
  CHECK(state() == NodeState::starting);
  pass(4s);
  CHECK(state() == NodeState::down);
}

TEST_CASE_FIXTURE(Patient, "time alone never brings a node back") {
  answer();
  fail(ProbeFailure::permanent);
  pass(24h);
  CHECK(health.verdict() == Verdict{.state = NodeState::down, .permanent = true});
}

TEST_CASE_FIXTURE(Patient, "only a probe that began after a link broke clears the doubt") {
  answer();
  health.probeStarted(clock.now());
  health.linkFailed(clock.advance(1ms), "reset");
  health.probeAnswered(clock.advance(1ms), 2ms);
  CHECK(health.verdict() == Verdict{.state = NodeState::suspect});
  CHECK(health.nextProbe() <= clock.now());
  answer();
  CHECK(state() == NodeState::up);
  CHECK(health.timesDown() == 0);
}

TEST_CASE_FIXTURE(Patient, "waiting calls cannot flood a node with probes") {
  const TimePoint started = clock.now();
  answer();
  health.demandProbe(clock.now());
  CHECK(health.nextProbe() == started + NodeHealth::kDemandGap);
}

TEST_CASE_FIXTURE(Patient, "the penalty for flapping grows to its limit, and decays") {
  answer();
  CHECK(flap() == 0s);
  CHECK(flap() == 500ms);
  CHECK(flap() == 1500ms);
  CHECK(flap() == 3500ms);
  for (int i = 0; i < 8; ++i) {
    fail(ProbeFailure::refused);
    answer();
    CHECK(health.verdict() == Verdict{.state = NodeState::suspect, .answering = true});
  }
  CHECK(flap() == 30s);
  pass(5min);
  CHECK(flap() == 0s);
}

TEST_CASE_FIXTURE(Patient, "a node that returns gets its weight back in steps") {
  answer();
  flap();
  for (int step = 1; step < Verdict::kRampSteps; ++step) {
    CHECK(health.verdict().rampStep == step);
    pass(health.nextTick() - clock.now());
  }
  CHECK(health.verdict().rampStep == Verdict::kRampSteps);
  CHECK(health.nextTick() == kNever);
}

TEST_CASE_FIXTURE(Patient, "a call that was stuck through an outage gives up after it too") {
  answer();
  const TimePoint callStarted = clock.now();
  CHECK_FALSE(health.downSince(callStarted));
  flap();
  CHECK(health.downSince(callStarted));
  CHECK_FALSE(health.downSince(clock.now()));
}

}  // namespace
}  // namespace hads::detail
