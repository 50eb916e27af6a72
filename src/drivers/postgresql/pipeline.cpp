#include "drivers/postgresql/pipeline.hpp"

#include <algorithm>
#include <vector>

#include "base/ascii.hpp"
#include "drivers/postgresql/call_settings.hpp"
#include "drivers/postgresql/errors.hpp"
#include "drivers/postgresql/inquiry.hpp"
#include "drivers/postgresql/refusals.hpp"
#include "drivers/postgresql/statement.hpp"

namespace hads::detail::pg {
namespace {

constexpr const char* kBegin = "BEGIN";
constexpr const char* kCommit = "COMMIT";
constexpr const char* kRollback = "ROLLBACK";
constexpr const char* kCommitAndChain = "COMMIT AND CHAIN";
constexpr const char* kRollbackAndChain = "ROLLBACK AND CHAIN";
constexpr const char* kUnlockAll = "SELECT pg_catalog.pg_advisory_unlock_all()";
/// Keeps a write of a group from holding the others up. The server stops the timer before it
/// commits, so a wait for a synchronous standby is not cut short.
constexpr const char* kLimitWaits =
    "SELECT WHERE pg_catalog.set_config('lock_timeout', '5', true) IS NULL "
    "OR pg_catalog.set_config('statement_timeout', '100', true) IS NULL";

/// One try at a pipeline.
class Pipeline {
 public:
  /// Plans from `firstNewPlan` on are too new to be stale.
  Pipeline(Backend& backend, Exchange& exchange, PlanId firstNewPlan)
      : backend_{backend}, wire_{backend.wire}, exchange_{exchange}, firstNewPlan_{firstNewPlan} {
    exchange.begun = false;
    exchange.answered = 0;
    runs_.reserve(exchange.steps.size());
    surroundings_.reserve(exchange.steps.size());
  }

  /// False if a stale plan stopped it, all was undone, and another try may do better.
  bool run(const std::string& beginSql, Waiter& waiter) {
    queue(beginSql, waiter);
    if (holds_) {
      backend_.sendAndHold(waiter);
    } else {
      wire_.send(waiter);
    }
    const bool passedPrelude = own_.passPrepares(waiter) && backend_.passLasting(prelude_, waiter);
    try {
      if (passedPrelude && readOpening(waiter) && readSteps(waiter)) readEnding(waiter);
    } catch (const ConnectionLost&) {
      // A server's error comes behind the results so far. A pooler's own error may not.
      exchange_.stopped = wire_.metError() && !backend_.baseline().perTransaction;
      if (exchange_.stopped && !committing_ && exchange_.answered < runs_.size())
        wire_.noteNothingCommitted();
      throw;
    }
    const Result refusal = wire_.finish(waiter);
    if (!refusal) return true;
    if (missesOurPlan(refusal.get())) own_.mayPrepare = false;
    if (exchange_.committed || (writesEach_ && exchange_.answered == runs_.size())) {
      // Writes that have committed can do without their position.
      backend_.known.commitRefused = isWithheld(toSqlError(refusal.get()));
      if (missesOurPlan(refusal.get())) backend_.plans.forgetAll();
      return true;
    }
    for (std::size_t i = 0; i < runs_.size(); ++i) queryAt(i).forget(runs_[i]);
    if (passedPrelude) {
      recover(refusal.get(), waiter);
    } else {
      backend_.recoverFromPrelude(refusal.get(), inTransaction_, waiter);
    }
    return false;
  }

 private:
  Query& queryAt(std::size_t step) const noexcept {
    return static_cast<Query&>(*exchange_.steps[step].statement);
  }

  /// How many commands go ahead of a step, and follow it.
  struct Surroundings {
    std::size_t ahead = 0;
    std::size_t behind = 0;
  };

