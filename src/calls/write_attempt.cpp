// One run of a `write`: one transaction on the primary.

#include "calls/attempt.hpp"

namespace hads::detail {
namespace {

/// Whether a write never runs again after this error.
bool isFinal(const std::exception_ptr& error) {
  return error && (classify(error) == Failure::other || classify(error) == Failure::nodeError);
}

class WriteAttempt final : public Attempt {
 public:
  using Attempt::Attempt;

 private:
  enum class Stage { working, committing, committingWithStatements };

  void runWork() override {
    checkWrites(false);
    Exchange ending;
    try {
      ending = transactMakingTable();
    } catch (...) {
      markerInserted_ = !session().preludeFailure();
      rollBack();
      if (marker_ != nullptr && isFinal(std::current_exception())) {
        if (marker_->unsettled() != nullptr) useSettings(false);
        marker_->shutOutEarlierRun(connection);
      }
      throw;
    }
    // The statements may have waited for long, so the look before them does not cover the commit.
    if (stage_ == Stage::committingWithStatements && node_ && node_->replacedAsPrimary) {
      throw OutcomeUnknown{node_->name() + " stopped being the primary while it ran the write",
                           node_->name()};
    }
    call.mayHaveCommitted();
    if (marker_ != nullptr) marker_->committed();
    if (Workers::isCurrent() && groupKeyOf(call) != 0) {
      call.fitsGroup =
          guardOf(connection).statements().mayJoinGroup(statements_->list.front().text());
    }
    if (call.options.token != nullptr) {
      *call.options.token = tokenOfCommit(ending.position, guardOf(connection).link());
    }
    if (marker_ == nullptr || !node_) return;
    if (!node_->hasCommitTable) node_->hasCommitTable = true;
    pruneIfDue(call.context, node_);
  }

  /// A marker that goes ahead by itself makes the commit table if that is missing.
  Exchange transactMakingTable() {
    const bool markerMayWait = statements_ != nullptr || (node_ && node_->hasCommitTable);
    try {
      return transact(markerMayWait);
    } catch (...) {
      if (marker_ == nullptr || !markerMayWait || call.nestedWrite ||
          !lacksTable(session().preludeFailure()))
        throw;
    }
    stage_ = Stage::working;
    guardOf(connection).rollback(std::nullopt, Pace::patient);
    return transact(false);
  }

  Exchange transact(bool markerMayWait) {
    Exchange ending{.sendsResultsFirst = marker_ != nullptr,
                    .commits = true,
                    .asksPosition = call.options.token != nullptr};
    const bool runs = begin(markerMayWait);
    if (runs && statements_ != nullptr) {
      guardOf(connection).statements().runList(*statements_, ending);
      return ending;
    }
    if (runs) call.work.run(call.work.callable, connection);
    if (runs && call.context.runWorkTwice && !call.nestedWrite && !progress.committedEarly &&
        !progress.usedUpInput) {
      session().sendPrelude();
      guardOf(connection).rollback(std::nullopt, Pace::patient);
      if (begin(markerMayWait)) call.work.run(call.work.callable, connection);
    }
    guardOf(connection).statements().send(ending);
    return ending;
  }

  /// False if the work has been committed already, and only that commit's confirmation is left.
  bool begin(bool markerMayWait) {
    if (marker_ == nullptr || (markerMayWait && marker_->mayGoAlong())) {
      useSettings();
      Prelude prelude{.begin = TransactionOptions{call.options.isolation}};
      if (marker_ != nullptr) prelude.statement = marker_->newInsert(*lender);
      guardOf(connection).statements().setPrelude(prelude);
      return true;
    }
    // The lost transaction may still be open, and hold the marker's lock.
    if (marker_->inDoubt() != nullptr) deadline = call.machine().deadline();
    const bool settles = marker_->wasInDoubt();
    // A search path or a role of the call's must not lead to another commit table.
    useSettings(false);
    if (!marker_->begin(*this)) return false;
    useSettings();
    deadline = call.limit;
    if (settles && (call.nestedWrite || progress.usedUpInput)) {
      throw ConnectionLost{"its COMMIT was lost, and was not applied", lender->host().nodeName};
    }
    return true;
  }

