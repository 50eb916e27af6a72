#pragma once

// All that can happen to one `read`, `write` or `getConnection`, as a pure state machine. A shell
// carries out each step, and answers with an event.
//
//   step     the shell                                    and answers with
//   borrow   waits for a connection of `route()`          Waited, Failed
//   run      runs the work once on that connection        Succeeded, Behind, Returned, Failed
//   pause    waits                                        Paused, Failed
//   probe    has the nodes of `suspects()` probed         Probed, Failed
//   expire   makes the error for a call that got nowhere  Failed
//   finish   hands the result or the error to the caller
//
// A stop request and a closed data source are a `Failed` in any step. What happens within one run,
// such as a hedge, is decided in calls/late.hpp.

#include <array>
#include <cstdint>
#include <exception>
#include <optional>
#include <vector>

#include "calls/retry_policy.hpp"
#include "platform/clock.hpp"

namespace hads::detail {

/// Stands for a node that the call has met.
using NodeIndex = std::uint16_t;

struct Step {
  enum class Kind { borrow, run, pause, probe, expire, finish };
  /// Why a call expires.
  enum class Cause { noConnection, shed, behind, unanswered, deadlocked };

  Kind kind = Kind::borrow;
  /// When `borrow`, `pause` and `probe` end at the latest.
  TimePoint until = kNever;
  Cause cause = Cause::noConnection;

  /// For `borrow`: it goes on with the last one, which ended only for a look at who is in the way.
  bool continues = false;
  /// The machine has just decided to run the work again after `error`.
  bool retries = false;
  /// It would have, but for the budget.
  bool lacksBudget = false;
  /// The machine has just decided not to send the call. It still ends only at its deadline, so
  /// that a caller who tries again at once does not spin.
  bool sheds = false;

  /// For `finish`: null on success, and else the error with what to make of it.
  std::exception_ptr error{};
  RetryDecision::Action report = RetryDecision::Action::rethrow;
};

namespace event {

/// The wait for a connection has ended.
struct Waited {
  bool gotConnection = false;
  /// Others are waiting too, so a connection that this call wastes is missed.
  bool contended = false;
  /// How long the work usually takes, if that is known.
  std::optional<Duration> usual{};
  bool primaryAnswers = false;
  /// It is nested, and every connection that it could get belongs to work that waits as it does.
  bool deadlocked = false;
};

struct Succeeded {};

/// The node lacks a write that the call must see, so nothing that it answered counts.
struct Behind {
  NodeIndex node = 0;
  bool primaryAnswers = false;
  /// Another replica is worth asking first.
  bool othersLeft = false;
  /// No primary answers, and the call may then do with the replica that is furthest ahead.
  bool mayDoWithout = false;
  /// No node that it has asked in this round is further ahead.
  bool isFurthest = true;
};

/// The call needs another connection, through no fault of its own or of the node's: this one
/// failed its validation or was not meant for it, or the call's group of reads gave it no answer.
struct Returned {
  bool wasSent = false;
};

struct Paused {};

struct Probed {
  /// Bit i is set if the server of suspect i has crashed since the work ran there.
  std::uint32_t crashed = 0;
  /// The node that refused a write is still the primary.
  bool stillPrimary = false;
};

struct Failed {
  std::exception_ptr error{};
  /// The machine adds the counts and the time.
  FailedAttempt attempt{};
  /// For the length of a pause.
  std::uint64_t random = 0;

  // The rest is known only if the work had a connection.
  std::optional<NodeIndex> node{};
  TimePoint workStarted = kNever;
  /// The key of its last statement, if that only read.
  std::uint64_t statement = 0;
  /// As `Probed::crashed`, when this run began.
  std::uint32_t crashedBefore = 0;
  /// The link broke while the work was using it, so the work may have crashed the server.
  bool brokeLink = false;
  /// Its only fault is that the node lacks a write. The machine hears of that as `Behind`.
  bool behind = false;
  /// It has turned out to have no claim to the overflow. The machine hears of that as `Returned`.
  bool leftOverflow = false;
  /// It left a slow node for a better one.
  bool leftByChoice = false;
  /// The node had answered the last statement before.
  bool knownStatement = false;
  /// The node of the last statement's hedge, and when that was sent if it has got no answer.
  std::optional<NodeIndex> hedgeNode{};
  TimePoint hedgeUnansweredSince = kNever;

  // Of an SQL error in a read.
  bool primaryMayAnswer = false;
  bool onPrimary = false;
  bool onReplica = false;
  bool primaryAnswers = false;

  /// Only this node can settle the lost COMMIT: another primary may not have the marker yet.
  bool mustSettleHere = false;
};

}  // namespace event

class CallMachine {
 public:
  enum class Kind { read, write, borrow };

  struct Terms {
    Kind kind = Kind::read;
    bool needsPrimary = false;
    /// It blocks the work of a call that holds a connection.
    bool nested = false;
    TimePoint since{};
    /// From the call's own timeout or from that of a call around it. `kNever` without either.
    TimePoint limit = kNever;
    /// Bounds the waits of a call that has no timeout of its own.
    Duration maxWait = Duration::max();
    /// How long the probe of a primary that has refused a write may take.
    Duration longestProbe = std::chrono::seconds{1};
    /// How long other reads get to leave a server that this one may have crashed.
    Duration crashPause{};
  };

