#pragma once

#include <exception>
#include <memory>
#include <optional>
#include <source_location>
#include <stop_token>
#include <vector>

#include "calls/call_context.hpp"
#include "calls/commit_marker.hpp"
#include "calls/freshness_check.hpp"
#include "calls/machine.hpp"
#include "calls/token_check.hpp"
#include "calls/work.hpp"
#include "routing/routed_borrow.hpp"

namespace hads::detail {

class Attempt;

/// A stop token that fires when either of two does.
struct EitherStop {
  struct Forward {
    std::stop_source* source;
    void operator()() const noexcept { source->request_stop(); }
  };

  EitherStop(const std::stop_token& one, const std::stop_token& other)
      : first{one, Forward{&source}}, second{other, Forward{&source}} {}

  std::stop_source source;
  std::stop_token token = source.get_token();
  std::stop_callback<Forward> first;
  std::stop_callback<Forward> second;
};

/// One `read`, `write` or slow borrow. It gathers the facts for its `CallMachine`, and carries out
/// the steps that need no waiting. So a shell sees only `borrow`, `run`, `pause` and `finish`, and
/// answers each with one of the functions below. For one thread at a time.
class Call {
 public:
  using Kind = CallMachine::Kind;

  /// Makes a call the innermost on this thread, for as long as it lives.
  class OnThread {
   public:
    explicit OnThread(Call& call) noexcept;
    OnThread(const OnThread&) = delete;
    OnThread& operator=(const OnThread&) = delete;
    ~OnThread();

   private:
    Call& call_;
  };

  /// `given` must outlive it. A call that `blocks` takes on this thread's target, and the limits of
  /// the call whose work it is in.
  Call(CallContext& shared, Kind what, Work toRun, const Options& given, std::source_location line,
       bool blocks);
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;
  ~Call() = default;

  /// This thread starts a `write` that goes on elsewhere, or commits on a borrowed connection, so
  /// the work that it is in must not run again.
  static void noteNestedWrite() noexcept;
  /// Starts the span of the whole call, on the application's thread.
  void startTrace() noexcept;

  // For the shells

  bool isNested() const noexcept { return outer_ != nullptr; }
  const Step& step() const noexcept { return step_; }
  /// For `borrow`. It lasts until the next step.
  RouteRequest request() const noexcept;
  BorrowTerms borrowTerms() const noexcept;
  /// As `CallMachine::latestStart`.
  TimePoint latestStart() const {
    return machine_.latestStart(limit != kNever ? usualTime(workKey) : std::nullopt);
  }
  /// It has found no idle connection, and is about to queue. That may end it.
  void beginsToWait();
  /// With a connection, it takes no lock of a pool's or the routes'.
  void waited(bool gotConnection, bool contended);
  void run(Slot& slot);
  void paused();
  void failed(std::exception_ptr error) { failed({.error = std::move(error)}); }
  /// For `finish`: ends the span, and gives the caller's error. Null on success.
  std::exception_ptr finish() noexcept;

  // For its attempts, and for a group of reads

  const CallMachine& machine() const noexcept { return machine_; }
  const Router& router() const noexcept { return *context.router; }
  NodeIndex indexOf(Pool& pool);
  /// Null if the pool had left its data source when the call met it.
  const std::shared_ptr<Node>& nodeAt(NodeIndex index) const noexcept { return met_[index].node; }
  /// The pools on which it has failed, or which are behind.
  bool avoids(const Pool& pool) const noexcept;
  bool hasFailedOn(const Pool& pool) const noexcept;
  /// As `event::Probed::crashed`.
  std::uint32_t crashedSuspects() const;
  /// Turns a claimed slot into a connection. Nothing if it failed its validation.
  std::optional<Connection> lend(Slot& slot);
  /// The work has shown its first statement, which tells it from other work of the same function.
  /// False if it is in the overflow, and turns out to have no claim to that.
  bool noteFirstStatement(std::string_view sql);
  /// The work goes on on another connection than the one that it was lent.
  void leftItsSlot() noexcept { slot_ = nullptr; }
  void succeeded() { step_ = CallMachine::next(event::Succeeded{}); }
  void returned(bool wasSent) { advance(machine_.next(event::Returned{wasSent}, Clock::now())); }
  /// Adds what the call knows to what its attempt does.
  void failed(event::Failed failure);
  // Freshness (call_freshness.cpp)
  /// Whether it may run on a connection of that pool. If not, it must fail as `behind`.
  bool accepts(Proof proof, const Pool& lender, const FreshnessCheck& check);
  /// It runs on a connection that has its writes. Counts why, if that is the primary's.
  void noteFresh(const Pool& lender);

