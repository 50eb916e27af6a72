#include "async/monitoring.hpp"

#include "async/coroutines.hpp"
#include "async/pgbench.hpp"
#include "common/report.hpp"
#include "common/setup.hpp"

namespace hads::bench {

void monitoredReads() {
  constexpr int kCoroutines = 256;
  const Pgbench pgbench;
  const test::TempDir folder;
  const NodeConfig node = serverNode(pgbench.server().url());
  const auto plain = open({.nodes = {node}});
  const auto monitored =
      open({.nodes = {node}, .control = {.endpoint = "ipc://" + folder.file("hads.sock")}});
  const auto pointRead = [](int /*reader*/) {
    return Sql{"SELECT abalance FROM pgbench_accounts WHERE aid = ?",
               randomUpTo(Pgbench::kAccounts)};
  };
  const auto readsOf = [&pointRead](HighAvailableDataSource& db) -> Round {
    return [&] { return readWithCoroutines(db, kCoroutines, 500ms, pointRead).each; };
  };
  const auto times = interleave(21, {readsOf(*monitored), readsOf(*plain)});
  printHeading("The statement monitor", "PostgreSQL point reads from 256 coroutines.");
  beginComparisons();
  compare("With the control channel", times[0], "without", times[1], kMicroseconds,
          atMostTimes(1.05));
}

}  // namespace hads::bench
