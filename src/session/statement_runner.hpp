#pragma once

#include <cstdint>
#include <list>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "endpoint/session_keeping.hpp"
#include "hads/connection.hpp"
#include "hads/detail/work.hpp"
#include "hads/filter.hpp"
#include "session/call_scope.hpp"
#include "session/generated_keys.hpp"
#include "session/init_tables.hpp"
#include "session/link.hpp"
#include "session/lists.hpp"
#include "session/prelude.hpp"
#include "session/statement_cache.hpp"
#include "session/statement_recorder.hpp"
#include "session/transactions.hpp"

namespace hads::detail {

/// Runs the statements of one session, reports them, and remembers what they left behind.
class StatementRunner {
 public:
  using StreamId = std::uint64_t;

  StatementRunner(SessionHost& host, Link& link, Transactions& transactions,
                  SessionKeeping* keeper);

  void run(std::string_view sql, std::span<const Value> values, ResultWriter& out);

  // Several commands (exchanges.cpp)

  /// Replaces the prelude, and forgets its failure. It runs at once unless the driver pipelines.
  void setPrelude(const Prelude& prelude);
  /// Whether one is still to run, or has failed.
  bool hasPrelude() const noexcept { return prelude_ || preludeFailure_; }
  const std::exception_ptr& preludeFailure() const noexcept { return preludeFailure_; }
  void sendPrelude();
  /// Runs the prelude and the exchange: at once if the driver and the statements allow it, and else
  /// one by one. `begin` opens a transaction that is rolled back after an error. Without that,
  /// `commits` ends the call's own. Steps that are `separates` run at once or not at all.
  void send(Exchange& exchange);
  /// Sends the statements as the steps of `exchange`, in a transaction of their own if need be.
  void runList(const Statements& statements, Exchange& exchange);
  /// Whether the statement may share an exchange with the reads of other callers.
  bool mayJoinGroup(std::string_view sql);
  /// Closes an open stream, then ends a level or, without one, the whole transaction.
  void commit(std::optional<Transactions::Id> level, CommitPosition* position = nullptr);

  void runScript(std::string_view sql, ResultWriter& out);
  std::uint64_t runBatch(std::string_view sql, std::span<const Value> values, std::size_t rows);
  /// Has the driver check `sql` as far as it can without running it.
  void prepare(std::string_view sql);
  /// The INSERT with a clause that returns `column`. Nothing if the key that the driver reports is
  /// to be used instead. It may have to ask the server about the table.
  std::optional<std::string> withReturning(std::string_view sql, std::span<const Value> values,
                                           std::string_view column);

  std::uint64_t copyIn(const TableName& table, std::span<const std::string> columns,
                       const RowSource& source);
  /// Opens a stream.
  StreamId copyOut(const TableName& table, std::span<const std::string> columns, ResultWriter& out);
  void runNative(NativeLibrary library, const std::function<void(void*)>& use);

  /// Writes the first rows.
  StreamId openStream(std::string_view sql, std::span<const Value> values, ResultWriter& out);
  /// Writes more rows, perhaps none. False, and the stream has ended, after the last.
  bool fetch(StreamId stream, ResultWriter& out);
  bool isOpen(StreamId stream) const noexcept { return stream == streamId_; }
  /// Discards what is left of the stream, if there is one, and keeps its transaction usable.
  void closeStream(Pace pace);
  /// The same where a rollback follows, so that a cancel can do no harm.
  void cancelStream();
  /// Throws while a stream is open.
  void requireNoStream() const;

  bool hasUnreadRows() const noexcept { return streamed_.has_value(); }
  /// Whether a borrower has meant to change the session, going by the statements' texts.
  bool surelyChanged() const noexcept { return change_ == SessionChange::certain; }
  /// Whether the borrower has called a function or a procedure, which may have taken a lock.
  bool calledFunction() const noexcept { return calledFunction_; }
  /// Whether `resetOnReturn` asks for a reset before the next borrower.
  bool needsReset() const noexcept;
  void noteReset() noexcept;
  /// Notes that the driver cannot reset. True if the session can be kept all the same, because the
  /// only reason for the reset was a statement that hads does not know.
  bool doWithoutReset() noexcept;
  void endLoan() noexcept {
    prelude_.reset();
    preludeFailure_ = nullptr;
    streamId_ = 0;
    askedReadOnly_ = calledFunction_ = false;
    recorder_.endLoan();
  }
  StatementRecorder& recorder() noexcept { return recorder_; }
  /// Destroys the driver's statements, which must go before its connection does.
  void dropStatements() noexcept;

 private:
  /// One run of one statement.
  struct Execution {
    CachedStatement& statement;
    TimePoint started{};
    CallTraits traits{};
    bool inTransaction = false;
    /// The driver reported a changed session before this statement.
    bool followsChange = false;
    std::uint64_t rows = 0;
    /// For a stream: cancelling it would undo nothing that the borrower relies on.
    bool cancelIsSafe = false;
    /// For a stream: it runs behind a savepoint of its own.
    bool hasSavepoint = false;
    /// Set if its node is to be judged by it.
    StatementKey key = 0;
    /// Null without a tracer.
    std::shared_ptr<Trace> trace{};
  };

