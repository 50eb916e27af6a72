#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "base/histogram.hpp"
#include "hads/config.hpp"
#include "hads/driver.hpp"
#include "hads/filter.hpp"
#include "platform/clock.hpp"
#include "session/abandoned_commit.hpp"
#include "session/server_progress.hpp"
#include "session/statement_monitor.hpp"
#include "session/traffic_observer.hpp"

namespace hads::detail {

/// What all sessions of one node share, and how they reach whoever owns them. Safe from any thread.
class SessionHost {
 public:
  virtual ~SessionHost() = default;

  std::string nodeName;
  SqlDialect dialect = SqlDialect::standard;
  DriverCapabilities capabilities;
  PoolConfig settings;
  std::vector<std::shared_ptr<Filter>> filters;
  std::shared_ptr<Tracer> tracer;

  /// The cluster knows the server as a replica, so its sessions must refuse writes.
  std::atomic<bool> isReplica{false};
  std::atomic<Standing> standing{Standing::alone};
  /// Its observer wants to hear of each commit, with the position where that costs no round trip.
  std::atomic<bool> reportsCommits{false};

  LiveHistogram queryTime;
  std::atomic<std::uint64_t> cacheHits{0};
  std::atomic<std::uint64_t> cacheMisses{0};
  StatementMonitor statements;

  /// False if it has an observer already.
  bool attach(const std::shared_ptr<TrafficObserver>& observer) {
    const std::lock_guard lock{observerMutex_};
    if (!observer_.expired()) return false;
    observer_ = observer;
    return true;
  }
  void detach() noexcept {
    const std::lock_guard lock{observerMutex_};
    observer_.reset();
  }
  /// Null if there is none.
  std::shared_ptr<TrafficObserver> attached() const noexcept {
    const std::lock_guard lock{observerMutex_};
    return observer_.lock();
  }
  /// Never null.
  std::shared_ptr<TrafficObserver> observer() noexcept {
    auto found = attached();
    return found ? std::move(found) : std::shared_ptr<TrafficObserver>{found, &nobody_};
  }

  /// Takes one cancel from the node's budget. False if that is spent.
  virtual bool mayCancel() noexcept = 0;
  /// Runs a driver's canceller on another thread, with a bounded waiter, and reports its failure.
  /// After the data source has closed, it is destroyed without running.
  virtual void cancelInBackground(std::function<void(Waiter&)> canceller) noexcept = 0;
  /// Waits on another thread for the commit to end. Throws only if memory runs out.
  virtual void followInBackground(AbandonedCommit commit) = 0;
  virtual void raise(Severity severity, EventKind kind, std::string message) noexcept = 0;

 private:
  mutable std::mutex observerMutex_;
  std::weak_ptr<TrafficObserver> observer_;
  TrafficObserver nobody_;
};

}  // namespace hads::detail
