#include "calls/machine.hpp"

#include <doctest/doctest.h>

#include <random>
#include <stdexcept>

namespace hads::detail {
namespace {

using namespace std::chrono_literals;

constexpr TimePoint kCallStart{1h};
constexpr event::Waited kGotConnection{.gotConnection = true};
constexpr event::Waited kGotNothing{.primaryAnswers = true};

CallMachine machineOf(CallMachine::Kind kind, std::optional<Duration> timeout = {}) {
  return CallMachine{{.kind = kind,
                      .needsPrimary = kind == CallMachine::Kind::write,
                      .since = kCallStart,
                      .limit = timeout ? kCallStart + *timeout : kNever,
                      .maxWait = timeout ? Duration::max() : 30s,
                      .crashPause = 25ms}};
}

event::Failed failedWith(Failure failure, std::optional<NodeIndex> node = {}) {
  return {.error = std::make_exception_ptr(std::runtime_error{"failed"}),
          .attempt = {.failure = failure},
          .node = node};
}

event::Failed brokenLinkOn(NodeIndex node) {
  event::Failed failed = failedWith(Failure::linkLost, node);
  failed.brokeLink = true;
  return failed;
}

TEST_CASE("a call borrows, runs and finishes") {
  CallMachine machine = machineOf(CallMachine::Kind::read);
  const Step first = machine.start();
  CHECK(first.kind == Step::Kind::borrow);
  CHECK((machine.deadline() == kCallStart + 30s));
  CHECK(machine.next(kGotConnection, kCallStart).kind == Step::Kind::run);
  const Step last = CallMachine::next(event::Succeeded{});
  CHECK(last.kind == Step::Kind::finish);
  CHECK_FALSE(last.error);
}

TEST_CASE("a call that waits looks ever more rarely at who is in its way, and keeps its place") {
  CallMachine machine = machineOf(CallMachine::Kind::read);
  Step step = machine.start();
  for (const Duration waited : {20ms, 60ms, 140ms}) {
    CHECK((step.until == kCallStart + waited));
    step = machine.next(kGotNothing, step.until);
    CHECK(step.continues);
  }
  CHECK(machine.next(event::Waited{.deadlocked = true}, step.until).cause ==
        Step::Cause::deadlocked);
  CHECK((machineOf(CallMachine::Kind::borrow).start().until == kCallStart + 30s));
}

TEST_CASE("a call that gets no connection expires, and is not tried again") {
  CallMachine machine = machineOf(CallMachine::Kind::read, 1s);
  CHECK(machine.next(kGotNothing, kCallStart + 1s).kind == Step::Kind::expire);
  CHECK(machine.next(failedWith(Failure::unavailable), kCallStart + 1s).kind == Step::Kind::finish);
}

TEST_CASE(
    "a call that could not finish in time is shed while others wait, and ends at its deadline") {
  CallMachine machine = machineOf(CallMachine::Kind::read, 1s);
  event::Waited waited{.gotConnection = true, .contended = true, .usual = 400ms};
  CHECK(machine.next(waited, kCallStart + 549ms).kind == Step::Kind::run);
  const Step shed = machine.next(waited, kCallStart + 550ms);
  CHECK(shed.sheds);
  CHECK((shed.until == kCallStart + 1s));
  CHECK(machine.next(event::Paused{}, shed.until).cause == Step::Cause::shed);

  CallMachine alone = machineOf(CallMachine::Kind::read, 1s);
  waited.contended = false;
  CHECK(alone.next(waited, kCallStart + 900ms).kind == Step::Kind::run);
}

TEST_CASE("work that is slower than its timeout is still sent if it has hardly waited") {
  CallMachine machine = machineOf(CallMachine::Kind::write, 1s);
  const event::Waited waited{.gotConnection = true, .contended = true, .usual = 1h};
  CHECK(machine.next(waited, kCallStart + 99ms).kind == Step::Kind::run);
  CHECK(machine.next(waited, kCallStart + 100ms).sheds);
}

TEST_CASE("a token is looked for on a replica, on the primary, and after a pause on each again") {
  CallMachine machine = machineOf(CallMachine::Kind::read);
  Step step = machine.next(event::Behind{7, true}, kCallStart);
  CHECK(machine.route().primary);
  CHECK((step.until == kCallStart + 20ms));

  step = machine.next(kGotNothing, step.until);
  REQUIRE(step.kind == Step::Kind::pause);
  step = machine.next(event::Paused{}, step.until);
  CHECK_FALSE(machine.route().primary);
  CHECK(machine.route().avoided == std::vector<NodeIndex>{7});

  // No other node has given a connection, so the first gets another chance.
  step = machine.next(kGotNothing, step.until);
  step = machine.next(kGotNothing, step.until);
  machine.next(event::Paused{}, step.until);
  CHECK(machine.route().avoided.empty());

  step = machine.next(event::Behind{7, false}, kCallStart + 30s);
  CHECK(machine.next(event::Paused{}, step.until).cause == Step::Cause::behind);
}

TEST_CASE("without a primary, a read asks each replica and returns to the one furthest ahead") {
  CallMachine machine = machineOf(CallMachine::Kind::read);
  machine.next(event::Behind{.node = 1, .othersLeft = true, .mayDoWithout = true}, kCallStart);
  machine.next(event::Behind{.node = 2, .othersLeft = true, .mayDoWithout = true}, kCallStart);
  CHECK_FALSE(machine.settles());
  machine.next(event::Behind{.node = 3, .mayDoWithout = true, .isFurthest = false}, kCallStart);
  CHECK(machine.settles());
  CHECK(machine.route().avoided == std::vector<NodeIndex>{1, 3});

  // A primary has come back meanwhile.
  machine.next(event::Behind{.node = 2, .primaryAnswers = true}, kCallStart);
  CHECK_FALSE(machine.settles());
  CHECK(machine.route().primary);
}

TEST_CASE("without a primary, any replica will do once the furthest gives no connection") {
  for (const auto kind : {CallMachine::Kind::read, CallMachine::Kind::borrow}) {
    CallMachine machine = machineOf(kind);
    machine.next(event::Behind{.node = 1, .othersLeft = true, .mayDoWithout = true}, kCallStart);
    Step step = machine.next(event::Behind{.node = 2, .mayDoWithout = true}, kCallStart);
    step = machine.next(event::Waited{}, step.until);
    CHECK(machine.route().avoided == std::vector<NodeIndex>{1});
    CHECK(step.until == kCallStart + 60ms);

    CHECK(machine.next(event::Waited{}, step.until).kind == Step::Kind::borrow);
    CHECK(machine.route().avoided.empty());
    CHECK(machine.settles());
  }
}

TEST_CASE("without a primary, a read leaves the furthest replica before a short timeout") {
  for (const Duration timeout : {15ms, 50ms, 60ms}) {
    CallMachine machine = machineOf(CallMachine::Kind::read, timeout);
    machine.next(event::Behind{.node = 1, .othersLeft = true, .mayDoWithout = true}, kCallStart);
    const Step step = machine.next(event::Behind{.node = 2, .mayDoWithout = true}, kCallStart);
    CHECK(step.until <= kCallStart + timeout / 2);
    CHECK(machine.next(event::Waited{}, step.until).kind == Step::Kind::borrow);
    CHECK(machine.route().avoided.empty());
  }
}

TEST_CASE("without a primary, a read keeps waiting for the only replica that has its token") {
  CallMachine machine = machineOf(CallMachine::Kind::read);
  machine.next(event::Behind{.node = 1, .othersLeft = true}, kCallStart);
  Step step = machine.next(event::Behind{.node = 2, .mayDoWithout = true}, kCallStart);
  while (step.until < kCallStart + 1s) {
    step = machine.next(event::Waited{}, step.until);
    REQUIRE(step.continues);
  }
  CHECK(machine.route().avoided == std::vector<NodeIndex>{1});
}

TEST_CASE("without a primary, a read waits only briefly for a further replica") {
  const event::Behind searching{.node = 1, .othersLeft = true, .mayDoWithout = true};
  CallMachine machine = machineOf(CallMachine::Kind::read);
  // While the primary is only doubted, each round doubles the call's patience.
  TimePoint now = kCallStart;
  while (now < kCallStart + 70ms) {
    now = machine.next(event::Behind{.node = 1}, now).until;
    machine.next(event::Paused{}, now);
  }
  CHECK(machine.next(searching, now).until == now + 20ms);
  machine.next(event::Waited{}, now + 20ms);
  CHECK(machine.settles());

  CHECK(machineOf(CallMachine::Kind::read).next(searching, kCallStart).until == kCallStart + 80ms);
  CHECK(machineOf(CallMachine::Kind::read, 50ms).next(searching, kCallStart).until ==
        kCallStart + 25ms);
}

TEST_CASE(
    "a read that loses its link runs again at once elsewhere, and all retries share one wait") {
  CallMachine machine = machineOf(CallMachine::Kind::read);
  const Step first = machine.next(failedWith(Failure::linkLost, 0), kCallStart + 10s);
  CHECK(first.retries);
  CHECK(first.kind == Step::Kind::borrow);
  machine.next(failedWith(Failure::linkLost, 1), kCallStart + 20s);
  CHECK((machine.deadline() == kCallStart + 40s));
  CHECK(machine.route().avoided == std::vector<NodeIndex>{0, 1});
}

TEST_CASE("work that has crashed two servers is given up, and is kept from the primary meanwhile") {
  CallMachine machine = machineOf(CallMachine::Kind::read);
  machine.next(brokenLinkOn(0), kCallStart);
  CHECK(machine.sparesPrimary());
  REQUIRE(machine.next(brokenLinkOn(1), kCallStart).kind == Step::Kind::probe);
  // The second server may take a moment to show it.
  const Step rest = machine.next(event::Probed{.crashed = 0b01}, kCallStart);
  REQUIRE(rest.kind == Step::Kind::pause);
  REQUIRE(machine.next(event::Paused{}, rest.until).kind == Step::Kind::probe);
  SUBCASE("it has crashed") {
    CHECK(machine.next(event::Probed{.crashed = 0b11}, rest.until).report ==
          RetryDecision::Action::reportCrashes);
  }
  SUBCASE("it has not") { CHECK(machine.next(event::Probed{.crashed = 0b01}, rest.until).retries); }
}

TEST_CASE("a replica's refusal sends the read to the primary, and stands if that cannot be asked") {
  CallMachine machine = machineOf(CallMachine::Kind::read);
  event::Failed refusal = failedWith(Failure::other, 0);
  refusal.primaryMayAnswer = refusal.primaryAnswers = true;
  CHECK(machine.next(refusal, kCallStart).retries);
  CHECK(machine.route().primary);
  CHECK(machine.next(failedWith(Failure::unavailable), kCallStart + 1s).error == refusal.error);
}

TEST_CASE("a refused write is repeated for as long as probes show that the primary has moved") {
  CallMachine machine = machineOf(CallMachine::Kind::write);
  for (int i = 0; i < 5; ++i) {
    REQUIRE(machine.next(failedWith(Failure::readOnly, 0), kCallStart).kind == Step::Kind::probe);
    CHECK(machine.next(event::Probed{.stillPrimary = false}, kCallStart).retries);
  }
  machine.next(failedWith(Failure::readOnly, 0), kCallStart);
  CHECK(machine.next(event::Probed{.stillPrimary = true}, kCallStart).kind == Step::Kind::finish);
}

TEST_CASE("a lost COMMIT is followed by another run only to settle it") {
  CallMachine machine = machineOf(CallMachine::Kind::write);
  event::Failed lost = failedWith(Failure::outcomeUnknown, 3);
  SUBCASE("without a commit table") {
    CHECK(machine.next(lost, kCallStart).kind == Step::Kind::finish);
  }
  SUBCASE("with one") {
    lost.attempt.canSettle = lost.mustSettleHere = true;
    CHECK(machine.next(lost, kCallStart).retries);
    CHECK(machine.route().pinned == std::optional<NodeIndex>{3});
    event::Failed noPrimary = failedWith(Failure::unavailable);
    noPrimary.attempt.inDoubt = true;
    CHECK(machine.next(noPrimary, kCallStart + 30s).report == RetryDecision::Action::reportUnknown);
  }
}

TEST_CASE("a timeout is repeated only within the budget") {
  event::Failed timeout = failedWith(Failure::timeout, 0);
  CHECK(machineOf(CallMachine::Kind::read).next(timeout, kCallStart).retries);
  timeout.attempt.budgetLeft = false;
  CHECK(machineOf(CallMachine::Kind::read).next(timeout, kCallStart).lacksBudget);
}

TEST_CASE("a read whose group gave no answer borrows again, or times out") {
  CallMachine machine = machineOf(CallMachine::Kind::read, 1s);
  CHECK(machine.next(event::Returned{true}, kCallStart + 30ms).kind == Step::Kind::borrow);
  CHECK(machine.next(kGotNothing, kCallStart + 1s).cause == Step::Cause::unanswered);
}

/// Any event that could answer the step, short of success.
Step answerAtRandom(CallMachine& machine, const Step& step, TimePoint& now, std::mt19937& random) {
  const auto coin = [&] { return random() % 2 == 0; };
  now += 1ms;
  if (step.kind == Step::Kind::pause)
    return machine.next(event::Paused{}, now = std::max(now, step.until));
  if (step.kind == Step::Kind::probe)
    return machine.next(event::Probed{static_cast<std::uint32_t>(random()), coin()}, now);
  if (step.kind == Step::Kind::expire) return machine.next(failedWith(Failure::unavailable), now);
  if (step.kind == Step::Kind::borrow) {
    return coin() ? machine.next(kGotConnection, now)
                  : machine.next(kGotNothing, now = std::max(now, step.until));
  }
  if (coin()) return machine.next(event::Behind{static_cast<NodeIndex>(random() % 3), coin()}, now);
  if (coin()) return machine.next(event::Returned{coin()}, now);
  event::Failed failed = failedWith(static_cast<Failure>(random() % 9), random() % 3);
  failed.brokeLink = coin();
  failed.attempt.canSettle = coin();
  failed.random = random();
  return machine.next(failed, now);
}

TEST_CASE("whatever happens, a call finishes and no step reaches past its timeout") {
  for (unsigned seed = 0; seed < 2000; ++seed) {
    CAPTURE(seed);
    std::mt19937 random{seed};
    CallMachine machine = machineOf(static_cast<CallMachine::Kind>(seed % 3), 300ms);
    TimePoint now = kCallStart;
    for (Step step = machine.start(); step.kind != Step::Kind::finish;) {
      REQUIRE((step.until == kNever || step.until <= kCallStart + 300ms));
      REQUIRE((now < kCallStart + 320ms));
      step = answerAtRandom(machine, step, now, random);
    }
  }
}

}  // namespace
}  // namespace hads::detail
