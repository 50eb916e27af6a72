#include "session/link.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "base/text.hpp"
#include "platform/socket.hpp"
#include "platform/waiting.hpp"
#include "runtime/deadline_waiter.hpp"
#include "session/enclosing_work.hpp"
#include "session/session.hpp"

namespace hads::detail {
namespace {

using namespace std::chrono_literals;

std::string onNode(const std::string& node, std::string_view message) {
  return node.empty() ? std::string{message} : fmt::format("node {}: {}", node, message);
}

template <class Kind>
std::exception_ptr errorOnNode(const std::string& node, std::string_view message) {
  return std::make_exception_ptr(Kind{onNode(node, message), node});
}

}  // namespace

TimePoint Link::startClock() noexcept {
  started_ = Clock::now();
  if (CallScope* scope = limits_.scope)
    scope->progress.started = std::min(scope->progress.started, started_);
  return started_;
}

TraceParent Link::traceParent() const noexcept {
  return limits_.scope != nullptr ? limits_.scope->trace : TraceParent{host_.tracer.get()};
}

bool Link::hasHungUp() const noexcept {
  return driver_->socket() >= 0 && isReady(driver_->socket(), POLLRDHUP);
}

void Link::reportIfLate(TimePoint now) noexcept {
  if (watched_ == 0 || now - started_ < reportAfter_) return;
  reportAfter_ = 2 * (now - started_);
  if (host_.observer()->readIsLate(watched_, now - started_)) watched_ = 0;
}

void Link::noteIfStoredForGood() noexcept {
  if (!driver_->storedForGood()) [[likely]]
    return;
  if (limits_.scope != nullptr) limits_.scope->progress.committedEarly = true;
  reportPossibleCommit();
}

void Link::reportPossibleCommit() noexcept {
  if (host_.reportsCommits) host_.observer()->committed({});
}

void Link::noteCommit(Commit commit) noexcept {
  if (limits_.scope == nullptr && tellEnclosingWork != nullptr) tellEnclosingWork();
  CommitReport report{
      .position = std::exchange(commitPosition_, {}), .server = progress.get(), .sentAt = started_};
  // A group of writes reports them itself, each with its own line.
  const bool inGroup = limits_.scope != nullptr && limits_.scope->kind == CallScope::Kind::group;
  if (!host_.reportsCommits || inGroup) return;
  const std::source_location where =
      borrowedAt != nullptr ? borrowedAt->load() : std::source_location{};
  if (commit != Commit::possible) report.acknowledged = {&where, 1};
  try {
    if (commit == Commit::done && report.position.empty()) {
      report.position = driver_->reportedCommit();
      report.isExact = !report.position.empty();
    }
  } catch (...) {
    // The primary will be asked for a position.
    report.position.clear();
  }
  host_.observer()->committed(report);
}

void Link::raiseDoubt() noexcept {
  const std::source_location where =
      borrowedAt != nullptr ? borrowedAt->load() : std::source_location{};
  host_.raise(Severity::warning, EventKind::outcomeUnknown,
              describeUnknownOutcome(where, std::exchange(doubt_, {})));
}

std::string describeUnknownOutcome(std::source_location where, std::string_view error) {
  return fmt::format("the outcome of the write at {}:{} is unknown: {}", where.file_name(),
                     where.line(), error);
}

bool Link::committedEarly() const noexcept {
  return limits_.scope != nullptr && limits_.scope->progress.committedEarly;
}

bool Link::stopRequested() const noexcept {
  const std::stop_token* outer = limits_.scope != nullptr ? limits_.scope->stop : nullptr;
  return limits_.stop.stop_requested() || (outer != nullptr && outer->stop_requested());
}

void Link::failAsLost() const {
  const std::string cause = lost_ ? "the connection was given up after this: " + whyLost_
                                  : onNode(host_.nodeName, "the connection is broken");
  if (committedEarly()) throw OutcomeUnknown{cause, host_.nodeName};
  if (stopRequested()) throw Cancelled{cause, host_.nodeName};
  throw ConnectionLost{cause, host_.nodeName};
}

void Link::giveUp(const std::exception_ptr& why, bool orphan) noexcept {
  giveUp(why, orphan, Socket::abandoned);
}

void Link::giveUp(const std::exception_ptr& why, bool orphan, Socket socket) noexcept {
  if (std::exchange(lost_, true)) return;
  try {
    whyLost_ = describe(why);
    if (!orphan || abandoned_) return;
    if (pending_ != Pending::noCommit) {
      leaveCommit(socket);
    } else if (auto job = driver_->canceller(true)) {
      host_.cancelInBackground(std::move(job));
    }
  } catch (...) {
    // Closing the socket ends the session as well, if later.
    return;
  }
}

void Link::leaveCommit(Socket socket) {
  AbandonedCommit commit{
      .connectedAt = connectedAt_,
      .seenIdle = socket == Socket::lost,
      .sessionId = driver_->sessionId(),
      .endIdleSession = driver_->cancellerSparingCommit(CancelTarget::idleSession)};
  const bool alone = pending_ == Pending::commit;
  const bool awaitsAnswer = socket == Socket::awaitsAnswer;
  if (awaitsAnswer) commit.socket = duplicate(driver_->socket());
  // A server stops some work when its client leaves, but never a commit's wait. A pooler drops its
  // own link then, and nothing would show when the commit ends.
  if (!awaitsAnswer || (!alone && !commit.sessionId.empty())) stopSending(driver_->socket());
  abandoned_ = AbandonedStatement{.commit = commit.hold};
  host_.followInBackground(std::move(commit));
  if (alone) return;
  if (auto job = driver_->cancellerSparingCommit(CancelTarget::session)) {
    host_.cancelInBackground(std::move(job));
  }
}

std::exception_ptr Link::named(const std::exception_ptr& error) const {
  const std::string& node = host_.nodeName;
  try {
    std::rethrow_exception(error);
  } catch (const SqlError& refusal) {
    return std::make_exception_ptr(SqlError{onNode(node, refusal.what()), refusal.kind(),
                                            refusal.sqlState(), refusal.vendorCode(), node,
                                            refusal.details()});
  } catch (const ConnectionLost& loss) {
    return errorOnNode<ConnectionLost>(node, loss.what());
  } catch (const OutcomeUnknown& doubt) {
    return errorOnNode<OutcomeUnknown>(node, doubt.what());
  } catch (...) {
    return error;
  }
}

Link::DriverCall::DriverCall(Link& link, const CallTraits& traits) : link_{link}, traits_{traits} {
  link.require();
  if (!traits.underway) link.pending_ = Pending::noCommit;
  const CallLimits& limits = link.limits_;
  if (limits.timeout > Duration{}) deadline_ = after(link.started_, limits.timeout);
  if (limits.scope != nullptr) deadline_ = std::min(deadline_, limits.scope->deadline);
  if (traits.cleansUp) deadline_ = std::max(deadline_, link.started_ + kCleanUpTime);
  if (traits.patience > Duration{}) deadline_ = link.started_ + traits.patience;

  // Both checks come before anything is sent, while the outcome is still known.
  if (!traits.cleansUp && limitPassed(deadline_ == kNever ? link.started_ : now())) {
    std::rethrow_exception(errorFor(describeReason(), traits.underway && traits.mayCommit));
  }
  if (traits.mayCommit && !traits.underway && link.hasHungUp()) {
    reason_ = Reason::hungUp;
    failOnLink({});
  }
  if (traits.mayCommit && !traits.underway) {
    link.pending_ = traits.cancellable || traits.inParts ? Pending::workAndCommit : Pending::commit;
  }
  if (traits.commitsEarly && limits.scope != nullptr) limits.scope->progress.committedEarly = true;
}

TimePoint Link::DriverCall::now() const noexcept { return std::max(link_.started_, coarseNow()); }

bool Link::DriverCall::limitPassed(TimePoint now) noexcept {
  if (reason_ != Reason::none) return true;
  if (link_.stopRequested() && (!traits_.cleansUp || now >= link_.started_ + kCleanUpTime)) {
    reason_ = Reason::stopped;
  } else if (now >= deadline_) {
    reason_ = Reason::timeout;
  }
  return reason_ != Reason::none;
}

bool Link::DriverCall::keepGoing() noexcept { return !limitPassed(coarseNow()); }

bool Link::DriverCall::wait(int socket, short events) noexcept {
  TimePoint now = this->now();
  silence_.restart(now);
  sending_ = (events & POLLOUT) != 0;
  const CallScope* const scope = link_.limits_.scope;
  if (scope != nullptr && scope->kind == CallScope::Kind::group && now >= scope->adviseAt &&
      !gaveUp_) {
    gaveUp_ = !worthWaiting(socket, now);
  }
  while (!gaveUp_) {
    // Looked at before each poll, because a server that keeps sending is never silent.
    if (graceEnd_ == kNever && limitPassed(now)) {
      if (pollFor(socket, events, {}) && !std::exchange(sparedOnce_, true)) return true;
      startGrace(socket, Clock::now());
    }
    const TimePoint limit = graceEnd_ != kNever ? graceEnd_ : deadline_;
    if (now < limit && pollFor(socket, events, std::min(nextSlice(now), limit - now))) return true;
    now = Clock::now();
    gaveUp_ = now >= graceEnd_ || !worthWaiting(socket, now);
  }
  return false;
}

Duration Link::DriverCall::nextSlice(TimePoint now) const noexcept {
  const Duration usual = now - link_.started_ < 1s ? 10ms : 50ms;
  const CallScope* scope = link_.limits_.scope;
  return scope != nullptr ? std::clamp<Duration>(scope->adviseAt - now, 1ms, usual) : usual;
}

bool Link::DriverCall::worthWaiting(int socket, TimePoint now) noexcept {
  using Advice = CallScope::Advice;
  CallScope* const scope = link_.limits_.scope;
  const Advice advice = scope != nullptr ? scope->advise(now) : Advice::keepWaiting;
  link_.reportIfLate(now);
  Reason reason = Reason::none;
  if (!link_.host_.observer()->stillWaiting(link_.started_, now)) {
    reason = Reason::nodeDown;
  } else if (advice == Advice::move) {
    reason = Reason::moving;
  } else if (advice == Advice::leaveToFinish && reason_ == Reason::none) {
    reason = Reason::notNeeded;
    leaveToFinish(socket);
  } else if (silence_.linkIsLost(socket, now, *link_.driver_, link_.host_)) {
    reason = Reason::linkLost;
  }
  if (reason_ == Reason::none) reason_ = reason;
  return reason == Reason::none;
}

void Link::DriverCall::leaveToFinish(int socket) noexcept {
  try {
    // A copy, since the driver may close its own descriptor as it gives up.
    AbandonedStatement statement{duplicate(socket), link_.driver_->canceller(true)};
    if (statement.socket && statement.endSession) link_.abandoned_ = std::move(statement);
  } catch (...) {
    // The session is then ended at once, as after any other failure.
    return;
  }
}

void Link::DriverCall::startGrace(int socket, TimePoint now) noexcept {
  graceEnd_ = now + traits_.grace;
  if (!traits_.cancellable) return;
  try {
    const DriverConnection& driver = *link_.driver_;
    auto job = traits_.mayCommit ? driver.cancellerSparingCommit(CancelTarget::statement)
                                 : driver.canceller(false);
    if (!job) return;
    // Without a cancel the link is lost. A `read` or `write` can do without it, unless that makes
    // an outcome unknown or ends a stream's transaction. A borrower may want to go on.
    const bool optional = link_.limits_.scope != nullptr && !traits_.mayCommit && !traits_.cleansUp;
    if (optional && !link_.host_.mayCancel()) {
      leaveToFinish(socket);
      graceEnd_ = now;
      return;
    }
    cancel_ = std::make_shared<std::atomic<bool>>(false);
    link_.host_.cancelInBackground([job = std::move(job), landed = cancel_](Waiter& waiter) {
      job(waiter);
      *landed = true;
    });
  } catch (...) {
    // With no way to cancel, there is nothing to wait for.
    graceEnd_ = now;
  }
}

/// A cancel request that may still be on its way would hit a later statement.
void Link::DriverCall::awaitCancel() {
  if (!cancel_) return;
  while (!*cancel_ && Clock::now() < graceEnd_) sleepFor(1ms);
  if (*cancel_) return;
  link_.pending_ = Pending::noCommit;
  link_.giveUp(errorFor(describeReason(), false),
               link_.driver_->transactionState() != TransactionState::idle);
}

void Link::DriverCall::succeedLate() {
  awaitCancel();
  if (cancel_ && traits_.onlyReads) std::rethrow_exception(errorFor(describeReason(), false));
}

void Link::DriverCall::fail() {
  const std::exception_ptr error = std::current_exception();
  link_.noteIfStoredForGood();
  if (gaveUp_ || link_.driver_->broken()) failOnLink(describe(error));
  try {
    throw;
  } catch (const ConnectionLost& loss) {
    failOnLink(loss.what());
  } catch (const SqlError& refusal) {
    if (traits_.inParts) link_.noteCommit(Commit::possible);
    awaitCancel();
    if (refusal.kind() == SqlErrorKind::notReady) link_.host_.observer()->writeRefused();
    const bool stoppedByUs = reason_ != Reason::none && refusal.kind() == SqlErrorKind::interrupted;
    std::rethrow_exception(stoppedByUs ? errorFor(describeReason(), traits_.inParts)
                                       : link_.named(error));
  } catch (const OutcomeUnknown& doubt) {
    if (link_.limits_.scope == nullptr) link_.doubt_ = doubt.what();
    link_.noteCommit(Commit::possible);
    awaitCancel();
    std::rethrow_exception(link_.named(error));
  } catch (const Error&) {
    awaitCancel();
    std::rethrow_exception(link_.named(error));
  } catch (...) {
    // Running out of memory, say, may leave the driver halfway through a reply.
    link_.giveUp(error, true);
    if (!traits_.mayCommit) throw;
    link_.noteCommit(Commit::possible);
    std::rethrow_exception(errorFor(describe(error), true));
  }
}

void Link::DriverCall::failOnLink(const std::string& driverMessage) {
  const DriverConnection& driver = *link_.driver_;
  const bool sent = reason_ != Reason::hungUp;
  const std::string cause = gaveUp_ || !sent ? describeReason() : driverMessage;
  const bool unknown = sent && traits_.mayCommit && (traits_.inParts || !driver.failedCleanly());
  const std::exception_ptr error = errorFor(cause, unknown);
  if (unknown) {
    link_.noteCommit(Commit::possible);
  } else {
    link_.pending_ = Pending::noCommit;
  }
  Socket socket = gaveUp_ && !sending_ ? Socket::awaitsAnswer : Socket::abandoned;
  if (reason_ == Reason::linkLost) socket = Socket::lost;
  link_.giveUp(error, sent || driver.transactionState() != TransactionState::idle, socket);
  if (!gaveUp_) {
    if (link_.limits_.scope != nullptr) link_.limits_.scope->progress.linkBroke = sent;
    link_.host_.observer()->linkFailed(cause);
  }
  std::rethrow_exception(error);
}

std::string Link::DriverCall::describeReason() const {
  const std::string waited = describe(Clock::now() - link_.started_);
  switch (reason_) {
    case Reason::timeout:
      return "the statement ran out of time after " + waited;
    case Reason::stopped:
      return "the statement was cancelled";
    case Reason::nodeDown:
      return "the node went down while a statement had waited " + waited;
    case Reason::moving:
      return "the node stopped answering while a statement had waited " + waited;
    case Reason::notNeeded:
      return "another node answered a statement that had waited " + waited;
    case Reason::linkLost:
      return "the link was lost, although the node answers, while a statement had waited " + waited;
    default:
      return "the server had closed the connection";
  }
}

std::exception_ptr Link::DriverCall::errorFor(const std::string& cause, bool unknown) const {
  const std::string& node = link_.host_.nodeName;
  if (unknown || link_.committedEarly()) {
    if (link_.limits_.scope == nullptr) link_.doubt_ = cause;
    return errorOnNode<OutcomeUnknown>(node, cause + "; it may have been committed");
  }
  if (reason_ == Reason::timeout) return errorOnNode<Timeout>(node, cause);
  if (reason_ == Reason::stopped) return errorOnNode<Cancelled>(node, cause);
  return errorOnNode<ConnectionLost>(node, cause);
}

}  // namespace hads::detail
