// Transactions and streams from coroutines.
#include <boost/asio/bind_executor.hpp>
#include <boost/asio/co_spawn.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <boost/asio/use_future.hpp>

#include "hads/asio.hpp"
#include "integration/calls/site.hpp"
#include "support/process.hpp"

namespace hads::test {
namespace {

namespace asio = boost::asio;
using namespace std::chrono_literals;

/// Waits for an operation on this thread. Its error travels as a value, as in `Later`.
template <class... Result, class Start>
auto waitFor(Start start) {
  asio::io_context io;
  std::exception_ptr failure;
  std::tuple<Result..., bool> results;
  start(asio::bind_executor(io, [&](std::exception_ptr error, Result... result) {
    failure = std::move(error);
    results = {std::move(result)..., true};
  }));
  io.run();
  if (failure) std::rethrow_exception(failure);
  return std::get<0>(std::move(results));
}

AsyncTransaction beginOn(HighAvailableDataSource& db, const Options& options = {}) {
  return waitFor<AsyncTransaction>([&](auto token) { asyncBegin(db, options, std::move(token)); });
}
ResultSet query(AsyncTransaction& transaction, const Sql& sql) {
  return waitFor<ResultSet>([&](auto token) { asyncQuery(transaction, sql, std::move(token)); });
}
void commit(AsyncTransaction& transaction) {
  waitFor<>([&](auto token) { asyncCommit(transaction, std::move(token)); });
}
AsyncStream streamOf(HighAvailableDataSource& db, const Sql& sql, const Options& options = {}) {
  return waitFor<AsyncStream>([&](auto token) { asyncStream(db, sql, options, std::move(token)); });
}
ResultSet fetch(AsyncStream& stream) {
  return waitFor<ResultSet>([&](auto token) { asyncFetch(stream, std::move(token)); });
}

Sql numbers(ServerKind kind, int thousands) {
  const std::string digits =
      "(SELECT a.id FROM items a, items b, items c UNION ALL SELECT 0 LIMIT 10)";
  if (isPostgres(kind)) return {"SELECT generate_series(1, ?), repeat('x', 100)", thousands * 1000};
  std::string sql = "SELECT 1, repeat('x', 100) FROM " + digits + " t";
  for (int rows = 10; rows < thousands * 1000; rows *= 10)
    sql += ", " + digits + " t" + std::to_string(rows);
  return Sql{sql};
}

bool isIdle(const HighAvailableDataSource& db) {
  return eventually([&] { return statusOf(db, "a").pool.active == 0; });
}

asio::awaitable<void> pay(HighAvailableDataSource& db, int id, std::size_t& mostThreads) {
  const Options options{.settings = {{"app.payer", id}}};
  auto transaction = co_await asyncBegin(db, options, asio::use_awaitable);
  const Sql insert{"INSERT INTO items VALUES (?, 0)", id};
  co_await asyncQuery(transaction, insert, asio::use_awaitable);
  asio::steady_timer timer{co_await asio::this_coro::executor, 5ms};
  co_await timer.async_wait(asio::use_awaitable);
  if (id % 50 == 0) mostThreads = std::max(mostThreads, threadCount());
  // Every tenth is dropped.
  if (id % 10 != 0) co_await asyncCommit(transaction, asio::use_awaitable);
}

TEST_CASE("2,000 coroutines hold transactions across a timer, on few connections and threads") {
  const Site site{ServerKind::postgres, 8};
  const std::size_t threadsBefore = threadCount();
  asio::io_context io;
  HighAvailableDataSource db{site.config};
  std::size_t mostThreads = 0;
  int paid = 0;
  for (int id = 100; id < 2100; ++id) {
    asio::co_spawn(io, pay(db, id, mostThreads),
                   [&](const std::exception_ptr& error) { paid += error ? 0 : 1; });
  }
  io.run();
  CHECK(paid == 2000);
  CHECK(site.server.value("SELECT count(*) FROM items WHERE id >= 100") == "1800");
  CHECK(mostThreads < threadsBefore + 24);
  CHECK(site.relay.peakOpen() <= 8 + 1);
}

TEST_CASE("an asynchronous transaction takes any work, and is committed only by its commit") {
  for (const ServerKind kind : serverKinds()) {
    CAPTURE(kindName(kind));
    const Site site{kind};
    HighAvailableDataSource db{site.config};
    WriteToken token;
    AsyncTransaction transaction = beginOn(db, {.token = &token});
    CHECK(query(transaction, addToItem(1, 1)).affected() == 1);
    const std::vector list{addToItem(1, 1), valueOfItem(1)};
    CHECK(numberIn(asyncQuery(transaction, list, asio::use_future).get()[1]) == 12);
    const auto function = [](Connection& c) { return numberIn(c.query(valueOfItem(1))); };
    CHECK(asyncQuery(transaction, function, asio::use_future).get() == 12);
    CHECK(site.valueOf(1) == 10);
    commit(transaction);
    CHECK(site.valueOf(1) == 12);
    CHECK(token.text().size() > 3);
    CHECK_THROWS_AS(commit(transaction), UsageError);

    transaction = beginOn(db);
    query(transaction, addToItem(1, 1));
    transaction = {};
    CHECK_THROWS_AS(commit(transaction), UsageError);
    transaction = beginOn(db);
    query(transaction, addToItem(1, 1));
    waitFor<>([&](auto done) { asyncRollback(transaction, std::move(done)); });
    transaction = beginOn(db, {.access = Access::read});
    CHECK(numberIn(query(transaction, valueOfItem(1))) == 12);
    CHECK_THROWS_AS(query(transaction, addToItem(1, 1)), SqlError);
  }
}

TEST_CASE(
    "a cancel, a timeout, a lost link and close each end a transaction, with nothing stored") {
  for (const ServerKind kind : {ServerKind::postgres, ServerKind::mariadb}) {
    CAPTURE(kindName(kind));
    const Site site{kind};
    auto db = std::make_unique<HighAvailableDataSource>(site.config);
    const Sql sleep{isPostgres(kind) ? "SELECT pg_sleep(20)"
                                     : "UPDATE items SET n = n + SLEEP(20)"};
    const auto begun = [&](const Options& options = {}) {
      AsyncTransaction transaction = beginOn(*db, options);
      query(transaction, addToItem(1, 1));
      return transaction;
    };

    AsyncTransaction transaction = begun();
    std::stop_source stop;
    Later<ResultSet> slow;
    transaction.startQuery(sleep, slow.completion(), stop.get_token());
    CHECK_THROWS_AS(query(transaction, valueOfItem(1)), UsageError);
    stop.request_stop();
    CHECK_THROWS_AS(slow.get(), Cancelled);
    CHECK(isIdle(*db));
    CHECK_THROWS_AS(commit(transaction), Cancelled);

    transaction = begun({.timeout = 1s});
    CHECK_THROWS_AS(query(transaction, sleep), Timeout);
    CHECK_THROWS_AS(commit(transaction), Timeout);

    transaction = begun();
    site.relay.cutAll();
    CHECK_THROWS_AS(query(transaction, valueOfItem(1)), ConnectionLost);
    CHECK_THROWS_AS(commit(transaction), ConnectionLost);

    transaction = begun();
    db.reset();
    CHECK(eventually([&] { return site.relay.open() == 0; }));
    CHECK_THROWS_AS(commit(transaction), Unavailable);
    CHECK(site.valueOf(1) == 10);
  }
}

TEST_CASE("a stream gives its rows in parts, and ends on a cancel, a lost link and close") {
  for (const ServerKind kind : {ServerKind::postgres, ServerKind::mariadb}) {
    CAPTURE(kindName(kind));
    const Site site{kind};
    HighAvailableDataSource db{site.config};
    AsyncStream stream = streamOf(db, numbers(kind, 10));
    std::size_t rows = 0;
    for (ResultSet part; !(part = fetch(stream)).empty(); rows += part.size())
      CHECK(part.size() < 1000);
    CHECK(rows == 10'000);
    CHECK(fetch(stream).empty());
    CHECK(isIdle(db));
    CHECK_THROWS_AS(streamOf(db, addToItem(1, 1)), SqlError);

    const Sql endless = numbers(kind, 100'000);
    const auto drain = [&] {
      while (!fetch(stream).empty()) {
      }
    };
    stream = streamOf(db, endless);
    CHECK_FALSE(fetch(stream).empty());
    stream = {};
    std::stop_source stop;
    stream = streamOf(db, endless, {.stop = stop.get_token()});
    stop.request_stop();
    CHECK_THROWS_AS(fetch(stream), Cancelled);
    CHECK_THROWS_AS(fetch(stream), Cancelled);
    stream = streamOf(db, endless);
    site.relay.cutAll();
    CHECK_THROWS_AS(drain(), ConnectionLost);
    CHECK_THROWS_AS(fetch(stream), ConnectionLost);
    stream = streamOf(db, endless);
    db.close();
    CHECK_THROWS_AS(fetch(stream), Unavailable);
  }
}

}  // namespace
}  // namespace hads::test