  void queue(const std::string& beginSql, Waiter& waiter) {
    wire_.start(true);
    if (!inTransaction_) own_.queuePrepares();
    queueAll(prelude_.lasting);
    if (exchange_.probes) {
      // A transaction of its own, so that the statement's snapshot is the later one.
      own_.queue(kBeginOwn);
      own_.queue(progressSql(quickProgress_));
      own_.queue(kCommit);
    }
    queueAll(prelude_.local);
    if (exchange_.begin && beginSql != kBegin) {
      wire_.queue(beginSql);
    } else if (begins_) {
      own_.queue(kBegin);
    }
    backend_.settingsAreDue =
        !backend_.settings.empty() && (backend_.settingsAreDue || !inTransaction_);
    for (const ExchangeStep& step : exchange_.steps) {
      Surroundings& around = surroundings_.emplace_back(queueSettingsOf(step));
      Query& query = queryAt(runs_.size());
      runs_.push_back(query.queue(step.values, waiter));
      if (exchange_.separates && !queueSeparator(query, step, around)) break;
    }
    if (exchange_.sendsResultsFirst) wire_.askForResults();
    if (exchange_.commits) {
      queueAll(beforeCommit_);
      if (showsLaziness_) wire_.queue("SHOW synchronous_commit");
      wire_.queue(kCommit);
    }
    if (holds_) wire_.queue(kBeginOwn);
    if (exchange_.asksPosition) own_.queue(commitPositionSql(quickPosition_));
  }

  void queueAll(const std::vector<std::string>& commands) {
    for (const std::string& command : commands) wire_.queue(command);
  }

  /// A search path or a role must not lead a statement of hads's own to another table.
  Surroundings queueSettingsOf(const ExchangeStep& step) {
    std::span<const CallSetting> settings = step.settings;
    if (!exchange_.separates && !step.hasFixedTypes &&
        std::exchange(backend_.settingsAreDue, false))
      settings = backend_.settings;
    backend_.noteSettings(settings);
    queueSettings(own_, settings);
    if (writesEach_) own_.queue(kLimitWaits);
    return {settings.size() + (writesEach_ ? 1 : 0)};
  }

  /// Ends the transaction of one step of a group, and begins that of the next. A rollback also
  /// undoes what user code did to the session, but for its locks. False if no step may follow.
  bool queueSeparator(const Query& query, const ExchangeStep& step, Surroundings& around) {
    const bool leavesState = backend_.keeper.mayLeaveState(query.sql(), writesEach_);
    const bool undoes = leavesState && !writesEach_;
    const bool last = runs_.size() == exchange_.steps.size() || (leavesState && writesEach_);
    if (changeParsing(step.settings)) backend_.plans.noteSettingChange();
    if (writesEach_) {
      const std::vector<std::string> commands = backend_.beforeCommit();
      queueAll(commands);
      around.behind = commands.size();
    }
    ++around.behind;
    if (last) {
      own_.queue(undoes ? kRollback : kCommit);
      return false;
    }
    own_.queue(undoes ? kRollbackAndChain : kCommitAndChain);
    if (undoes) own_.queue(kUnlockAll);
    queueAll(prelude_.local);
    // A write is committed whatever becomes of these.
    between_.push_back((undoes ? 1 : 0) + prelude_.local.size());
    return true;
  }

  /// The one result of the next command. Null if the command was refused or skipped.
  Result take(Waiter& waiter) {
    Result result = wire_.next(waiter);
    if (result) wire_.skip(1, waiter);
    return result;
  }

  bool readOpening(Waiter& waiter) {
    if (exchange_.probes) {
      const Result row = wire_.skip(1, waiter) ? take(waiter) : nullptr;
      if (!row || !wire_.skip(1, waiter)) return false;
      exchange_.server = progressIn(row, quickProgress_, backend_);
    }
    opened_ = wire_.skip(prelude_.local.size() + (begins_ ? 1 : 0), waiter);
    exchange_.begun = opened_ && exchange_.begin;
    return opened_;
  }

  bool readSteps(Waiter& waiter) {
    for (std::size_t& i = exchange_.answered; i < runs_.size(); ++i) {
      const std::size_t between = exchange_.separates && i > 0 ? between_[i - 1] : 0;
      if (!wire_.skip(between + surroundings_[i].ahead, waiter)) return false;
      reachedStep_ = true;
      if (!queryAt(i).readAnswer(runs_[i], *exchange_.steps[i].out, waiter)) return false;
      reachedStep_ = false;
      committing_ = writesEach_;
      if (!wire_.skip(surroundings_[i].behind, waiter) || wire_.unreplicated()) return false;
      committing_ = false;
    }
    return true;
  }

