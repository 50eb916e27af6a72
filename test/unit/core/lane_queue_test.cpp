#include "calls/lane_queue.hpp"

#include <doctest/doctest.h>

namespace hads::detail {
namespace {

using namespace std::chrono_literals;

/// Each waiter is its own number.
struct LaneFixture {
  static constexpr StatementKey kQuick = 1;
  static constexpr StatementKey kSlow = 3;
  static constexpr StatementKey kUnknown = 5;

  LaneFixture() {
    costs.add(kQuick, 10us);
    costs.add(kSlow, 5ms);
  }

  void queue(std::initializer_list<StatementKey> statements) {
    for (const StatementKey statement : statements) {
      ++last;
      lane.add(last, last, statement);
    }
  }
  std::vector<int> turn() {
    return lane.takeTurn(&costs, time, [](int /*waiter*/) { return true; });
  }

  LaneQueue<int> lane;
  ReadCosts costs;
  TimePoint time{1h};
  int last = 0;
};

TEST_CASE_FIXTURE(LaneFixture,
                  "a lane serves its calls in order, and one that comes back keeps its turn") {
  queue({0, 0, 0});
  CHECK(turn() == std::vector{1});
  lane.add(1, 1, 0);
  lane.remove(2);
  CHECK(turn() == std::vector{1});
  CHECK(turn() == std::vector{3});
  CHECK(turn().empty());
}

TEST_CASE_FIXTURE(LaneFixture, "quick reads join the first, past calls that must go alone") {
  queue({kQuick, kSlow, kQuick, 0, kUnknown, kQuick});
  CHECK(turn() == std::vector{1, 3, 6});
  CHECK(turn() == std::vector{2});
  CHECK(lane.size() == 2);
}

TEST_CASE_FIXTURE(LaneFixture,
                  "nothing joins a call that goes alone, or where groups are ruled out") {
  queue({kUnknown, kQuick, kQuick});
  CHECK(turn() == std::vector{1});
  CHECK(lane.takeTurn(nullptr, time, [](int /*waiter*/) { return true; }) == std::vector{2});
}

TEST_CASE_FIXTURE(LaneFixture, "a group is bounded by its size and by its expected time") {
  for (int i = 0; i < 80; ++i) queue({kQuick});
  CHECK(turn().size() == 64);
  for (int i = 0; i < 40; ++i) costs.add(kQuick, ReadCosts::kMostEach);
  CHECK(turn().size() == 9);
}

TEST_CASE_FIXTURE(LaneFixture,
                  "a call waits for others only under load, and until a group is full") {
  CHECK_FALSE(lane.awaitsMore(64, costs, time));
  queue({0, kSlow, kUnknown, kQuick});
  for (int alone = 1; alone <= 3; ++alone) {
    CHECK_FALSE(lane.awaitsMore(64, costs, time));
    CHECK(turn() == std::vector{alone});
  }
  CHECK_FALSE(lane.awaitsMore(63, costs, time));
  while (lane.size() < 64) {
    CHECK(lane.awaitsMore(64, costs, time));
    queue({kQuick});
  }
  CHECK_FALSE(lane.awaitsMore(64, costs, time));
}

TEST_CASE_FIXTURE(LaneFixture, "rare late runs leave a statement in its groups") {
  for (int late = 0; late < 10; ++late) {
    costs.addLate(kQuick, time);
    for (int i = 0; i < ReadCosts::kQuickRunsForLate; ++i) costs.add(kQuick, 10us);
  }
  queue({kQuick, kQuick});
  CHECK(turn() == std::vector{1, 2});
}

TEST_CASE_FIXTURE(LaneFixture, "after frequent late runs a statement goes alone for a second") {
  queue({kQuick, kQuick, kQuick});
  for (int late = 0; late < 3; ++late) costs.addLate(kQuick, time);
  CHECK(turn() == std::vector{1});
  time += 1s;
  CHECK(turn() == std::vector{2, 3});
}

TEST_CASE_FIXTURE(LaneFixture,
                  "calls that are shed leave the lane, and the connection goes to the next") {
  queue({0, 0, 0, 0});
  CHECK(lane.takeTurn(&costs, time, [](int waiter) { return waiter > 2; }) == std::vector{3});
  CHECK(lane.front() == 4);
}

}  // namespace
}  // namespace hads::detail
