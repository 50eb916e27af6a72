#include "simulation/simulation.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace hads::test::sim {
namespace {

constexpr nanoseconds kLongestRecovery = seconds{20};
constexpr nanoseconds kGoodputReturnsWithin = seconds{5};

std::vector<std::shared_ptr<Cluster>> makeClusters(const Simulation::Setup& setup,
                                                   Checker& checker) {
  constexpr std::array kNames{"east", "west"};
  std::vector<std::shared_ptr<Cluster>> clusters;
  clusters.reserve(setup.clusters);
  for (std::size_t i = 0; i < setup.clusters; ++i)
    clusters.push_back(std::make_shared<Cluster>(kNames.at(i), checker));
  registerDriverFor(clusters, setup.pipelining, setup.bug);
  return clusters;
}

template <class Predicate>
bool becomesTrue(nanoseconds within, const Predicate& predicate) {
  for (const TimePoint until = now() + within; !predicate(); pause(milliseconds{20})) {
    if (now() >= until) return false;
  }
  return true;
}

}  // namespace

Simulation::Simulation(History& history, const Setup& setup)
    : history_{history},
      clusters_{makeClusters(setup, checker_)},
      application_{clusters_, history} {
  for (const auto& cluster : clusters_) {
    faults_.emplace_back(*cluster, application_);
    customers_.emplace_back(cluster->name(), application_, checker_, history, setup.bug);
  }
  awaitRecovery();
}

std::array<Fault, 2> Simulation::anyPair() {
  if (faults_.size() > 1 && below(4) == 0) return {faults_[0].failover(), faults_[1].failover()};
  const auto any = [this] { return faults_[below(faults_.size())].any(); };
  return {any(), any()};
}

Checker::Round Simulation::roundOf(const std::array<Fault, 2>& pair) const {
  Checker::Round round{pair[0].name + "; " + pair[1].name};
  for (const Fault& fault : pair) {
    if (!fault.error.empty()) round.errors.push_back(fault.error);
  }
  // Work that was running on two servers as they crashed is taken for the cause, and given up.
  if (pair[0].crashes && pair[1].crashes)
    round.errors.insert(round.errors.end(), {"servers crashed", "could not settle"});

  const auto hasSoundReplica = [&](const std::shared_ptr<Cluster>& cluster) {
    for (std::size_t server = 0; server < Cluster::kMembers; ++server) {
      const auto harms = [&](const Fault& fault) { return fault.harms(*cluster, server); };
      if (server != cluster->primary() && std::ranges::none_of(pair, harms) &&
          !cluster->hasSilentPooledLinks(server))
        return true;
    }
    return false;
  };
  if (std::ranges::all_of(clusters_, hasSoundReplica)) round.longestRead = milliseconds{150};
  round.harmsPrimary = std::ranges::any_of(clusters_, [&](const std::shared_ptr<Cluster>& cluster) {
    return pair[0].harms(*cluster, cluster->primary()) ||
           pair[1].harms(*cluster, cluster->primary());
  });
  return round;
}

bool Simulation::inflict(std::array<Fault, 2> pair, std::optional<nanoseconds> lasting) {
  checker_.beginRound(roundOf(pair));
  history_.count("faults", pair.size());
  const auto apply = [this](const char* what, const Fault& fault,
                            const std::function<void()>& action) {
    history_.note(fmt::format("{}: {}", what, fault.name));
    action();
  };
  apply("FAULT", pair[0], pair[0].inject);
  pause(upTo(milliseconds{50}));
  apply("FAULT", pair[1], pair[1].inject);
  // Some faults last long enough for a silent node to count as down.
  pause(lasting.value_or(upTo(milliseconds{below(8) == 0 ? 2000 : 400})));

  if (below(2) == 0) std::swap(pair[0], pair[1]);
  // A trap needs traffic to strike, which the other fault may be holding up.
  if (pair[0].hasStruck) std::swap(pair[0], pair[1]);
  for (const Fault& fault : pair) {
    if (fault.hasStruck && !becomesTrue(kLongestRecovery, fault.hasStruck))
      checker_.report("no call met the trap");
    apply("MENDED", fault, fault.mend);
    pause(upTo(milliseconds{30}));
  }
  return awaitRecovery();
}

bool Simulation::awaitRecovery() {
  const TimePoint mendedAt = now();
  const auto areServed = [this] {
    for (Customers& customers : customers_) customers.startCounting();
    return becomesTrue(milliseconds{500},
                       [this] { return std::ranges::all_of(customers_, &Customers::areServed); });
  };
  if (!becomesTrue(kGoodputReturnsWithin, areServed)) {
    checker_.report("goodput has not returned after " + textOf(now() - mendedAt));
    return false;
  }
  std::string why;
  if (!becomesTrue(kLongestRecovery,
                   [&] { return (why = application_.whyNotRecovered()).empty(); })) {
    checker_.report("no recovery: " + why);
    return false;
  }
  return true;
}

void Simulation::finish() {
  for (Customers& customers : customers_) customers.leave();
  checker_.finish();
  for (std::size_t i = 0; i < customers_.size(); ++i) {
    const BankRecord& record = customers_[i].record();
    if (const std::string problems = record.check(clusters_[i]->books()); !problems.empty())
      history_.report(problems);
    for (const auto& [name, count] : record.totals()) history_.count(name, count);
    history_.count("groups of reads", clusters_[i]->groups());
  }
  for (const Status& status : {application_.plain().status(), application_.exact().status()}) {
    history_.count("failovers seen", status.failovers);
    history_.count("hedges", status.hedges);
    history_.count("hedges won", status.hedgesWon);
    history_.count("retries", status.readRetries + status.writeRetries);
    history_.count("calls shed", status.shed);
    history_.count("reads unproven", status.readsUnproven);
    // Each commit waits for a replica.
    if (status.lostWrites != 0) history_.report("a write that survived was reported as lost");
    for (const NodeStatus& node : status.nodes) history_.count("outliers", node.timesOutlier);
  }
}

}  // namespace hads::test::sim
