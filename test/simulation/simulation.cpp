#include "simulation/simulation.hpp"

#include <algorithm>
#include <set>
#include <stdexcept>
#include <tuple>
#include <utility>

#include "support/futures.hpp"

namespace hads::test::sim {
namespace {

std::vector<std::shared_ptr<Cluster>> makeClusters(std::size_t count) {
  constexpr std::array kNames{"east", "west"};
  std::vector<std::shared_ptr<Cluster>> clusters;
  clusters.reserve(count);
  for (std::size_t i = 0; i < count; ++i)
    clusters.push_back(std::make_shared<Cluster>(kNames.at(i)));
  return clusters;
}

/// Returns how many servers answered.
std::size_t checkThreeReads(Bank& bank, Connection& connection, std::string_view target,
                            std::optional<int> transfer) {
  using Answer = std::tuple<int, std::string>;
  std::set<std::string> servers;
  for (int i = 0; i < 3; ++i) {
    const auto [number, server] = transfer ? connection.queryOne<Answer>(kCountTransfer, *transfer)
                                           : connection.queryOne<Answer>(kSumOfBalances);
    if (transfer && number == 0) bank.report("a read with a token was stale on " + server);
    if (!transfer && number != 0) bank.report("the balances did not add up on " + server);
    if (!server.starts_with(target)) bank.report("a read strayed to " + server);
    servers.insert(server);
  }
  if (servers.size() > 1) bank.report("one run of a read mixed the data of two servers");
  return servers.size();
}

}  // namespace

Simulation::Simulation(unsigned seed, std::size_t clusters, Bug bug)
    : random_{seed},
      clusters_{makeClusters(clusters)},
      ticker_{[this](const std::stop_token& stop) {
        while (!stop.stop_requested()) {
          std::this_thread::sleep_for(std::chrono::milliseconds{8});
          for (const auto& cluster : clusters_) cluster->tick();
        }
      }},
      application_{clusters_, bug} {
  for (const auto& cluster : clusters_) {
    faults_.emplace_back(*cluster, application_, random_);
    Bank& bank = banks_.emplace_back(
        cluster->name(), [this](const std::string& error) { return circumstancesOf(error); });
    employCustomers(bank, cluster->name());
  }
  awaitRecovery();
}

void Simulation::employCustomers(Bank& bank, const std::string& cluster) {
  using Teller = Bank::Teller;
  for (const Teller teller : {Teller::plain, Teller::exact}) {
    auto* const db = teller == Teller::plain ? &application_.plain() : &application_.exact();
    bank.employ([=, this, &bank] {
      WriteToken token;
      const std::optional<int> id = bank.transfer(*db, teller, &token);
      return id && readAndCheck(bank, *db, {.target = cluster, .after = &token}, id);
    });
    bank.employ([=, this, &bank] { return readAndCheck(bank, *db, {.target = cluster}, {}); });
  }
  bank.employ([this, &bank] { return bank.transferNested(application_.exact()); });
}

bool Simulation::readAndCheck(Bank& bank, HighAvailableDataSource& db, const Options& options,
                              std::optional<int> transfer) {
  const auto work = [&](Connection& c) {
    return checkThreeReads(bank, c, options.target, transfer);
  };
  Options patient = options;
  patient.timeout = Bank::kTimeout;
  bool succeeded = true;
  try {
    if (++reads_ % 2 == 0) {
      db.read(work, patient);
    } else {
      readLater(db, work, patient).get();
    }
  } catch (const std::exception& error) {
    succeeded = false;
    if (!circumstancesOf(error.what()).excuse)
      bank.report("a read failed: " + std::string{error.what()});
  }
  const std::lock_guard lock{mutex_};
  ++totals_[succeeded ? "reads" : "reads that failed"];
  totals_["reads with a token"] += succeeded && transfer ? 1 : 0;
  return succeeded;
}

std::array<Fault, 2> Simulation::anyPair() {
  if (faults_.size() > 1 && random_() % 4 == 0) {
    return {faults_[0].failover(), faults_[1].failover()};
  }
  const auto any = [this] { return faults_[random_() % faults_.size()].any(); };
  return {any(), any()};
}

void Simulation::inflict(std::array<Fault, 2> pair) {
  beginRound(pair);
  pair[0].inject();
  pause(30);
  pair[1].inject();
  // Some faults last long enough for a silent node to count as down.
  pause(random_() % 8 == 0 ? 500 : 120);

  if (random_() % 2 == 0) std::swap(pair[0], pair[1]);
  // A trap needs traffic to strike, which the other fault may be holding up.
  if (pair[0].hasStruck) std::swap(pair[0], pair[1]);
  for (const Fault& fault : pair) {
    if (fault.hasStruck && !eventually(fault.hasStruck, 2 * kPatience)) {
      throw std::runtime_error{"no call met the trap in " + present_.name};
    }
    fault.mend();
    pause(20);
  }
  awaitRecovery();
}

void Simulation::beginRound(const std::array<Fault, 2>& pair) {
  const std::lock_guard lock{mutex_};
  const std::uint64_t count = totals_["faults"] += pair.size();
  last_ = std::exchange(present_, {"round " + std::to_string(count / pair.size()) + " (" +
                                   pair[0].name + "; " + pair[1].name + ")"});
  for (const Fault& fault : pair) {
    if (!fault.error.empty()) present_.errors.push_back(fault.error);
  }
  // Work that was running on two servers as they crashed is taken for the cause, and given up.
  if (pair[0].crashes && pair[1].crashes) {
    present_.errors.insert(present_.errors.end(), {"servers crashed", "could not settle"});
  }
}

void Simulation::awaitRecovery() {
  std::string why;
  if (!eventually([&] { return (why = application_.whyNotRecovered()).empty(); }, 2 * kPatience)) {
    throw std::runtime_error{"no recovery from " + present_.name + ": " + why};
  }
  if (!std::ranges::all_of(banks_, &Bank::progresses)) {
    throw std::runtime_error{"a customer is not served any more after " + present_.name};
  }
}

void Simulation::pause(unsigned mostMilliseconds) {
  std::this_thread::sleep_for(std::chrono::milliseconds{random_() % mostMilliseconds});
}

Bank::Circumstances Simulation::circumstancesOf(const std::string& error) const {
  const auto explains = [&](const std::string& part) { return contains(error, part); };
  const std::lock_guard lock{mutex_};
  return {present_.name, std::ranges::any_of(present_.errors, explains) ||
                             std::ranges::any_of(last_.errors, explains)};
}

std::string Simulation::finish() {
  const bool whole = eventually([this] { return !application_.hasOutliers(); }, 2 * kPatience);
  std::string problems = whole ? "" : "a node that is well again is still an outlier\n";
  for (std::size_t i = 0; i < banks_.size(); ++i) {
    banks_[i].close();
    problems += banks_[i].check(clusters_[i]->books());
  }
  return problems;
}

Totals Simulation::totals() {
  std::unique_lock lock{mutex_};
  Totals totals = totals_;
  lock.unlock();
  for (const Bank& bank : banks_) {
    for (const auto& [name, count] : bank.totals()) totals[name] += count;
  }
  for (const Status& status : {application_.plain().status(), application_.exact().status()}) {
    totals["failovers seen"] += status.failovers;
    totals["hedges"] += status.hedges;
    totals["hedges won"] += status.hedgesWon;
    totals["retries"] += status.readRetries + status.writeRetries;
    for (const NodeStatus& node : status.nodes) totals["outliers"] += node.timesOutlier;
  }
  return totals;
}

}  // namespace hads::test::sim
