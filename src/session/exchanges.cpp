// The part of `StatementRunner` that sends several commands, in one round trip where it can.

#include <fmt/format.h>

#include <algorithm>

#include "runtime/latency_table.hpp"
#include "session/statement_runner.hpp"

namespace hads::detail {
namespace {

/// What a later statement means must not depend on it, since both are prepared before it runs.
bool fitsExchange(const SqlEffects& effects) noexcept {
  return effects.isDataStatement && effects.statements == 1 && !effects.statementsInDoubt &&
         effects.sessionChange == SessionChange::none && !effects.liftsReadOnly &&
         !effects.takesAdvisoryLock;
}

/// A list is timed as a whole, and a group by its first read.
StatementKey keyOf(const Exchange& exchange) noexcept {
  StatementKey key = statementKeyOf(exchange.steps.front().sql);
  if (exchange.separates) return key;
  for (const ExchangeStep& step : exchange.steps.subspan(1)) {
    key = LatencyTable::combine(key, statementKeyOf(step.sql)) | 1U;
  }
  return key;
}

template <class Kind>
bool isA(const std::exception_ptr& error) noexcept {
  try {
    if (error) std::rethrow_exception(error);
  } catch (const Kind&) {
    return true;
  } catch (...) {
    return false;
  }
  return false;
}

bool isLimit(const std::exception_ptr& error) noexcept {
  return isA<Timeout>(error) || isA<Cancelled>(error);
}

/// Those that were answered, and the one that failed, less any that will run again.
std::size_t stepsThatRan(const Exchange& whole, bool refusedOne,
                         const std::exception_ptr& verdict) noexcept {
  if (refusedOne || verdict) return 0;
  return whole.answered + (whole.separates ? 0 : 1);
}

[[noreturn]] void throwWithIndex(const SqlError& error, std::size_t failed, std::size_t count) {
  SqlError::Details details = error.details();
  details.statement = failed;
  throw SqlError{fmt::format("statement {} of {}: {}", failed + 1, count, error.what()),
                 error.kind(),
                 error.sqlState(),
                 error.vendorCode(),
                 error.node(),
                 std::move(details)};
}

/// Has a commit tell its position, unless that would cost a round trip.
void askPositionIfFree(Exchange& exchange, const SessionHost& host,
                       const DriverConnection& driver) {
  if (!host.reportsCommits || !exchange.commits || exchange.readOnly || exchange.asksPosition)
    return;
  exchange.asksPosition = true;
  exchange.asksPosition = driver.pipelines(exchange);
}

}  // namespace

void StatementRunner::setPrelude(const Prelude& prelude) {
  preludeFailure_ = nullptr;
  prelude_.reset();
  if (prelude.check == nullptr && !prelude.begin) return;
  prelude_ = prelude;
  const Exchange shape{.probes = prelude.check != nullptr, .begin = prelude.begin};
  if (!link_.driver().pipelines(shape)) sendPrelude();
}

void StatementRunner::sendPrelude() {
  if (preludeFailure_) std::rethrow_exception(preludeFailure_);
  if (!prelude_) return;
  const Prelude prelude = *prelude_;
  if (Exchange nothing; sendTogether(nothing)) return;
  prelude_.reset();
  try {
    if (prelude.check != nullptr) prelude.check->judge(std::nullopt, link_);
    link_.startClock();
    if (prelude.begin) transactions_.begin(*prelude.begin);
    if (const auto& step = prelude.statement) run(step->sql, step->values, *step->out);
  } catch (...) {
    preludeFailure_ = std::current_exception();
    throw;
  }
}

void StatementRunner::runList(const Statements& statements, Exchange& exchange) {
  const std::size_t count = statements.list.size();
  std::vector<ResultWriter> outs(count);
  std::vector<ExchangeStep> steps(count);
  for (std::size_t i = 0; i < count; ++i) {
    steps[i] = {statements.list[i].text(), statements.list[i].arguments(), &outs[i]};
  }
  exchange.steps = steps;
  const auto keepResults = [&] {
    for (std::size_t i = 0; i < count; ++i) {
      statements.results[i] = i < exchange.answered ? outs[i].takeFirst() : lostResult();
    }
  };

  requireReady();
  if (count > 1) keepLocalStateOf(steps);
  const bool inTransaction = transactions_.active() || (prelude_ && prelude_->begin);
  if (!inTransaction && host_.settings.autoCommit && (count > 1 || !link_.limits().readOnly)) {
    exchange.begin.emplace();
    exchange.commits = true;
  }
  try {
    send(exchange);
  } catch (const SqlError& error) {
    if (!statements.isList || preludeFailure_ || exchange.answered == count) throw;
    throwWithIndex(error, exchange.answered, count);
  } catch (const OutcomeUnknown&) {
    // The commit table may yet show that they were applied.
    keepResults();
    throw;
  }
  keepResults();
}

void StatementRunner::keepLocalStateOf(std::span<const ExchangeStep> steps) {
  if (prelude_ && prelude_->check != nullptr) sendPrelude();
  const bool escapes = link_.driver().backslashEscapes();
  const auto needs = [&](const ExchangeStep& step) {
    return needsWorkLevel(cache_.get(step.sql, escapes));
  };
  link_.startClock();
  if (transactions_.hasOnlyWorkLevel()) transactions_.prepareFor({});
  if (!transactions_.active() && std::ranges::any_of(steps, needs)) transactions_.keepLocalState();
}

bool StatementRunner::mayJoinGroup(std::string_view sql) {
  const bool readOnly = link_.limits().readOnly;
  if (!host_.settings.autoCommit || link_.lost() ||
      !link_.driver().pipelines({.separates = true, .readOnly = readOnly})) {
    return false;
  }
  const SqlScan& scan = cache_.get(sql, link_.driver().backslashEscapes()).scan;
  if (!fitsExchange(scan.effects)) return false;
  if (readOnly) return scan.effects.isPlainQuery;
  // A commit would keep what user code leaves in the session, or in a table of the init SQL's.
  return (keeper_ == nullptr || keeper_->runsNoUserCode(scan.text, scan.effects)) &&
         !initTables_.mayBeChangedBy(scan, link_.driver().backslashEscapes());
}

void StatementRunner::send(Exchange& exchange) {
  const bool several = exchange.steps.size() > 1 || (exchange.commits && !exchange.steps.empty());
  try {
    if (!(several && sendTogether(exchange)) && !exchange.separates) sendSingly(exchange);
  } catch (...) {
    if (exchange.begin) transactions_.abandon(std::nullopt);
    throw;
  }
}

void StatementRunner::sendSingly(Exchange& exchange) {
  if (exchange.begin) {
    sendPrelude();
    link_.startClock();
    transactions_.begin(*exchange.begin);
  }
  for (const ExchangeStep& step : exchange.steps) {
    run(step.sql, step.values, *step.out);
    ++exchange.answered;
  }
  if (!exchange.commits) return;
  sendPrelude();
  if (!exchange.begin && link_.limits().scope != nullptr) link_.limits().scope->commitStarts(false);
  commit(std::nullopt, exchange.asksPosition ? &exchange.position : nullptr);
  exchange.committed = true;
}

void StatementRunner::commit(std::optional<Transactions::Id> level, CommitPosition* position) {
  if (level && !transactions_.isOpen(*level)) {
    throw UsageError{"the transaction has ended along with the one around it"};
  }
  try {
    if (transactions_.active()) closeStream(Pace::patient);
  } catch (...) {
    transactions_.abandon(level);
    throw;
  }
  link_.startClock();
  try {
    const StatementRecorder::Commit shown{recorder_};
    transactions_.commit(level, position);
  } catch (const SqlError& error) {
    // MySQL refuses the COMMIT if it turned read-only during the transaction.
    if (error.kind() == SqlErrorKind::readOnly) host_.observer()->writeRefused();
    throw;
  }
}

bool StatementRunner::fitsTogether(const Exchange& whole,
                                   std::list<ExpandedStatement>& expansions) {
  const DriverConnection& driver = link_.driver();
  // Even a loop lets a list of reads be repeated elsewhere as a whole.
  const bool isReadList = whole.readOnly && whole.begin && whole.commits && driver.socket() >= 0;
  if (whole.steps.empty() || !(isReadList || driver.pipelines(whole))) return false;
  if (whole.probes && (!host_.settings.autoCommit || whole.begin)) return false;
  return std::ranges::all_of(whole.steps, [&](ExchangeStep& step) {
    if (needExpansion(step.values, host_.dialect)) {
      expand(step.sql, step.values, expansions.emplace_back());
    }
    const CachedStatement& statement = cache_.get(step.sql, driver.backslashEscapes());
    return fitsExchange(statement.scan.effects) &&
           statement.scan.parameters == step.values.size() &&
           !(whole.probes && needsWorkLevel(statement));
  });
}

/// How far an exchange that goes at once has got.
struct StatementRunner::Sending {
  Exchange& whole;
  Trace commit{};
  std::vector<Execution> executions{};
  std::exception_ptr error{};
  bool announced = false;
  bool prepared = false;
  bool answeredHere = true;
};

bool StatementRunner::sendTogether(Exchange& asked) {
  requireReady();
  const Prelude prelude = prelude_.value_or(Prelude{});
  std::vector<ExchangeStep> steps;
  steps.reserve(1 + asked.steps.size());
  if (prelude.statement) steps.push_back(*prelude.statement);
  const std::size_t own = steps.size();
  steps.insert(steps.end(), asked.steps.begin(), asked.steps.end());
  Exchange whole = asked;
  whole.probes = prelude.check != nullptr;
  if (prelude.begin) whole.begin = prelude.begin;
  whole.steps = steps;
  whole.readOnly = link_.limits().readOnly;

  const StatementCache::Hold hold{cache_};
  std::list<ExpandedStatement> expansions;
  if (!fitsTogether(whole, expansions)) return false;
  askPositionIfFree(whole, host_, link_.driver());
  if (whole.probes && !prelude.check->mayRisk(keyOf(whole))) return false;

  // A filter that makes a call of its own must not find the prelude waiting.
  const std::optional<Prelude> unsent = std::exchange(prelude_, std::nullopt);
  Trace begin{whole.begin ? link_.traceParent() : TraceParent{}, {SpanKind::begin, host_.nodeName}};
  Sending sending{whole};
  trySending(sending, asked.commits && !asked.begin);

  std::exception_ptr& error = sending.error;
  // If the driver refuses to prepare one, running them one by one shows which.
  const bool refusedOne = refusedToPrepare(sending);
  const bool checks = sending.prepared && sending.answeredHere && whole.probes;
  const std::exception_ptr verdict =
      checks ? checkedOutcome(*prelude.check, whole, error) : nullptr;
  if (verdict) error = verdict;
  begin.end(whole.begun ? nullptr : error);
  recorder_.countOnly(stepsThatRan(whole, refusedOne, verdict));
  finishAll(whole, sending.executions, error);
  sending.commit.end(error);

  asked.answered = whole.answered - std::min(own, whole.answered);
  asked.committed = whole.committed;
  asked.stopped = whole.stopped;
  asked.position = std::move(whole.position);
  if (!error && !checks) return true;
  // The server may refuse a probe that it would answer in another form.
  const bool goesSingly = refusedOne || (checks && !whole.server && !verdict);
  if (goesSingly || sentNothing(sending)) {
    if (prelude.begin) transactions_.abandon(std::nullopt);
    prelude_ = unsent;
  } else if (verdict || (prelude.begin && (!whole.begun || whole.answered < own))) {
    preludeFailure_ = error;
  }
  if (error && !goesSingly) std::rethrow_exception(error);
  return !goesSingly;
}

void StatementRunner::trySending(Sending& sending, bool commitsCall) {
  Exchange& whole = sending.whole;
  std::vector<Execution>& executions = sending.executions;
  try {
    executions.reserve(whole.steps.size());
    for (const ExchangeStep& step : whole.steps) {
      executions.push_back(announce(lookUp(step.sql, step.values.size())));
    }
    sending.announced = true;
    prepareAll(whole, executions);
    sending.prepared = true;
    if (whole.commits) sending.commit = {link_.traceParent(), {SpanKind::commit, host_.nodeName}};
    sending.answeredHere = sendPrepared(whole, executions, commitsCall);
  } catch (...) {
    // A thread that is cancelled unwinds with something that is no exception.
    sending.error = std::current_exception();
    if (!sending.error) throw;
  }
  // Only the position was left to come.
  if (whole.committed) {
    sending.error = nullptr;
    link_.forgetDoubt();
  }
  if (whole.committed || (whole.begin && !whole.begun)) {
    transactions_.forget();
  } else if (sending.error && sending.prepared && executions.front().inTransaction) {
    transactions_.noteFailure();
  }
}

bool StatementRunner::refusedToPrepare(const Sending& sending) const {
  return sending.announced && !sending.prepared && isA<SqlError>(sending.error) &&
         transactions_.state() != TransactionState::failed;
}

/// An argument that cannot be bound, say, stops an exchange before any of it is sent.
bool StatementRunner::sentNothing(const Sending& sending) const {
  return !sending.prepared || (!sending.whole.begun && !sending.whole.server && !link_.lost() &&
                               !isLimit(sending.error));
}

void StatementRunner::prepareAll(Exchange& whole, std::span<Execution> executions) {
  const bool inTransaction =
      whole.begin || transactions_.prepareFor(executions.front().statement.scan.effects);
  const bool followsChange = driverReportsChange();
  for (std::size_t i = 0; i < executions.size(); ++i) {
    Execution& execution = executions[i];
    execution.inTransaction = inTransaction;
    execution.followsChange = followsChange;
    if (transactions_.hasOnlyWorkLevel() && needsWorkLevel(execution.statement)) {
      transactions_.keepLocalState();
    }
    noteSessionEffects(execution.statement);
    link_.call({}, [&](Waiter& waiter) { makePrepared(execution.statement, waiter); });
    whole.steps[i].statement = execution.statement.prepared.get();
  }
}

/// False if the call has got the results elsewhere.
bool StatementRunner::sendPrepared(Exchange& whole, std::span<Execution> executions,
                                   bool commitsCall) {
  CallScope* const scope = link_.limits().scope;
  if (commitsCall && scope != nullptr) scope->commitStarts(true);
  if (whole.begin) whole.begin = transactions_.beginUnsent(*whole.begin);
  Execution& last = executions.back();
  if (whole.readOnly) last.key = keyOf(whole);
  const bool repeatable = (whole.begin ? whole.commits && !commitsCall : !last.inTransaction) &&
                          std::ranges::all_of(executions, [](const Execution& execution) {
                            return execution.statement.scan.effects.isPlainQuery;
                          });
  const bool answeredHere = watchRead(whole.steps, last, repeatable, [&] {
    try {
      link_.call({.mayCommit = (whole.commits || whole.separates) && !whole.readOnly,
                  .cancellable = whole.readOnly || !whole.separates,
                  .onlyReads = whole.readOnly},
                 [&](Waiter& waiter) {
                   link_.driver().send(whole, waiter);
                   if (whole.commits) link_.setCommitPosition(whole.position);
                 });
    } catch (const SqlError& refusal) {
      noteIfWriteRefused(refusal);
      throw;
    }
  });
  if (answeredHere) return true;
  last.key = 0;
  whole.answered = whole.steps.size();
  whole.committed = whole.commits;
  return false;
}

/// The error that takes the place of the statement's outcome, unless the server has passed the
/// check or refused the probe. A server that is behind may lack a table, so its errors go too.
std::exception_ptr StatementRunner::checkedOutcome(ServerCheck& check, Exchange& whole,
                                                   const std::exception_ptr& error) {
  if (error && !isA<SqlError>(error) && (!whole.server || link_.lost())) return error;
  try {
    if (whole.server) check.judge(whole.server, link_);
    return nullptr;
  } catch (...) {
    whole.answered = 0;
    return std::current_exception();
  }
}

void StatementRunner::finishAll(const Exchange& whole, std::span<Execution> executions,
                                const std::exception_ptr& error) {
  // The node is judged once, by the last statement that ran.
  if (error && whole.answered + 1 < executions.size()) {
    std::swap(executions[whole.answered].key, executions.back().key);
  }
  for (std::size_t i = 0; i < executions.size(); ++i) {
    const ResultWriter& out = *whole.steps[i].out;
    executions[i].rows = std::max(out.rows(), out.affected());
    finish(executions[i], i < whole.answered ? nullptr : error);
  }
  link_.watchStatement(0);
}

}  // namespace hads::detail
