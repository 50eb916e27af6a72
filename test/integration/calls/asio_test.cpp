#include "hads/asio.hpp"

#include <boost/asio/bind_cancellation_slot.hpp>
#include <boost/asio/bind_executor.hpp>
#include <boost/asio/cancellation_signal.hpp>
#include <boost/asio/co_spawn.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/io_context_strand.hpp>
#include <boost/asio/strand.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <boost/asio/use_future.hpp>

#include "integration/calls/site.hpp"

namespace hads::test {
namespace {

namespace asio = boost::asio;

asio::awaitable<int> addAndRead(HighAvailableDataSource& db) {
  const auto thread = std::this_thread::get_id();
  const Options options;
  const auto add = [](Connection& c) { c.query(addToItem(1, 1)); };
  co_await asyncWrite(db, add, options, asio::use_awaitable);
  const std::vector list{addToItem(1, 1), valueOfItem(1)};
  const auto results = co_await asyncWrite(db, list, options, asio::use_awaitable);
  CHECK(numberIn(results[1]) == 12);
  try {
    co_await asyncRead(db, add, options, asio::use_awaitable);
    FAIL_CHECK("a read wrote");
  } catch (const SqlError& error) {
    CHECK(error.kind() == SqlErrorKind::readOnly);
  }

  // It starts only when it is awaited, by which time its target is gone.
  std::string target = "a";
  auto later = asyncRead(db, valueOfItem(1), {.target = target}, asio::use_awaitable);
  target = "nowhere";
  const ResultSet rows = co_await std::move(later);
  CHECK(std::this_thread::get_id() == thread);
  co_return numberIn(rows);
}

TEST_CASE("Asio's coroutines and futures get results and errors, on their own executor") {
  const Site site{ServerKind::postgres};
  asio::io_context io;
  HighAvailableDataSource db{site.config};
  auto result = asio::co_spawn(io, addAndRead(db), asio::use_future);
  io.run();
  CHECK(result.get() == 12);
  CHECK(numberIn(asyncRead(db, valueOfItem(2), {}, asio::use_future).get()) == 20);
}

TEST_CASE("a handler may have a strand of either style, whose context ends first, or no executor") {
  const Site site{ServerKind::postgres};
  HighAvailableDataSource db{site.config};
  int sum = 0;
  const auto add = [&](const std::exception_ptr&, const ResultSet& rows) { sum += numberIn(rows); };
  {
    asio::io_context io;
    asyncRead(db, valueOfItem(1), {}, asio::bind_executor(asio::make_strand(io), add));
    asyncRead(db, valueOfItem(2), {}, asio::bind_executor(asio::io_context::strand{io}, add));
    io.run();
  }
  CHECK(sum == 30);
  std::promise<int> number;
  auto result = number.get_future();
  asyncRead(db, valueOfItem(3), {},
            [number = std::move(number)](const std::exception_ptr&, const ResultSet& rows) mutable {
              number.set_value(numberIn(rows));
            });
  CHECK(result.get() == 30);
}

TEST_CASE("no copy of a handler is left when its context runs out of work") {
  const Site site{ServerKind::postgres};
  HighAvailableDataSource db{site.config};
  const auto witness = std::make_shared<int>();
  // Moving it copies it, as with Asio's bound strands, and hads's threads are slow to destroy it.
  class Lingering {
   public:
    explicit Lingering(std::shared_ptr<int> held) : held_{std::move(held)} {}
    Lingering(const Lingering&) = default;
    Lingering& operator=(const Lingering&) = default;
    ~Lingering() {
      if (std::this_thread::get_id() != home_)
        std::this_thread::sleep_for(std::chrono::milliseconds{20});
    }
    void operator()(const std::exception_ptr& /*error*/, const ResultSet& rows) const {
      *held_ = numberIn(rows);
    }

   private:
    std::shared_ptr<int> held_;
    std::thread::id home_ = std::this_thread::get_id();
  };
  asio::io_context io;
  asyncRead(db, valueOfItem(1), {}, asio::bind_executor(io, Lingering{witness}));
  io.run();
  CHECK(witness.use_count() == 1);
  CHECK(*witness == 10);
}

TEST_CASE("an Asio call honours its cancellation slot, and never completes inline") {
  const Site site{ServerKind::postgres};
  asio::io_context io;
  HighAvailableDataSource db{site.config};
  std::exception_ptr failure;
  const auto handler = asio::bind_executor(
      io, [&](std::exception_ptr error, const ResultSet&) { failure = std::move(error); });
  const auto finish = [&] {
    CHECK_FALSE(failure);
    io.restart();
    io.run();
    REQUIRE(failure);
    std::rethrow_exception(std::exchange(failure, nullptr));
  };

  asio::cancellation_signal signal;
  std::stop_source stop;
  for (const bool bySlot : {true, false}) {
    asyncRead(db, Sql{"SELECT pg_sleep(600)"}, {.stop = stop.get_token()},
              asio::bind_cancellation_slot(signal.slot(), handler));
    if (bySlot) {
      signal.emit(asio::cancellation_type::terminal);
    } else {
      stop.request_stop();
    }
    CHECK_THROWS_AS(finish(), Cancelled);
    CHECK_FALSE(signal.slot().has_handler());
  }

  db.close();
  asyncRead(db, valueOfItem(1), {}, handler);
  CHECK_THROWS_AS(finish(), Unavailable);
}

}  // namespace
}  // namespace hads::test
