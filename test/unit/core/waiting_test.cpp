// The pure parts of a pool: the queue of waiters, the connect back-off, budgets and usual times.

#include <doctest/doctest.h>

#include <algorithm>
#include <deque>
#include <string>

#include "base/budget.hpp"
#include "pool/connect_back_off.hpp"
#include "runtime/latency_table.hpp"
#include "runtime/wait_queue.hpp"
#include "support/fake_clock.hpp"

namespace hads::detail {
namespace {

using namespace std::chrono_literals;

struct NamedWaiter {
  NamedWaiter(char letter, TimePoint since, std::string& log)
      : name{letter}, woken{log}, entry{*this, since} {}
  void wake() const { woken += name; }

  char name;
  std::string& woken;
  WaitQueue<NamedWaiter>::Entry entry;
};

/// Waiters a to d, who began to wait in that order and have not joined the queue yet.
struct FourWaiters {
  test::FakeClock clock;
  TimePoint start = clock.now();
  std::string woken;
  std::deque<NamedWaiter> waiters;
  WaitQueue<NamedWaiter> queue;

  FourWaiters() {
    for (const char name : {'a', 'b', 'c', 'd'})
      waiters.emplace_back(name, clock.advance(1s), woken);
  }
  auto& entryOf(char name) { return waiters.at(name - 'a').entry; }
  void join(std::string_view names) {
    for (const char name : names) queue.add(entryOf(name));
  }
  std::string serveAll() {
    std::string order;
    while (const NamedWaiter* first = queue.pop()) order += first->name;
    return order;
  }
};

TEST_CASE_FIXTURE(FourWaiters, "waiters are served by when they began to wait, however they join") {
  std::string order = "abcd";
  do {
    join(order);
    CHECK(queue.size() == 4);
    CHECK(serveAll() == "abcd");
  } while (std::ranges::next_permutation(order).found);
}

TEST_CASE_FIXTURE(FourWaiters, "a waiter leaves from any place, once") {
  for (const char leaver : {'a', 'b', 'c', 'd'}) {
    join("abcd");
    CHECK(queue.remove(entryOf(leaver)));
    CHECK_FALSE(queue.remove(entryOf(leaver)));
    std::string rest = "abcd";
    std::erase(rest, leaver);
    CHECK(serveAll() == rest);
    CHECK(queue.empty());
  }
}

TEST_CASE_FIXTURE(FourWaiters, "waking goes oldest first, and can leave out the old waiters") {
  join("dcba");
  queue.wakeAll();
  CHECK(woken == "abcd");
  queue.wakeAll(start + 3s);
  queue.wakeAll(start + 5s);
  CHECK(woken == "abcdcd");
  CHECK(queue.size() == 4);
}

TEST_CASE("the pause between failing connects doubles to a limit, and ends with a success") {
  test::FakeClock clock;
  ConnectBackOff backOff;
  CHECK(backOff.nextConnectAt(true, false) <= clock.now());
  for (const Duration pause : {20ms, 40ms, 80ms, 160ms, 320ms, 640ms, 1000ms, 1000ms}) {
    const bool news = backOff.failed({"refused", false, clock.now()}, clock.now());
    CHECK(news == (pause == 20ms));
    CHECK(backOff.nextConnectAt(false, false) == clock.now() + pause);
    CHECK(backOff.nextConnectAt(false, true) == clock.now() + std::min<Duration>(pause, 250ms));
    CHECK(backOff.nextConnectAt(true, false) == kNever);
    clock.advance(pause);
  }
  backOff.reset();
  CHECK(backOff.nextConnectAt(true, false) <= clock.now());
}

TEST_CASE("connects that fail together count as one failure") {
  test::FakeClock clock;
  ConnectBackOff backOff;
  const TimePoint began = clock.now();
  for (int i = 0; i < 8; ++i) backOff.failed({"refused", false, began}, clock.advance(1ms));
  CHECK(backOff.nextConnectAt(false, false) == clock.now() + ConnectBackOff::kFirst);
}

TEST_CASE("a budget is refilled by successes and by time, up to its capacity") {
  test::FakeClock clock;
  Budget budget{{.capacity = 3, .perSuccess = 0.125, .perSecond = 1}};
  const auto takeAll = [&](std::uint64_t successes) {
    int taken = 0;
    while (budget.take(clock.now(), successes)) ++taken;
    return taken;
  };
  CHECK(takeAll(0) == 3);
  CHECK(takeAll(7) == 0);
  CHECK(takeAll(16) == 2);
  clock.advance(1s);
  CHECK(takeAll(16) == 1);
  budget.refund();
  CHECK(takeAll(16) == 1);
  clock.advance(1h);
  CHECK(takeAll(1'000'000) == 3);
}

TEST_CASE("a usual time is never too short, and at most 1.5 times too long") {
  for (Duration time = 1ms; time < 30min; time += time / 7) {
    LatencyProfile profile;
    profile.add(time, 64);
    const Duration usual = profile.tail(0.01).value_or(0s);
    CHECK(usual >= time);
    CHECK(usual <= time + time / 2 + 250us);
  }
}

TEST_CASE("one slow run does not change a usual time, a share of them does, and that wears off") {
  LatencyProfile profile;
  const auto add = [&](int times, Duration time) {
    for (int i = 0; i < times; ++i) profile.add(time, 1024);
    return profile.tail(0.01).value_or(0s);
  };
  add(3, 1ms);
  CHECK(add(1, 10s) < 2ms);
  add(200, 1ms);
  CHECK(add(10, 200ms) >= 200ms);
  CHECK(add(2000, 1ms) < 2ms);
}

TEST_CASE(
    "a table keeps the keys that are in use through a flood of others, and forgets idle ones") {
  test::FakeClock clock;
  LatencyTable table{{.capacity = 64, .window = 64, .memory = 5s}};
  const std::uint64_t busy = LatencyTable::combine(1, 0);
  CHECK(table.add(busy, 1ms, clock.now()));
  for (std::uint64_t other = 1; other < 1000; ++other) {
    table.add(LatencyTable::combine(1, other), 1s, clock.advance(1ms));
    CHECK_FALSE(table.add(busy, 1ms, clock.advance(1ms)));
  }
  CHECK(table.find(busy, clock.now()).profile.tail(0.01) < 2ms);
  CHECK(table.find(busy, clock.advance(5s)).profile.samples() == 0);
}

}  // namespace
}  // namespace hads::detail
