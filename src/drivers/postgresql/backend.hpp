#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "drivers/postgresql/bindings.hpp"
#include "drivers/postgresql/session_watch.hpp"
#include "drivers/postgresql/wire.hpp"

namespace hads::detail::pg {

/// Names a statement that is prepared on the server. Zero for none.
using PlanId = std::uint64_t;
constexpr std::string_view kPlanPrefix = "hads_";

/// What every transaction of a connection starts with.
struct Baseline {
  /// The names and values of server settings.
  std::vector<std::pair<std::string, std::string>> settings;
  Isolation isolation = Isolation::serverDefault;
  /// The next transaction may run in another server session, so each has to be set up.
  bool perTransaction = false;
};

/// Commands that travel ahead of a statement, in the same round trip.
struct Prelude {
  /// Changes to the session. Outside a transaction they come wrapped in one of their own, so that
  /// they hold for the statement and outlast its failure.
  std::vector<std::string> lasting;
  /// Settings for the transaction that the statement starts.
  std::vector<std::string> local;
  /// Whether writes are refused once `lasting` has run, if it changes that.
  std::optional<bool> refusing;

  bool empty() const noexcept { return lasting.empty() && local.empty(); }
};

/// What the driver knows of the server's end of one connection, and has still to tell it.
class Backend {
 public:
  explicit Backend(Handle handle);

  Wire wire;
  Bindings bindings;
  /// What a statement that starts a transaction should get.
  TransactionOptions wanted;
  /// Some SQL has named `synchronous_commit`, and may have turned it off for one transaction.
  bool mayCommitLazily = false;

  void configure(Baseline baseline, Waiter& waiter);
  void reset(Waiter& waiter);
  const Baseline& baseline() const noexcept { return baseline_; }
  bool sessionChanged() const noexcept { return watch_.changed(refusing_); }

  /// Whether the next prelude would change the session.
  bool hasLastingChanges() const;
  Prelude takePrelude();
  /// To be called once `prelude.lasting` has succeeded.
  void applied(const Prelude& prelude) noexcept;
  /// Takes note of what a command in `sql` did to the session and to the plans.
  void observe(PGresult* result, std::string_view sql) noexcept;

  PlanId newPlan() noexcept { return nextPlan_++; }
  std::string nameOf(PlanId plan) const;
  /// Whether nothing is known that could have made it wrong.
  bool isFresh(PlanId plan) const noexcept { return plan >= firstFresh_; }
  /// It is deallocated along with a later statement.
  void retire(PlanId plan) noexcept;
  void distrustPlans() noexcept { firstFresh_ = nextPlan_; }
  /// For when the server has dropped them all.
  void forgetPlans() noexcept;

 private:
  std::vector<std::string> settingCommands(bool local) const;
  std::string sessionSetUp() const;
  bool deallocatesNow() const noexcept;
  void planReadOnly(Prelude& prelude) const;

  Baseline baseline_;
  /// We have turned `default_transaction_read_only` on.
  bool refusing_ = false;
  SessionWatch watch_{wire};

  /// Random, so that behind a proxy a name can never stand for another client's statement.
  std::uint64_t planSalt_;
  PlanId nextPlan_ = 1;
  PlanId firstFresh_ = 1;
  PlanId firstExisting_ = 1;
  std::vector<PlanId> retired_;
};

/// As SQL spells it. Requires a level other than the default.
const char* isolationName(Isolation isolation) noexcept;

}  // namespace hads::detail::pg
