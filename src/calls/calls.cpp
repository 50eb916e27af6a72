#include "calls/calls.hpp"

#include "calls/async_calls.hpp"
#include "calls/attempt.hpp"

namespace hads::detail {
namespace {

/// The usual borrow, which takes no lock. It sets `chosen` if it asks the selector.
Slot* claimIdle(Call& call, const Pool*& chosen) {
  const RouteRequest request = call.request();
  if (chosen != nullptr || !request.isPlain()) return nullptr;
  Pool* pool = nullptr;
  Slot* const slot = call.router().claim(request.target, request.access, pool);
  chosen = pool;
  if (slot != nullptr) call.waited(true, false);
  return slot;
}

/// Gives a slot if the next step is `run`.
Slot* awaitSlot(Call& call, const Pool* chosen) {
  call.beginsToWait();
  if (call.step().kind != Step::Kind::borrow) return nullptr;
  RouteRequest request = call.request();
  if (chosen != nullptr) request.preferred = chosen;
  // The call's own list changes with its next step.
  const std::vector<std::shared_ptr<Pool>> avoided{request.avoided.begin(), request.avoided.end()};
  request.avoided = avoided;
  const TimePoint latestStart = call.latestStart();
  RoutedBorrow borrow{call.router(), request, call.borrowTerms()};
  for (;; borrow.allowOverflow(call.request().overflow)) {
    // A call that is shed leaves the queue at once, so that no connection passes through it.
    const bool mayBeShed = latestStart != kNever && Clock::now() < latestStart;
    Slot* const slot =
        borrow.claimBy(std::min(call.step().until, mayBeShed ? latestStart : kNever));
    call.waited(slot != nullptr, borrow.waitedForBusyPool());
    if (call.step().kind == Step::Kind::run) return slot;
    if (slot != nullptr) slot->pool->putBack(*slot);
    if (!call.step().continues) return nullptr;
  }
}

/// Another thread may send a read's statement only if neither the work nor the selector could tell.
bool mayJoinGroup(const Call& call) {
  return call.kind == Call::Kind::read && groupKeyOf(call) != 0 && !call.isNested() &&
         !Workers::isCurrent() && call.router().table().snapshot()->selection().ignoresThread;
}

bool isFullAndGroups(const Pool* pool) {
  return pool != nullptr && pool->host().capabilities.groupsReads && !pool->hasFree();
}

/// False if the call should go on in a group of reads instead.
bool drive(Call& call, const Pool* chosen, bool mayJoin) {
  Slot* slot = nullptr;
  for (;;) {
    try {
      switch (call.step().kind) {
        case Step::Kind::borrow:
          // It takes no connection from under those who wait in a lane.
          if (mayJoin && call.context.async->hasBlockingReads(call.target) && mayJoinGroup(call))
            return false;
          slot = claimIdle(call, chosen);
          if (slot == nullptr && mayJoin && isFullAndGroups(chosen) && mayJoinGroup(call))
            return false;
          if (slot == nullptr) slot = awaitSlot(call, chosen);
          break;
        case Step::Kind::run:
          call.run(*slot);
          break;
        case Step::Kind::pause:
          Sleeper{*call.stop}.sleepUntil(call.step().until);
          call.paused();
          break;
        default:
          return true;
      }
    } catch (...) {
      if (!std::current_exception()) throw;
      call.failed(std::current_exception());
    }
    chosen = nullptr;
    mayJoin = false;
  }
}

void runToEnd(Call& call, const Pool* chosen = nullptr) {
  call.startTrace();
  const Call::OnThread onThread{call};
  if (!drive(call, chosen, true)) {
    call.context.async->readInGroup(call);
  } else if (const std::exception_ptr error = call.finish()) {
    std::rethrow_exception(error);
  }
}

}  // namespace

void driveOnThisThread(Call& call) { drive(call, nullptr, false); }

void runRead(CallContext& context, Work work, const Options& options, std::source_location where) {
  Call call{context, Call::Kind::read, work, options, where, true};
  runToEnd(call);
}

void runWrite(CallContext& context, Work work, const Options& options, std::source_location where) {
  Call call{context, Call::Kind::write, work, options, where, true};
  runToEnd(call);
}

void refuseTokenOutput(const Options& options) {
  if (options.token == nullptr) return;
  throw UsageError{
      "a borrowed connection gives no token: use write, or Options::after to wait for one"};
}

Connection borrowSlowly(CallContext& context, const Options& options, std::source_location where,
                        const Pool* chosen) {
  refuseTokenOutput(options);
  Call call{context, Call::Kind::borrow, {}, options, where, true};
  runToEnd(call, chosen);
  return std::move(*call.borrowed);
}

std::optional<Connection> tryBorrow(CallContext& context, const Options& options,
                                    std::source_location where) {
  const Router& router = *context.router;
  Pool* chosen = nullptr;
  if (!needsSlowBorrow(options)) {
    if (Slot* slot = router.claim(router.targetOf(options), options.access, chosen, true)) {
      return slot->lend(slot, options.access == Access::read, where);
    }
  }
  refuseTokenOutput(options);
  Call call{context, Call::Kind::borrow, {}, options, where, true};
  if (call.step().kind == Step::Kind::finish) std::rethrow_exception(call.finish());
  // It goes from node to node as long as they are behind, and ends where it would wait.
  while (call.step().kind == Step::Kind::borrow) {
    RouteRequest request = call.request();
    request.preferred = std::exchange(chosen, nullptr);
    RoutedBorrow idle{router, request, call.borrowTerms()};
    std::optional<Connection> connection = idle.takeIdle();
    if (!connection) break;
    event::Failed failure;
    try {
      Attempt{call, *connection, idle.lender()->principal()}.run(failure);
      return connection;
    } catch (const ConnectionLost&) {
      if (!failure.behind) throw;
    }
    call.failed(std::move(failure));
  }
  return std::nullopt;
}

}  // namespace hads::detail
