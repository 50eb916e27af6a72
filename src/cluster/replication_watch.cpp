#include "cluster/replication_watch.hpp"

#include <utility>

namespace hads::detail {
namespace {

/// While commits wait for replicas or there is a fault. It is a little less than the usual
/// `probeInterval`, so that each of those probes looks.
constexpr Duration kCloseWatchGap = std::chrono::milliseconds{800};
constexpr Duration kQuietWatchGap = std::chrono::seconds{5};
/// A server may log each refusal.
constexpr Duration kRefusedWatchGap = std::chrono::minutes{1};

}  // namespace

ReplicationWatch::ReplicationWatch(std::shared_ptr<Runtime> runtime, std::string node)
    : runtime_{std::move(runtime)}, node_{std::move(node)}, due_{Clock::now() + kCloseWatchGap} {}

bool ReplicationWatch::isDue(DriverConnection& link, const ServerStatus& server,
                             TimePoint now) const noexcept {
  // A member of a group that cannot commit or apply says so in its probe.
  return now >= due_ && link.inspection() != nullptr && server.syncGroup.empty();
}

void ReplicationWatch::look(DriverConnection& link, const ServerStatus& server, Waiter& waiter) {
  Inspection& inspection = *link.inspection();
  Faults found;
  CommitWaits waits;
  Duration gap = kQuietWatchGap;
  // If this question hangs or fails, the next probes must get through without it.
  due_ = Clock::now() + 2 * kQuietWatchGap;
  try {
    if (server.writable) {
      waits = inspection.commitWaits(waiter);
      found.whyCommitsStall = whyCommitsStall(last_, waits);
      waitsForNoReplica_ = waits.setting.empty();
    } else {
      found.whyNotReplicating = inspection.whyNotReplicating(server, waiter);
    }
    if (!waits.setting.empty() || !found.whyNotReplicating.empty()) gap = kCloseWatchGap;
  } catch (const SqlError& error) {
    // A failure that may pass says nothing about a fault that is known.
    if (!error.sqlState().starts_with("42") && !error.sqlState().starts_with("0A")) return;
    gap = kRefusedWatchGap;
  }
  last_ = std::move(waits);
  due_ = Clock::now() + gap;
  publish(found, server.writable);
}

void ReplicationWatch::publish(const Faults& found, bool writable) {
  std::unique_lock lock{mutex_};
  const bool stalledBefore = !std::exchange(faults_, found).whyCommitsStall.empty();
  lock.unlock();
  if (stalledBefore == !found.whyCommitsStall.empty()) return;
  if (stalledBefore) {
    runtime_->raise(Severity::info, EventKind::commitsResumed, node_,
                    writable ? "commits no longer wait for a missing replica"
                             : "its commits are no longer stalled: it takes no writes");
  } else {
    runtime_->raise(Severity::error, EventKind::commitsStalled, node_, found.whyCommitsStall);
  }
}

ReplicationWatch::Faults ReplicationWatch::faults() const {
  const std::lock_guard lock{mutex_};
  return faults_;
}

}  // namespace hads::detail