  /// If the values hold a list, points both at the statement without it, which `storage` keeps.
  void expand(std::string_view& sql, std::span<const Value>& values, ExpandedStatement& storage);
  CachedStatement& lookUp(std::string_view sql, std::optional<std::size_t> arguments);
  void requireReady() const;
  /// Runs `step`, which sends those reads. False if the call has got their results elsewhere.
  template <class Step>
  bool watchRead(std::span<const ExchangeStep> steps, const Execution& last, bool repeatable,
                 Step step);

  struct Sending;
  /// False if the exchange and the prelude cannot go at once, and nothing has run.
  bool sendTogether(Exchange& asked);
  void trySending(Sending& sending, bool commitsCall);
  bool refusedToPrepare(const Sending& sending) const;
  bool sentNothing(const Sending& sending) const;
  void sendSingly(Exchange& exchange);
  bool fitsTogether(const Exchange& whole, std::list<ExpandedStatement>& expansions);
  void prepareAll(Exchange& whole, std::span<Execution> executions);
  bool sendPrepared(Exchange& whole, std::span<Execution> executions, bool commitsCall);
  std::exception_ptr checkedOutcome(ServerCheck& check, Exchange& whole,
                                    const std::exception_ptr& error);
  void finishAll(const Exchange& whole, std::span<Execution> executions,
                 const std::exception_ptr& error);
  void keepLocalStateOf(std::span<const ExchangeStep> steps);

  void reportHiddenWrite(const Execution& execution) noexcept;
  void noteIfWriteRefused(const SqlError& error) const noexcept;
  /// Tells the call of `count` statements that are about to be sent, of which that is the last.
  void noteReading(const Execution& last, std::size_t count) const noexcept;
  void reportToNode(const Execution& execution, Duration elapsed, const std::exception_ptr& error);
  bool isCopy() const noexcept;
  Execution announce(CachedStatement& statement);
  void prepareToSend(Execution& execution);
  bool needsWorkLevel(const CachedStatement& statement) const;
  void noteSessionEffects(const CachedStatement& statement);
  bool driverReportsChange() const noexcept;
  void makePrepared(CachedStatement& statement, Waiter& waiter);
  CallTraits traitsOf(const SqlEffects& effects, bool inTransaction) const noexcept;
  template <class Step>
  void execute(Execution& execution, const ResultWriter& out, Step step);

  StreamId openStream(CachedStatement& statement, std::span<const Value> values, ResultWriter& out);
  /// Finds out whether a stream can be cancelled, and sets the savepoint that this may need.
  void allowCancel(Execution& execution);
  void leaveSavepoint(const Execution& execution);
  /// With `opening`, the parameters, it starts the query first.
  void fetchMore(Execution execution, ResultWriter& out, const std::span<const Value>* opening);
  template <class Discard>
  void endStream(Discard discard);
  /// Stops the query on the server.
  void cancelRows(const Execution& execution, Pace pace);
  /// Lets the statement finish, and skips its rows.
  void drainRows(const Execution& execution, Pace pace);
  /// Does either, quickly, where the statement's work is no longer wanted.
  void abandonRows(const Execution& execution);
  /// The same while another error is on its way.
  void dropRows(const Execution& execution) noexcept;

  /// Reports the exception that is being handled as the statement's outcome, and throws it again.
  [[noreturn]] void fail(const Execution& execution);
  void finish(const Execution& execution, const std::exception_ptr& error = {});
  void report(CachedStatement& statement, const Outcome& outcome);
  StatementInfo infoOf(CachedStatement& statement) const;

  SessionHost& host_;
  Link& link_;
  Transactions& transactions_;
  /// Null unless the driver has one.
  SessionKeeping* keeper_;
  std::optional<Prelude> prelude_;
  std::exception_ptr preludeFailure_;
  StatementCache cache_;
  GeneratedKeys keys_;
  InitTables initTables_;
  StatementRecorder recorder_{host_, link_};

  /// The query that the driver has more rows of.
  std::optional<Execution> streamed_;
  /// Set until the borrower has passed the last row, so that the rules do not depend on how many
  /// rows a driver fetches at once.
  StreamId streamId_ = 0;
  StreamId lastStreamId_ = 0;

  /// Whether a borrower has run a statement since the session was opened or reset.
  bool used_ = false;
  /// The strongest sign of a change in the statements' texts since it was opened or reset.
  SessionChange change_ = SessionChange::none;
  bool driverCannotReset_ = false;
  bool outdatedStatements_ = false;
  bool askedReadOnly_ = false;
  bool calledFunction_ = false;
};

template <class Step>
bool StatementRunner::watchRead(std::span<const ExchangeStep> steps, const Execution& last,
                                bool repeatable, Step step) {
  CallScope* const scope = link_.limits().scope;
  noteReading(last, steps.size());
  // On a changed session, a later statement can still show that another node is quicker. Only the
  // work's first statements would take that node's answer.
  repeatable = repeatable && scope != nullptr && last.key != 0 && change_ == SessionChange::none &&
               (!last.followsChange || scope->progress.statements > steps.size());
  const RepeatableRead read{steps, last.key, last.started, link_.limits().timeout};
  if (!repeatable || !scope->readStarts(read)) {
    link_.watchStatement(isCopy() ? 0 : last.key);
    step();
    return true;
  }
  try {
    step();
  } catch (...) {
    if (!scope->readEnded(false)) throw;
    return false;
  }
  scope->readEnded(true);
  return true;
}

}  // namespace hads::detail
