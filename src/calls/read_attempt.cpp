// One run of a `read`: work that may run any number of times, on any node that is fresh enough.

#include "base/text.hpp"
#include "calls/attempt.hpp"
#include "calls/hedger.hpp"

namespace hads::detail {
namespace {

class ReadAttempt final : public Attempt {
 public:
  using Attempt::Attempt;

 private:
  void runWork() override {
    const Options& options = call.options;
    const bool inTransaction = options.isolation != Isolation::serverDefault;
    if (!inTransaction && statementsOf(call.work) == nullptr) kind = Kind::readFunction;
    if (Workers::isCurrent() && groupKeyOf(call) != 0) {
      call.fitsGroup = guardOf(connection)
                           .statements()
                           .mayJoinGroup(statementsOf(call.work)->list.front().text());
    }
    checkWrites(!inTransaction && !call.machine().metLag());
    useSettings();
    if (inTransaction) guardOf(connection).begin({options.isolation, true});

    call.work.run(call.work.callable, connection);
    if (call.context.runWorkTwice && !call.nestedWrite && !progress.usedUpInput) {
      call.work.run(call.work.callable, connection);
    }
    if (leftOverflow_) failAsMisplaced();
    if (!ConnectionAccess::isUsed(connection) && options.token == nullptr) return;
    session().sendPrelude();
    if (inTransaction) guardOf(connection).statements().commit(std::nullopt);
    session().endWorkLevel();

    blameEarlierNodes();
    if (options.token == nullptr) return;
    if (auto seen = tokenOfReads(call.router(), call.target, connection, *lender))
      *options.token = std::move(*seen);
  }

  void firstStatement(std::string_view sql) override {
    leftOverflow_ = leftOverflow_ || !call.noteFirstStatement(sql);
    if (leftOverflow_) failAsMisplaced();
  }

  [[noreturn]] void failAsMisplaced() const {
    const std::string& name = lender->host().nodeName;
    throw ConnectionLost{"node " + name + " keeps this connection for quicker work", name};
  }

  /// The work has done well here, after it was slow or refused elsewhere.
  void blameEarlierNodes() const {
    const CallMachine::Doubt& doubt = call.machine().doubt();
    if (!doubt.node && call.slowNodes.empty()) [[likely]]
      return;
    const auto peer = Node::of(*lender);
    if (!peer) return;
    OutlierDetector& outliers = *call.context.outliers;
    if (const auto doubted = doubt.node ? call.nodeAt(*doubt.node) : nullptr;
        doubted && doubted != peer) {
      outliers.failedAlone(*doubted, *peer, doubt.statement, describe(doubt.error));
    }
    const TimePoint now = Clock::now();
    const Duration took = now - std::min(progress.started, now);
    for (const auto& [node, waited] : call.slowNodes) {
      if (node == peer) continue;
      if (outliers.isFarSlower(waited, took)) call.context.refundHedge();
      outliers.wasSlower(*node, *peer, progress.lastStatement, waited, took);
    }
  }

  void explain(event::Failed& failure) override {
    const Failure kindOfError = classify(failure.error);
    const auto node = Node::of(*lender);
    failure.brokeLink = kindOfError == Failure::linkLost && workBrokeLink();
    failure.knownStatement =
        node && failure.statement != 0 && call.context.outliers->knows(*node, failure.statement);
    failure.leftOverflow = leftOverflow_;
    hedger_.explain(failure);

    failure.primaryMayAnswer = node && primaryMayAnswer(failure.error);
    if (!failure.primaryMayAnswer && kindOfError != Failure::nodeError) return;
    const Router& router = call.router();
    failure.onPrimary = router.table().snapshot()->isWriter(*lender);
    failure.onReplica = lender->host().isReplica;
    failure.primaryAnswers = router.answers(call.target, Access::write);
    const bool serializable = call.options.isolation == Isolation::serializable;
    const auto isOther = [&](const Pool& pool, const NodeRanks& ranks) {
      return &pool != lender && !(serializable && ranks.refusesSerializable);
    };
    failure.attempt.hasOtherNode = call.options.access != Access::write &&
                                   router.hasReader(call.target, isOther, Rank::outlier);
  }

  Advice advise(TimePoint now) noexcept override {
    const auto node = Node::of(*lender);
    if (!node) return Advice::keepWaiting;
    LateWait wait{.mayRunAgain = !call.nestedWrite};
    noteSilence(wait, *node, now);
    return hedger_.advise(wait, node, now);
  }

  bool readStarts(const RepeatableRead& read) noexcept override { return hedger_.readStarts(read); }
  bool readEnded(bool succeeded) noexcept override { return hedger_.readEnded(succeeded); }

  Hedger hedger_{*this};
  bool leftOverflow_ = false;
};

}  // namespace

void attemptRead(Call& call, Connection& connection, Pool& lender, event::Failed& failure) {
  ReadAttempt{call, connection, lender}.run(failure);
}

}  // namespace hads::detail