  void readEnding(Waiter& waiter) {
    bool flushed = true;
    if (exchange_.commits) {
      if (!wire_.skip(beforeCommit_.size(), waiter)) return;
      committing_ = true;
      if (showsLaziness_) {
        const Result setting = take(waiter);
        if (!setting) return;
        flushed = textAt(setting, 0) != "off";
      }
      if (!take(waiter) || wire_.unreplicated()) return;
      exchange_.committed = true;
      backend_.plans.observe("COMMIT");
    } else if (!exchange_.separates) {
      return;
    }
    backend_.keeper.held = holds_;
    if (!exchange_.asksPosition || !wire_.skip(holds_ ? 1 : 0, waiter)) return;
    if (const Result row = take(waiter))
      exchange_.position =
          commitPositionIn(row, quickPosition_, flushed && !setsLaziness_, backend_);
  }

  /// Returns only if a stale plan was the cause.
  void recover(const PGresult* refusal, Waiter& waiter) {
    const std::size_t step = exchange_.answered;
    const bool mayHaveCommitted =
        committing_ || (opened_ && step == runs_.size() && exchange_.commits);
    if (mayHaveCommitted && leavesCommitUnknown(refusal)) {
      exchange_.stopped = true;
      throw toOutcomeUnknown(refusal);
    }
    const PlanId plan = reachedStep_ ? runs_[step].plan : 0;
    bool stale = plan != 0 && plan < firstNewPlan_ &&
                 queryAt(step).dropIfStale(plan, refusal, inTransaction_);
    if (!reachedStep_ && missesOurPlan(refusal)) {
      backend_.plans.forgetAll();
      stale = !inTransaction_;
    }
    if ((stale || !opened_ || exchange_.separates) && !inTransaction_) backend_.rollback(waiter);
    // The writes ahead of it must not run again.
    if (!stale || (writesEach_ && step > 0)) wire_.throwRefusal(refusal);
  }

  Backend& backend_;
  Wire& wire_;
  Exchange& exchange_;
  const PlanId firstNewPlan_;
  const bool inTransaction_ = backend_.transactionState() != TransactionState::idle;
  const Prelude prelude_ = backend_.takePreludeOfPipeline();
  const bool begins_ = exchange_.begin || exchange_.separates;
  const bool holds_ = (exchange_.commits || exchange_.separates) && backend_.keeper.mustHold();
  const std::vector<std::string> beforeCommit_ = backend_.beforeCommit();
  OwnStatements& own_ = backend_.own;
  const bool writesEach_ = exchange_.separates && !exchange_.readOnly;
  const bool quickProgress_ = knowsStatus(backend_);
  /// The transaction itself may have turned `synchronous_commit` off.
  const bool showsLaziness_ =
      exchange_.asksPosition && (!beforeCommit_.empty() || !backend_.settings.empty());
  const bool setsLaziness_ =
      writesEach_ && std::ranges::any_of(exchange_.steps, [](const ExchangeStep& step) {
        return std::ranges::any_of(step.settings, [](const CallSetting& setting) {
          return ascii::sameIgnoringCase(setting.name(), "synchronous_commit");
        });
      });
  const bool quickPosition_ = backend_.known.commit && !setsLaziness_;
  std::vector<Query::Queued> runs_;
  std::vector<Surroundings> surroundings_;
  /// For each step of a group but the last, the commands that open the next one's transaction.
  std::vector<std::size_t> between_;
  /// The answer that is awaited is that of a step itself, or of a COMMIT.
  bool reachedStep_ = false;
  bool committing_ = false;
  /// All that comes before the first step has succeeded.
  bool opened_ = false;
};

}  // namespace

void sendPipeline(Backend& backend, Exchange& exchange, const std::string& beginSql,
                  Waiter& waiter) {
  for (const ExchangeStep& step : exchange.steps) {
    requireBindable(step.values);
    requireSettable(step.settings);
  }
  const PlanId firstNewPlan = backend.plans.next();
  // The loop ends, because each try that fails drops a plan that was there at the start.
  while (!Pipeline{backend, exchange, firstNewPlan}.run(beginSql, waiter)) {
  }
}

}  // namespace hads::detail::pg