  /// Records how long the work takes, for shedding and for the overflow.
  void noteWorkTime(Duration took) noexcept;
  bool notesWorkTime() const noexcept { return limit != kNever || wasCrowded_; }
  /// This call may have committed, so the work around it must not run again.
  void mayHaveCommitted() noexcept;
  bool isNestedFailure(const std::exception_ptr& error) const noexcept {
    return error == nestedFailure_;
  }

  CallContext& context;
  const Kind kind;
  const Work work;
  const Options& options;
  /// Its own copy, because the work may begin or end a `TargetScope`.
  const OwnedText target;
  const std::source_location where;
  const Needs needs;
  /// Tells its kind of work from others. Zero for a borrow.
  const std::uint64_t workKey = kind == Kind::borrow ? 0 : workKeyOf(work, where) | 1U;
  const TimePoint since = Clock::now();
  /// As `CallMachine::Terms::limit`.
  const TimePoint limit;
  const std::stop_token* stop = &options.stop;
  Trace trace;

  // What one attempt leaves for the next.

  /// Null between attempts.
  Attempt* attempt = nullptr;
  /// A `write` inside the work may have committed, so the work must not run again.
  bool nestedWrite = false;
  /// As in `Progress`.
  bool committedEarly = false;
  bool usedUpInput = false;
  /// The work is one statement, which its connection could have sent in a group.
  bool fitsGroup = false;
  /// Its node may lack its writes, and it has been counted for that.
  bool isUnproven = false;
  /// When it last ended a wait for a replica, which is no part of what its work costs.
  TimePoint checkedAt{};
  /// How often a hedge has made the work run again.
  int reruns = 0;
  /// The nodes that it has left without a hedge, and how long it had waited on each.
  std::vector<std::pair<std::shared_ptr<Node>, Duration>> slowNodes;
  /// Of a write, if there is a commit table.
  std::unique_ptr<CommitMarker> marker;
  /// The result of a borrow.
  std::unique_ptr<Connection> borrowed;

 private:
  struct Met {
    std::shared_ptr<Pool> pool;
    std::shared_ptr<Node> node;
  };

  /// What it has found while it looks for a node that has its writes.
  struct Search {
    TimePoint since = Clock::now();
    Proof lastProof = Proof::behind;
    /// Of the replica that is furthest ahead in this round, and whether that is the last one.
    std::string furthest{};
    bool isFurthest = true;
  };

  Needs needsOfCall() const;
  /// Throws `UsageError`.
  void checkOptions() const;
  bool mayDoWithoutWrites() const;
  event::Behind describeLag(NodeIndex node) const;

  CallMachine::Terms machineTerms(bool blocks) const noexcept;
  // Overflow and shedding (call_crowds.cpp)
  /// Sets `overflow_`. True if it is deadlocked.
  bool lookAtCrowds(Duration waited);
  bool holdsAllOf(const Pool& pool, const Crowd& crowd) const noexcept;
  void tellEnclosingCalls(bool waits) const noexcept;
  std::optional<Duration> usualTime(std::uint64_t key) const;
  Newcomer asNewcomer(Duration waited) const;
  bool primaryAnswers() const { return router().answers(target, Access::write); }
  void advance(Step step);
  std::exception_ptr expiryError(Step::Cause cause) const;
  std::exception_ptr finalError() const;
  // The `probe` step (call_probing.cpp)
  Step startProbes(TimePoint until);
  /// A pause until the next look, or what the machine makes of the answers.
  Step lookAtProbes();
  std::vector<Node*> nodesToProbe() const;

  [[gnu::tls_model("initial-exec")]] static constinit inline thread_local Call* innermost = nullptr;

  CallMachine machine_;
  Step step_ = machine_.start();
  /// By `NodeIndex`.
  std::vector<Met> met_;
  std::vector<std::shared_ptr<Pool>> avoided_;
  int badConnections_ = 0;
  /// What it may use in the present wait, and whether it has ever had to look for that.
  Overflow overflow_{};
  bool wasCrowded_ = false;
  /// That of the present attempt.
  Slot* slot_ = nullptr;
  /// `workKey` and, once that is known, the first statement of a function.
  std::uint64_t kindKey_ = workKey;
  /// While the machine waits for probes: since when, and until when.
  TimePoint probingSince_ = kNever;
  TimePoint probingUntil_{};

  Call* outer_ = nullptr;
  std::unique_ptr<EitherStop> eitherStop_;
  std::unique_ptr<Search> search_;
  std::exception_ptr nestedFailure_;
};

/// Counts it, and raises its event.
void reportUnknownOutcome(CallContext& context, std::source_location where,
                          const std::exception_ptr& error);

/// Zero unless the call is one statement whose options let it join a group.
StatementKey groupKeyOf(const Call& call) noexcept;

}  // namespace hads::detail
