#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>

#include "base/budget.hpp"
#include "calls/commit_table.hpp"
#include "cluster/outlier_detector.hpp"
#include "routing/router.hpp"

namespace hads::detail {

class AsyncCalls;

/// What all calls on one data source share: its parts, budgets and counters. Safe from any thread.
class CallContext : public std::enable_shared_from_this<CallContext> {
 public:
  CallContext(std::shared_ptr<Runtime> sourceRuntime, std::shared_ptr<const Router> sourceRouter,
              std::shared_ptr<OutlierDetector> detector, const Config& config);
  CallContext(const CallContext&) = delete;
  CallContext& operator=(const CallContext&) = delete;
  ~CallContext();

  const std::shared_ptr<const Router> router;
  const std::shared_ptr<Runtime> runtime;
  const std::shared_ptr<OutlierDetector> outliers;
  /// Null if there is none.
  const std::unique_ptr<CommitTable> commitTable;
  const Duration suspectAfter;
  const bool multiPrimary;
  const bool hedging;
  const bool runWorkTwice;
  /// Null if there is none.
  const std::shared_ptr<Tracer> tracer;
  const std::unique_ptr<AsyncCalls> async;

  /// How long the work of calls that have a timeout or have waited takes, by the place that they
  /// are made from. A time is soon forgotten, so that no call is refused for good.
  LatencyTable workTimes{{.capacity = 256, .window = 64, .memory = std::chrono::seconds{5}}};

  /// Until then, a call that finds no idle connection asks at once for the overflow. Only a hint.
  std::atomic<TimePoint> crowdedUntil{};

  /// As in `Status`.
  struct Counters {
    std::atomic<std::uint64_t> readRetries{0};
    std::atomic<std::uint64_t> writeRetries{0};
    std::atomic<std::uint64_t> retriesRefused{0};
    std::atomic<std::uint64_t> unavailable{0};
    std::atomic<std::uint64_t> shed{0};
    std::atomic<std::uint64_t> unknownOutcomes{0};
    std::atomic<std::uint64_t> hedges{0};
    std::atomic<std::uint64_t> hedgesWon{0};
    std::atomic<std::uint64_t> hedgesRefused{0};
    std::atomic<std::uint64_t> readsWaited{0};
    std::atomic<std::uint64_t> behind{0};
    std::atomic<std::uint64_t> noPosition{0};
    std::atomic<std::uint64_t> noReplica{0};
    std::atomic<std::uint64_t> readsUnproven{0};
  };
  alignas(64) Counters counters;

  /// A call has run statements and succeeded, which refills the budgets. Relaxed: it is only
  /// counted.
  void countSuccess() noexcept { successes_.fetch_add(1, std::memory_order_relaxed); }
  bool takeRetry();
  void refundRetry();

  struct HedgeRequest {
    StatementKey statement = 0;
    /// Otherwise one hedge of a statement runs at a time: if that is slow too, the statement is
    /// slow everywhere, and more would only add load.
    bool blamesNode = false;
    bool needsBudget = true;
    /// As when the replicas have lacked its writes. It leaves half of the budget for others.
    bool isLongShot = false;
  };
  struct HedgePermit {
    /// Null if the hedge may not start. The hedge counts as running for as long as this is kept.
    std::shared_ptr<const void> held{};
    bool budgetSpent = false;
  };
  HedgePermit permitHedge(const HedgeRequest& request);
  /// Copies of it that are stuck no longer keep others from being sent.
  void noteHedgeWon(StatementKey statement);
  void refundHedge();

  Status status() const;

 private:
  alignas(64) std::atomic<std::uint64_t> successes_{0};
  std::mutex mutex_;
  Budget retries_{{.capacity = 10, .perSuccess = 0.1, .perSecond = 1}};
  Budget hedges_{{.capacity = 16, .perSuccess = 0.01, .perSecond = 1}};
  /// The copies that are running, and whether a copy of that statement has won since each began.
  std::multimap<StatementKey, bool> hedged_;
};

}  // namespace hads::detail
