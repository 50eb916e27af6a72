#pragma once

#include <atomic>
#include <memory>
#include <source_location>
#include <string>
#include <vector>

#include "control/activity.hpp"
#include "endpoint/inspection.hpp"
#include "pool/pool_host.hpp"

namespace hads::detail::control {

/// `file:line`, or nothing if it is unknown.
std::string lineText(std::source_location where);

/// The calls that one node had at one moment, and what its server says of those that had lasted. A
/// worker asks that on a connection outside the pool.
class ServerLook {
 public:
  /// Use `start`.
  explicit ServerLook(std::shared_ptr<PoolHost> host);

  /// It asks nothing while `stuck`, an earlier look at that node, still has its worker.
  static std::shared_ptr<ServerLook> start(Runtime& runtime, std::shared_ptr<PoolHost> host,
                                           const ServerLook* stuck);

  const PoolHost& host() const noexcept { return *host_; }
  /// False once the server has answered, or its time is up.
  bool isPending() const noexcept;
  bool holdsWorker() const noexcept { return *asking_; }
  /// Adds its calls and its notes.
  void addTo(Activity& activity) const;

 private:
  using BusySession = StatementMonitor::BusySession;

  bool hasLasted(const BusySession& session) const noexcept;
  void ask(const std::stop_token& stop) noexcept;
  void explain(RunningCall& call, const std::string& sessionId) const;

  const std::shared_ptr<PoolHost> host_;
  const std::vector<BusySession> sessions_;
  const TimePoint taken_ = Clock::now();
  TimePoint deadline_{};
  std::vector<std::string> askedAbout_;
  /// Shared with the later looks that have to do without a worker.
  std::shared_ptr<std::atomic<bool>> asking_ = std::make_shared<std::atomic<bool>>(false);
  /// The worker's until it sets `answered_`.
  SessionReports reports_;
  std::atomic<bool> answered_{false};
};

}  // namespace hads::detail::control
