#include "async/pipelined_reads.hpp"

#include <fmt/format.h>
#include <libpq-fe.h>

#include <atomic>
#include <deque>

#include "async/pgbench.hpp"
#include "common/measure.hpp"

namespace hads::bench {
namespace {

constexpr int kReadsAtOnce = 64;
constexpr int kThreads = 4;

class Pipeline {
 public:
  explicit Pipeline(int port)
      : link_{PQconnectdb(fmt::format("host=127.0.0.1 port={} dbname={} user={} password={}", port,
                                      test::DatabaseServer::kDatabase, test::DatabaseServer::kUser,
                                      test::DatabaseServer::kPassword)
                              .c_str()),
              PQfinish} {
    prepare("begin", "BEGIN READ ONLY");
    prepare("tenant", "SELECT set_config('app.tenant', $1, true)");
    prepare("read", "SELECT abalance FROM pgbench_accounts WHERE aid = $1");
    prepare("chain", "COMMIT AND CHAIN");
    prepare("commit", "COMMIT");
    require(PQenterPipelineMode(link_.get()) == 1, "libpq's pipeline mode");
  }

  void read(bool withTenant) {
    queue("begin");
    for (int i = 1; i <= kReadsAtOnce; ++i) {
      if (withTenant) queue("tenant", std::to_string(i).c_str());
      queue("read", std::to_string(randomUpTo(Pgbench::kAccounts)).c_str());
      queue(i < kReadsAtOnce ? "chain" : "commit");
    }
    require(PQpipelineSync(link_.get()) == 1, "libpq to send a pipeline");
    int rows = 0;
    for (bool ended = false; !ended;) {
      const Result result{PQgetResult(link_.get()), PQclear};
      require(PQstatus(link_.get()) == CONNECTION_OK, "libpq's link to last");
      rows += PQntuples(result.get());
      ended = PQresultStatus(result.get()) == PGRES_PIPELINE_SYNC;
    }
    require(rows == (withTenant ? 2 : 1) * kReadsAtOnce, "a row for each read");
  }

 private:
  using Result = std::unique_ptr<PGresult, decltype(&PQclear)>;

  void prepare(const char* name, const char* sql) {
    const Result result{PQprepare(link_.get(), name, sql, 0, nullptr), PQclear};
    require(PQresultStatus(result.get()) == PGRES_COMMAND_OK, "libpq to prepare a statement");
  }

  void queue(const char* name, const char* value = nullptr) {
    const int count = value != nullptr ? 1 : 0;
    require(PQsendQueryPrepared(link_.get(), name, count, &value, nullptr, nullptr, 1) == 1,
            "libpq to queue a statement");
  }

  std::unique_ptr<PGconn, decltype(&PQfinish)> link_;
};

}  // namespace

double pipelinedReads(int port, bool withTenant, Duration length) {
  // They connect, and read the catalog, before the clock starts.
  std::deque<Pipeline> pipelines;
  for (int i = 0; i < kThreads; ++i) pipelines.emplace_back(port).read(withTenant);
  std::atomic<std::size_t> taken{0};
  const auto batch = [&] {
    thread_local const std::size_t own = taken++;
    pipelines.at(own).read(withTenant);
  };
  return timeBatches(kThreads, length, batch) / kReadsAtOnce;
}

}  // namespace hads::bench
