// The pure rules for nodes and links that answer probes and are useless all the same.

#include <doctest/doctest.h>

#include "cluster/node_health.hpp"
#include "cluster/outlier_score.hpp"
#include "runtime/event_log.hpp"
#include "session/link_watch.hpp"
#include "support/fake_clock.hpp"

namespace hads::detail {
namespace {

using namespace std::chrono_literals;

struct ScoredNode {
  static constexpr StatementKey kCulprit = 7;

  test::FakeClock clock;
  OutlierScore score{200ms};
  std::uint64_t successes = 0;

  /// The strikes that make it an outlier, with `between` good reads after each. Zero if 1,000 do
  /// not.
  int strikesToEject(int between = 0, double peerStrikes = 0) {
    for (int strikes = 1; strikes <= 1000; ++strikes, successes += between) {
      if (score.strike(clock.advance(1ms), successes, peerStrikes, kCulprit)) return strikes;
    }
    return 0;
  }
  bool trial(bool passes, StatementKey statement = kCulprit) {
    REQUIRE(score.trialDue(clock.advance(200ms), statement));
    score.trialStarted(clock.now(), statement);
    CHECK_FALSE(score.trialDue(clock.now() + 1h, statement));
    return score.trialEnded(clock.now(), passes);
  }
  Duration timeToReturn() {
    const TimePoint ejected = clock.now();
    while (!trial(true)) continue;
    return clock.now() - ejected;
  }
};

TEST_CASE_FIXTURE(ScoredNode, "five strikes make an outlier") { CHECK(strikesToEject() == 5); }

TEST_CASE_FIXTURE(ScoredNode,
                  "a node is an outlier if a tenth of its reads are bad, but not a fiftieth") {
  CHECK(strikesToEject(49) == 0);
  CHECK(strikesToEject(9) > 0);
}

TEST_CASE_FIXTURE(ScoredNode, "a node is no outlier beside one that is as bad") {
  CHECK(strikesToEject(0, OutlierScore::kStrikesToEject) == 0);
}

TEST_CASE_FIXTURE(ScoredNode, "an outlier returns after three good trials in a row") {
  strikesToEject();
  CHECK_FALSE(score.trialDue(clock.now(), kCulprit));
  for (const bool passes : {true, true, false, true, true}) CHECK_FALSE(trial(passes));
  CHECK(trial(true));
  CHECK_FALSE(score.ejected());
}

TEST_CASE_FIXTURE(ScoredNode,
                  "other statements serve as trials only when the culprit has stopped coming") {
  strikesToEject();
  CHECK_FALSE(score.trialDue(clock.advance(1s), kCulprit + 1));
  trial(false);
  CHECK_FALSE(score.trialDue(clock.advance(1900ms), kCulprit + 1));
  trial(true, kCulprit + 1);
  trial(true, kCulprit + 1);
  CHECK(trial(true, kCulprit + 1));
}

TEST_CASE_FIXTURE(ScoredNode, "each relapse keeps a node out for longer, but never for 5 s") {
  for (const Duration out : {600ms, 800ms, 1600ms, 3200ms, 3200ms}) {
    strikesToEject();
    CHECK(timeToReturn() == out);
  }
  clock.advance(1min);
  strikesToEject();
  CHECK(timeToReturn() == 600ms);
}

TEST_CASE_FIXTURE(ScoredNode, "an outlier that gets no trials returns on probation") {
  strikesToEject();
  CHECK(score.returnsUntriedAt() == clock.now() + 3200ms);
  score.returnUntried(clock.advance(3200ms), successes);
  CHECK(strikesToEject() == 2);
}

TEST_CASE("a link is lost only if the server waits for its client on two looks in a row") {
  using enum SessionActivity;
  const auto isLost = [](std::initializer_list<SessionActivity> looks,
                         bool unacknowledged = false) {
    LinkWatch watch{"session"};
    watch.setUnacknowledged(unacknowledged);
    for (const SessionActivity activity : looks) watch.looked(activity, {}, {});
    return watch.lost();
  };
  CHECK(isLost({waitingForClient, waitingForClient}));
  CHECK(isLost({working, waitingForClient, gone}));
  CHECK(isLost({unknown, unknown}, true));
  CHECK_FALSE(isLost({waitingForClient}));
  CHECK_FALSE(isLost({waitingForClient, working, waitingForClient}));
  CHECK_FALSE(isLost({working, working, working}, true));
  CHECK_FALSE(isLost({unknown, unknown, unknown}));
}

TEST_CASE("a node behind a busy pooler is suspect and never down, until the pooler falls silent") {
  test::FakeClock clock;
  NodeHealth health{HealthConfig{}};
  health.probeStarted(clock.now());
  health.probeAnswered(clock.advance(1ms), 1ms);
  health.probeStarted(clock.advance(1s));
  health.poolerAnswered(clock.advance(50ms));
  CHECK(health.verdict().state == NodeState::up);
  for (int second = 0; second < 20; ++second) {
    health.tick(clock.advance(1s));
    CHECK(health.verdict() == Verdict{.state = NodeState::suspect, .answering = true});
    health.poolerAnswered(clock.now());
  }
  SUBCASE("the probe gets its turn") {
    health.probeAnswered(clock.advance(1ms), 20s);
    CHECK(health.verdict().state == NodeState::up);
  }
  SUBCASE("the pooler stops") {
    health.tick(clock.advance(2s));
    CHECK(health.verdict().silent);
    health.tick(clock.advance(4s));
    CHECK(health.verdict().state == NodeState::down);
  }
}

TEST_CASE("a flood of events is thinned out and counted, but changes of state are kept") {
  const test::FakeClock clock;
  EventLog log{{}};
  for (int i = 0; i < 100; ++i) {
    for (const EventKind kind : {EventKind::nodeDown, EventKind::commitSettled, EventKind::retry}) {
      static_cast<void>(log.add({.kind = kind}, clock.now()));
    }
  }
  CHECK(log.after(0).size() == 210);
  CHECK(log.leftOut() == 90);
}

}  // namespace
}  // namespace hads::detail
