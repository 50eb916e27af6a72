#pragma once

#include <memory>
#include <mutex>
#include <string>

#include "runtime/runtime.hpp"
#include "session/session.hpp"

namespace hads::detail {

/// Whoever judges a node's health from its traffic. Called from any thread, under no lock.
class TrafficObserver {
 public:
  /// As `SessionHost`'s functions of the same names.
  virtual bool stillWaiting(TimePoint started, TimePoint now) noexcept = 0;
  virtual void linkFailed(const std::string& cause) noexcept = 0;
  virtual void writeRefused() noexcept = 0;
  /// A socket hung up or could not be opened, which may or may not be the node's fault.
  virtual void troubleSeen() noexcept = 0;

 protected:
  ~TrafficObserver() = default;
};

/// What a pool shares with its sessions. It is apart from the pool, which owns them.
class PoolHost final : public SessionHost {
 public:
  explicit PoolHost(std::shared_ptr<Runtime> runtime) : runtime_{std::move(runtime)} {}

  Runtime& runtime() const noexcept { return *runtime_; }

  /// False if it has an observer already.
  bool attach(const std::shared_ptr<TrafficObserver>& observer);
  void detach();
  std::shared_ptr<TrafficObserver> observer() const;
  void troubleSeen() const noexcept;

  /// Calls `hook` on each filter. An exception becomes an event.
  void tellFilters(const std::function<void(Filter&)>& hook) noexcept;

  bool stillWaiting(TimePoint started, TimePoint now) noexcept override;
  void linkFailed(const std::string& cause) noexcept override;
  void writeRefused() noexcept override;
  void runInBackground(std::function<void(Waiter&)> job) noexcept override;
  void raise(Severity severity, EventKind kind, std::string message) noexcept override;

 private:
  const std::shared_ptr<Runtime> runtime_;
  mutable std::mutex mutex_;
  std::weak_ptr<TrafficObserver> observer_;
};

}  // namespace hads::detail
