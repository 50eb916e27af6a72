#include "simulation/checker.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "hads/config.hpp"
#include "support/contains.hpp"

namespace hads::test::sim {
namespace {

/// After its deadline, a call may wait 100 ms for a cancel and 500 ms for a rollback.
constexpr nanoseconds kLongestWindDown = milliseconds{650};
/// Until a primary has been silent for this long, a read must not do without it.
constexpr nanoseconds kSuspectAfter = HealthConfig{}.suspectAfter;
/// hads looks at a clock that ticks once in a millisecond.
constexpr nanoseconds kClockTick = milliseconds{1};

}  // namespace

void Checker::beginRound(Round round) {
  round.name = fmt::format("round {} ({})", ++rounds_, round.name);
  history_.note(round.name);
  last_ = std::exchange(present_, std::move(round));
}

Checker::CallId Checker::begin(Terms terms) {
  const auto id = static_cast<CallId>(timeouts_.size());
  history_.note(fmt::format("call {} begins: {}", id, terms.way));
  timeouts_.push_back(now() + terms.timeout);
  running_[id] = {std::move(terms), now(), timeouts_.back(), rounds_};
  return id;
}

void Checker::stopped(CallId call) {
  const auto found = running_.find(call);
  if (found == running_.end()) return;
  history_.note(fmt::format("call {} is cancelled", call));
  found->second.deadline = std::min(found->second.deadline, now());
}

void Checker::sent(CallId call) {
  const nanoseconds late = now() - timeouts_.at(call);
  if (late > kClockTick)
    report(fmt::format("call {} was sent with no time left, {} late", call, textOf(late)));
}

void Checker::sawTenant(CallId call, CallId tenant, bool setItself) {
  if (const auto found = running_.find(call); found != running_.end())
    found->second.gotAnswer = true;
  if (tenant != 0 && tenant != call) {
    report(fmt::format("call {} saw the state of call {}", call, tenant));
  } else if (setItself && tenant != call) {
    report(fmt::format("call {} lost its own state", call));
  }
}

bool Checker::end(CallId call, const std::string& error) {
  const auto ended = running_.extract(call);
  if (!ended) {
    report(fmt::format("call {} ended twice", call));
    return true;
  }
  history_.note(fmt::format("call {} ends after {}: {}", call,
                            textOf(now() - ended.mapped().started),
                            error.empty() ? "done" : error));
  checkTime(call, ended.mapped());
  // hads may still try an outlier with a statement of the call that has succeeded.
  if (error.empty() || ended.mapped().gotAnswer) timeouts_.at(call) = TimePoint::max();
  const auto explains = [&](const std::string& part) { return contains(error, part); };
  return error.empty() || now() >= ended.mapped().deadline ||
         std::ranges::any_of(present_.errors, explains) ||
         std::ranges::any_of(last_.errors, explains);
}

void Checker::checkTime(CallId id, const Call& call) {
  if (now() > call.deadline + kLongestWindDown) {
    report(fmt::format("call {} ended {} after its deadline", id, textOf(now() - call.deadline)));
  }
  if (!call.terms.mustBeQuick || call.round != rounds_ || !present_.longestRead) return;
  history_.count("reads that had to be quick");
  const nanoseconds took = now() - call.started;
  const bool awaitsVerdict = call.terms.needsWrites && present_.harmsPrimary;
  if (took <= *present_.longestRead + (awaitsVerdict ? kSuspectAfter : nanoseconds{})) return;
  report(
      fmt::format("call {} ({}) took {} beside a sound replica", id, call.terms.way, textOf(took)));
}

void Checker::finish() {
  for (const auto& [id, call] : running_)
    report(fmt::format("call {} ({}) never ended", id, call.terms.way));
}

}  // namespace hads::test::sim
