#include "async/coroutines.hpp"

#include <boost/asio/co_spawn.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/use_awaitable.hpp>

#include "async/pgbench.hpp"
#include "hads/asio.hpp"

namespace hads::bench {
namespace {

namespace asio = boost::asio;

struct Callers {
  HighAvailableDataSource& db;
  const Workload& workload;
  Clock::time_point end;
  double calls = 0;
  std::vector<double> times{};

  asio::awaitable<void> call(int caller) {
    const Options options = workload.options ? workload.options(caller) : Options{};
    for (auto now = Clock::now(); now < end;) {
      if (workload.writePercent > 0 && randomUpTo(100) <= workload.writePercent) {
        const ResultSet written =
            co_await asyncWrite(db, workload.nextWrite(), options, asio::use_awaitable);
        require(written.affected() == 1, "one changed row");
      } else {
        const ResultSet rows =
            co_await asyncRead(db, workload.next(caller), options, asio::use_awaitable);
        require(rows.size() == 1, "one row");
        if (workload.look) workload.look(rows[0]);
      }
      const auto started = std::exchange(now, Clock::now());
      calls += now < end ? 1 : 0;
      if (caller >= workload.firstTimed) times.push_back(nanoseconds(now - started));
    }
  }
};

}  // namespace

CallTimes runCoroutines(HighAvailableDataSource& db, int callers, Duration length,
                        const Workload& workload) {
  asio::io_context io{1};
  Callers all{db, workload, Clock::now() + length};
  for (int caller = 0; caller < callers; ++caller) {
    asio::co_spawn(io, all.call(caller), [](const std::exception_ptr& error) {
      if (error) std::rethrow_exception(error);
    });
  }
  io.run();
  return {nanoseconds(length) / all.calls, std::move(all.times)};
}

}  // namespace hads::bench
