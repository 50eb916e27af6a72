#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "drivers/postgresql/bindings.hpp"
#include "drivers/postgresql/own_statements.hpp"
#include "drivers/postgresql/plan_registry.hpp"
#include "drivers/postgresql/position.hpp"
#include "drivers/postgresql/session_keeper.hpp"
#include "drivers/postgresql/wire.hpp"

namespace hads::detail::pg {

/// Commands that are sent around a statement, in the same round trip.
struct Prelude {
  /// Changes to the session. Outside a transaction they come wrapped in one of their own, so that
  /// they hold for the statement and outlast its failure.
  std::vector<std::string> lasting{};
  /// Settings for the transaction that the statement starts.
  std::vector<std::string> local{};
  /// These follow the statement.
  std::vector<std::string> trailer{};
  /// Whether writes are refused once `lasting` has run, if it changes that.
  std::optional<bool> refusing{};
  /// `lasting` starts the session afresh.
  bool renews = false;
  /// Its last command but one is the keeper's question.
  bool asks = false;
  /// `trailer` ends with the BEGIN that holds a shared session.
  bool holds = false;
  /// The call's settings are made behind `local`, or behind a statement that begins a transaction.
  bool setsAhead = false;
  bool setsBehind = false;

  bool empty() const noexcept {
    return lasting.empty() && local.empty() && trailer.empty() && !setsAhead && !setsBehind;
  }
};

/// The state of the server's session as the driver knows it, and the changes to it that wait to be
/// sent with the next statement.
///
/// A pooler gives a session to another client as soon as no transaction is open on it. So while a
/// shared session may have been changed, the driver *holds* it: each command that would leave it
/// idle is followed, in the same message, by a BEGIN. The borrower does not see that transaction,
/// and the next command ends it.
class Backend {
 public:
  explicit Backend(Handle handle);

  Wire wire;
  Bindings bindings;
  PlanRegistry plans{wire};
  SessionKeeper keeper{wire, plans};
  /// The options for the transaction that the next statement starts, if it starts one.
  TransactionOptions wanted;
  OwnStatements own{wire, plans};
  /// The call's settings. Each transaction gets them as it begins.
  std::vector<CallSetting> settings;
  /// The transaction that is open has not got them yet.
  bool settingsAreDue = false;
  /// What the last full questions have shown, so that quick ones can do. See inquiry.hpp.
  struct {
    std::optional<ServerStatus> status;
    TimePoint until{};
    std::optional<Position> commit;
    bool commitRefused = false;
  } known;
  /// Some SQL has named `extra_float_digits`, so floats may be rounded when they come as text.
  bool mayRoundFloats = false;

  /// Takes note of settings that are about to be made.
  void noteSettings(std::span<const CallSetting> made);
  /// Makes `settings` for the rest of the loan, for what has no one transaction to make them in.
  std::string settingsForSession();

  /// Checks SQL on its way to the server, and sets `mayRoundFloats`. Throws `UsageError`.
  void screen(std::string_view sql);

  const Baseline& baseline() const noexcept { return keeper.baseline(); }
  /// As the borrower sees it.
  TransactionState transactionState() const noexcept {
    return keeper.held ? TransactionState::idle : wire.transactionState();
  }

  /// Whether the next prelude would change the session.
  bool hasLastingChanges();
  /// For the statement `sql`, which `keeper` expects. Without one it is for a script, and has only
  /// `local` commands unless `hasLastingChanges`.
  Prelude takePrelude(std::string_view sql = {});
  /// For a pipeline that begins and ends its transactions itself.
  Prelude takePreludeOfPipeline();
  Prelude takePreludeOfCommit();
  /// The commands that set a transaction up.
  std::vector<std::string> localSettings() const;

  void queue(const Prelude& prelude);
  /// Ends the exchange that began with `prelude`, once the statement has been queued.
  void send(const Prelude& prelude, Waiter& waiter);
  /// Ends an exchange whose last transaction holds the session, so that it is held even if a
  /// refusal cuts the exchange short.
  void sendAndHold(Waiter& waiter);
  /// Reads the replies to what `queue` queued, or only to `lasting`. False if one was a refusal.
  bool pass(const Prelude& prelude, Waiter& waiter);
  bool passLasting(const Prelude& prelude, Waiter& waiter);
  /// After that refusal: returns if sending a new prelude may do better, and else throws.
  void recoverFromPrelude(const PGresult* refusal, bool inTransaction, Waiter& waiter);

  /// What must come ahead of a COMMIT in its transaction.
  std::vector<std::string> beforeCommit() const;
  /// Rolls back the transaction that is open, if one is.
  void rollback(Waiter& waiter);
  /// Takes note of what a command in `sql` did to the session and to the plans.
  void observe(PGresult* result, std::string_view sql) noexcept;

 private:
  bool deallocatesNow() const noexcept;
  bool wantsReadOnly() const noexcept { return wanted.readOnly || baseline().refusesWrites(); }
  /// The two parts of `localSettings` on a shared session. The second is a query.
  std::vector<std::string> sharedModes() const;
  std::vector<std::string> sharedSettings() const;
  void planReadOnly(Prelude& prelude, bool refusing) const;
  Prelude takeChanges(bool mayAsk);
  void planSettings(Prelude& prelude, Command command, bool idle, bool canBind);
  void planTrailer(Prelude& prelude, Command command, bool idle);
};

}  // namespace hads::detail::pg
