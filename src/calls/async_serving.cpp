// Finding connections for the calls in a lane, and running them.

#include "calls/async_calls.hpp"
#include "calls/group.hpp"

namespace hads::detail {

void AsyncCalls::wake(Lane& lane) {
  lane.woken = true;
  if (std::exchange(lane.served, true)) return;
  context_.runtime->workers().postUrgent(
      [context = context_.shared_from_this(), woken = lane.shared_from_this()] {
        context->async->serve(*woken);
      });
}

void AsyncCalls::wakeAt(Lane& lane, TimePoint when) {
  if (when >= lane.timerAt) return;
  lane.timerAt = when;
  const auto onTime = [weak = context_.weak_from_this(), due = lane.weak_from_this()] {
    const auto context = weak.lock();
    const auto woken = due.lock();
    if (!context || !woken) return;
    const std::lock_guard lock{context->async->mutex_};
    woken->timerAt = kNever;
    context->async->wake(*woken);
  };
  context_.runtime->reactor().at(when, onTime);
}

void AsyncCalls::serve(Lane& lane) {
  Lock lock{mutex_};
  for (bool done = false; !done;) {
    refreshLimits(lock);
    gather(lane, lock);
    lane.woken = false;
    done = lane.calls.empty() || isHeldBack(lane) ? rest(lane, lock) : tryServe(lane, lock);
  }
}

void AsyncCalls::gather(Lane& lane, Lock& lock) {
  if (lane.calls.empty()) return;
  const TimePoint since = lane.calls.front()->call.since;
  lane.filled.waitUntil(lock, since + Lane::Queue::kGatherFor,
                        [&] { return !lane.calls.awaitsMore(inGroups_, costs_, since); });
}

/// Blocking callers are exempt, since a slow completion may be waiting for one of them.
bool AsyncCalls::isHeldBack(const Lane& lane) const noexcept {
  return running_ >= limits_.running && !lane.key().blocks;
}

bool AsyncCalls::rest(Lane& lane, Lock& lock) {
  lock.unlock();
  lane.stopBorrowing();
  lock.lock();
  if (lane.calls.empty()) {
    handOn(lane);
    return true;
  }
  if (!isHeldBack(lane)) return false;
  heldBack_.push_back(lane.shared_from_this());
  lane.served = false;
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
  const TimePoint since = lane.calls.front()->call.since;
  lock.unlock();
  Slot* slot = nullptr;
  std::exception_ptr error;
  TimePoint nextTry = kNever;
  try {
    slot = lane.tryClaim(*context_.router, since);
    if (slot == nullptr) nextTry = lane.nextTryAt();
  } catch (...) {
    error = std::current_exception();
  }
  lock.lock();
  if (slot == nullptr && !error) {
    if (lane.woken) return false;
    lane.served = false;
    wakeAt(lane, nextTry);
    return true;
  }

  // The oldest call must not lose its turn while it is away.
  const auto isInOrder = [&] {
    return away_.lane != &lane || lane.calls.empty() || lane.calls.front()->number < away_.number;
  };
  if (!isInOrder()) cameBack_.waitUntil(lock, Clock::now() + std::chrono::seconds{1}, isInOrder);

  // Nobody would keep the deadlines of a group during a validation.
  Calls calls = slot != nullptr ? takeTurn(lane, !slot->pool->mustValidate(*slot)) : Calls{};
  if (error && !lane.calls.empty()) stopWaiting(*calls.emplace_back(lane.calls.front()));
  handOn(lane);
  const std::size_t counted = lane.key().blocks ? 0 : 1;
  const std::size_t grouped = calls.size() > 1 ? calls.size() : 0;
  running_ += counted;
  inGroups_ += grouped;
  occupy(lock, [&] {
    Calls turn = std::move(calls);
    if (slot == nullptr) {
      for (const AsyncCall::Pointer& call : turn) {
        call->call.failed(std::exchange(error, nullptr));
        goOn(call);
      }
    } else if (turn.empty()) {
      slot->pool->putBack(*slot);
    } else if (turn.size() == 1) {
      runAlone(turn.front(), *slot);
    } else if (turn.front()->call.kind == Call::Kind::write) {
      writeTogether(context_, std::move(turn), *slot);
    } else {
      readTogether(context_, std::move(turn), *slot);
    }
  });
  // A group may have parked its reads after `close` had given up on it.
  if (closed_) occupy(lock, [this] { failWaiting(); });
  running_ -= counted;
  inGroups_ -= grouped;
  for (const auto& resting : std::exchange(heldBack_, {})) wake(*resting);
  return true;
}

AsyncCalls::Calls AsyncCalls::takeTurn(Lane& lane, bool mayGroup) {
  const bool contended = lane.waitedForBusyPool() || lane.calls.size() > 1;
  return lane.calls.takeTurn(mayGroup ? &costs_ : nullptr, Clock::now(),
                             [&](const AsyncCall::Pointer& call) {
                               setLane(*call, nullptr);
                               stopWaiting(*call);
                               call->call.waited(true, contended);
                               const bool runs = call->call.step().kind == Step::Kind::run;
                               if (!runs) enqueue(call);
                               return runs;
                             });
}

void AsyncCalls::runAlone(const AsyncCall::Pointer& call, Slot& slot) {
  Call& runner = call->call;
  const std::stop_token& own = runner.options.stop;
  const auto node = call->statement != 0 ? Node::of(*slot.pool) : nullptr;
  const TimePoint started = Clock::now();
  {
    std::optional<EitherStop> either;
    runner.stop = own.stop_possible() ? &either.emplace(own, aborted_).token : &aborted_;
    const Call::OnThread onThread{runner};
    runner.run(slot);
    runner.stop = &own;
  }
  // One that has only found its node behind has not run.
  call->alone = call->alone || runner.machine().failure().error || !runner.machine().metLag();
  if (runner.borrowed)
    static_cast<HeldConnection*>(runner.work.callable)->take(std::move(runner.borrowed));
  if (node && runner.fitsGroup) {
    const TimePoint now = Clock::now();
    const Duration cost =
        std::max(now - std::max(started, runner.checkedAt) - node->latency(), Duration{});
    const std::lock_guard lock{mutex_};
    if (cost >= context_.outliers->earliestLate()) {
      costs_.addLate(call->statement, now);
    } else if (runner.step().kind == Step::Kind::finish && !runner.step().error) {
      costs_.add(call->statement, cost);
    }
  }
  goOn(call);
}

void AsyncCalls::noteLate(StatementKey statement, TimePoint since) {
  const std::lock_guard lock{mutex_};
  costs_.addLate(statement, Clock::now(), since);
}

void AsyncCalls::forgetCost(StatementKey statement) {
  const std::lock_guard lock{mutex_};
  costs_.forget(statement);
}

void AsyncCalls::noteCosts(std::span<const StatementKey> statements, Duration each) {
  const std::lock_guard lock{mutex_};
  for (const StatementKey statement : statements) costs_.add(statement, each);
}

}  // namespace hads::detail
