#pragma once

#include <array>
#include <atomic>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <random>
#include <string>
#include <thread>
#include <vector>

#include "chaos/bank.hpp"
#include "simulation/faults.hpp"

namespace hads::test::sim {

/// Counts of what happened, by name.
using Totals = std::map<std::string, std::uint64_t>;

/// Simulated clusters with a bank on each, whose customers keep writing and reading through one
/// application. The seed decides the faults and their lengths, but not how threads interleave.
class Simulation {
 public:
  Simulation(unsigned seed, std::size_t clusters, Bug bug = Bug::none);

  Faults& faultsOf(std::size_t cluster) { return faults_.at(cluster); }
  /// With several clusters, some pairs make two of them fail over at once.
  std::array<Fault, 2> anyPair();
  /// Lets both faults overlap, mends them, and waits until hads has recovered and every customer
  /// has been served again. Throws if that does not happen.
  void inflict(std::array<Fault, 2> pair);

  /// Stops the customers. Returns each broken promise, on a line of its own.
  std::string finish();
  Totals totals();

 private:
  void employCustomers(Bank& bank, const std::string& cluster);
  /// Asks three times, in one `read`, whether the transfer is there or, without one, whether the
  /// balances add up. One server of the target must give all answers. False if the read failed.
  bool readAndCheck(Bank& bank, HighAvailableDataSource& db, const Options& options,
                    std::optional<int> transfer);
  void beginRound(const std::array<Fault, 2>& pair);
  void awaitRecovery();
  void pause(unsigned mostMilliseconds);
  Bank::Circumstances circumstancesOf(const std::string& error) const;

  struct Round {
    std::string name{};
    /// Parts of the errors that its faults may cause.
    std::vector<std::string> errors{};
  };

  std::mt19937 random_;
  std::vector<std::shared_ptr<Cluster>> clusters_;
  std::jthread ticker_;
  Application application_;
  std::deque<Faults> faults_;

  mutable std::mutex mutex_;
  /// A call that began at the end of the last round can still fail because of that.
  Round last_;
  Round present_;
  Totals totals_;
  /// Every other read is asynchronous.
  std::atomic<unsigned> reads_{0};
  /// Last, so that the customers stop first.
  std::deque<Bank> banks_;
};

}  // namespace hads::test::sim
