#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <string>

#include "endpoint/inspection.hpp"
#include "runtime/runtime.hpp"

namespace hads::detail {

/// Notices the faults of replication that leave a node answering its probes: a primary whose
/// commits stall, and a replica that has stopped. It changes no route.
class ReplicationWatch {
 public:
  struct Faults {
    std::string whyCommitsStall{};
    std::string whyNotReplicating{};
  };

  ReplicationWatch(std::shared_ptr<Runtime> runtime, std::string node);

  // These two belong to the running probe, which has just got `server` from `link`.

  bool isDue(DriverConnection& link, const ServerStatus& server, TimePoint now) const noexcept;
  /// Throws if the link fails.
  void look(DriverConnection& link, const ServerStatus& server, Waiter& waiter);

  /// From any thread.
  Faults faults() const;
  /// The server has been seen to be a primary whose replication is asynchronous.
  bool waitsForNoReplica() const noexcept { return waitsForNoReplica_; }

 private:
  void publish(const Faults& found, bool writable);

  const std::shared_ptr<Runtime> runtime_;
  const std::string node_;
  TimePoint due_;
  CommitWaits last_;
  std::atomic<bool> waitsForNoReplica_{false};

  mutable std::mutex mutex_;
  Faults faults_;
};

}  // namespace hads::detail
