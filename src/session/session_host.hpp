#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "base/clock.hpp"
#include "base/histogram.hpp"
#include "hads/config.hpp"
#include "hads/driver.hpp"
#include "hads/filter.hpp"

namespace hads::detail {

/// What all sessions of one node share, and how they reach whoever owns them. Safe from any thread.
class SessionHost {
 public:
  virtual ~SessionHost() = default;

  std::string nodeName;
  SqlDialect dialect = SqlDialect::standard;
  /// hads's own drivers have the server count statements and placeholders. Others may not.
  bool hasBuiltInDriver = false;
  PoolConfig settings;
  std::vector<std::shared_ptr<Filter>> filters;

  LiveHistogram queryTime;
  std::atomic<std::uint64_t> cacheHits{0};
  std::atomic<std::uint64_t> cacheMisses{0};

  /// To be asked every 10 ms or so while a call that began at `started` is blocked on its socket.
  /// False if the node has gone down since, so that the call must give up.
  virtual bool stillWaiting(TimePoint started, TimePoint now) noexcept = 0;
  /// The link broke by itself, rather than because we gave up on it.
  virtual void linkFailed(const std::string& cause) noexcept = 0;
  /// The server refused a write that the borrower had not made read-only.
  virtual void writeRefused() noexcept = 0;
  /// Runs a job on another thread, with a bounded waiter; its exceptions are dropped. After the
  /// data source has closed, the job is destroyed without running.
  virtual void runInBackground(std::function<void(Waiter&)> job) noexcept = 0;
  virtual void raise(Severity severity, EventKind kind, std::string message) noexcept = 0;
};

}  // namespace hads::detail
