// HADS_SIMULATION_FAULTS sets the least number of faults, and HADS_SIMULATION_SEED the seed of the
// first run. Each further run takes the next seed.

#include <doctest/doctest.h>

#include "chaos/environment.hpp"
#include "simulation/runs.hpp"
#include "simulation/simulation.hpp"
#include "support/contains.hpp"

namespace hads::test::sim {
namespace {

constexpr int kFaultsInRun = 50;

unsigned firstSeed() {
  return static_cast<unsigned>(numberFromEnvironment("HADS_SIMULATION_SEED", 1));
}

/// `script` inflicts the faults.
Run runOf(unsigned seed, const Simulation::Setup& setup, std::function<void(Simulation&)> script) {
  const auto body = [setup, script = std::move(script)](History& history) {
    Simulation simulation{history, setup};
    script(simulation);
    simulation.finish();
  };
  return {seed, body, setup.bug != Bug::none};
}

/// The seeds take turns at the drivers, and every fourth has two clusters.
Run randomRun(unsigned seed) {
  return runOf(
      seed,
      {.clusters = seed % 4 == 0 ? 2U : 1U, .pipelining = static_cast<Pipelining>((seed + 1) % 3)},
      [](Simulation& simulation) {
        for (int faults = 0; faults < kFaultsInRun && simulation.inflict(simulation.anyPair());)
          faults += 2;
      });
}

TEST_CASE("under two faults at a time, simulated clusters keep every promise") {
  const int faults = numberFromEnvironment("HADS_SIMULATION_FAULTS", 600);
  std::vector<Run> runs;
  while (std::ssize(runs) * kFaultsInRun < faults)
    runs.push_back(randomRun(firstSeed() + runs.size()));
  Totals sum;
  unsigned seed = firstSeed();
  for (const Findings& findings : simulate(runs)) {
    INFO("seed ", seed);
    CHECK(findings.problems == "");
    for (const auto& [name, number] : findings.totals) sum[name] += number;
    ++seed;
  }
  CHECK(std::cmp_greater_equal(sum["faults"], faults));
  MESSAGE(BankRecord::describe(sum));
}

TEST_CASE("the same seed gives the same history, and another seed gives another") {
  const auto findings =
      simulate({randomRun(firstSeed()), randomRun(firstSeed()), randomRun(firstSeed() + 12)});
  CHECK(findings[0].digest.size() == 16);
  CHECK(findings[0].digest == findings[1].digest);
  CHECK(findings[0].digest != findings[2].digest);
}

TEST_CASE("two clusters of one data source fail over at once, and no call reaches the wrong one") {
  const auto script = [](Simulation& simulation) {
    for (int i = 0; i < 4; ++i)
      simulation.inflict({simulation.faultsOf(0).failover(), simulation.faultsOf(1).failover()});
  };
  Findings findings = simulate({runOf(1, {.clusters = 2}, script)}).front();
  CHECK(findings.problems == "");
  // Each of the two data sources follows each promotion.
  CHECK(findings.totals["failovers seen"] == 2 * 2 * 4);
}

TEST_CASE("a lost link and then a crash of the same server count as one crash") {
  const auto script = [](Simulation& simulation) {
    Faults& faults = simulation.faultsOf(0);
    // The second trap meets the rerun of the transfer that met the first, unless another is
    // quicker.
    const Trap cut{Request::Kind::statement, BankRecord::kRecord};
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
  };
  CHECK(simulate({runOf(1, {}, script)}).front().problems == "");
}

/// What the checker finds when the pair of faults strikes a few times.
std::string problemsWith(Bug bug, const std::function<std::array<Fault, 2>(Faults&)>& makePair) {
  const auto script = [&](Simulation& simulation) {
    for (int i = 0; i < 6 && simulation.inflict(makePair(simulation.faultsOf(0)), seconds{1});) ++i;
  };
  return simulate({runOf(1, {.bug = bug}, script)}).front().problems;
}

std::function<std::array<Fault, 2>(Faults&)> onBothReplicas(bool Ailments::* ailment) {
  return [ailment](Faults& faults) {
    return std::array{faults.ailment(1, ailment), faults.ailment(2, ailment)};
  };
}

std::array<Fault, 2> cutAfterCommit(Faults& faults) {
  const Trap cut{.moment = Trap::Moment::beforeReply};
  return {faults.trap("COMMIT", cut), faults.trap("COMMIT", cut)};
}

TEST_CASE("the checker catches each planted bug, and is silent without it") {
  struct Planted {
    Bug bug;
    std::function<std::array<Fault, 2>(Faults&)> makePair;
    const char* problem;
  };
  const auto oneLocked = [](Faults& faults) {
    return std::array{faults.ailment(1, &Ailments::tablesLocked),
                      faults.ailment(0, &Ailments::lagging)};
  };
  const auto allSlow = onBothReplicas(&Ailments::slow);
  for (const Planted& planted : {
           Planted{Bug::deniesLostCommits, cutAfterCommit, "was applied twice"},
           Planted{Bug::ignoresPositions, onBothReplicas(&Ailments::lagging),
                   "has a token and was stale"},
           Planted{Bug::ignoresPositions, onBothReplicas(&Ailments::lagging),
                   "follows its own write and was stale"},
           Planted{Bug::ignoresPositions, onBothReplicas(&Ailments::lagging),
                   "asks for the latest and was stale"},
           Planted{Bug::sharesTransaction, allSlow, "saw the state of call"},
           Planted{Bug::hidesSessionChange, allSlow, "saw the state of call"},
           Planted{Bug::sendsLate, allSlow, "was sent with no time left"},
           Planted{Bug::ignoresWaiter, oneLocked, "after its deadline"},
           Planted{Bug::leaksSessions, onBothReplicas(&Ailments::frozen), "sessions of the pool"},
       }) {
    const std::string problems = problemsWith(planted.bug, planted.makePair);
    INFO(planted.problem, " is not among: ", problems);
    CHECK(contains(problems, planted.problem));
    CHECK(problemsWith(Bug::none, planted.makePair) == "");
  }
}

}  // namespace
}  // namespace hads::test::sim
