#include "drivers/postgresql/statement.hpp"

#include <algorithm>
#include <utility>

#include "base/ascii.hpp"
#include "drivers/postgresql/errors.hpp"
#include "drivers/postgresql/sql_traits.hpp"

namespace hads::detail::pg {
namespace {

constexpr std::size_t kRowsPerFetch = 512;
constexpr std::size_t kBytesPerFetch = std::size_t{1} << 20;
constexpr std::size_t kRowsPerBatchPart = 256;
constexpr std::size_t kBytesPerBatchPart = std::size_t{256} * 1024;

/// Errs towards yes, which only costs time: a product looks the same. `count(*)` does not.
bool mentionsStar(std::string_view sql) noexcept {
  for (std::size_t at = sql.find('*', 1); at != std::string_view::npos;
       at = sql.find('*', at + 1)) {
    const bool inComment = sql[at - 1] == '/' || sql.substr(at + 1).starts_with('/');
    if (sql[at - 1] != '(' && !inComment) return true;
  }
  return false;
}

/// What a refusal says of the plan that was used. With any but `none`, nothing has run.
enum class PlanFault {
  none,
  missing,
  otherColumns,
  /// The parameters' types may date from an older schema, or the statement may just be wrong.
  doubtful,
};

PlanFault planFaultOf(const PGresult* refusal) noexcept {
  const std::string_view code = fieldOf(refusal, PG_DIAG_SQLSTATE);
  const std::string_view source = fieldOf(refusal, PG_DIAG_SOURCE_FUNCTION);
  const std::string_view context = fieldOf(refusal, PG_DIAG_CONTEXT);
  if (context.starts_with("unnamed portal parameter $")) return PlanFault::doubtful;
  // Any other context is a function's, which has begun to run.
  if (!context.empty()) return PlanFault::none;
  // The statement itself may be an EXECUTE of something that does not exist.
  const bool namesOurs = ascii::contains(fieldOf(refusal, PG_DIAG_MESSAGE_PRIMARY), kPlanPrefix);
  if (code == "26000" && namesOurs) return PlanFault::missing;
  if (code == "0A000" && source == "RevalidateCachedQuery") return PlanFault::otherColumns;
  const bool inAnalysis = !fieldOf(refusal, PG_DIAG_STATEMENT_POSITION).empty();
  return code.starts_with("42") && inAnalysis ? PlanFault::doubtful : PlanFault::none;
}

}  // namespace

void admit(Backend& backend, std::string_view sql) {
  if (sql.find('\0') != std::string_view::npos) throw UsageError{"the SQL has a NUL character"};
  backend.mayCommitLazily |= mentions(sql, "synchronous_commit");
}

Query::Query(Backend& backend, std::string sql, bool reusable)
    : backend_{backend},
      wire_{backend.wire},
      sql_{std::move(sql)},
      reusable_{reusable},
      hasStar_{reusable && mentionsStar(sql_)} {}

void Query::execute(std::span<const Value> parameters, ResultWriter& out, Waiter& waiter) {
  reader_.write(run(parameters, waiter).get(), out);
  wire_.noteReceived(reader_.largestRow());
}

Result Query::run(std::span<const Value> parameters, Waiter& waiter) {
  Result result = open(parameters, false, waiter);
  conclude(result.get(), waiter);
  return result;
}

void Query::conclude(PGresult* last, Waiter& waiter) {
  // A deferred constraint is checked after the statement has reported success.
  wire_.finishOrThrow(waiter);
  backend_.observe(last, sql_);
  // An EXECUTE answers like the statement that it names, which may be another one next time.
  if (plan_ != 0 && !binary_.has_value()) binary_ = suitsBinary(last) && !mentions(sql_, "execute");
}

Result Query::open(std::span<const Value> parameters, bool rowByRow, Waiter& waiter) {
  requireBindable(parameters);
  // Each recovery removes its own cause, a retired plan or a reused one, so this ends.
  for (;;) {
    Attempt attempt = planAttempt(parameters);
    backend_.bindings.assign(parameters);
    sendAttempt(attempt, waiter);
    if (passPreliminaries(attempt, waiter)) {
      if (rowByRow) wire_.queued(PQsetSingleRowMode(wire_.get()));
      if (Result first = wire_.next(waiter)) return first;
    }
    recover(attempt, wire_.finish(waiter).get(), waiter);
  }
}

Query::Attempt Query::planAttempt(std::span<const Value> parameters) {
  if (adapt(signature_, parameters) || !backend_.isFresh(plan_)) {
    backend_.retire(std::exchange(plan_, 0));
  }
  Attempt attempt{.prelude = backend_.takePrelude()};
  attempt.inTransaction = wire_.transactionState() != TransactionState::idle;
  attempt.reuses = plan_ != 0;
  attempt.checks = attempt.reuses && hasStar_ && reader_.hasSeenColumns() &&
                   usedIn_ != wire_.transactionNumber() &&
                   wire_.transactionState() == TransactionState::open;
  if (reusable_ && !attempt.reuses) {
    attempt.newPlan = backend_.newPlan();
    binary_.reset();
    planName_ = backend_.nameOf(attempt.newPlan);
  }
  return attempt;
}

void Query::sendAttempt(const Attempt& attempt, Waiter& waiter) {
  PGconn* const connection = wire_.get();
  const Bindings& bound = backend_.bindings;
  wire_.start(!attempt.prelude.empty() || attempt.checks || attempt.newPlan != 0);
  for (const std::string& command : attempt.prelude.lasting) wire_.queue(command);
  for (const std::string& command : attempt.prelude.local) wire_.queue(command);
  if (attempt.checks) {
    // A stale plan would ruin the transaction. The statement itself stays outside the savepoint,
    // where a write would use up a transaction ID.
    wire_.queue("SAVEPOINT hads_plan");
    wire_.queued(PQsendDescribePrepared(connection, planName_.c_str()));
    wire_.queue("RELEASE hads_plan");
  }
  wire_.noteQueued(bound.size() + (attempt.reuses ? 0 : sql_.size()));
  if (attempt.newPlan != 0) {
    wire_.queued(PQsendPrepare(connection, planName_.c_str(), sql_.c_str(), bound.count(),
                               signature_.data()));
  }
  if (reusable_) {
    queueBound(planName_.c_str(), binary_.value_or(false));
  } else {
    wire_.queued(PQsendQueryParams(connection, sql_.c_str(), bound.count(), signature_.data(),
                                   bound.values(), bound.lengths(), bound.formats(), 0));
  }
  backend_.bindings.trim();
  wire_.send(waiter);
}

void Query::queueBound(const char* name, bool binary) {
  const Bindings& bound = backend_.bindings;
  wire_.queued(PQsendQueryPrepared(wire_.get(), name, bound.count(), bound.values(),
                                   bound.lengths(), bound.formats(), binary ? 1 : 0));
}

bool Query::passPreliminaries(Attempt& attempt, Waiter& waiter) {
  if (!wire_.skip(attempt.prelude.lasting.size(), waiter)) return false;
  backend_.applied(attempt.prelude);
  if (!wire_.skip(attempt.prelude.local.size(), waiter)) return false;

  attempt.reached = Step::check;
  if (attempt.checks && !wire_.skip(3, waiter)) return false;

  attempt.reached = Step::prepare;
  if (attempt.newPlan != 0) {
    if (!wire_.skip(1, waiter)) return false;
    plan_ = attempt.newPlan;
  }
  attempt.reached = Step::execute;
  usedIn_ = wire_.transactionNumber();
  return true;
}

void Query::dropPlan() noexcept {
  backend_.retire(std::exchange(plan_, 0));
  signature_.clear();
}

void Query::recover(const Attempt& attempt, const PGresult* refusal, Waiter& waiter) {
  const PlanFault fault = planFaultOf(refusal);
  if (attempt.reached == Step::prelude) {
    if (attempt.inTransaction) throw toSqlError(refusal);
    if (wire_.transactionState() != TransactionState::idle) wire_.run("ROLLBACK", waiter);
    if (fault != PlanFault::missing) throw toSqlError(refusal);
    backend_.forgetPlans();
    return;
  }
  // A type that the server would not take must not be handed down to a later NULL.
  if (attempt.reached == Step::prepare) signature_.clear();
  if (!attempt.reuses || fault == PlanFault::none) wire_.throwRefusal(refusal);

  if (fault == PlanFault::missing) backend_.forgetPlans();
  if (fault == PlanFault::otherColumns) backend_.distrustPlans();
  dropPlan();
  if (attempt.reached == Step::check) {
    wire_.run("ROLLBACK TO hads_plan; RELEASE hads_plan", waiter);
  } else if (attempt.inTransaction) {
    if (fault == PlanFault::doubtful) throw toSqlError(refusal);
    throw SqlError{messageOf(refusal) + "; the transaction can be run again",
                   SqlErrorKind::serializationFailure,
                   std::string{fieldOf(refusal, PG_DIAG_SQLSTATE)}};
  }
}

/// It uses the unnamed statement: parsed once for all rows, that is never stale.
std::uint64_t Query::executeBatch(std::span<const Value> parameters, std::size_t rows,
                                  Waiter& waiter) {
  if (rows == 0) return 0;
  const std::size_t width = parameters.size() / rows;
  const auto rowAt = [&](std::size_t row) { return parameters.subspan(row * width, width); };
  for (std::size_t row = 0; row < rows; ++row) requireBindable(rowAt(row));

  std::uint64_t affected = 0;
  std::size_t unread = 0;
  const auto readAllBut = [&](std::size_t left) {
    // Replies pile up in libpq's buffer while it is sending.
    std::size_t replies = 0;
    for (; unread > left; --unread) {
      while (const Result result = wire_.next(waiter)) {
        affected += affectedBy(result.get());
        replies += sizeOfRows(result.get());
        backend_.observe(result.get(), sql_);
      }
    }
    wire_.noteReceived(replies);
  };

  Signature signature;
  std::size_t row = 0;
  std::size_t sentBefore = 0;
  wire_.start(true);
  while (row < rows && !wire_.refused()) {
    if (adapt(signature, rowAt(row)) || row == 0) {
      wire_.queued(
          PQsendPrepare(wire_.get(), "", sql_.c_str(), static_cast<int>(width), signature.data()));
      wire_.noteQueued(sql_.size());
      ++unread;
    }
    backend_.bindings.assign(rowAt(row));
    queueBound("", false);
    wire_.noteQueued(backend_.bindings.size());
    ++unread;
    if (++row % kRowsPerBatchPart != 0 && wire_.queuedBytes() < kBytesPerBatchPart) continue;
    // The server works on this part while the last is read and the next is made.
    wire_.sendPart(waiter);
    readAllBut(unread - sentBefore);
    sentBefore = unread;
    if (!waiter.keepGoing()) break;
  }
  backend_.bindings.trim();
  wire_.send(waiter);
  readAllBut(0);
  wire_.finishOrThrow(waiter);
  if (row < rows) throw SqlError{"the batch was stopped", SqlErrorKind::interrupted};
  return affected;
}

void Query::openStream(std::span<const Value> parameters, Waiter& waiter) {
  ahead_ = open(parameters, true, waiter);
}

bool Query::fetch(ResultWriter& out, Waiter& waiter) {
  Result result = ahead_ ? std::move(ahead_) : wire_.next(waiter);
  if (result) reader_.begin(result.get(), out);
  std::size_t bytes = 0;
  for (std::size_t rows = 1; result && PQresultStatus(result.get()) == PGRES_SINGLE_TUPLE; ++rows) {
    bytes += reader_.addRows(result.get(), out);
    wire_.noteReceived(reader_.largestRow());
    if (rows == kRowsPerFetch || bytes >= kBytesPerFetch || !wire_.ready()) return true;
    result = wire_.next(waiter);
    // The rows that came before a refusal are handed on first.
    if (!result) return true;
  }
  conclude(result.get(), waiter);
  out.addAffected(affectedBy(result.get()));
  return false;
}

void Query::closeStream(Waiter& waiter) {
  if (const Result unread = std::move(ahead_)) wire_.noteReceived(sizeOfRows(unread.get()));
  wire_.finishOrThrow(waiter);
}

}  // namespace hads::detail::pg
