#include "session/statement_runner.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "base/text.hpp"
#include "session/session.hpp"
#include "session/slow_statement.hpp"
#include "sqltext/names.hpp"

namespace hads::detail {
namespace {

void checkText(const SqlScan& scan) {
  if (scan.hasNul) throw UsageError{"the SQL has a NUL character: bind such text as a parameter"};
}

/// Throws for a text that does not fit its arguments, unless the scan is unsure and the server will
/// count them. Kept apart from `lookUp`, which every statement passes.
void refuseSureMisuse(const SqlScan& scan, std::size_t arguments, bool serverCounts) {
  checkText(scan);
  if (scan.effects.statements == 0) throw UsageError{"the SQL is empty"};
  if (scan.effects.statements > 1 && !(serverCounts && scan.effects.statementsInDoubt)) {
    throw UsageError{fmt::format("the SQL has {} statements: use executeScript to run several",
                                 scan.effects.statements)};
  }
  if (scan.mixesPlaceholders) {
    throw UsageError{"the SQL mixes $1 and ? placeholders: use one kind in a statement"};
  }
  if (scan.parameters != arguments && !(serverCounts && scan.parametersInDoubt)) {
    throw UsageError{fmt::format("the number of ? placeholders is {}, and that of arguments is {}",
                                 scan.parameters, arguments)};
  }
}

}  // namespace

StatementRunner::StatementRunner(SessionHost& host, Link& link, Transactions& transactions,
                                 SessionKeeping* keeper)
    : host_{host},
      link_{link},
      transactions_{transactions},
      keeper_{keeper},
      cache_{static_cast<std::size_t>(std::max(host.settings.statementCacheSize, 0)), host.dialect},
      keys_{link},
      initTables_{host.settings.initSql, host.dialect} {}

template <class Step>
void StatementRunner::execute(Execution& execution, const ResultWriter& out, Step step) {
  try {
    step();
  } catch (...) {
    fail(execution);
  }
  if (!host_.filters.empty() || execution.trace)
    execution.rows = std::max(out.rows(), out.affected());
  finish(execution);
}

void StatementRunner::run(std::string_view sql, std::span<const Value> values, ResultWriter& out) {
  ExchangeStep step{sql, values, &out};
  if (hasPrelude()) {
    if (Exchange one{.steps = {&step, 1}}; sendTogether(one)) return;
    sendPrelude();
  }
  ExpandedStatement expanded;
  expand(step.sql, step.values, expanded);
  CachedStatement& statement = lookUp(step.sql, step.values.size());
  Execution execution = announce(statement);
  execute(execution, out, [&] {
    prepareToSend(execution);
    // SQLite does its work on the caller's thread, so its times say nothing of a node.
    if (execution.traits.onlyReads && host_.dialect != SqlDialect::sqlite) {
      execution.key = statementKeyOf(step.sql);
    }
    const bool repeatable = statement.scan.effects.isPlainQuery && !execution.inTransaction;
    const bool answeredHere = watchRead({&step, 1}, execution, repeatable, [&] {
      link_.call({}, [&](Waiter& waiter) { makePrepared(statement, waiter); });
      link_.call(execution.traits,
                 [&](Waiter& waiter) { statement.prepared->execute(step.values, out, waiter); });
    });
    if (!answeredHere) execution.key = 0;
    reportHiddenWrite(execution);
  });
}

/// What looks like a query can write through a view or a policy, whose code the driver watches for.
void StatementRunner::reportHiddenWrite(const Execution& execution) noexcept {
  if (host_.standing == Standing::alone || link_.limits().readOnly || host_.isReplica) [[likely]]
    return;
  const bool autoCommitted =
      !execution.inTransaction && link_.driver().transactionState() == TransactionState::idle;
  if (autoCommitted && !execution.traits.mayCommit && driverReportsChange())
    link_.reportPossibleCommit();
}

void StatementRunner::runScript(std::string_view sql, ResultWriter& out) {
  requireReady();
  refuseLongSql(sql);
  DriverConnection& driver = link_.driver();
  const bool escapes = driver.backslashEscapes();
  CachedStatement script{std::string{sql}, scanSql(sql, host_.dialect, escapes), escapes};
  checkText(script.scan);
  if (script.scan.effects.statements == 0) return;
  Execution execution = announce(script);
  execute(execution, out, [&] {
    prepareToSend(execution);
    link_.call({},
               [&](Waiter& waiter) { driver.refuseWrites(refusesWrites(host_, link_), waiter); });
    link_.call(execution.traits, [&](Waiter& waiter) { driver.executeScript(sql, out, waiter); });
  });
}

std::uint64_t StatementRunner::runBatch(std::string_view sql, std::span<const Value> values,
                                        std::size_t rows) {
  refuseExpansion(values, host_.dialect);
  CachedStatement& statement =
      lookUp(sql, rows == 0 ? std::nullopt : std::optional{values.size() / rows});
  if (rows == 0) return 0;
  Execution execution = announce(statement);
  ResultWriter out;
  execute(execution, out, [&] {
    const bool alone = host_.settings.autoCommit && !transactions_.active();
    const Transactions::Id own = alone ? transactions_.begin({}) : 0;
    try {
      prepareToSend(execution);
      link_.call({}, [&](Waiter& waiter) { makePrepared(statement, waiter); });
      link_.call(execution.traits, [&](Waiter& waiter) {
        out.addAffected(statement.prepared->executeBatch(values, rows, waiter));
      });
      if (alone) transactions_.commit(own);
    } catch (...) {
      if (alone) execution.inTransaction = false;
      transactions_.abandon(own);
      throw;
    }
  });
  return out.affected();
}

void StatementRunner::prepare(std::string_view sql) {
  CachedStatement& statement = lookUp(sql, std::nullopt);
  if (statement.prepared || !statement.reusable || statement.scan.parametersInDoubt) return;
  // SQLite applies some pragmas as it compiles them.
  if (statement.scan.effects.sessionChange == SessionChange::certain) return;
  link_.startClock();
  link_.call({}, [&](Waiter& waiter) { makePrepared(statement, waiter); });
}

std::optional<std::string> StatementRunner::withReturning(std::string_view sql,
                                                          std::span<const Value> values,
                                                          std::string_view column) {
  const SqlDialect dialect = host_.dialect;
  requireReady();
  refuseLongSql(sql);
  const bool returns =
      dialect == SqlDialect::mysql && host_.capabilities.speaksDialect
          ? keys_.sourceFor(sql, values, column) == GeneratedKeys::Source::returningClause
          : dialect == SqlDialect::postgresql || dialect == SqlDialect::sqlite;
  if (!returns) return std::nullopt;
  const std::size_t end = endOfSql(sql, dialect, link_.driver().backslashEscapes());
  return fmt::format("{} RETURNING {}", sql.substr(0, end), quotedName(column, dialect));
}

bool StatementRunner::driverReportsChange() const noexcept {
  return used_ && !link_.lost() && link_.driver().sessionChanged();
}

bool StatementRunner::needsReset() const noexcept {
  const ResetOnReturn policy = host_.settings.resetOnReturn;
  if (policy == ResetOnReturn::always) return used_;
  const bool must = keeper_ != nullptr && keeper_->mustBeLeftClean();
  if (policy == ResetOnReturn::never && !must) return false;
  return change_ == SessionChange::certain ||
         (change_ == SessionChange::possible && !driverCannotReset_) || driverReportsChange();
}

bool StatementRunner::doWithoutReset() noexcept {
  driverCannotReset_ = true;
  return !needsReset();
}

void StatementRunner::noteReset() noexcept {
  used_ = false;
  if (std::exchange(change_, SessionChange::none) != SessionChange::none) keys_.forget();
  if (std::exchange(outdatedStatements_, false)) cache_.clear();
}

void StatementRunner::dropStatements() noexcept {
  streamed_.reset();
  recorder_.endLoan();
  cache_.clear();
}

void StatementRunner::requireReady() const {
  if (preludeFailure_) [[unlikely]]
    std::rethrow_exception(preludeFailure_);
  link_.require();
  requireNoStream();
}

void StatementRunner::expand(std::string_view& sql, std::span<const Value>& values,
                             ExpandedStatement& storage) {
  if (!needExpansion(values, host_.dialect)) [[likely]]
    return;
  requireReady();
  storage = expandLists(sql, values, host_.dialect, link_.driver().backslashEscapes());
  sql = storage.sql;
  values = storage.values;
}

CachedStatement& StatementRunner::lookUp(std::string_view sql,
                                         std::optional<std::size_t> arguments) {
  requireReady();
  CachedStatement& statement = cache_.get(sql, link_.driver().backslashEscapes());
  SqlScan& scan = statement.scan;
  const std::size_t given = arguments.value_or(scan.parameters);
  if (given != scan.parameters || scan.effects.statements != 1 || scan.hasNul ||
      scan.mixesPlaceholders) [[unlikely]] {
    if (given == 0 && scan.runsWithoutArguments) {
      scan.text = sql;
    } else {
      refuseSureMisuse(scan, given, host_.capabilities.speaksDialect);
    }
    // The driver compares the number with the server's when it prepares the statement.
    if (std::exchange(scan.parameters, given) != given) statement.prepared.reset();
  }
  return statement;
}

StatementRunner::Execution StatementRunner::announce(CachedStatement& statement) {
  CallScope* const scope = link_.limits().scope;
  if (scope != nullptr && scope->progress.statements == 0) scope->firstStatement(statement.sql);
  if (!isCopy()) {
    for (const auto& filter : host_.filters) filter->beforeExecute(infoOf(statement));
  }
  const TimePoint started = link_.startClock();
  if (scope != nullptr) {
    ++scope->progress.statements;
    scope->progress.lastStatement = 0;
    scope->progress.awaitsFirstRows = false;
    scope->progress.lastStarted = started;
    scope->progress.hedged = false;
  }
  Execution execution{statement, started};
  if (const TraceParent parent = link_.traceParent(); parent.tracer != nullptr) [[unlikely]] {
    execution.trace = std::make_shared<Trace>(
        parent, SpanInfo{SpanKind::statement, host_.nodeName, infoOf(statement).redactedSql});
  }
  recorder_.start(statement, scope != nullptr ? scope->progress.statements - 1 : 0, started);
  return execution;
}

void StatementRunner::prepareToSend(Execution& execution) {
  const SqlEffects& effects = execution.statement.scan.effects;
  if (effects.liftsReadOnly && refusesWrites(host_, link_)) {
    const SqlError error{link_.limits().readOnly
                             ? "this connection was borrowed for reading, and stays read-only"
                             : "this connection leads to a replica, and stays read-only",
                         SqlErrorKind::readOnly, "25006"};
    std::rethrow_exception(link_.named(std::make_exception_ptr(error)));
  }
  if (effects.takesAdvisoryLock && host_.isReplica) {
    const SqlError error{
        "a lock on a replica excludes nobody: take it on the primary, with write or Access::write",
        SqlErrorKind::readOnly, "25006"};
    std::rethrow_exception(link_.named(std::make_exception_ptr(error)));
  }
  execution.inTransaction = transactions_.prepareFor(effects);
  if (needsWorkLevel(execution.statement)) [[unlikely]] {
    transactions_.keepLocalState();
    execution.inTransaction = true;
  }
  execution.traits = traitsOf(effects, execution.inTransaction);
  execution.followsChange = driverReportsChange();
  noteSessionEffects(execution.statement);
}

bool StatementRunner::needsWorkLevel(const CachedStatement& statement) const {
  const SqlEffects& effects = statement.scan.effects;
  const CallScope* const scope = link_.limits().scope;
  if (!(effects.setsLocally || effects.callsFunction) || effects.beginsOrEnds ||
      effects.runsProcedure || keeper_ == nullptr || scope == nullptr ||
      scope->kind != CallScope::Kind::readFunction) {
    return false;
  }
  return effects.setsLocally || !keeper_->runsNoUserCode(statement.scan.text, effects);
}

void StatementRunner::noteSessionEffects(const CachedStatement& statement) {
  const SqlEffects& effects = statement.scan.effects;
  used_ = true;
  if (keeper_ != nullptr) keeper_->willRun(statement.scan.text, effects);
  calledFunction_ |= effects.callsFunction || effects.runsProcedure;
  change_ = std::max(change_, effects.sessionChange);
  if (initTables_.mayBeChangedBy(statement.scan, link_.driver().backslashEscapes())) {
    change_ = SessionChange::certain;
  }
  if (effects.mayCommitImplicitly || effects.sessionChange != SessionChange::none) keys_.forget();
  outdatedStatements_ |= effects.outdatesStatements;
  askedReadOnly_ |= effects.asksReadOnly;
}

CallTraits StatementRunner::traitsOf(const SqlEffects& effects, bool inTransaction) const noexcept {
  if (link_.limits().readOnly) return {.cancellable = !effects.commits, .onlyReads = true};
  const bool endsQuietly = inTransaction && effects.mayCommitImplicitly;
  const bool mayCommit =
      inTransaction ? effects.commits || endsQuietly || (effects.beginsOrEnds && effects.mayWrite)
                    : effects.mayWrite;
  const bool several = effects.statements > 1 || effects.statementsInDoubt;
  return {.mayCommit = mayCommit,
          .inParts = mayCommit && (several || effects.runsProcedure || endsQuietly),
          .commitsEarly = endsQuietly,
          .cancellable = !effects.commits,
          .onlyReads = !effects.mayWrite};
}

void StatementRunner::makePrepared(CachedStatement& statement, Waiter& waiter) {
  DriverConnection& driver = link_.driver();
  driver.refuseWrites(refusesWrites(host_, link_), waiter);
  // Relaxed: these are only counted.
  (statement.prepared ? host_.cacheHits : host_.cacheMisses)
      .fetch_add(1, std::memory_order_relaxed);
  if (statement.prepared) return;
  const SqlScan& scan = statement.scan;
  statement.prepared = driver.prepare(scan.text, scan.parameters, statement.reusable, waiter);
}

void StatementRunner::fail(const Execution& execution) {
  const SqlEffects& effects = execution.statement.scan.effects;
  // On MySQL, DDL commits the transaction even if it then fails.
  const bool endedByDdl =
      effects.mayCommitImplicitly && !effects.runsProcedure && effects.statements == 1;
  if (execution.inTransaction && !effects.beginsOrEnds && !endedByDdl) transactions_.noteFailure();
  finish(execution, std::current_exception());
  try {
    throw;
  } catch (const SqlError& error) {
    noteIfWriteRefused(error);
    throw;
  }
}

void StatementRunner::noteIfWriteRefused(const SqlError& error) const noexcept {
  const bool expected = link_.limits().readOnly || host_.settings.readOnly ||
                        transactions_.readOnly() || askedReadOnly_;
  if (error.kind() == SqlErrorKind::readOnly && !expected) host_.observer()->writeRefused();
}

void StatementRunner::finish(const Execution& execution, const std::exception_ptr& error) {
  CachedStatement& statement = execution.statement;
  const Duration elapsed = Clock::now() - execution.started;
  host_.queryTime.add(elapsed);
  recorder_.end(elapsed, error != nullptr);
  if (CallScope* const scope = link_.limits().scope) scope->progress.awaitsFirstRows = false;
  if (execution.trace) execution.trace->end(error, execution.rows);
  if (execution.key != 0) reportToNode(execution, elapsed, error);
  const Duration slow = host_.settings.slowQueryThreshold;
  if (slow > Duration{} && elapsed >= slow && !isCopy()) {
    host_.raise(Severity::warning, EventKind::slowQuery,
                describeSlowStatement(infoOf(statement).redactedSql, elapsed));
  }
  if (!host_.filters.empty() && !isCopy()) report(statement, {elapsed, execution.rows, error});
  if (statement.scan.effects.outdatesStatements) {
    cache_.clear();
  } else {
    cache_.release(statement);
  }
}

bool StatementRunner::isCopy() const noexcept {
  return link_.limits().scope != nullptr && link_.limits().scope->kind == CallScope::Kind::copy;
}

void StatementRunner::noteReading(const Execution& last, std::size_t count) const noexcept {
  CallScope* const scope = link_.limits().scope;
  if (scope == nullptr) return;
  scope->progress.lastStatement = last.key;
  scope->progress.awaitsFirstRows =
      scope->progress.statements == count && last.statement.scan.effects.isPlainQuery;
}

void StatementRunner::reportToNode(const Execution& execution, Duration elapsed,
                                   const std::exception_ptr& error) {
  const bool compared = !link_.watchStatement(0);
  if (!error) {
    host_.observer()->readEnded({execution.key, elapsed, false, compared});
    return;
  }
  try {
    std::rethrow_exception(error);
  } catch (const SqlError& refusal) {
    if (refusal.kind() != SqlErrorKind::serverFault) return;
    const bool inRead = link_.limits().scope != nullptr && link_.limits().readOnly;
    host_.observer()->readEnded({execution.key, elapsed, true, inRead});
  } catch (...) {
    // Probes judge a lost link, and a timeout was reported while the statement waited.
    return;
  }
}

void StatementRunner::report(CachedStatement& statement, const Outcome& outcome) {
  for (const auto& filter : host_.filters) {
    try {
      filter->afterExecute(infoOf(statement), outcome);
    } catch (...) {
      host_.raise(Severity::error, EventKind::internalError,
                  "a filter threw: " + describe(std::current_exception()));
    }
  }
}

StatementInfo StatementRunner::infoOf(CachedStatement& statement) const {
  if (statement.redacted.empty()) {
    statement.redacted = redactSql(statement.sql, host_.dialect, statement.backslashEscapes);
  }
  return {host_.nodeName, statement.sql, statement.redacted};
}

}  // namespace hads::detail
