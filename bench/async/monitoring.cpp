#include "async/coroutines.hpp"
#include "async/pgbench.hpp"
#include "async/sections.hpp"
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
  const auto readsOf = [](HighAvailableDataSource& db) -> Round {
    return [&] { return runCoroutines(db, kCoroutines, 500ms, {accountRead}).each; };
  };
  const auto times = interleave(21, {readsOf(*monitored), readsOf(*plain)});
  printHeading("The statement monitor", "PostgreSQL point reads from 256 coroutines.");
  beginComparisons();
  compare("With the control channel", times[0], "without", times[1], kMicroseconds,
          atMostTimes(1.05));
}

}  // namespace hads::bench
