#include "calls/attempt.hpp"

#include "calls/work.hpp"
#include "runtime/sleeper.hpp"

namespace hads::detail {
namespace {

std::string_view whyHereFor(const Call& call) noexcept {
  if (call.kind == Call::Kind::write) return "a write";
  if (call.machine().onlyPrimary()) return "it needs the primary";
  if (call.machine().route().primary) return "the replicas lacked a write that it must see";
  if (call.machine().settles()) return "the best replica to be had, with no primary";
  return std::string_view{call.target}.empty() ? "the selector's choice" : "its target";
}

}  // namespace

Attempt::Attempt(Call& owner, Connection& lent, Pool& pool)
    : call{owner}, connection{lent}, lender{&pool} {
  deadline = call.kind == Call::Kind::borrow ? call.machine().deadline() : call.limit;
  stop = call.stop;
  whyHere = whyHereFor(call);
  progress.usedUpInput = call.usedUpInput;
  ConnectionAccess::setScope(connection, this);
  call.attempt = this;
}

Attempt::~Attempt() {
  call.attempt = nullptr;
  if (call.kind != Call::Kind::borrow && ConnectionAccess::isUsed(connection))
    session().releaseLocks(*this);
  ConnectionAccess::setScope(connection, nullptr);
}

void Attempt::run(event::Failed& failure) {
  const std::uint32_t crashedBefore = call.crashedSuspects();
  Trace span{call.trace.asParent(), {SpanKind::attempt, lender->host().nodeName}};
  trace = span.asParent();
  try {
    linkWasDead_ = call.machine().hasLostLink() && guardOf(connection).link().hasHungUp();
    runWork();
  } catch (...) {
    failure.error = std::current_exception();
    if (!failure.error) throw;
    trace = {};
    span.end(failure.error);
    call.committedEarly = progress.committedEarly;
    call.usedUpInput = progress.usedUpInput;
    failure.node = call.indexOf(*lender);
    failure.workStarted = progress.started;
    failure.statement = progress.lastStatement;
    failure.crashedBefore = crashedBefore;
    failure.behind = behind_ || (asksAgain_ && classify(failure.error) == Failure::timeout &&
                                 Clock::now() >= call.limit);
    // The work needs longer than it had.
    if (classify(failure.error) == Failure::timeout && progress.started != kNever) {
      call.noteWorkTime(2 * (Clock::now() - progress.started));
    }
    explain(failure);
    throw;
  }
  trace = {};
  if (progress.started == kNever || call.kind == Call::Kind::borrow) return;
  call.context.countSuccess();
  if (call.notesWorkTime()) call.noteWorkTime(Clock::now() - progress.started);
}

void Attempt::runWork() {
  checkWrites(false);
  if (call.options.isolation != Isolation::serverDefault)
    session().limits().isolation = call.options.isolation;
  if (call.marker) call.marker->begin(*this);
  useSettings();
  if (call.work.run == nullptr) return;
  deadline = call.limit;
  call.work.run(call.work.callable, connection);
}

void Attempt::explain(event::Failed& failure) {
  failure.brokeLink = call.work.run != nullptr && classify(failure.error) == Failure::linkLost &&
                      progress.statements > 0 && workBrokeLink();
}

void Attempt::useSettings(bool on) {
  if (call.options.settings.empty()) [[likely]]
    return;
  session().useSettings(on ? std::span{call.options.settings} : std::span<const CallSetting>{});
}

void Attempt::checkWrites(bool mayWait) {
  if (call.needs.areMetBy(ConnectionAccess::peekAt(connection))) [[likely]] {
    call.noteFresh(*lender);
    return;
  }
  const Session::Guard guard{session()};
  FreshnessCheck& check = check_.emplace(call.context, *lender, guard.link(), call.since, deadline);
  if (check.knows(call.needs)) {
    call.noteFresh(*lender);
    return;
  }
  // A function should not have to run twice on a healthy cluster, unless it has brought a token.
  const bool goesAlong = mayWait && (statementsOf(call.work) || !call.needs.tokens.empty()) &&
                         check.expects(call.needs);
  guard.statements().setPrelude({.check = this});
  if (!goesAlong) guard.statements().sendPrelude();
}

/// A replica may be behind, and a slow statement would then have run for nothing.
bool Attempt::mayRisk(StatementKey statement) {
  if (call.nestedWrite) return false;
  if (call.router().table().snapshot()->isWriter(*lender)) return true;
  const auto node = Node::of(*lender);
  return node && call.context.outliers->isQuick(*node, statement);
}

void Attempt::judge(std::optional<ServerStatus> answer, Link& link) {
  const TimePoint started = Clock::now();
  for (FreshnessCheck* check = &check_.value();;) {  // NOLINT(bugprone-unchecked-optional-access)
    asksAgain_ = call.machine().metLag();
    const Proof proof =
        answer ? check->judge(call.needs, std::move(*answer)) : check->prove(call.needs);
    asksAgain_ = false;
    const TimePoint now = Clock::now();
    if (!answer) call.checkedAt = now;
    if (call.accepts(proof, *lender, *check)) return;
    // Work that has begun with a write of its own cannot run again elsewhere, so it waits here.
    if (answer || !call.nestedWrite || now >= call.machine().deadline()) {
      behind_ = true;
      const std::string& name = lender->host().nodeName;
      throw ConnectionLost{"node " + name + " does not yet have a write that the call must see",
                           name};
    }
    Sleeper{*stop}.sleepUntil(std::min(now + tokenPause(now - started), call.machine().deadline()));
    check = &check_.emplace(call.context, *lender, link, call.since, deadline);
  }
}

void Attempt::noteSilence(LateWait& wait, const Node& node, TimePoint now) const {
  const TimePoint silentSince = node.monitor().silentSince();
  if (!node.monitor().verdict().silent || silentSince == kNever) return;
  wait.silentFor = now - silentSince;
  wait.workBeforeSilence = silentSince - std::min(progress.started, now);
  wait.hasSuccessor = call.router().answers(
      call.target, call.machine().onlyPrimary() ? Access::write : Access::read);
}

CallScope::Advice Attempt::advise(TimePoint now) noexcept {
  LateWait wait;
  if (const auto node = Node::of(*lender)) noteSilence(wait, *node, now);
  // A borrow has no work to lose.
  wait.hasSuccessor = true;
  return decideLate(wait) == Late::leave ? Advice::move : Advice::keepWaiting;
}

}  // namespace hads::detail
