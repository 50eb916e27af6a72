#include "calls/commit_marker.hpp"

#include <fmt/format.h>

#include "calls/attempt.hpp"
#include "calls/write_token.hpp"

namespace hads::detail {
namespace {

void prune(const CallContext& context, const Node& node) {
  constexpr Duration kLimitOfEachPart = std::chrono::seconds{30};
  const std::stop_token stop = context.runtime->stopping();
  Pool& pool = *node.pool();
  try {
    // A connection for each part, so that a long backlog keeps none from the application.
    for (bool more = true; more;) {
      std::uint32_t hint = 0;
      const BorrowTerms terms{.where = std::source_location::current(),
                              .deadline = after(Clock::now(), pool.host().settings.maxWait),
                              .stop = &stop};
      Connection connection = PoolBorrow{pool, terms, hint}.await();
      connection.setStopToken(stop);
      connection.setTimeout(kLimitOfEachPart);
      more = context.commitTable->prunePart(connection, pool.host().dialect);
    }
  } catch (const Error& error) {
    if (stop.stop_requested() || !node.monitor().verdict().answering) return;
    context.runtime->raise(Severity::warning, EventKind::commitSettled, node.name(),
                           fmt::format("cannot prune the commit table: {}", error.what()));
  }
}

bool isInSyncGroup(const Call& call, const Pool& lender) {
  const auto snapshot = call.router().table().snapshot();
  const NodeRanks* const ranks = snapshot->ranksOf(lender);
  return ranks != nullptr && ranks->inSyncGroup;
}

void rollBack(Connection& connection) { guardOf(connection).rollback(std::nullopt, Pace::patient); }

}  // namespace

CommitMarker::CommitMarker(Call& call) noexcept : call_{call}, table_{*call.context.commitTable} {}

bool CommitMarker::begin(Attempt& attempt) {
  Connection& connection = attempt.connection;
  inSyncGroup_ = isInSyncGroup(call_, *attempt.lender);
  // A member that has just left the list of nodes no longer shows its group.
  wasInSyncGroup_ = wasInSyncGroup_ || inSyncGroup_;
  if (inDoubt_ && wasInSyncGroup_) fence(connection);
  // Once in doubt it is kept, in case the server that lacked it was not the true primary.
  if (!wasInDoubt_) marker_ = CommitTable::newMarker(call_.options.idempotencyKey);
  auto insertion = beginAndInsert(connection);
  if (insertion == CommitTable::Insertion::noTable) insertion = createTable(attempt);
  if (insertion == CommitTable::Insertion::duplicate) {
    confirm(connection);
    return false;
  }
  if (inDoubt_) settleAsNotApplied();
  if (!call_.options.idempotencyKey.empty()) claimKey(attempt);
  return true;
}

bool CommitMarker::mayGoAlong() const noexcept {
  return !wasInDoubt_ && call_.options.idempotencyKey.empty();
}

void CommitMarker::claimKey(Attempt& attempt) {
  attempt.deadline = call_.limit;
  if (table_.claimKey(attempt.connection, marker_)) return;
  // The caller will go on as if it had made that write.
  guardOf(attempt.connection).link().reportPossibleCommit();
  if (call_.options.token != nullptr) *call_.options.token = tokenFor("");
  throw AlreadyApplied{"a write with this idempotencyKey has been applied already",
                       attempt.lender->host().nodeName};
}

ExchangeStep CommitMarker::newInsert(const Pool& lender) {
  inSyncGroup_ = isInSyncGroup(call_, lender);
  wasInSyncGroup_ = wasInSyncGroup_ || inSyncGroup_;
  marker_ = CommitTable::newMarker(call_.options.idempotencyKey);
  return insertStep();
}

ExchangeStep CommitMarker::insertStep() {
  id_ = Value::text(marker_.id);
  return {.sql = table_.insertSql(), .values = {&id_, 1}, .out = &ignored_, .hasFixedTypes = true};
}

/// The insert waits, as any would, while an earlier transaction holds the same marker. Unless it is
/// `inserted`, the transaction must be rolled back.
CommitTable::Insertion CommitMarker::beginAndInsert(Connection& connection) {
  const Session::Guard session = guardOf(connection);
  try {
    session.statements().setPrelude(
        {.begin = TransactionOptions{call_.options.isolation}, .statement = insertStep()});
    session.statements().sendPrelude();
    return CommitTable::Insertion::inserted;
  } catch (const SqlError& error) {
    session.statements().setPrelude({});
    if (error.kind() == SqlErrorKind::uniqueViolation) return CommitTable::Insertion::duplicate;
    if (error.kind() == SqlErrorKind::undefinedTable) return CommitTable::Insertion::noTable;
    throw;
  }
}

/// A group compares its members' transactions only as they commit, so an insert that succeeds
/// proves nothing. The marker is committed by itself first: only one of it and the lost COMMIT can
/// win.
void CommitMarker::fence(Connection& connection) {
  beginTransaction(connection);
  if (!table_.fence(connection, marker_)) {
    rollBack(connection);
    return;
  }
  try {
    guardOf(connection).statements().commit(std::nullopt);
  } catch (const OutcomeUnknown& error) {
    // None of the caller's work was sent.
    throw ConnectionLost{error.what(), error.node()};
  }
  settleAsNotApplied();
  wasInDoubt_ = false;
}

void CommitMarker::settleAsNotApplied() {
  if (!table_.surelyNotPruned(marker_)) throw Error{"its marker may have been pruned"};
  const bool runsAgain = !call_.nestedWrite && !call_.usedUpInput;
  settle(runsAgain ? "it was not applied, so it runs again" : "it was not applied");
}

void CommitMarker::beginTransaction(Connection& connection) const {
  guardOf(connection).begin({.isolation = call_.options.isolation});
}

void CommitMarker::confirm(Connection& connection) {
  if (wasInDoubt_ && !inDoubt_) {
    throw OutcomeUnknown{
        "an earlier run of the write was applied after all, and its result is gone",
        std::string{connection.nodeName()}};
  }
  rollBack(connection);
  beginTransaction(connection);
  if (inDoubt_ && table_.confirm(connection, marker_)) return;
  throw ConfigError{
      "the commit table refused a marker that it does not hold; check that it has the documented "
      "columns"};
}

CommitTable::Insertion CommitMarker::createTable(Attempt& attempt) {
  Connection& connection = attempt.connection;
  std::string problem = "it is still missing";
  rollBack(connection);
  try {
    table_.create(connection, attempt.lender->host().dialect);
  } catch (const SqlError& error) {
    // Another client may have made it at the same moment.
    problem = error.what();
    connection.rollback();
  } catch (const OutcomeUnknown& error) {
    // None of the caller's work was sent.
    attempt.progress.committedEarly = false;
    throw ConnectionLost{error.what(), error.node()};
  }
  attempt.progress.committedEarly = false;
  const auto insertion = beginAndInsert(connection);
  if (insertion != CommitTable::Insertion::noTable) return insertion;
  throw ConfigError{"cannot create the commit table: " + problem};
}

void CommitMarker::commitLost(const std::exception_ptr& error, bool wasInserted) {
  try {
    std::rethrow_exception(error);
  } catch (const OutcomeUnknown& lost) {
    inDoubt_ = lost;
    wasInDoubt_ = true;
    if (!wasInserted) mayStillArrive_ = lost;
  }
}

void CommitMarker::shutOutEarlierRun(Connection& connection) noexcept {
  if (!mayStillArrive_ || inDoubt_) return;
  try {
    beginTransaction(connection);
    if (!table_.fence(connection, marker_)) return;
    guardOf(connection).statements().commit(std::nullopt);
    mayStillArrive_.reset();
  } catch (...) {
    // The caller then hears that the outcome is unknown.
    return;
  }
}

void CommitMarker::settle(std::string_view outcome) {
  if (!inDoubt_) return;
  call_.context.runtime->raise(Severity::warning, EventKind::commitSettled, inDoubt_->node(),
                               fmt::format("a COMMIT got no answer; {}", outcome));
  inDoubt_.reset();
}

bool lacksTable(const std::exception_ptr& error) noexcept {
  try {
    if (error) std::rethrow_exception(error);
  } catch (const SqlError& refusal) {
    return refusal.kind() == SqlErrorKind::undefinedTable;
  } catch (...) {
    return false;
  }
  return false;
}

void pruneIfDue(CallContext& context, const std::shared_ptr<Node>& node) {
  if (!context.commitTable->startPruning(node->id())) return;
  context.runtime->post([shared = context.shared_from_this(), node] {
    prune(*shared, *node);
    shared->commitTable->pruningEnded(node->id());
  });
}

}  // namespace hads::detail
