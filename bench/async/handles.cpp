// The section `handles`: transactions and streams that coroutines hold across other waits.
#include <fmt/format.h>

#include <boost/asio/co_spawn.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/use_awaitable.hpp>

#include "async/sections.hpp"
#include "common/measure.hpp"
#include "common/report.hpp"
#include "common/setup.hpp"
#include "hads/asio.hpp"

namespace hads::bench {
namespace {

namespace asio = boost::asio;

asio::awaitable<void> rest(Duration length) {
  asio::steady_timer timer{co_await asio::this_coro::executor, length};
  co_await timer.async_wait(asio::use_awaitable);
}

asio::awaitable<void> pay(HighAvailableDataSource& db, double& mostThreads) {
  const Options options;
  const Sql insert{"INSERT INTO payments VALUES (1)"};
  AsyncTransaction transaction = co_await asyncBegin(db, options, asio::use_awaitable);
  co_await asyncQuery(transaction, insert, asio::use_awaitable);
  co_await rest(5ms);
  mostThreads = std::max(mostThreads, processStatus("Threads"));
  co_await asyncCommit(transaction, asio::use_awaitable);
}

asio::awaitable<void> readSlowly(HighAvailableDataSource& db, Sql query, std::size_t expected) {
  const Options options;
  AsyncStream stream = co_await asyncStream(db, query, options, asio::use_awaitable);
  std::size_t rows = 0;
  for (std::size_t part = 1; part > 0; rows += part) {
    const ResultSet fetched = co_await asyncFetch(stream, asio::use_awaitable);
    part = fetched.size();
    co_await rest(1ms);
  }
  require(rows == expected, "every row of the stream");
}

void runAll(int count, const std::function<asio::awaitable<void>()>& start) {
  asio::io_context io{1};
  for (int i = 0; i < count; ++i) {
    asio::co_spawn(io, start(), [](const std::exception_ptr& error) {
      if (error) std::rethrow_exception(error);
    });
  }
  io.run();
}

}  // namespace

void heldConnections() {
  constexpr int kPayers = 2000;
  printHeading("Transactions and streams in coroutines", "With default settings.");
  beginLimits();
  for (const test::ServerKind kind : {test::ServerKind::postgres, test::ServerKind::mariadb}) {
    const auto server = test::startServer(kind);
    server->sqlAsUser("CREATE TABLE payments (n INT)");
    const auto db = open({.nodes = {serverNode(server->url())}});

    const auto peakOf = [&](std::size_t rows) {
      const Sql query{fmt::format(
          fmt::runtime(test::isPostgres(kind)
                           ? "SELECT n, repeat('x', 100) FROM generate_series(1, {}) AS n"
                           : "SELECT seq, repeat('x', 100) FROM seq_1_to_{}"),
          rows)};
      return peakDuring([&] { runAll(1, [&] { return readSlowly(*db, query, rows); }); });
    };
    const double few = peakOf(100'000);
    figure(fmt::format("{}: memory for a stream of 100,000 rows", test::kindName(kind)), few,
           kMebibytes);
    limit("For a million", peakOf(1'000'000), 1.1 * few, kMebibytes);

    double mostThreads = 0;
    const double took = timeOnce([&] { runAll(kPayers, [&] { return pay(*db, mostThreads); }); });
    exactly("Transactions that were held across 5 ms, and committed",
            std::stoi(server->value("SELECT count(*) FROM payments")), kPayers);
    figure("Their time", took, kMilliseconds);
    limit("Most threads of the process", mostThreads, 24, kCount);
  }
}

}  // namespace hads::bench
