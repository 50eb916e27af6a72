#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <thread>
#include <vector>

#include "support/fleet.hpp"

namespace hads::test {

/// Transfers between accounts, and a record of what each caller was told. The chaos suite and the
/// simulation both check hads with it. One thread employs and closes; any thread may do the rest.
class Bank {
 public:
  /// Bound values that mark the steps of a transfer on the wire, for a fault to strike at.
  static constexpr const char* kDebit = "step-debit";
  static constexpr const char* kCredit = "step-credit";
  static constexpr const char* kRecord = "step-record";
  /// Gives 1 wherever the accounts add up.
  static constexpr const char* kAudit = "SELECT sum(balance) + 1 FROM accounts";
  /// Far longer than any fault lasts.
  static constexpr std::chrono::minutes kTimeout{2};

  enum class Teller {
    plain,
    /// Its data source has a commit table, so it must learn the outcome.
    exact,
    /// Wrong on purpose: it repeats a transfer whose outcome is unknown.
    blind,
  };

  struct Transfer {
    int id = 0;
    int source = 0;
    int target = 0;
    int amount = 0;
  };

  /// What a database holds.
  struct Books {
    std::vector<Transfer> ledger{};
    std::map<int, int> balances{};
    /// The transfers for which a COMMIT was sent, where that is known.
    std::optional<std::set<int>> commitsSent{};
  };

  /// The faults that are at work.
  struct Circumstances {
    std::string name{};
    /// Whether they may cause the error in question.
    bool excuse = false;
  };
  using Judge = std::function<Circumstances(const std::string& error)>;

  static void createTables(const DatabaseServer& primary);
  static Books booksOf(const DatabaseServer& primary);

  Bank() = default;
  /// Its transfers go to `target`, and may fail only when `judge` excuses the error.
  Bank(std::string target, Judge judge);

  /// The transfer's number, if it was acknowledged.
  std::optional<int> transfer(HighAvailableDataSource& db, Teller teller,
                              WriteToken* token = nullptr);
  /// Two transfers, of which the second's work makes the first. `db` must have a commit table.
  bool transferNested(HighAvailableDataSource& db);
  /// Notes a broken promise for `check`.
  void report(const std::string& problem);

  /// Starts a thread that repeats `job` until `close`. The job says whether it succeeded.
  void employ(std::function<bool()> job);
  void employ(HighAvailableDataSource& db, Teller teller);
  /// Whether each of those threads goes on to have another success.
  [[nodiscard]] bool progresses() const;
  void close();

  /// Each way in which the books differ from what callers were told, on a line of its own.
  std::string check(const Books& books) const;
  bool allSucceeded() const;
  std::map<std::string, std::uint64_t> totals() const;
  static std::string describe(const std::map<std::string, std::uint64_t>& totals);

 private:
  enum class Told { done, failed, unknown };
  struct Outcome {
    Told told = Told::done;
    Teller teller = Teller::plain;
    std::string message{};
    bool excused = false;
    /// Its work held a write that may have committed, after which hads does not run it again.
    bool enclosing = false;
  };

  Outcome outcomeOf(Teller teller, const std::function<void()>& write) const;
  void record(int id, const Outcome& outcome);
  static const char* problemWith(int id, const Outcome& outcome, int applied, const Books& books);

  std::string target_;
  Judge judge_;
  mutable std::mutex mutex_;
  std::map<int, Outcome> outcomes_;
  std::set<std::string> reported_;
  std::map<std::thread::id, int> successes_;
  std::atomic<int> lastId_{0};
  std::vector<std::jthread> workers_;
};

}  // namespace hads::test
