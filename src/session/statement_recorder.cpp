#include "session/statement_recorder.hpp"

#include <utility>

#include "session/call_scope.hpp"
#include "session/link.hpp"
#include "session/session_host.hpp"
#include "session/statement_cache.hpp"
#include "session/statement_tally.hpp"

namespace hads::detail {

StatementRecorder::StatementRecorder(SessionHost& host, Link& link) noexcept
    : host_{host}, monitor_{host.statements}, link_{link} {}

StatementRecorder::~StatementRecorder() {
  if (joined_) monitor_.leave(*this);
}

void StatementRecorder::add(CachedStatement& statement, std::size_t step, TimePoint now) {
  if (!joined_) [[unlikely]] {
    sessionId_ = link_.driver().sessionId();
    monitor_.join(*this);
    joined_ = true;
  }
  if (!statement.tally || statement.tally->dropped.load(std::memory_order_relaxed)) [[unlikely]] {
    if (statement.redacted.empty()) {
      statement.redacted = redactSql(statement.sql, host_.dialect, statement.backslashEscapes);
    }
    statement.tally = monitor_.tallyOf(statement.redacted);
  }
  RunningStatement shown{.tally = statement.tally, .since = now};
  if (const CallScope* const scope = link_.limits().scope) {
    shown.where = scope->lineOf(step);
    shown.whyHere = scope->whyHere;
  } else {
    shown.whyHere = link_.limits().readOnly ? "borrowed for reading" : "borrowed";
  }
  if (shown.where.line() == 0 && borrower_ != nullptr) {
    shown.where = borrower_->load(std::memory_order_relaxed);
  }
  statement.tally->addLine(shown.where);

  const std::lock_guard lock{mutex_};
  if (ended_ == started_.size()) {
    started_.clear();
    ended_ = 0;
    counted_ = SIZE_MAX;
  }
  started_.push_back({std::move(shown), step});
}

void StatementRecorder::endNext(Duration elapsed, bool failed) noexcept {
  const Started& statement = started_[ended_];
  StatementTally& own = *statement.shown.tally;
  StatementTally& tally = own.dropped.load(std::memory_order_relaxed) ? monitor_.others() : own;
  const CallScope* const scope = link_.limits().scope;
  if (scope != nullptr && scope->wasHedged(statement.step)) ++tally.hedges;
  // A copy is stopped as soon as it is not needed, which is no fault of its statement.
  const bool stoppedCopy = failed && scope != nullptr && scope->kind == CallScope::Kind::copy;
  if (ended_ < counted_ && !stoppedCopy) {
    tally.addCall(elapsed);
    if (failed) {
      ++tally.errors;
      ++monitor_.errors;
    }
  }
  if (++ended_ < started_.size()) return;
  const std::lock_guard lock{mutex_};
  started_.back().shown.phase = RunningStatement::Phase::paused;
  started_.back().shown.since += elapsed;
}

void StatementRecorder::enter(RunningStatement::Phase phase) noexcept {
  if (started_.empty() || ended_ < started_.size()) return;
  const TimePoint now = Clock::now();
  const std::lock_guard lock{mutex_};
  started_.back().shown.phase = phase;
  started_.back().shown.since = now;
}

void StatementRecorder::clear() noexcept {
  const std::lock_guard lock{mutex_};
  started_.clear();
  ended_ = 0;
}

StatementMonitor::BusySession StatementRecorder::look() const {
  const std::lock_guard lock{mutex_};
  if (started_.empty()) return {};
  const RunningStatement& last = started_.back().shown;
  if (last.phase != RunningStatement::Phase::running) return {sessionId_, {last}};
  StatementMonitor::BusySession session{sessionId_, {}};
  for (const Started& statement : started_) session.statements.push_back(statement.shown);
  return session;
}

}  // namespace hads::detail
