#pragma once

#include <atomic>
#include <exception>
#include <functional>
#include <memory>
#include <optional>
#include <source_location>
#include <stop_token>
#include <string>
#include <utility>

#include "hads/driver.hpp"
#include "platform/clock.hpp"
#include "platform/descriptor.hpp"
#include "session/abandoned_commit.hpp"
#include "session/silence_tracker.hpp"
#include "session/trace.hpp"

namespace hads::detail {

class CallScope;
class SessionHost;

/// How long a rollback may take in a destructor, or while another error is on its way.
constexpr Duration kCleanUpTime = std::chrono::milliseconds{500};

/// What one call of the driver may do. That decides how it is stopped, and how its failure is
/// reported.
struct CallTraits {
  /// Without an answer, something may have been committed.
  bool mayCommit = false;
  /// Even if the server stops it, an earlier part may have been committed.
  bool inParts = false;
  /// The statement was sent by an earlier call, as a stream's is.
  bool underway = false;
  /// It may commit the transaction of a `write`, which then must not run again.
  bool commitsEarly = false;
  /// A COMMIT is left to finish: a cancelled one can succeed without being replicated.
  bool cancellable = true;
  /// Only its rows count. After a cancel they may be wrong: MySQL's SLEEP just returns early.
  bool onlyReads = false;
  /// A rollback gets a short while even when the limits have passed.
  bool cleansUp = false;
  /// Unless zero, it replaces the borrower's time limits.
  Duration patience{};
  /// How long the reply is still awaited after a limit has passed.
  Duration grace = std::chrono::milliseconds{100};
};

/// What limits the calls of one borrow.
struct CallLimits {
  Duration timeout{};
  std::stop_token stop{};
  CallScope* scope = nullptr;
  bool readOnly = false;
  /// For each transaction that names no level.
  Isolation isolation = Isolation::serverDefault;
};

/// A statement that the server is still running for a link that was given up.
struct AbandonedStatement {
  /// Keeps the link open, and becomes readable when the statement ends.
  Descriptor socket{};
  std::function<void(Waiter&)> endSession{};
  /// Set in place of those if it may be committing. The host is following it already.
  std::shared_ptr<SlotHold> commit{};
};

/// A driver's connection, with the waiting, cancelling and judging of failures around its calls.
class Link {
 public:
  Link(SessionHost& host, std::unique_ptr<DriverConnection> driver) noexcept
      : host_{host}, driver_{std::move(driver)} {}

  DriverConnection& driver() const noexcept { return *driver_; }
  CallLimits& limits() noexcept { return limits_; }
  /// Where the spans of the borrower's steps belong.
  TraceParent traceParent() const noexcept;

  /// Starts the time limit that the next calls share.
  TimePoint startClock() noexcept;

  /// Tells the host while the next calls wait, until it has counted that statement as late. Zero
  /// ends this. False if the last statement was counted.
  bool watchStatement(StatementKey statement) noexcept {
    reportAfter_ = {};
    return std::exchange(watched_, statement) != 0;
  }

  /// Runs `step(waiter)` and throws the error that says what is known.
  template <class Step>
  void call(const CallTraits& traits, Step&& step) {
    DriverCall call{*this, traits};
    try {
      step(static_cast<Waiter&>(call));
    } catch (...) {
      call.fail();
    }
    call.succeed();
  }

  /// Asks the driver a question of hads's own, within the borrower's limits.
  template <class Answer>
  Answer ask(Answer (DriverConnection::*question)(Waiter&)) {
    startClock();
    Answer answer;
    call({.cancellable = false}, [&](Waiter& waiter) { answer = (*driver_.*question)(waiter); });
    return answer;
  }

  // Commits

  /// For the step of a `call`: its exchange has told the position of its commit.
  void setCommitPosition(const std::optional<std::string>& position) {
    commitPosition_ = position.value_or("");
  }
  /// Tells the host that something may have been committed.
  void reportPossibleCommit() noexcept;
  /// Raises the event for a borrower's `OutcomeUnknown`, unless `forgetDoubt` has settled that.
  void reportDoubt() noexcept {
    if (!doubt_.empty()) [[unlikely]]
      raiseDoubt();
  }
  void forgetDoubt() noexcept { doubt_.clear(); }

  /// The line that has borrowed it last. Null outside a pool.
  const std::atomic<std::source_location>* borrowedAt = nullptr;
  /// Null until a read has had to ask.
  std::shared_ptr<ServerProgress> progress;
  TimePoint connectedAt() const noexcept { return connectedAt_; }

