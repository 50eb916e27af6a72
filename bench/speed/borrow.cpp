// What a borrow costs when a connection is idle.

#include <fmt/format.h>

#include <atomic>
#include <sstream>

#include "borrow_paths.hpp"
#include "common/report.hpp"
#include "common/setup.hpp"
#include "peers.hpp"
#include "sections.hpp"
#include "support/paths.hpp"

namespace hads::bench {
namespace {

/// The least that any pool must do: claim a slot that no other thread wants, and free it.
void claimAndFree() {
  alignas(64) thread_local std::atomic<int> slot{0};
  int idle = 0;
  if (slot.compare_exchange_strong(idle, 1, std::memory_order_acquire))
    slot.store(0, std::memory_order_release);
}

Round pathRound(HighAvailableDataSource& db, const BorrowPath& path) {
  const Options options{.target = path.target};
  if (path.throughRead) return cycles(1, 50ms, [&db, options] { emptyRead(db, options); });
  return cycles(1, 50ms, [&db, options] { db.getConnection(options); });
}

/// The system calls between each two of `counts_bench`'s marks.
std::vector<int> callsBetweenMarks(const std::string& trace) {
  std::vector<int> calls;
  bool counting = false;
  std::istringstream lines{trace};
  for (std::string line; std::getline(lines, line);) {
    if (line.find(kTraceMark) == std::string::npos) {
      if (counting) ++calls.back();
      continue;
    }
    counting = !counting;
    if (counting) calls.push_back(0);
  }
  return calls;
}

void printCounts(const test::TempDir& folder) {
  std::istringstream counts{
      test::runOrThrow({"strace", "-o", folder.file("trace"),
                        test::buildDir() + "/bench/counts_bench", folder.path()})};
  const std::vector<int> calls = callsBetweenMarks(test::readFile(folder.file("trace")));
  int allocations = 0;
  int locks = 0;
  require(counts >> allocations >> locks && allocations == 1 && locks == 1 && calls.at(0) == 1,
          "the counters to see one allocation, one lock and one system call");

  fmt::print("\n| {} borrows | Allocations | Locks | System calls | Target | |\n", kCountedBorrows);
  fmt::print("|---|---:|---:|---:|---|---|\n");
  for (std::size_t i = 0; i < kBorrowPaths.size(); ++i) {
    require(static_cast<bool>(counts >> allocations >> locks), "counts for each kind of borrow");
    fmt::print("| {} | {} | {} | {} | none | {} |\n", kBorrowPaths[i].name, allocations, locks,
               calls.at(i + 1), verdict(allocations + locks + calls.at(i + 1) == 0));
  }
}

}  // namespace

void borrowSection() {
  const test::TempDir folder;
  const auto db = open({.nodes = sqliteNodes(folder, 3)});
  const std::string file = sqliteFile(folder, "peers");
  Hikari hikari{file, 8};

  printHeading("Borrow and return",
               "Time per cycle over all threads, with no query. hads chooses among 3 nodes; each "
               "peer has one pool.\nThe floor is one compare-and-swap and one store.");
  beginComparisons();
  constexpr Duration kLength = 200ms;
  std::vector<Bar> bars;
  for (const int threads : {1, 2, 32}) {
    const std::vector<double> times =
        interleave(9, {cycles(threads, kLength, [&source = *db] { source.getConnection(); }),
                       cycles(threads, kLength, [] { claimAndFree(); }),
                       [&] { return hikari.borrowAndReturn(threads, kLength); },
                       sociRound(threads, kLength), pocoRound(file, threads, kLength)});
    const std::string work = fmt::format("{} thread{}", threads, threads > 1 ? "s" : "");
    compare(work, times[0], "the floor", times[1], kNanoseconds, atMostTimes(5));
    compare(work, times[0], "HikariCP", times[2], kNanoseconds, timesAsFast(3));
    compare(work, times[0], "SOCI", times[3], kNanoseconds, timesAsFast(1));
    compare(work, times[0], "POCO", times[4], kNanoseconds, timesAsFast(0));
    bars.push_back({work, "hads", times[0]});
    bars.push_back({work, "HikariCP", times[2]});
    bars.push_back({work, "SOCI", times[3]});
  }
  writeChart("borrow.svg", "Borrow and return (shorter is better)", bars, kNanoseconds);
}

void selectorsSection() {
  const test::TempDir folder;
  sqliteNodes(folder, 3);
  std::vector<std::unique_ptr<HighAvailableDataSource>> sources;
  std::vector<Round> rounds;
  for (const BorrowPath& path : kBorrowPaths) {
    sources.push_back(open(configFor(path, folder.path())));
    rounds.push_back(pathRound(*sources.back(), path));
  }
  const std::vector<double> times = interleave(21, rounds);

  printHeading("Selectors", "Borrow and return on one thread, over 3 nodes.");
  beginComparisons();
  for (std::size_t i = 1; i < times.size(); ++i)
    compare(kBorrowPaths[i].name, times[i], kBorrowPaths[0].name, times[0], kNanoseconds,
            atMostTimes(2));
  printCounts(folder);
}

}  // namespace hads::bench
