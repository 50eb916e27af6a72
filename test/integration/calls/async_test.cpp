// `startRead` and `startWrite`.

#include <latch>

#include "integration/calls/site.hpp"

namespace hads::test {
namespace {

using namespace std::chrono_literals;

TEST_CASE("an asynchronous call takes what a blocking one takes, and gives its result or error") {
  for (const ServerKind kind : serverKinds()) {
    CAPTURE(kindName(kind));
    const Site site{kind};
    HighAvailableDataSource db{site.config};
    WriteToken token;
    CHECK(writeLater(db, addToItem(1, 1), {.token = &token}).get().affected() == 1);
    CHECK_FALSE(token.text().empty());
    CHECK(writeLater(db, std::array{addToItem(1, 1), valueOfItem(1)}).get().size() == 2);
    const auto moveOnly = [id = std::make_unique<int>(1)](Connection& c) {
      return std::make_unique<int>(numberIn(c.query(valueOfItem(*id))));
    };
    CHECK(*readLater(db, std::cref(moveOnly), {.after = &token}).get() == 12);
    CHECK_THROWS_AS(readLater(db, addToItem(1, 1)).get(), SqlError);
    CHECK_THROWS_AS(readLater(db, valueOfItem(1), {.target = "nowhere"}).get(), UsageError);
    CHECK_THROWS_AS(writeLater(db, addToItem(1, 1), {.access = Access::read}).get(), UsageError);
    CHECK_THROWS_AS(writeLater(db,
                               [](Connection& c) -> int {
                                 c.query(addToItem(1, 1));
                                 throw std::range_error{"undo it"};
                               })
                        .get(),
                    std::range_error);

    site.relay.onClientSends("second try", Relay::Fault::cut, Relay::Moment::beforeReply);
    writeLater(db, [](Connection& c) {
      c.query(addToItem(1, 1));
      return c.query("SELECT ?", "second try");
    }).get();
    CHECK(db.status().writeRetries == 1);
    CHECK(site.valueOf(1) == 13);
  }
}

TEST_CASE("an asynchronous call keeps its options and the target of the thread that started it") {
  Site site{ServerKind::postgres};
  site.config.nodes.push_back(nodeAt("b", site.server));
  HighAvailableDataSource db{site.config};
  std::optional<Connection> held = db.getConnection({.target = "b"});
  std::string target = "b";
  auto named = readLater(db, nodeOf, {.target = target});
  target = "a";
  auto scoped = [&] {
    const TargetScope scope{db, "b"};
    return readLater(db, nodeOf);
  }();
  // Neither holds up a call that another node can serve.
  CHECK(readLater(db, nodeOf, {.target = "a"}).get() == "a");
  held.reset();
  CHECK(named.get() == "b");
  CHECK(scoped.get() == "b");
}

TEST_CASE(
    "waiting calls hold no thread, keep their order and their deadlines, and can be stopped") {
  constexpr int kCalls = 2000;
  const Site site{ServerKind::postgres};
  HighAvailableDataSource db{site.config};
  std::optional<Connection> held = db.getConnection();
  const auto threadsBefore = threadCount();
  std::vector<int> order;
  std::latch done{kCalls};
  for (int i = 0; i < kCalls; ++i) {
    db.startRead([&order, i](Connection&) { order.push_back(i); }, {},
                 [&done](const std::exception_ptr&) { done.count_down(); });
  }
  std::stop_source stop;
  auto stopped = readLater(db, valueOfItem(1), {.stop = stop.get_token()});
  const std::string message =
      messageOf<Unavailable>([&] { readLater(db, valueOfItem(1), {.timeout = 30ms}).get(); });
  CHECK(contains(message, "1 of 1 in use"));
  stop.request_stop();
  CHECK_THROWS_AS(stopped.get(), Cancelled);
  CHECK_THROWS_AS(readLater(db, valueOfItem(1), {.stop = stop.get_token()}).get(), Cancelled);
  CHECK(db.status().asyncWaiting == kCalls);
  CHECK(threadCount() <= threadsBefore + 8);
  held.reset();
  done.wait();
  CHECK(order.size() == kCalls);
  CHECK(std::ranges::is_sorted(order));
}

TEST_CASE("a validation that hangs holds up no other asynchronous call") {
  Site site{ServerKind::postgres, 2};
  site.config.pool.testOnBorrow = true;
  site.config.pool.validationQuery = "SELECT 'sound'";
  site.config.pool.validationTimeout = 1h;
  HighAvailableDataSource db{site.config};
  readLater(db, valueOfItem(1)).get();
  site.relay.onClientSends("sound", Relay::Fault::stall, Relay::Moment::beforeForwarding);
  auto stuck = readLater(db, valueOfItem(1));
  REQUIRE(eventually([&] { return site.relay.triggered(); }));
  CHECK(numberIn(readLater(db, valueOfItem(2)).get()) == 20);
  site.relay.resume();
  CHECK(numberIn(stuck.get()) == 10);
}

TEST_CASE("a slow completion does not put off the timeouts of other calls") {
  const Site site{ServerKind::postgres};
  HighAvailableDataSource db{site.config};
  const Connection held = db.getConnection();
  std::promise<void> otherEnded;
  db.startRead(valueOfItem(1), {.timeout = 10ms},
               [ended = otherEnded.get_future()](const auto&, const auto&) { ended.wait(); });
  CHECK_THROWS_AS(readLater(db, valueOfItem(1), {.timeout = 50ms}).get(), Unavailable);
  otherEnded.set_value();
}

TEST_CASE("four slow completions of calls that timed out leave threads for the others") {
  const Site site{ServerKind::postgres};
  HighAvailableDataSource db{site.config};
  std::optional<Connection> held = db.getConnection();
  std::promise<void> otherEnded;
  const std::shared_future<void> ended = otherEnded.get_future();
  std::atomic<int> blocked{0};
  for (int i = 0; i < 4; ++i) {
    db.startRead(valueOfItem(1), {.timeout = 10ms}, [&, ended](const auto& error, const auto&) {
      if (!error) return;
      ++blocked;
      ended.wait();
    });
  }
  REQUIRE(eventually([&] { return blocked >= 2; }));
  CHECK_FALSE(eventually([&] { return blocked > 2; }, 100ms));
  held.reset();
  CHECK(numberIn(readLater(db, valueOfItem(2)).get()) == 20);
  otherEnded.set_value();
  db.close();
}

TEST_CASE("asynchronous calls wait out an outage") {
  Site site{ServerKind::postgres, 2};
  site.relay.refuse();
  HighAvailableDataSource db{site.config};
  auto read = readLater(db, valueOfItem(2));
  auto write = writeLater(db, addToItem(1, 1));
  REQUIRE(eventually([&] { return !statusOf(db, "a").reason.empty(); }));
  site.relay.resume();
  CHECK(numberIn(read.get()) == 20);
  CHECK(write.get().affected() == 1);
}

TEST_CASE("maxWaiters bounds the asynchronous calls that wait") {
  Site site{ServerKind::postgres};
  site.config.pool.maxWaiters = 2;
  HighAvailableDataSource db{site.config};
  const Connection held = db.getConnection();
  for (int i = 0; i < 3; ++i) std::ignore = readLater(db, valueOfItem(1));
  CHECK(
      contains(messageOf<Unavailable>([&] { readLater(db, valueOfItem(1)).get(); }), "maxWaiters"));
}

TEST_CASE("every call completes once when the data source closes, also from a completion") {
  const Site site{ServerKind::postgres, 2};
  for (const bool fromCompletion : {false, true}) {
    constexpr int kCalls = 300;
    std::array<std::atomic<int>, kCalls> completions{};
    std::atomic<int> succeeded{0};
    std::atomic<int> ended{0};
    const int before = site.valueOf(1);
    {
      HighAvailableDataSource db{site.config};
      for (int i = 0; i < kCalls; ++i) {
        const auto done = [&, i](const std::exception_ptr& error, const auto& /*result*/) {
          if (i % 2 == 0 && !error) ++succeeded;
          if (fromCompletion && i == 20) db.close();
          ++completions.at(i);
          ++ended;
        };
        if (i % 2 == 0) {
          db.startWrite(addToItem(1, 1), {}, done);
        } else {
          db.startRead(valueOfItem(1), {}, done);
        }
      }
      REQUIRE(eventually([&] { return ended >= (fromCompletion ? kCalls : 20); }));
      db.close();
      CHECK_THROWS_AS(readLater(db, valueOfItem(1)).get(), Unavailable);
    }
    CHECK(std::count(completions.begin(), completions.end(), 1) == kCalls);
    CHECK(site.valueOf(1) == before + succeeded);
  }
}

TEST_CASE("closing cancels a call that does not end, and a completion that throws is an event") {
  const Site site{ServerKind::postgres};
  HighAvailableDataSource db{site.config};
  db.startRead([](Connection&) {}, {}, [](const std::exception_ptr&) { throw Error{"oops"}; });
  CHECK(eventually([&] { return raised(db, EventKind::internalError, "oops"); }));
  auto endless = readLater(db, Sql{"SELECT pg_sleep(600)"});
  REQUIRE(eventually([&] {
    return site.server.value(
               "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'") == "1";
  }));
  db.close();
  REQUIRE(endless.isReady());
  CHECK_THROWS_AS(endless.get(), Cancelled);
}

TEST_CASE("work that has started an asynchronous write does not run again") {
  const Site site{ServerKind::postgres, 2};
  HighAvailableDataSource db{site.config};
  const auto work = [&](Connection& c) {
    writeLater(db, addToItem(1, 1)).get();
    site.relay.onClientSends("doomed", Relay::Fault::cut, Relay::Moment::beforeReply);
    c.query("SELECT 'doomed'");
  };
  CHECK_THROWS_AS(db.read(work), OutcomeUnknown);
  CHECK(site.valueOf(1) == 11);
}

}  // namespace
}  // namespace hads::test
