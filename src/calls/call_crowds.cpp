// The part of `Call` that looks at who holds the full pools, and knows how long its own work takes.
#include <algorithm>

#include "calls/attempt.hpp"
#include "calls/call.hpp"
#include "calls/work.hpp"

namespace hads::detail {

std::optional<Duration> Call::usualTime(std::uint64_t key) const {
  constexpr unsigned kFewestSamples = 4;
  constexpr double kShareAllowedToBeSlower = 0.1;
  const LatencyProfile profile = context.workTimes.find(key, since).profile;
  return profile.samples() < kFewestSamples ? std::nullopt : profile.tail(kShareAllowedToBeSlower);
}

void Call::noteWorkTime(Duration took) noexcept {
  const TimePoint now = Clock::now();
  if (limit != kNever) context.workTimes.add(workKey, took, now);
  if (wasCrowded_ && (limit == kNever || kindKey_ != workKey))
    context.workTimes.add(kindKey_, took, now);
}

Newcomer Call::asNewcomer(Duration waited) const {
  Newcomer newcomer{kindKey_, kind == Kind::write, 0, waited, usualTime(kindKey_)};
  // A function has the benefit of the doubt until its first statement.
  if (kind == Kind::read && statementsOf(work) == nullptr && kindKey_ == workKey)
    newcomer.usual = Duration{};
  for (const Call* call = outer_; call != nullptr; call = call->outer_) {
    newcomer.enclosedBy += &call->context == &context && call->attempt != nullptr ? 1 : 0;
  }
  return newcomer;
}

bool Call::noteFirstStatement(std::string_view sql) {
  if (slot_ == nullptr) return true;
  OccupantNote& note = slot_->record->holder;
  if (statementsOf(work) == nullptr) {
    kindKey_ = LatencyTable::combine(workKey, statementKeyOf(sql)) | 1U;
    note.setWork(kindKey_);
  }
  Pool& principal = slot_->pool->principal();
  if (&principal == slot_->pool || nestedWrite) [[likely]]
    return true;
  const Newcomer newcomer = asNewcomer(kCrowdedAfter);
  if (std::optional<Crowd> crowd = principal.crowd(); crowd && newcomer.enclosedBy == 0) {
    // It is not in its own way.
    auto* const own = std::ranges::find(crowd->inOverflow, note.get());
    if (own != crowd->inOverflow.end()) own->reset();
    if (wouldClog(newcomer, *crowd, Clock::now())) {
      overflow_ = {};
      return false;
    }
  }
  note.setIsUnknown(!newcomer.usual);
  return true;
}

bool Call::lookAtCrowds(Duration waited) {
  // Work that waits for another pool may yet go on, so a deadlock is certain only if all the
  // connections are this thread's own.
  constexpr Duration kDeadlockedAfter = std::chrono::milliseconds{800};
  wasCrowded_ = true;
  const Newcomer newcomer = asNewcomer(waited);
  tellEnclosingCalls(true);

  const RouteRequest wanted = request();
  const auto snapshot = router().table().snapshot();
  const auto scope = snapshot->scopeOf(wanted.target);
  std::vector<Route::Entry> storage;
  const auto entries = (scope ? routeOf(*snapshot, *scope, wanted, storage) : Route{}).entries;
  const TimePoint now = Clock::now();
  overflow_ = {};
  bool deadlocked = newcomer.enclosedBy > 0 && !entries.empty();
  for (const Route::Entry& entry : entries) {
    const std::optional<Crowd> crowd = entry.pool->crowd();
    // A nested call must not miss the overflow of a pool that fills up just now.
    const Overflow here =
        overflowFor(newcomer, crowd.value_or(Crowd{newcomer.enclosedBy > 0 ? 2 : 0}), now);
    overflow_ = {here[0], here[1] && (overflow_[1] || &entry == entries.data())};
    deadlocked = deadlocked && crowd && isDeadlocked(newcomer, *crowd, now) &&
                 (waited >= kDeadlockedAfter || holdsAllOf(*entry.pool, *crowd));
    // A pool that is not crowded will serve it soon.
    if (!overflow_[0] && !deadlocked) break;
  }
  return deadlocked;
}

bool Call::holdsAllOf(const Pool& pool, const Crowd& crowd) const noexcept {
  const Call* call = outer_;
  while (call != nullptr && (call->attempt == nullptr || call->attempt->lender != &pool))
    call = call->outer_;
  return call != nullptr && crowd.maxActive == 1;
}

void Call::tellEnclosingCalls(bool waits) const noexcept {
  for (const Call* call = outer_; call != nullptr; call = call->outer_) {
    if (call->attempt != nullptr && call->slot_ != nullptr)
      call->slot_->record->holder.setWaitsForNested(waits);
  }
}

}  // namespace hads::detail