  void commitStarts(bool withStatements) override {
    if (node_ && (node_->replacedAsPrimary || node_->replacedSince(borrowedAt_)) &&
        !progress.committedEarly) {
      throw ConnectionLost{node_->name() + " stopped being the primary before the commit",
                           node_->name()};
    }
    stage_ = withStatements ? Stage::committingWithStatements : Stage::committing;
    committingSince_ = Clock::now();
  }

  /// Frees the locks before the caller hears of the failure. If it cannot, the pool does.
  void rollBack() noexcept {
    const TimePoint now = Clock::now();
    const bool brokeInWork = progress.linkBroke;
    try {
      const Session::Guard guard{session()};
      guard.statements().setPrelude({});
      if (now >= call.limit || stop->stop_requested()) return;
      deadline = std::min(call.limit, now + kCleanUpTime);
      guard.rollback(std::nullopt, Pace::patient);
    } catch (...) {
      progress.linkBroke = brokeInWork;
    }
  }

  void explain(event::Failed& failure) override {
    const Failure kindOfError = classify(failure.error);
    const bool unknown =
        kindOfError == Failure::outcomeUnknown && !call.isNestedFailure(failure.error);
    const bool commitLost = unknown && stage_ != Stage::working;
    // Statements that went along with the COMMIT may be what crashed the server.
    failure.brokeLink = workBrokeLink() && (kindOfError == Failure::linkLost ||
                                            (commitLost && statements_ != nullptr));
    failure.statement = 0;
    if (unknown || progress.committedEarly) call.mayHaveCommitted();
    if (!commitLost || marker_ == nullptr || stop->stop_requested()) return;
    failure.attempt.canSettle = true;
    failure.mustSettleHere = call.context.multiPrimary && !marker_->inSyncGroup();
    marker_->commitLost(failure.error, markerInserted_);
  }

  Advice advise(TimePoint now) noexcept override {
    const Duration patience = call.context.suspectAfter;
    if (!node_ || now - std::min(progress.started, now) < patience) return Advice::keepWaiting;
    const bool commits = stage_ != Stage::working;
    LateWait wait{.subject = LateWait::Subject::write,
                  .waited = now - (commits ? committingSince_ : progress.started),
                  .lateAfter = patience};
    const Router& router = call.router();
    const std::string_view target = call.request().target;
    // A commit also hangs on a sound primary whose synchronous replica was promoted.
    if ((commits && wait.waited >= patience) || !node_->monitor().verdict().answering) {
      router.probes().probeOnce(router.needOf(target, Access::write));
    }
    if (node_->replacedAsPrimary) {
      const auto snapshot = router.table().snapshot();
      const auto scope = snapshot->scopeOf(target);
      wait.hasSuccessor =
          scope &&
          snapshot->route(snapshot->directory().clusterOf(*scope), Access::write).answering();
    }
    return decideLate(wait) == Late::leave ? Advice::move : Advice::keepWaiting;
  }

  /// Null if the work is a function.
  const Statements* const statements_ = statementsOf(call.work);
  CommitMarker* const marker_ = call.marker.get();
  const std::shared_ptr<Node> node_ = Node::of(*lender);
  const TimePoint borrowedAt_ = Clock::now();
  Stage stage_ = Stage::working;
  TimePoint committingSince_;
  /// False if the marker's insert was sent with the COMMIT, and was not answered.
  bool markerInserted_ = true;
};

}  // namespace

void attemptWrite(Call& call, Connection& connection, Pool& lender, event::Failed& failure) {
  WriteAttempt{call, connection, lender}.run(failure);
}

}  // namespace hads::detail