  /// Where the next connection must come from.
  struct Route {
    bool primary = false;
    /// To be used only if no other node can serve. The last of them is avoided most.
    std::vector<NodeIndex> avoided{};
    std::optional<NodeIndex> preferred{};
    /// No other node will do.
    std::optional<NodeIndex> pinned{};
  };

  /// A node on which the work was running at `since`, and whose server it may have crashed.
  struct Suspect {
    NodeIndex node = 0;
    TimePoint since{};
    bool linkBroke = false;
    bool crashed = false;
  };

  /// An SQL error that may be its node's fault, kept while one more node is asked.
  struct Doubt {
    std::exception_ptr error{};
    /// To be blamed if that node does better. Nothing if a sound replica can give the error.
    std::optional<NodeIndex> node{};
    std::uint64_t statement = 0;
  };

  explicit CallMachine(const Terms& terms) noexcept;

  Step start() { return borrow(terms_.since); }
  Step next(const event::Waited& waited, TimePoint now);
  static Step next(const event::Succeeded& /*succeeded*/) { return {Step::Kind::finish}; }
  Step next(const event::Behind& behind, TimePoint now);
  Step next(const event::Returned& returned, TimePoint now);
  Step next(const event::Paused& paused, TimePoint now);
  Step next(const event::Probed& probed, TimePoint now);
  Step next(event::Failed failed, TimePoint now);

  const Route& route() const noexcept { return route_; }
  const std::vector<Suspect>& suspects() const noexcept { return suspects_; }
  const Doubt& doubt() const noexcept { return doubt_; }
  /// The last failure, with its counts.
  const event::Failed& failure() const noexcept { return failure_; }

  /// After `finish`.
  void forgetErrors() noexcept { failure_.error = doubt_.error = nullptr; }

  /// When all waiting for a connection must end.
  TimePoint deadline() const noexcept { return deadline_; }
  /// From this moment on, work that usually takes that long is shed if others are waiting.
  TimePoint latestStart(std::optional<Duration> usual) const noexcept;

  bool onlyPrimary() const noexcept { return onlyPrimary_; }
  /// The work has lost a link and may be what crashed that server, so the primary is spared it.
  bool sparesPrimary() const noexcept { return sparesPrimary_; }
  bool hasLostLink() const noexcept { return timesOf(Failure::linkLost) > 0; }
  /// Whether some node has been behind, so that the next is likely to be.
  bool metLag() const noexcept { return metLag_; }
  /// The replicas that have been behind since the last pause.
  const std::vector<NodeIndex>& lagging() const noexcept { return lagging_; }
  const std::vector<NodeIndex>& failedOn() const noexcept { return failedOn_; }
  /// It has asked them all, and takes the one that is furthest ahead.
  bool settles() const noexcept { return settles_; }

 private:
  /// Why the call is pausing or probing.
  enum class Wait { nothing, forWrites, toRetry, shed, forProbes, forCrash, forLastProbe };

  Step borrow(TimePoint now);
  Step goOnBorrowing(TimePoint now) const;
  Step pause(Wait why, TimePoint until);
  Step expire(TimePoint now) const;
  Duration patienceInSearch(TimePoint now) const noexcept;
  Step settle(TimePoint now);
  bool awaitsFurthest() const noexcept { return settles_ && !standIns_.empty(); }
  Step askNextForWrites(bool primaryAnswers, TimePoint now);

  void learnFromFailure();
  bool leavesReplica();
  void suspect(NodeIndex node, TimePoint since, bool linkBroke);
  void noteCrashes(std::uint32_t crashed) noexcept;
  Step probe(Wait why, TimePoint now, Duration longest);
  Step retryOrFinish(TimePoint now);

  int timesOf(Failure failure) const noexcept { return times_[static_cast<std::size_t>(failure)]; }
  TimePoint endOfWait(TimePoint now) const noexcept;

  const Terms terms_;
  Wait wait_ = Wait::nothing;
  TimePoint waitingSince_;
  TimePoint deadline_;
  Route route_;
  bool onlyPrimary_;
  bool wasSent_ = false;
  /// The time until the next look at who is in its way.
  Duration lookGap_{};

  /// The last node that was behind, and how long the next may take to give a connection. The
  /// patience is zero unless the call is looking for a node that has its writes.
  std::optional<NodeIndex> behind_;
  Duration patience_{};
  bool metLag_ = false;
  bool mayDoWithout_ = false;
  bool settles_ = false;
  NodeIndex furthest_ = 0;
  std::vector<NodeIndex> lagging_;
  /// Those of them that lack no token, and so can serve if the furthest gives no connection.
  std::vector<NodeIndex> standIns_;

  event::Failed failure_;
  std::array<int, static_cast<std::size_t>(Failure::other) + 1> times_{};
  std::vector<NodeIndex> failedOn_;
  std::vector<Suspect> suspects_;
  Doubt doubt_;
  bool sparesPrimary_ = false;
  bool primaryRefused_ = false;
};

/// How long to pause before asking again for a token's write, after waiting `waited` in vain.
Duration tokenPause(Duration waited) noexcept;

}  // namespace hads::detail
