// Finding connections for asynchronous calls, and running them.

#include <algorithm>

#include "calls/async_calls.hpp"
#include "calls/calls.hpp"
#include "calls/read_group.hpp"
#include "calls/retry_policy.hpp"
#include "calls/token_check.hpp"

namespace hads::detail {
namespace {

constexpr std::size_t kMostInGroup = 64;
/// How far down a queue to look for them.
constexpr std::size_t kMostLookedAt = 2 * kMostInGroup;

}  // namespace

void AsyncCalls::wake(Lane& lane) {
  lane.woken = true;
  if (std::exchange(lane.served, true)) return;
  threads_->post([context = context_.shared_from_this(), woken = lane.shared_from_this()] {
    context->async->serve(*woken);
  });
}

void AsyncCalls::wakeAt(Lane& lane, TimePoint when) {
  if (when >= lane.timerAt) return;
  lane.timerAt = when;
  context_.runtime->reactor().at(when,
                                 [weak = context_.weak_from_this(), due = lane.weak_from_this()] {
                                   const auto context = weak.lock();
                                   const auto woken = due.lock();
                                   if (!context || !woken) return;
                                   const std::lock_guard lock{context->async->mutex_};
                                   woken->timerAt = kNever;
                                   context->async->wake(*woken);
                                 });
}

void AsyncCalls::serve(Lane& lane) {
  Lock lock{mutex_};
  for (bool done = false; !done;) {
    refreshLimits(lock);
    lane.woken = false;
    done =
        lane.calls.empty() || running_ >= limits_.running ? rest(lane, lock) : tryServe(lane, lock);
  }
}

bool AsyncCalls::rest(Lane& lane, Lock& lock) {
  lock.unlock();
  lane.stopBorrowing();
  lock.lock();
  if (!lane.calls.empty() && running_ < limits_.running) return false;
  if (!lane.calls.empty()) heldBack_.push_back(lane.shared_from_this());
  lane.served = false;
  if (lane.calls.empty()) handOn(lane);
  return true;
}

void AsyncCalls::handOn(Lane& lane) {
  lane.served = false;
  if (!lane.calls.empty()) {
    wake(lane);
  } else if (const auto found = lanes_.find(lane.key());
             found != lanes_.end() && found->second.get() == &lane) {
    lanes_.erase(found);
  }
}

bool AsyncCalls::tryServe(Lane& lane, Lock& lock) {
  const AsyncCall& first = *lane.calls.begin()->second;
  const auto [since, where] = std::pair{first.since, first.where};
  lock.unlock();
  std::optional<Lane::Lent> lent;
  std::exception_ptr error;
  TimePoint nextTry = kNever;
  try {
    lent = lane.tryBorrow(*context_.router, since, where);
    if (!lent) nextTry = lane.nextTryAt();
  } catch (...) {
    error = std::current_exception();
  }
  lock.lock();
  if (!lent && !error) {
    if (lane.woken) return false;
    lane.served = false;
    wakeAt(lane, nextTry);
    return true;
  }

  Calls calls = lent ? takeNext(lane, !lent->unvalidated) : Calls{};
  if (error && !lane.calls.empty()) stopWaiting(*calls.emplace_back(lane.calls.begin()->second));
  handOn(lane);
  running_ += lent ? 1 : 0;
  lock.unlock();
  if (lent) {
    run(std::move(calls), std::move(*lent));
  } else if (!calls.empty()) {
    if (classify(error) == Failure::unavailable) ++context_.counters.unavailable;
    complete(*calls.front(), std::move(error));
  }
  return true;
}

AsyncCalls::Calls AsyncCalls::takeNext(Lane& lane, bool mayGroup) {
  const TimePoint now = Clock::now();
  Calls calls;
  Duration cost{};
  std::size_t lookedAt = 0;
  for (auto next = lane.calls.begin(); next != lane.calls.end() && lookedAt < kMostLookedAt;) {
    const AsyncCall::Pointer& queued = (next++)->second;
    AsyncCall& call = *queued;
    if (lane.waitedForBusyPool() &&
        now >= context_.latestStart(call.work, call.where, call.since, call.limit)) {
      // It hears of this at its deadline, as a blocking call does.
      call.shed = true;
      ++context_.counters.shed;
      leaveLane(call);
      continue;
    }
    ++lookedAt;
    const auto own = mayGroup && call.statement != 0 && !call.alone
                         ? costs_.costOf(call.statement, now)
                         : std::nullopt;
    if (!own && !calls.empty()) continue;
    stopWaiting(*calls.emplace_back(queued));
    cost += own.value_or(ReadCosts::kMostTogether);
    if (cost >= ReadCosts::kMostTogether || calls.size() == kMostInGroup) break;
  }
  return calls;
}

void AsyncCalls::run(Calls calls, Lane::Lent lent) {
  if (calls.empty()) {
    const Connection unused = std::move(lent.connection);
  } else if (const CallThreads::Occupied occupied{*threads_}; calls.size() == 1) {
    runAlone(calls.front(), std::move(lent));
  } else {
    runTogether(context_, std::move(calls), std::move(lent));
  }
  const std::lock_guard lock{mutex_};
  --running_;
  for (const auto& lane : heldBack_) wake(*lane);
  heldBack_.clear();
}

void AsyncCalls::runAlone(const AsyncCall::Pointer& call, Lane::Lent lent) {
  const Options& options = call->options;
  std::optional<EitherStop> either;
  if (options.stop.stop_possible()) either.emplace(options.stop, aborted_);
  const auto node = call->statement != 0 && !lent.unvalidated ? Node::of(*lent.lender) : nullptr;
  const TimePoint started = Clock::now();
  std::exception_ptr error;
  bool mayTravel = false;
  try {
    Resumption resumed{call->since, either ? &either->token : &aborted_, call->trace.asParent(),
                       std::move(lent.connection), lent.lender};
    resumed.lostGroup = call->lostGroup;
    if (lent.unvalidated) resumed.connection.reset();
    mayTravel = node && resumed.connection &&
                ConnectionAccess::mayTravelTogether(*resumed.connection,
                                                    call->task->statements.list.front().text());
    (call->isWrite ? runWrite : runRead)(context_, call->work, options, call->where, &resumed);
  } catch (const TokenNotReached&) {
    waitForToken(call);
    return;
  } catch (...) {
    error = std::current_exception();
  }
  if (mayTravel) {
    const TimePoint now = Clock::now();
    const Duration cost = std::max(now - started - node->latency(), Duration{});
    const std::lock_guard lock{mutex_};
    if (cost >= context_.outliers->earliestLate()) {
      costs_.addLate(call->statement, now);
    } else if (!error) {
      costs_.add(call->statement, cost);
    }
  }
  either.reset();
  complete(*call, std::move(error));
}

void AsyncCalls::waitForToken(const AsyncCall::Pointer& call) {
  const TimePoint now = Clock::now();
  const std::lock_guard lock{mutex_};
  call->lacksToken = true;
  const bool ends = closed_ || call->options.stop.stop_requested();
  setTimer(call, ends ? TimePoint::min()
                      : std::min(now + tokenPause(now - call->since), call->waitUntil));
}

void AsyncCalls::noteCosts(std::span<const StatementKey> statements, Duration each) {
  const std::lock_guard lock{mutex_};
  for (const StatementKey statement : statements) costs_.add(statement, each);
}

}  // namespace hads::detail
