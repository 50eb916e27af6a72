#include "calls/call.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/ascii.hpp"
#include "base/text.hpp"
#include "calls/attempt.hpp"
#include "calls/calls.hpp"
#include "platform/random.hpp"
#include "session/enclosing_work.hpp"

namespace hads::detail {
namespace {

std::string nodeOf(const std::exception_ptr& error) {
  try {
    std::rethrow_exception(error);
  } catch (const Error& known) {
    return known.node();
  } catch (...) {
    return {};
  }
}

/// As `Borrow::expire` takes it.
std::string_view phraseFor(Step::Cause cause) noexcept {
  if (cause == Step::Cause::shed)
    return "too little time was left for this call, so it was not sent; ";
  if (cause != Step::Cause::deadlocked) return "";
  return "this call is nested in the work of another, and every connection belongs to work that "
         "waits for a nested call: raise maxActive, or use the connection that the work was "
         "given; ";
}

}  // namespace

Call::OnThread::OnThread(Call& call) noexcept : call_{call} {
  call.outer_ = std::exchange(innermost, &call);
  tellEnclosingWork = &noteNestedWrite;
}

Call::OnThread::~OnThread() {
  // Calls end out of order only if the work switches between fibers.
  Call** link = &innermost;
  while (*link != nullptr && *link != &call_) link = &(*link)->outer_;
  if (*link != nullptr) *link = call_.outer_;
  call_.outer_ = nullptr;
}

Call::Call(CallContext& shared, Kind what, Work toRun, const Options& given,
           std::source_location line, bool blocks)
    : context{shared},
      kind{what},
      work{toRun},
      options{given},
      target{blocks ? shared.router->targetOf(given) : std::string_view{given.target}},
      where{line},
      needs{needsOfCall()},
      limit{std::min(given.timeout ? after(since, *given.timeout) : kNever,
                     blocks && innermost != nullptr ? innermost->limit : kNever)},
      machine_{machineTerms(blocks)} {
  router().fork().check();
  if (context.commitTable && (kind == Kind::write || !options.idempotencyKey.empty()))
    marker = std::make_unique<CommitMarker>(*this);
  try {
    checkOptions();
  } catch (const UsageError&) {
    failed(std::current_exception());
  }
  Call* const around = blocks ? innermost : nullptr;
  if (around == nullptr) [[likely]]
    return;
  // If the outer prelude failed only after a nested write, the work could no longer run again.
  if (around->attempt != nullptr) around->attempt->session().sendPrelude();
  if (!around->stop->stop_possible()) return;
  eitherStop_ = std::make_unique<EitherStop>(options.stop, *around->stop);
  stop = &eitherStop_->token;
}

void Call::checkOptions() const {
  if (kind == Kind::write && options.access == Access::read)
    throw UsageError{"a write cannot have Access::read"};
  if (!options.settings.empty()) checkCallSettings(options.settings);
  if (options.idempotencyKey.empty()) [[likely]]
    return;
  const bool begins =
      kind == Kind::borrow && work.run != nullptr && options.access == Access::write;
  if (kind != Kind::write && !begins) throw UsageError{"only a write can have an idempotencyKey"};
  if (!context.commitTable)
    throw UsageError{"an idempotencyKey needs a commit table: set commitTable"};
}

CallMachine::Terms Call::machineTerms(bool blocks) const noexcept {
  // Only the primary satisfies a token without a position.
  return {.kind = kind,
          .needsPrimary = kind == Kind::write || options.access == Access::write ||
                          std::ranges::any_of(needs.tokens, &std::string::empty),
          .nested = blocks && innermost != nullptr,
          .since = since,
          .limit = limit,
          .maxWait = options.timeout ? Duration::max() : router().table().maxWait(),
          .longestProbe = 5 * context.suspectAfter,
          .crashPause = std::min(context.outliers->earliestLate(), NodeHealth::kDemandGap)};
}

void Call::noteNestedWrite() noexcept {
  for (Call* call = innermost; call != nullptr; call = call->outer_) call->nestedWrite = true;
}

void Call::mayHaveCommitted() noexcept {
  for (Call* call = outer_; call != nullptr; call = call->outer_) call->nestedWrite = true;
}

void Call::startTrace() noexcept {
  TraceParent parent{context.tracer.get()};
  if (parent.tracer == nullptr || kind == Kind::borrow) return;
  for (const Call* call = innermost; call != nullptr && parent.span == nullptr;
       call = call->outer_) {
    if (call->attempt != nullptr && call->attempt->trace.tracer == parent.tracer)
      parent = call->attempt->trace;
  }
  trace = {parent,
           {.kind = kind == Kind::write ? SpanKind::write : SpanKind::read, .where = where}};
}

// Borrowing

RouteRequest Call::request() const noexcept {
  const CallMachine::Route& route = machine_.route();
  const Access wanted = kind == Kind::borrow ? options.access : Access::read;
  const bool hedges = kind == Kind::read && context.hedging && options.hedge && !route.primary;
  return {.target = route.pinned ? std::string_view{met_[*route.pinned].pool->host().nodeName}
                                 : std::string_view{target},
          .access = route.primary ? Access::write : wanted,
          // Any node that takes writes can run at any level.
          .serializable = kind != Kind::write && options.isolation == Isolation::serializable,
          .preferred = route.preferred ? met_[*route.preferred].pool.get() : nullptr,
          .avoided = avoided_,
          .connectPatience = hedges ? context.outliers->earliestLate() : Duration::max(),
          .overflow = overflow_};
}

BorrowTerms Call::borrowTerms() const noexcept {
  return {
      .readOnly = kind == Kind::read || (kind == Kind::borrow && options.access == Access::read),
      .where = where,
      .deadline = machine_.deadline(),
      .stop = stop,
      .since = since};
}

void Call::beginsToWait() {
  // Where calls have been crowded out lately, it does not first wait to find that out.
  if (!isNested() && context.crowdedUntil.load(std::memory_order_relaxed) <= since) return;
  if (lookAtCrowds(kCrowdedAfter)) advance(machine_.next(event::Waited{.deadlocked = true}, since));
}

void Call::waited(bool gotConnection, bool contended) {
  event::Waited event{gotConnection, contended};
  // The time matters only to a call that may expire or be shed, and the clock costs more than this.
  const TimePoint now = gotConnection && (!contended || limit == kNever) ? since : Clock::now();
  if (!gotConnection) {
    event.primaryAnswers = primaryAnswers();
    event.deadlocked = lookAtCrowds(now - since);
    if (overflow_[0] && !isNested())
      context.crowdedUntil.store(now + std::chrono::seconds{1}, std::memory_order_relaxed);
  }
  if (contended && limit != kNever) event.usual = usualTime(workKey);
  advance(machine_.next(event, now));
}

std::optional<Connection> Call::lend(Slot& slot) {
  Pool& pool = *slot.pool;
  BorrowTerms terms = borrowTerms();
  if (kind != Kind::borrow) {
    slot_ = &slot;
    slot.record->holder.set(slot.peek().loans(), {kindKey_, kind == Kind::write, coarseNow()});
  } else if (work.run != nullptr) {
    // So that a coroutine which holds a transaction can still get a read into the overflow.
    slot.record->holder.set(slot.peek().loans(), {workKeyOf(work, where) | 1U,
                                                  options.access == Access::write, coarseNow()});
  }
  if (!pool.mustValidate(slot)) [[likely]]
    return pool.lend(slot, terms);
  const auto kept = pool.shared_from_this();
  const std::function<bool(const Pool&)> wanted = [this, &pool](const Pool& /*validated*/) {
    return isStillWanted(router(), request(), pool.principal());
  };
  terms.wanted = &wanted;
  std::optional<Connection> connection = pool.lend(slot, terms);
  if (!connection) pool.checkBadConnections(++badConnections_);
  return connection;
}

NodeIndex Call::indexOf(Pool& pool) {
  const auto found = std::ranges::find(met_, &pool, [](const Met& met) { return met.pool.get(); });
  const auto index = static_cast<NodeIndex>(found - met_.begin());
  if (found == met_.end()) met_.push_back({pool.shared_from_this(), Node::of(pool)});
  return index;
}

bool Call::avoids(const Pool& pool) const noexcept {
  return std::ranges::count(avoided_, &pool, &std::shared_ptr<Pool>::get) > 0;
}

bool Call::hasFailedOn(const Pool& pool) const noexcept {
  return std::ranges::any_of(machine_.failedOn(),
                             [&](NodeIndex node) { return met_[node].pool.get() == &pool; });
}

// Running

void Call::run(Slot& slot) {
  Pool& pool = slot.pool->principal();
  event::Failed failure;
  try {
    std::optional<Connection> connection = lend(slot);
    if (!connection) {
      returned(false);
      return;
    }
    if (kind == Kind::read) attemptRead(*this, *connection, pool, failure);
    if (kind == Kind::write) attemptWrite(*this, *connection, pool, failure);
    if (kind == Kind::borrow) {
      Attempt{*this, *connection, pool}.run(failure);
      borrowed = std::make_unique<Connection>(std::move(*connection));
    }
    succeeded();
    return;
  } catch (...) {
    // A thread that is cancelled unwinds with something that is no exception.
    if (!std::current_exception()) throw;
    if (!failure.error) failure.error = std::current_exception();
  }
  failed(std::move(failure));
}

void Call::failed(event::Failed failure) {
  const TimePoint now = Clock::now();
  if (failure.leftOverflow && !nestedWrite) {
    returned(false);
    return;
  }
  if (failure.behind && failure.node && !nestedWrite) {
    advance(machine_.next(describeLag(*failure.node), now));
    return;
  }
  FailedAttempt& facts = failure.attempt;
  facts.failure = classify(failure.error);
  facts.fromNestedCall = isNestedFailure(failure.error);
  facts.nestedWrite = nestedWrite;
  facts.committedEarly = committedEarly;
  facts.usedUpInput = usedUpInput;
  facts.inDoubt = marker && marker->unsettled() != nullptr;
  failure.random = quickRandom();
  const bool tookBudget = facts.failure == Failure::timeout && now < limit && context.takeRetry();
  facts.budgetLeft = tookBudget;
  probingSince_ = kNever;

  Step step = machine_.next(std::move(failure), now);
  if (tookBudget && !step.retries) context.refundRetry();
  advance(std::move(step));
}

void Call::paused() {
  if (stop->stop_requested()) {
    failed(std::make_exception_ptr(Cancelled{"cancelled while waiting to run"}));
  } else {
    advance(probingSince_ != kNever ? lookAtProbes()
                                    : machine_.next(event::Paused{}, Clock::now()));
  }
}

void Call::advance(Step step) {
  if (step.kind == Step::Kind::expire) {
    failed(expiryError(step.cause));
    return;
  }
  if (step.kind == Step::Kind::probe) step = startProbes(step.until);
  if (step.sheds) ++context.counters.shed;
  if (step.lacksBudget) ++context.counters.retriesRefused;
  if (step.retries) {
    // So that the next borrow goes by what this failure has shown.
    router().topology().refresh();
    ++(kind == Kind::write ? context.counters.writeRetries : context.counters.readRetries);
    context.runtime->raise(
        Severity::info, EventKind::retry, nodeOf(step.error),
        fmt::format("a {} runs again: {}", kind == Kind::write ? "write" : "read",
                    describe(step.error)));
  }
  if (wasCrowded_ && !step.continues) {
    overflow_ = {};
    tellEnclosingCalls(false);
  }
  if (step.kind == Step::Kind::borrow) {
    avoided_.clear();
    for (const NodeIndex node : machine_.route().avoided) avoided_.push_back(met_[node].pool);
  }
  step_ = std::move(step);
}

// Ending

std::exception_ptr Call::expiryError(Step::Cause cause) const {
  try {
    if (cause == Step::Cause::behind) {
      if (search_ && search_->lastProof != Proof::lacksToken) {
        throw Unavailable{fmt::format(
            "no node that could serve the call could be shown in time to have {}; with "
            "Consistency::eventual it would not wait",
            needs.demand.latest ? "the primary's latest write" : "this data source's writes")};
      }
      throw Unavailable{"no node that could serve the call had the token's write in time"};
    }
    if (cause == Step::Cause::unanswered) {
      throw Timeout{"the statement ran out of time after " + describe(Clock::now() - since)};
    }
    RoutedBorrow{router(), request(), borrowTerms()}.expire(phraseFor(cause));
  } catch (...) {
    return std::current_exception();
  }
}

std::exception_ptr Call::finalError() const {
  const std::exception_ptr& error = step_.error;
  if (step_.report == RetryDecision::Action::rethrow) return error;
  if (step_.report == RetryDecision::Action::reportCrashes) {
    return std::make_exception_ptr(ConnectionLost{
        fmt::format("{} servers crashed while they ran this work, so it is not run again: {}",
                    machine_.failure().attempt.crashes, describe(error)),
        nodeOf(error)});
  }
  if (const OutcomeUnknown* const lost = marker ? marker->unsettled() : nullptr) {
    return std::make_exception_ptr(OutcomeUnknown{
        fmt::format("{}; the commit table could not settle it: {}", lost->what(), describe(error)),
        lost->node()});
  }
  return std::make_exception_ptr(OutcomeUnknown{
      fmt::format("{}: {}",
                  committedEarly
                      ? "part of the work may have been committed by itself"
                      : "a write inside the work may have committed, so it is not run again",
                  describe(error)),
      nodeOf(error)});
}

void reportUnknownOutcome(CallContext& context, std::source_location where,
                          const std::exception_ptr& error) {
  ++context.counters.unknownOutcomes;
  context.runtime->raise(Severity::warning, EventKind::outcomeUnknown, nodeOf(error),
                         describeUnknownOutcome(where, describe(error)));
}

std::exception_ptr Call::finish() noexcept {
  std::exception_ptr error;
  if (step_.error) [[unlikely]] {
    try {
      error = finalError();
    } catch (...) {
      error = std::current_exception();
    }
    const Failure failure = isNestedFailure(step_.error) ? Failure::other : classify(error);
    if (failure == Failure::unavailable) ++context.counters.unavailable;
    if (failure == Failure::outcomeUnknown) reportUnknownOutcome(context, where, error);
    if (outer_ != nullptr) outer_->nestedFailure_ = error;
  }
  trace.end(error);
  // The caller may use the error on another thread, so nothing here may outlive it.
  step_.error = nestedFailure_ = nullptr;
  machine_.forgetErrors();
  return error;
}

StatementKey groupKeyOf(const Call& call) noexcept {
  const Statements* const statements = statementsOf(call.work);
  if (statements == nullptr || statements->isList || call.kind == Call::Kind::borrow ||
      call.options.isolation != Isolation::serverDefault) {
    return 0;
  }
  const StatementKey key = statementKeyOf(statements->list.front().text());
  // Without hedging, nothing could take a read out from behind a slow one.
  if (call.kind == Call::Kind::read) return call.context.hedging && call.options.hedge ? key : 0;
  // A write cannot be taken back out, so a timeout would leave its outcome unknown for nothing.
  const auto isTimeout = [](const CallSetting& setting) {
    return ascii::lower(setting.name()).ends_with("_timeout");
  };
  const bool hasTimeout =
      call.limit != kNever || std::ranges::any_of(call.options.settings, isTimeout);
  return !call.marker && !hasTimeout && call.needs.tokens.empty() ? key ^ 2U : 0;
}

}  // namespace hads::detail
