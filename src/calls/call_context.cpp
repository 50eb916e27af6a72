#include "calls/call_context.hpp"

#include <algorithm>

#include "calls/async_calls.hpp"

namespace hads::detail {

CallContext::CallContext(std::shared_ptr<Runtime> sourceRuntime,
                         std::shared_ptr<const Router> sourceRouter,
                         std::shared_ptr<OutlierDetector> detector, const Config& config)
    : router{std::move(sourceRouter)},
      runtime{std::move(sourceRuntime)},
      outliers{std::move(detector)},
      commitTable{config.commitTable.empty()
                      ? nullptr
                      : std::make_unique<CommitTable>(config.commitTable, config.commitRetention)},
      suspectAfter{config.health.suspectAfter},
      multiPrimary{config.multiPrimary},
      hedging{config.health.hedging},
      runWorkTwice{config.runWorkTwice},
      tracer{config.hooks.tracer},
      async{std::make_unique<AsyncCalls>(*this)} {}

CallContext::~CallContext() = default;

bool CallContext::takeRetry() {
  const std::lock_guard lock{mutex_};
  return retries_.take(Clock::now(), successes_);
}

void CallContext::refundRetry() {
  const std::lock_guard lock{mutex_};
  retries_.refund();
}

CallContext::HedgePermit CallContext::permitHedge(const HedgeRequest& request) {
  std::unique_lock lock{mutex_};
  const auto [first, last] = hedged_.equal_range(request.statement);
  const auto mayYetWin = [](const auto& copy) { return !copy.second; };
  if (!request.blamesNode && std::any_of(first, last, mayYetWin)) return {};
  if (request.needsBudget && !hedges_.take(Clock::now(), successes_, request.isLongShot))
    return {.budgetSpent = true};
  const auto entry = hedged_.emplace(request.statement, false);
  lock.unlock();
  return {.held = {this, [self = shared_from_this(), entry](const void* /*context*/) {
                     const std::lock_guard guard{self->mutex_};
                     self->hedged_.erase(entry);
                   }}};
}

void CallContext::noteHedgeWon(StatementKey statement) {
  ++counters.hedgesWon;
  const std::lock_guard lock{mutex_};
  for (auto [copy, last] = hedged_.equal_range(statement); copy != last; ++copy)
    copy->second = true;
}

void CallContext::refundHedge() {
  const std::lock_guard lock{mutex_};
  hedges_.refund();
}

Status CallContext::status() const {
  Status status = router->topology().status();
  status.readRetries = counters.readRetries;
  status.writeRetries = counters.writeRetries;
  status.retriesRefused = counters.retriesRefused;
  status.unavailable = counters.unavailable;
  status.shed = counters.shed;
  status.unknownOutcomes = counters.unknownOutcomes;
  status.hedges = counters.hedges;
  status.hedgesWon = counters.hedgesWon;
  status.hedgesRefused = counters.hedgesRefused;
  status.readsWaited = counters.readsWaited;
  status.readsOnPrimary = {counters.behind, counters.noPosition, counters.noReplica};
  status.readsUnproven = counters.readsUnproven;
  status.asyncWaiting = async->waiting();
  status.eventsDropped = runtime->events().leftOut();
  return status;
}

}  // namespace hads::detail
