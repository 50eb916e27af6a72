#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "drivers/postgresql/baseline.hpp"
#include "drivers/postgresql/plan_registry.hpp"
#include "drivers/postgresql/session_watch.hpp"
#include "drivers/postgresql/user_code.hpp"
#include "endpoint/session_keeping.hpp"
#include "platform/clock.hpp"

namespace hads::detail::pg {

/// Begins a transaction of the driver's own. A standby would refuse a serializable one.
constexpr const char* kBeginOwn = "BEGIN ISOLATION LEVEL READ COMMITTED";
constexpr const char* kDiscardSequences = "DISCARD SEQUENCES";

/// What a statement does to the transaction, which decides the commands around it.
enum class Command {
  query,
  write,
  /// It may refuse to run in a transaction block, as VACUUM does.
  alone,
  /// A COPY from or to the client, which nothing may follow.
  copy,
  /// It leaves a transaction open, or is a script that may.
  opening,
  /// These end the transaction.
  commit,
  rollback,
};

Command commandOf(std::string_view sql, const SqlEffects& effects) noexcept;

/// Keeps what one borrower does to the session from the next.
///
/// A statement that may run user code counts as a change, and the session is restored when it is
/// returned. Any other needs no reset, as long as the catalog still says what it said. The quick
/// question about a statement goes ahead of its first run, in the same round trip, and the answer
/// is trusted for `kTrustFor`. After that each borrower's first statement *renews* the session, in
/// its own round trip, until there have been enough renewals to pay for asking again.
class SessionKeeper final : public SessionKeeping {
 public:
  static constexpr Duration kTrustFor = std::chrono::seconds{2};

  SessionKeeper(Wire& wire, PlanRegistry& plans) : wire_{wire}, plans_{plans} {}

  /// Of the statement that runs next.
  Command expected = Command::query;
  /// The driver has turned `default_transaction_read_only` on.
  bool refusing = false;
  /// If a transaction is open, it is only there to hold a shared session.
  bool held = false;
  /// `PQprepare` may have left statements, which look like the driver's own plans.
  bool lentHandle = false;

  const Baseline& baseline() const noexcept { return baseline_; }
  /// Keeps every setting off the session, even before `configure`.
  void share() noexcept { baseline_.perTransaction = true; }
  void configure(Baseline baseline, Waiter& waiter);
  /// Goes back to the state after `configure`.
  void reset(Waiter& waiter);

  void willRun(std::string_view sql, const SqlEffects& effects) override;
  bool runsNoUserCode(std::string_view sql, const SqlEffects& effects) override;
  void endLoan() noexcept override;
  bool mustBeLeftClean() const noexcept override {
    return baseline_.perTransaction || hasCallSetting_;
  }
  void keepState(std::span<const std::string> initSql, Waiter& waiter) override;
  bool restore(bool surelyChanged, Waiter& waiter) override;

  bool changed() const noexcept {
    return mayHaveRunUserCode() || watch_.changed(refusing) ||
           (code_.knowsDeeply() && refreshIsDue());
  }
  /// Whether a statement of a group can leave anything for those behind it.
  bool mayLeaveState(std::string_view sql, bool writes);
  /// The driver makes a call's setting, for the transaction or for the session.
  void noteLocalSetting() noexcept { ranUtility_ = true; }
  void noteLastingSetting() noexcept { used_ = ranUserCode_ = hasCallSetting_ = true; }
  /// Whether `client_min_messages` may be too high for `hearWarnings` to be left out.
  bool mayHideWarnings() const noexcept {
    return mayHaveRunUserCode() || ranUtility_ || baseline_.perTransaction || baseline_.incomplete;
  }
  void observe(std::string_view tag, std::string_view sql) noexcept;

  bool mustHold() const noexcept {
    return baseline_.perTransaction && (mayHaveRunUserCode() || !baseline_.isOnlySettings());
  }
  /// Whether a shared session stays held until its reset, whatever the catalog says.
  bool holdsToTheEnd() const noexcept {
    return baseline_.perTransaction && (ranUserCode_ || !baseline_.isOnlySettings());
  }
  /// Holding a session keeps other clients waiting. So outside a transaction, this asks the catalog
  /// what is open before a statement runs on a shared session, in a round trip of its own.
  void avoidHold(Waiter& waiter);
  /// The command that ends the transaction which holds the session. Null if there is none.
  const char* endHold() noexcept;

  // For the prelude of the next statement.

  /// The first answer in a loan stands until `renewed`.
  bool renewalIsDue() noexcept;
  void renewed() noexcept;
  bool takeSequenceDiscard() noexcept {
    return wire_.transactionState() != TransactionState::failed &&
           std::exchange(discardsSequences_, false);
  }
  /// Only the quick question goes with a statement. The deep one follows a reset.
  bool quickQuestionIsDue() const noexcept;
  std::vector<std::string> question(bool deep);
  void learn(const PGresult* answer);
  /// After a refusal. True if the question may be to blame, and will not be asked again soon.
  bool dropQuestion(const SqlError& refusal) noexcept;

 private:
  bool trusts() const noexcept { return coarseNow() < trustUntil_; }
  bool mayHaveRunUserCode() const noexcept { return ranUserCode_ || !unjudged_.empty(); }
  bool refreshIsDue() const noexcept;
  void planSequenceDiscard(const UserCode::Verdict& verdict, const SqlEffects& effects);
  Result run(const std::vector<std::string>& commands, Waiter& waiter);
  bool undo(Waiter& waiter);
  /// False if no question was due.
  bool askIfDue(Waiter& waiter);

  Wire& wire_;
  PlanRegistry& plans_;
  SessionWatch watch_{wire_};
  UserCode code_;
  /// As `configure` gave it, and with what the init SQL has added.
  Baseline configured_;
  Baseline baseline_;

  // Since the last reset or renewal.
  bool used_ = false;
  bool ranUserCode_ = false;
  bool hasCallSetting_ = false;
  /// The statements that wait for the catalog's answer, and whether each writes.
  std::vector<std::pair<std::string, bool>> unjudged_;
  enum class Renewal { none, undecided, due };
  Renewal renewal_ = Renewal::none;
  /// The present borrower may have run SET LOCAL.
  bool ranUtility_ = false;

  /// A borrower may have called `nextval`: the present one, or an earlier one.
  bool wroteInLoan_ = false;
  bool wroteEarlier_ = false;
  bool discardsSequences_ = false;

  TimePoint trustUntil_ = TimePoint::min();
  /// What `trustUntil_` becomes with the answer to the question that is on its way.
  std::optional<TimePoint> asking_;
  TimePoint mayAskAt_ = TimePoint::min();
  unsigned resetsSinceAnswer_ = 0;
};

}  // namespace hads::detail::pg
