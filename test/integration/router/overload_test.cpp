// More calls than the database can serve.

#include <doctest/doctest.h>

#include "integration/router/replicas.hpp"

namespace hads::test {
namespace {

using namespace std::chrono_literals;

class CountingSelector final : public DataSourceSelector {
 public:
  std::size_t select(const Candidates& candidates) override {
    ++calls;
    return candidates.pickFree();
  }
  std::atomic<int> calls{0};
};

TEST_CASE_FIXTURE(Replicas,
                  "a waiter queues at every node, sleeps, and takes the first connection") {
  Config config = patientConfigOf({make("a"), make("b")});
  config.pool.maxActive = 1;
  const auto selector = std::make_shared<CountingSelector>();
  config.selector = selector;
  HighAvailableDataSource db{config};
  REQUIRE(db.awaitProbes(kPatience));
  const Connection a = db.getConnection({.target = "a"});
  Connection b = db.getConnection({.target = "b"});

  const std::jthread waiter{[&] { CHECK(db.getConnection().nodeName() == "b"); }};
  REQUIRE(eventually(
      [&] { return statusOf(db, "a").pool.waiting + statusOf(db, "b").pool.waiting == 2; }));
  const int asked = selector->calls;
  CHECK_FALSE(eventually([&] { return selector->calls > asked; }, 300ms));
  b.close();
}

/// One connection, and work that takes as long as it is told to.
struct OneConnection : Replicas {
  Config config = [this] {
    Config one = patientConfigOf({make("a")});
    one.pool.maxActive = 1;
    return one;
  }();
  HighAvailableDataSource db{config};
  std::atomic<int> runs{0};

  void read(Duration takes, Duration timeout) {
    db.read(
        [&](Connection& c) {
          ++runs;
          homeOf(c);
          std::this_thread::sleep_for(takes);
        },
        {.timeout = timeout});
  }
};

TEST_CASE_FIXTURE(OneConnection, "a call that has queued for too long to finish is not sent") {
  for (int i = 0; i < 4; ++i) read(100ms, kPatience);
  Connection held = db.getConnection();
  const auto began = std::chrono::steady_clock::now();
  CHECK(contains(messageOf<Unavailable>([&] { read(100ms, 400ms); }),
                 "so it was not sent; a: exhausted"));
  CHECK(std::chrono::steady_clock::now() - began >= 400ms);
  CHECK(runs == 4);
  CHECK(db.status().shed == 1);
  CHECK(db.status().unavailable == 1);

  // However slow it has been, it is sent when it need not queue.
  held.close();
  messageOf<Timeout>([&] { read(0ms, 50ms); });
  CHECK(runs == 5);
}

TEST_CASE_FIXTURE(OneConnection, "one slow run makes no call give up") {
  read(300ms, kPatience);
  const Connection held = db.getConnection();
  CHECK_THROWS_AS(read(0ms, 100ms), Unavailable);
  CHECK(db.status().shed == 0);
}

TEST_CASE("retries after a timeout, and cancels, stop when their budgets are spent") {
  const DatabaseServer& server = sharedServer(ServerKind::postgres);
  Config config = patientConfigOf({nodeAt("a", server)});
  config.pool.queryTimeout = 20ms;
  HighAvailableDataSource db{config};
  const auto spent = [&] {
    return db.status().retriesRefused > 0 && statusOf(db, "a").pool.cancelsRefused > 0;
  };
  {
    std::vector<std::jthread> threads(8);
    for (std::jthread& thread : threads) {
      thread = std::jthread{[&](const std::stop_token& stop) {
        while (!stop.stop_requested()) {
          CHECK_THROWS_AS(db.read([](Connection& c) { c.query("SELECT pg_sleep(0.3), 'budget'"); }),
                          Timeout);
        }
      }};
    }
    CHECK(eventually(spent));
  }
  db.close();
  CHECK(eventually([&] {
    return server.value(
               "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep' AND query LIKE "
               "'%budget%'") == "0";
  }));
}

TEST_CASE("an idle connection that holds large buffers is closed, and others stay") {
  HighAvailableDataSource db{patientConfigOf({nodeAt("a", sharedServer(ServerKind::postgres))})};
  {
    Connection small = db.getConnection();
    Connection large = db.getConnection();
    small.query("SELECT 1");
    large.query("SELECT repeat('x', 4000000)");
  }
  REQUIRE(eventually([&] { return statusOf(db, "a").pool.closed.idle == 1; }));
  CHECK(statusOf(db, "a").pool.idle >= 1);
}

}  // namespace
}  // namespace hads::test
