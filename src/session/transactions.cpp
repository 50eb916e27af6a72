#include "session/transactions.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "session/session.hpp"

namespace hads::detail {
namespace {

/// A cancelled BEGIN or SAVEPOINT would leave in doubt whether it took effect.
constexpr CallTraits kBookkeeping{.cancellable = false};

constexpr CallTraits rollbackTraits(Pace pace) noexcept {
  return {.cancellable = false,
          .cleansUp = true,
          .patience = pace == Pace::hurried ? kCleanUpTime : Duration{},
          .grace = {}};
}

}  // namespace

std::size_t Transactions::depthOf(std::optional<Id> level) const noexcept {
  if (!level) return 0;
  return static_cast<std::size_t>(std::ranges::find(levels_, *level) - levels_.begin());
}

void Transactions::keepLocalState() {
  if (!active() && host_.settings.autoCommit) {
    workLevel_ = begin({});
    workIsSaved_ = false;
  }
  workHasNewState_ = true;
}

void Transactions::tendWorkLevel(bool ends) {
  const auto run = [this](const char* sql) {
    ResultWriter ignored;
    link_.call(kBookkeeping,
               [&](Waiter& waiter) { link_.driver().executeScript(sql, ignored, waiter); });
  };
  if (state() == TransactionState::failed) {
    if (!workIsSaved_ || aborted_) {
      rollbackAll(Pace::patient);
      return;
    }
    run("ROLLBACK TO hads_work");
  } else if (workHasNewState_ && !ends) {
    // The server's memory would grow with each savepoint that stayed.
    run(workIsSaved_ ? "RELEASE hads_work; SAVEPOINT hads_work" : "SAVEPOINT hads_work");
    workIsSaved_ = true;
  }
  workHasNewState_ = false;
  if (ends) commit(std::nullopt);
}

bool Transactions::prepareFor(const SqlEffects& effects) {
  if (hasOnlyWorkLevel()) [[unlikely]]
    tendWorkLevel(effects.beginsOrEnds);
  if (effects.beginsOrEnds && hasLevels()) {
    throw UsageError{
        "SQL text may not begin or end a transaction inside a Transaction, a write or a batch"};
  }
  const TransactionState now = state();
  if (now == TransactionState::failed) prepareAfterFailure(effects.control);
  if (now != TransactionState::idle) return true;
  // With levels, this is MySQL after a statement that committed implicitly.
  const bool wanted =
      hasLevels() || (!host_.settings.autoCommit && effects.control != TransactionControl::begin);
  if (wanted) open();
  return wanted;
}

void Transactions::prepareAfterFailure(TransactionControl control) {
  if (control == TransactionControl::rollbackToSavepoint && !aborted_) return;
  // This rolls back, and throws.
  if (control == TransactionControl::commit) commit(std::nullopt);
  if (control != TransactionControl::rollback) failAsAborted("roll it back before going on");
  // The database may have no transaction left, and SQLite refuses a ROLLBACK without one.
  rollbackAll(Pace::patient);
  open();
}

void Transactions::noteFailure() noexcept {
  if (!link_.lost() && state() == TransactionState::idle) aborted_ = true;
}

void Transactions::open() {
  trace(SpanKind::begin).around([this] {
    link_.call(kBookkeeping, [this](Waiter& waiter) { sendBegin(waiter); });
  });
}

void Transactions::sendBegin(Waiter& waiter) {
  DriverConnection& driver = link_.driver();
  const bool readOnly = link_.limits().readOnly;
  driver.refuseWrites(refusesWrites(host_, link_), waiter);
  if (!hasLevels() && host_.dialect == SqlDialect::sqlite) {
    // Nobody said that it will write, so it must not take the one write lock.
    ResultWriter ignored;
    driver.executeScript("BEGIN", ignored, waiter);
    return;
  }
  driver.begin(hasLevels() ? options_ : TransactionOptions{link_.limits().isolation, readOnly},
               waiter);
  for (std::size_t depth = 1; depth < levels_.size(); ++depth) {
    runOnSavepoint("SAVEPOINT", depth, waiter);
  }
}

void Transactions::setOptions(const TransactionOptions& options) noexcept {
  const bool named = options.isolation != Isolation::serverDefault;
  options_ = {named ? options.isolation : link_.limits().isolation,
              options.readOnly || link_.limits().readOnly};
}

TransactionOptions Transactions::beginUnsent(const TransactionOptions& options) {
  setOptions(options);
  levels_.push_back(++lastId_);
  return options_;
}

Transactions::Id Transactions::begin(const TransactionOptions& options) {
  link_.require();
  const bool hasOptions = options.readOnly || options.isolation != Isolation::serverDefault;
  if (hasOnlyWorkLevel()) tendWorkLevel(hasOptions);
  const std::size_t depth = levels_.size();
  if (depth > 0 && hasOptions) {
    throw UsageError{"a transaction inside another is a savepoint, which takes no options"};
  }
  if (depth == 0 && active()) {
    throw UsageError{
        "SQL text or autoCommit=false has begun a transaction: commit it or roll it back first"};
  }
  if (state() == TransactionState::failed) failAsAborted("roll it back before going on");
  if (depth == 0) setOptions(options);

  levels_.push_back(++lastId_);
  try {
    if (state() == TransactionState::idle) {
      open();
    } else {
      link_.call(kBookkeeping, [&](Waiter& waiter) { runOnSavepoint("SAVEPOINT", depth, waiter); });
    }
  } catch (...) {
    levels_.pop_back();
    throw;
  }
  return lastId_;
}

void Transactions::commit(std::optional<Id> level, CommitPosition* position) {
  try {
    commitAt(depthOf(level), position);
  } catch (...) {
    // A COMMIT that was refused, or never sent, can leave the transaction open.
    abandon(level);
    throw;
  }
}

void Transactions::commitAt(std::size_t depth, CommitPosition* position) {
  link_.require();
  if (depth + 1 < levels_.size()) {
    throw UsageError{"a transaction inside this one is still open, so both were rolled back"};
  }
  const TransactionState now = state();
  if (now == TransactionState::failed) failAsAborted("its work was rolled back, not committed");
  if (now == TransactionState::open) {
    const bool mayCommit = depth == 0 && !readOnly() && !link_.limits().readOnly;
    const CallTraits traits{.mayCommit = mayCommit, .cancellable = false};
    if (depth > 0) {
      link_.call(traits,
                 [&](Waiter& waiter) { runOnSavepoint("RELEASE SAVEPOINT", depth, waiter); });
    } else {
      trace(SpanKind::commit).around([&] { sendCommit(traits, position); });
    }
  }
  levels_.resize(depth);
}

void Transactions::sendCommit(const CallTraits& traits, CommitPosition* position) {
  Exchange both{.commits = true, .asksPosition = true};
  const bool asks = position != nullptr || (traits.mayCommit && host_.reportsCommits);
  if (!asks || !link_.driver().pipelines(both)) {
    link_.call(traits, [&](Waiter& waiter) { link_.driver().commit(waiter); });
    return;
  }
  try {
    link_.call(traits, [&](Waiter& waiter) {
      link_.driver().send(both, waiter);
      link_.setCommitPosition(both.position);
    });
  } catch (const Error&) {
    if (!both.committed) throw;
    link_.forgetDoubt();
  }
  if (position != nullptr) *position = std::move(both.position);
}

void Transactions::rollback(std::optional<Id> level, Pace pace) {
  if (level && !isOpen(*level)) return;
  const std::size_t depth = depthOf(level);
  if (depth == 0) {
    rollbackAll(pace);
    return;
  }
  levels_.resize(depth);
  if (!link_.lost() && !aborted_ && state() != TransactionState::idle) {
    rollbackToSavepoint(depth, pace);
  }
}

void Transactions::rollbackToSavepoint(std::size_t depth, Pace pace) {
  const bool hadFailed = state() == TransactionState::failed;
  // Unless it succeeds, work that was meant to go is still there and must not be committed.
  aborted_ = true;
  link_.startClock();
  try {
    link_.call(rollbackTraits(pace), [&](Waiter& waiter) {
      runOnSavepoint("ROLLBACK TO SAVEPOINT", depth, waiter);
      runOnSavepoint("RELEASE SAVEPOINT", depth, waiter);
    });
    aborted_ = false;
  } catch (const SqlError&) {
    // After a deadlock on MySQL the savepoint has gone, along with the work.
    if (!hadFailed) throw;
  }
}

void Transactions::rollbackAll(Pace pace) {
  forget();
  // The server rolls back for a link that is gone.
  if (link_.lost() || state() == TransactionState::idle) return;
  link_.startClock();
  try {
    link_.call(rollbackTraits(pace), [this](Waiter& waiter) { link_.driver().rollback(waiter); });
  } catch (...) {
    link_.giveUp(std::current_exception(), true);
    throw;
  }
}

void Transactions::abandon(std::optional<Id> level) noexcept {
  try {
    rollback(level, Pace::hurried);
  } catch (...) {
    // The link has been given up or the transaction marked as ruined, which the next call reports.
    return;
  }
}

void Transactions::runOnSavepoint(const char* verb, std::size_t depth, Waiter& waiter) {
  ResultWriter ignored;
  link_.driver().executeScript(fmt::format("{} hads_{}", verb, depth), ignored, waiter);
}

void Transactions::failAsAborted(const char* consequence) const {
  const SqlError error{fmt::format("an earlier error has aborted the transaction: {}", consequence),
                       SqlErrorKind::transactionAborted, "25P02"};
  std::rethrow_exception(link_.named(std::make_exception_ptr(error)));
}

}  // namespace hads::detail
