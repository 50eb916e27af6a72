// What readers see while one of two replicas is sick.

#include <fmt/format.h>

#include <algorithm>
#include <optional>

#include "common/report.hpp"
#include "load/callers.hpp"
#include "load/sick.hpp"

namespace hads::bench {
namespace {

constexpr int kReaders = 8;
constexpr Duration kReaderPause = 5ms;
constexpr Duration kLongestRecovery = 8s;
constexpr const char* kHikariRead = "SELECT inet_server_port(), n FROM items WHERE id = 1";

/// One pool's readers, and what they saw in each phase.
struct Contender {
  Load* load;
  Tally healthy{};
  Tally sick{};
  /// From just before the fault until the end of the run.
  Tally sinceFault{};
  std::optional<Duration> shareBackAfter{};

  Tally advance() {
    const Tally tally = load->take();
    sinceFault += tally;
    return tally;
  }
  double rateShare() const { return sick.rate() / healthy.rate(); }
};

/// A node has its share again when it serves 80% of its healthy share over a quarter of a second.
void awaitRecovery(std::vector<Contender>& contenders) {
  const Clock::time_point healed = Clock::now();
  for (Contender& contender : contenders) contender.advance();
  const auto isBack = [](const Contender& each) { return each.shareBackAfter.has_value(); };
  while (!std::ranges::all_of(contenders, isBack) && Clock::now() < healed + kLongestRecovery) {
    std::this_thread::sleep_for(250ms);
    for (Contender& contender : contenders) {
      const Tally lately = contender.advance();
      // Readers that are still stuck would leave the share to the few that are not.
      const bool hasShare = lately.watchedShare() >= 0.8 * contender.healthy.watchedShare() &&
                            lately.rate() >= 0.5 * contender.healthy.rate();
      if (hasShare && !isBack(contender)) contender.shareBackAfter = Clock::now() - healed;
    }
  }
}

void runPhases(std::vector<Contender>& contenders, test::SickReplica& replica,
               test::Sickness sickness) {
  std::this_thread::sleep_for(1s);
  for (Contender& contender : contenders) contender.load->take();
  std::this_thread::sleep_for(1500ms);
  for (Contender& contender : contenders) contender.healthy = contender.load->take();
  replica.inflict(sickness);
  for (Contender& contender : contenders) contender.advance();
  std::this_thread::sleep_for(5s);
  for (Contender& contender : contenders) contender.sick = contender.advance();
  replica.heal();
  awaitRecovery(contenders);
}

std::string cellsOf(const Contender& contender) {
  return fmt::format(
      "{} | {} | {} | {}", show(contender.sinceFault.failed, kCount),
      show(contender.sinceFault.slowest, kMilliseconds), show(contender.rateShare(), kPercent),
      contender.shareBackAfter ? show(nanoseconds(*contender.shareBackAfter), kMilliseconds)
                               : fmt::format("not in {} s", kLongestRecovery / 1s));
}

bool meetsTargets(const Contender& ours, test::Sickness sickness) {
  const Duration slowestAllowed = sickness == test::Sickness::slow ? 150ms : 100ms;
  return ours.sinceFault.failed == 0 && ours.sinceFault.slowest <= nanoseconds(slowestAllowed) &&
         ours.rateShare() >= 0.8 && ours.shareBackAfter.value_or(kLongestRecovery) <= 5s;
}

void benchSickness(test::ReplicaSet& cluster, JavaProgram* hikari, test::Sickness sickness) {
  std::optional<HikariCallers> theirs;
  if (hikari != nullptr) theirs.emplace(*hikari, kReaders, kReaderPause, kHikariRead);
  const WatchedSource source{cluster.nodes()};
  const auto work = [](Connection& connection) {
    connection.queryOne<int>("SELECT n FROM items WHERE id = 1");
    return std::string{connection.nodeName()};
  };
  Callers ours{kReaders, kReaderPause, [&] { return source.db->read(work); }, "sick"};

  std::vector<Contender> contenders{{&ours}};
  if (theirs) contenders.push_back({&*theirs});
  runPhases(contenders, cluster.sickness, sickness);
  // A read that is stuck even now must count too.
  ours.requestStop();
  std::this_thread::sleep_for(200ms);
  for (Contender& contender : contenders) contender.advance();
  cluster.toSick.cutAll();
  ours.stop();
  contenders[0].advance();
  require(contenders[0].healthy.watchedShare() > 0.2, "the replica to serve before its fault");

  fmt::print("| {} | hads | {} | {} | {} |\n", describe(sickness), cellsOf(contenders[0]),
             source.outliers.load(), verdict(meetsTargets(contenders[0], sickness)));
  if (theirs) fmt::print("| | HikariCP | {} | | |\n", cellsOf(contenders[1]));
}

}  // namespace

void benchSicknesses(const Plan& plan, test::ReplicaSet& cluster) {
  const test::ServerKind kind = cluster.primary->kind();
  std::unique_ptr<JavaProgram> hikari;
  if (plan.withHikari && test::isPostgres(kind)) {
    hikari = startHikari({cluster.toPrimary.port(), cluster.toSick.port(), cluster.toSound.port()},
                         16, cluster.sick->port());
    // The JVM compiles its code now, and not beside the measurements.
    HikariCallers{*hikari, kReaders, 0ms, kHikariRead}.measure(0s, 4s);
  }

  printHeading(
      "One of two replicas is sick: " + test::kindName(kind),
      "8 threads each read one row and pause 5 ms; the fault lasts 5 s. The targets are no "
      "failed read, the slowest\nat most 100 ms (150 ms with 100 ms added), at least 80% "
      "of the healthy rate, and the share back within 5 s.");
  fmt::print(
      "\n| Fault | Pool | Failed reads | Slowest read | Rate | Share back after | Outlier events "
      "| |\n|---|---|---:|---:|---:|---:|---:|---|\n");
  for (const test::Sickness sickness : test::kSicknesses) {
    if (plan.hasCase(caseName(sickness))) benchSickness(cluster, hikari.get(), sickness);
  }
}

}  // namespace hads::bench
