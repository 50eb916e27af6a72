#include <boost/asio/any_completion_handler.hpp>
#include <boost/asio/as_tuple.hpp>
#include <boost/asio/bind_allocator.hpp>
#include <boost/asio/bind_cancellation_slot.hpp>
#include <boost/asio/bind_executor.hpp>
#include <boost/asio/co_spawn.hpp>
#include <boost/asio/deferred.hpp>
#include <boost/asio/detached.hpp>
#include <boost/asio/experimental/awaitable_operators.hpp>
#include <boost/asio/experimental/parallel_group.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/strand.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <boost/asio/use_future.hpp>
#include <boost/version.hpp>
#if BOOST_VERSION >= 108600
#include <boost/asio/cancel_after.hpp>
#endif

#include "hads/asio.hpp"
#include "integration/calls/site.hpp"

namespace hads::test {
namespace {

namespace asio = boost::asio;

using AnyHandler = asio::any_completion_handler<void(std::exception_ptr, ResultSet)>;

struct AsioSite {
  void run(asio::awaitable<void> coroutine) {
    auto end = asio::co_spawn(io, std::move(coroutine), asio::use_future);
    io.run();
    end.get();
  }

  const Sql endless{"SELECT pg_sleep(600)"};
  const Site site{ServerKind::postgres, 2};
  asio::io_context io;
  HighAvailableDataSource db{site.config};
};

TEST_CASE_FIXTURE(AsioSite, "an any_completion_handler keeps its executor and its slot") {
  std::vector<int> numbers;
  const auto note = asio::bind_executor(io, [&](const std::exception_ptr& error, ResultSet rows) {
    CHECK(io.get_executor().running_in_this_thread());
    numbers.push_back(error ? 0 : numberIn(std::exchange(rows, {})));
  });
  asyncRead(db, valueOfItem(1), {}, AnyHandler{note});
  io.run();

  asio::cancellation_signal signal;
  asyncRead(db, endless, {}, AnyHandler{asio::bind_cancellation_slot(signal.slot(), note)});
  signal.emit(asio::cancellation_type::terminal);
  io.restart();
  io.run();

  db.close();
  asio::post(io, [&] {
    asyncWrite(db, addToItem(1, 1), {}, AnyHandler{note});
    numbers.push_back(-1);
  });
  io.restart();
  io.run();
  CHECK(numbers == std::vector{10, 0, -1, 0});
}

asio::awaitable<void> useAdapters(HighAvailableDataSource& db, Sql endless) {
  using namespace asio::experimental::awaitable_operators;
  const auto token = asio::use_awaitable;
  const ResultSet deferred = co_await asyncRead(db, valueOfItem(1), {}, asio::deferred);
  CHECK(numberIn(deferred) == 10);

  const auto failed = co_await asyncRead(db, Sql{"SELECT nothing"}, {}, asio::as_tuple(token));
  CHECK_THROWS_AS(std::rethrow_exception(std::get<0>(failed)), SqlError);

  const auto allocating = asio::bind_allocator(std::allocator<void>{}, token);
  const ResultSet bound = co_await asyncRead(db, valueOfItem(2), {}, allocating);
  CHECK(numberIn(bound) == 20);

  const auto both = co_await (asyncRead(db, valueOfItem(1), {}, token) &&
                              asyncRead(db, valueOfItem(2), {}, token));
  CHECK(numberIn(std::get<0>(both)) + numberIn(std::get<1>(both)) == 30);
  const auto either =
      co_await (asyncRead(db, endless, {}, token) || asyncRead(db, valueOfItem(3), {}, token));
  CHECK(numberIn(std::get<1>(either)) == 30);
}

TEST_CASE_FIXTURE(AsioSite, "Asio's adapters and the operators on awaitables work") {
  run(useAdapters(db, endless));
}

TEST_CASE_FIXTURE(AsioSite, "a parallel group cancels the calls that lose") {
  auto group =
      asio::experimental::make_parallel_group(asyncRead(db, endless, {}, asio::deferred),
                                              asyncRead(db, valueOfItem(2), {}, asio::deferred));
  const auto [order, slowError, slowRows, error, rows] =
      std::move(group).async_wait(asio::experimental::wait_for_one(), asio::use_future).get();
  CHECK(order[0] == 1);
  CHECK(slowError != nullptr);
  CHECK(numberIn(rows) == 20);
}

TEST_CASE_FIXTURE(AsioSite, "a deferred call takes no target from where it is started") {
  auto later = asyncRead(db, valueOfItem(1), {}, asio::deferred);
  const TargetScope scope{db, "nowhere"};
  CHECK(numberIn(std::move(later)(asio::use_future).get()) == 10);
}

TEST_CASE_FIXTURE(AsioSite, "a deferred call can be copied and assigned, with its options") {
  const auto readOf = [&](const Options& options) {
    return asyncRead(db, valueOfItem(1), options, asio::deferred);
  };
  auto first = readOf({});
  auto second = readOf({.target = "nowhere"});
  second = first;
  CHECK(numberIn(std::move(first)(asio::use_future).get()) == 10);
  CHECK(numberIn(std::move(second)(asio::use_future).get()) == 10);
}

TEST_CASE_FIXTURE(AsioSite, "a deferred call may outlive its data source") {
  auto gone = std::make_unique<HighAvailableDataSource>(site.config);
  auto later = asyncWrite(*gone, addToItem(1, 1), {}, asio::deferred);
  gone.reset();
  Later<ResultSet> end;
  std::move(later)(end.completion());
  CHECK_THROWS_AS(end.get(), Unavailable);
}

asio::awaitable<void> waitInWork(HighAvailableDataSource& db, Sql endless,
                                 std::shared_ptr<std::atomic<int>> running) {
  const auto work = [&](Connection& connection) {
    const auto leave = [](std::atomic<int>* count) { --*count; };
    const std::unique_ptr<std::atomic<int>, decltype(leave)> inside{running.get()};
    ++*running;
    connection.query(endless);
  };
  co_await asyncRead(db, work, {}, asio::use_awaitable);
  FAIL_CHECK("the coroutine was resumed");
}

TEST_CASE_FIXTURE(AsioSite, "destroying a context ends its calls, running or waiting") {
  const auto running = std::make_shared<std::atomic<int>>();
  {
    asio::io_context brief;
    for (int i = 0; i < 3; ++i) {
      asio::co_spawn(asio::make_strand(brief), waitInWork(db, endless, running), asio::detached);
    }
    brief.poll();
    REQUIRE(eventually([&] { return *running == 2; }));
  }
  CHECK(*running == 0);
  CHECK(running.use_count() == 1);
  CHECK(numberIn(db.read(valueOfItem(1))) == 10);
}

asio::awaitable<void> writeOptionsInPlace(HighAvailableDataSource& db, std::string target) {
  const std::stop_source stop;
  const auto add = [target](Connection& c) { return c.execute(addToItem(1, 1).text(), 1, 1); };
  for (int i = 0; i < 20; ++i) {
    co_await asyncWrite(db, add, {.target = target, .stop = stop.get_token()}, asio::use_awaitable);
    co_await asyncWrite(db, addToItem(1, 1),
                        Options{.target = target + "", .stop = stop.get_token()}, asio::deferred);
    CHECK(stop.get_token().stop_possible());
  }
}

TEST_CASE("options may be written inside a co_await expression") {
  Site site{ServerKind::postgres};
  const std::string name(60, 'n');
  site.config.nodes[0].name = name;
  asio::io_context io;
  HighAvailableDataSource db{site.config};
  auto end = asio::co_spawn(io, writeOptionsInPlace(db, name), asio::use_future);
  io.run();
  end.get();
  CHECK(site.valueOf(1) == 50);
}

#if BOOST_VERSION >= 108600
asio::awaitable<void> useTimers(HighAvailableDataSource& db, Sql endless) {
  const std::chrono::milliseconds soon{20};
  const ResultSet rows = co_await asyncRead(db, valueOfItem(1), {}, asio::cancel_after(kPatience));
  CHECK(numberIn(rows) == 10);
  const auto late = co_await asyncWrite(
      db, endless, {}, asio::cancel_after(soon, asio::as_tuple(asio::use_awaitable)));
  CHECK_THROWS_AS(std::rethrow_exception(std::get<0>(late)), Cancelled);
}

TEST_CASE_FIXTURE(AsioSite, "cancel_after ends a late call, and lets any other complete") {
  run(useTimers(db, endless));
  const auto soon = asio::cancel_after(std::chrono::milliseconds{20}, asio::use_future);
  CHECK_THROWS_AS(asyncRead(db, endless, {}, soon).get(), Cancelled);
  const auto patient = asio::cancel_after(kPatience, asio::use_future);
  for (int i = 0; i < 200; ++i) {
    CHECK(numberIn(asyncRead(db, valueOfItem(1), {}, patient).get()) == 10);
  }
}
#endif

}  // namespace
}  // namespace hads::test
