// HADS_SIMULATION_FAULTS sets the least number of faults, and HADS_SIMULATION_SEED the seed of the
// first simulation. Each further simulation takes the next seed.

#include "simulation/simulation.hpp"

#include <doctest/doctest.h>

#include <algorithm>
#include <atomic>
#include <utility>

#include "chaos/environment.hpp"

namespace hads::test::sim {
namespace {

constexpr int kMostFaultsEach = 250;

/// Every fourth seed puts two clusters into the data sources.
std::string simulate(unsigned seed, int faults, Totals& totals) {
  try {
    Simulation simulation{seed, seed % 4 == 0 ? 2U : 1U};
    for (int i = 0; i < faults; i += 2) simulation.inflict(simulation.anyPair());
    std::string problems = simulation.finish();
    totals = simulation.totals();
    return problems;
  } catch (const std::exception& error) {
    return error.what();
  }
}

TEST_CASE("under two faults at a time, simulated clusters hold what callers were told") {
  const int faults = numberFromEnvironment("HADS_SIMULATION_FAULTS", 240);
  const int firstSeed = numberFromEnvironment("HADS_SIMULATION_SEED", 1);
  const int count = std::max(4, (faults + kMostFaultsEach - 1) / kMostFaultsEach);
  std::vector<std::string> problems(count);
  std::vector<Totals> totals(count);
  std::atomic<int> next{0};
  // A simulation mostly sleeps, so several run side by side.
  std::vector<std::jthread> threads(std::min(count, 8));
  for (std::jthread& thread : threads) {
    thread = std::jthread{[&] {
      for (int i = next++; i < count; i = next++) {
        problems[i] = simulate(firstSeed + i, (faults + count - 1) / count, totals[i]);
      }
    }};
  }
  threads.clear();

  Totals sum;
  for (int i = 0; i < count; ++i) {
    INFO("seed ", firstSeed + i);
    CHECK(problems[i] == "");
    for (const auto& [name, number] : totals[i]) sum[name] += number;
  }
  CHECK(std::cmp_greater_equal(sum["faults"], faults));
  MESSAGE(Bank::describe(sum));
}

TEST_CASE("two clusters of one data source fail over at once, and no call reaches the wrong one") {
  Simulation simulation{1, 2};
  for (int i = 0; i < 4; ++i) {
    simulation.inflict({simulation.faultsOf(0).failover(), simulation.faultsOf(1).failover()});
  }
  CHECK(simulation.finish() == "");
  // Each of the two data sources follows each promotion.
  CHECK(simulation.totals()["failovers seen"] == 2 * 2 * 4);
}

TEST_CASE("a lost link and then a crash of the same server count as one crash") {
  Simulation simulation{1, 1};
  Faults& faults = simulation.faultsOf(0);
  // The second trap meets the rerun of the transfer that met the first, unless another is quicker.
  const Trap cut{Request::Kind::statement, Bank::kRecord};
  Trap crash = cut;
  crash.effect = Trap::Effect::failover;
  for (int i = 0; i < 4; ++i) {
    Fault first = faults.trap("the record", cut);
    Fault second = faults.trap("the record", crash);
    first.inject = [a = first.inject, b = std::exchange(second.inject, [] {})] {
      a();
      b();
    };
    simulation.inflict({first, second});
  }
  CHECK(simulation.finish() == "");
}

/// Whether the checker reports `problem` once the pair of faults has struck often enough.
template <class MakePair>
bool catches(Bug bug, const char* problem, MakePair makePair) {
  return eventually(
      [&] {
        Simulation simulation{1, 1, bug};
        for (int i = 0; i < 2; ++i) simulation.inflict(makePair(simulation.faultsOf(0)));
        return contains(simulation.finish(), problem);
      },
      4 * kPatience);
}

TEST_CASE("the checker catches a driver that takes a lost COMMIT for a failed one") {
  CHECK(catches(Bug::deniesLostCommits, "was applied twice", [](Faults& faults) {
    const Trap cut{.moment = Trap::Moment::beforeReply};
    return std::array{faults.trap("COMMIT", cut), faults.trap("COMMIT", cut)};
  }));
}

TEST_CASE("the checker catches a driver that takes a lagging replica for a fresh one") {
  CHECK(catches(Bug::ignoresPositions, "a read with a token was stale", [](Faults& faults) {
    return std::array{faults.ailment("lags", 1, &Ailments::lagging),
                      faults.ailment("lags", 2, &Ailments::lagging)};
  }));
}

}  // namespace
}  // namespace hads::test::sim
