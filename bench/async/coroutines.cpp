#include "async/coroutines.hpp"

#include <boost/asio/co_spawn.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/use_awaitable.hpp>

#include "hads/asio.hpp"

namespace hads::bench {
namespace {

namespace asio = boost::asio;

struct Readers {
  HighAvailableDataSource& db;
  const std::function<Sql(int)>& next;
  Clock::time_point end;
  int firstTimed;
  double reads = 0;
  std::vector<double> times{};

  asio::awaitable<void> read(int reader) {
    const Options options;
    for (auto now = Clock::now(); now < end;) {
      const ResultSet rows = co_await asyncRead(db, next(reader), options, asio::use_awaitable);
      require(rows.size() == 1, "one row");
      const auto started = std::exchange(now, Clock::now());
      reads += now < end ? 1 : 0;
      if (reader >= firstTimed) times.push_back(nanoseconds(now - started));
    }
  }
};

}  // namespace

ReadTimes readWithCoroutines(HighAvailableDataSource& db, int readers, Duration length,
                             const std::function<Sql(int)>& next, int firstTimed) {
  asio::io_context io{1};
  Readers all{db, next, Clock::now() + length, firstTimed};
  for (int reader = 0; reader < readers; ++reader) {
    asio::co_spawn(io, all.read(reader), [](const std::exception_ptr& error) {
      if (error) std::rethrow_exception(error);
    });
  }
  io.run();
  return {nanoseconds(length) / all.reads, std::move(all.times)};
}

}  // namespace hads::bench