  bool lost() const noexcept { return lost_ || driver_->broken(); }
  /// Whether the server has closed the socket. It costs a system call.
  bool hasHungUp() const noexcept;
  /// Throws if it is lost.
  void require() const {
    if (lost()) [[unlikely]]
      failAsLost();
  }
  /// Stops using it. With `orphan`, the server may still hold its locks, so its session is ended.
  /// One that may be committing is left to finish.
  void giveUp(const std::exception_ptr& why, bool orphan) noexcept;
  /// The statement that was left to finish when the link was given up, if there is one.
  std::optional<AbandonedStatement> takeAbandonedStatement() noexcept {
    return std::exchange(abandoned_, std::nullopt);
  }
  /// Requires `giveUp`, and that its statements are gone.
  void close() noexcept { driver_.reset(); }

  /// A driver's error with the node's name added.
  std::exception_ptr named(const std::exception_ptr& error) const;

 private:
  /// What the server may still be doing for the last call.
  enum class Pending { noCommit, commit, workAndCommit };
  enum class Commit { done, inParts, possible };
  /// What is known of the socket of a link that is given up.
  enum class Socket { abandoned, awaitsAnswer, lost };

  /// The waiter of one call. It lives on the caller's stack.
  class DriverCall final : public Waiter {
   public:
    /// Throws if a limit has passed already.
    DriverCall(Link& link, const CallTraits& traits);

    bool wait(int socket, short events) noexcept override;
    bool keepGoing() noexcept override;

    void succeed() {
      link_.noteIfStoredForGood();
      if (traits_.mayCommit) link_.noteCommit(traits_.inParts ? Commit::inParts : Commit::done);
      if (reason_ != Reason::none) [[unlikely]]
        succeedLate();
    }
    /// Call it from a handler.
    [[noreturn]] void fail();

   private:
    enum class Reason { none, timeout, stopped, nodeDown, moving, notNeeded, linkLost, hungUp };

    TimePoint now() const noexcept;
    bool limitPassed(TimePoint now) noexcept;
    Duration nextSlice(TimePoint now) const noexcept;
    bool worthWaiting(int socket, TimePoint now) noexcept;
    void startGrace(int socket, TimePoint now) noexcept;
    void leaveToFinish(int socket) noexcept;
    void awaitCancel();
    void succeedLate();
    [[noreturn]] void failOnLink(const std::string& driverMessage);
    std::string describeReason() const;
    std::exception_ptr errorFor(const std::string& cause, bool unknown) const;

    Link& link_;
    const CallTraits& traits_;
    TimePoint deadline_ = kNever;
    /// Set once a limit has passed: how long the server's reply is still awaited.
    TimePoint graceEnd_ = kNever;
    Reason reason_ = Reason::none;
    bool gaveUp_ = false;
    /// The last wait was for room to send the rest of the request.
    bool sending_ = false;
    /// A reply that is there already when a limit passes is read rather than cancelled.
    bool sparedOnce_ = false;
    /// Set once a cancel has been requested; true when the server has taken it.
    std::shared_ptr<std::atomic<bool>> cancel_;
    SilenceTracker silence_;
  };

  [[noreturn]] void failAsLost() const;
  void giveUp(const std::exception_ptr& why, bool orphan, Socket socket) noexcept;
  void leaveCommit(Socket socket);
  void reportIfLate(TimePoint now) noexcept;
  void noteIfStoredForGood() noexcept;
  void noteCommit(Commit commit) noexcept;
  void raiseDoubt() noexcept;
  bool committedEarly() const noexcept;
  bool stopRequested() const noexcept;

  SessionHost& host_;
  std::unique_ptr<DriverConnection> driver_;
  CallLimits limits_;
  TimePoint connectedAt_ = Clock::now();
  TimePoint started_{};
  Pending pending_ = Pending::noCommit;
  StatementKey watched_ = 0;
  Duration reportAfter_{};
  bool lost_ = false;
  /// As text: the exception itself belongs to the borrower, and another thread closes the link.
  std::string whyLost_;
  std::string commitPosition_;
  std::string doubt_;
  std::optional<AbandonedStatement> abandoned_;
};

/// The message of the event for an `OutcomeUnknown`.
std::string describeUnknownOutcome(std::source_location where, std::string_view error);

}  // namespace hads::detail
