#include "pool/pool_host.hpp"

#include "base/text.hpp"
#include "runtime/deadline_waiter.hpp"

namespace hads::detail {
namespace {

/// A program that cancels a statement often closes its data source next, and the server must still
/// hear of it. So closing ends the wait only for a server that is silent.
class LingeringWaiter final : public DeadlineWaiter {
 public:
  LingeringWaiter(TimePoint deadline, std::stop_token closing) noexcept
      : DeadlineWaiter{deadline}, closing_{std::move(closing)} {}

 private:
  bool worthWaiting(int /*socket*/, Duration silence) noexcept override {
    return !closing_.stop_requested() || silence < std::chrono::milliseconds{250};
  }

  std::stop_token closing_;
};

}  // namespace

bool PoolHost::attach(const std::shared_ptr<TrafficObserver>& observer) {
  const std::lock_guard lock{mutex_};
  if (!observer_.expired()) return false;
  observer_ = observer;
  return true;
}

void PoolHost::detach() {
  const std::lock_guard lock{mutex_};
  observer_.reset();
}

std::shared_ptr<TrafficObserver> PoolHost::observer() const {
  const std::lock_guard lock{mutex_};
  return observer_.lock();
}

void PoolHost::troubleSeen() const noexcept {
  if (const auto judge = observer()) judge->troubleSeen();
}

bool PoolHost::stillWaiting(TimePoint started, TimePoint now) noexcept {
  const auto judge = observer();
  return !judge || judge->stillWaiting(started, now);
}

void PoolHost::linkFailed(const std::string& cause) noexcept {
  if (const auto judge = observer()) judge->linkFailed(cause);
}

void PoolHost::writeRefused() noexcept {
  if (const auto judge = observer()) judge->writeRefused();
}

void PoolHost::tellFilters(const std::function<void(Filter&)>& hook) noexcept {
  for (const auto& filter : filters) {
    try {
      hook(*filter);
    } catch (...) {
      raise(Severity::error, EventKind::internalError,
            "a filter threw: " + describe(std::current_exception()));
    }
  }
}

void PoolHost::runInBackground(std::function<void(Waiter&)> job) noexcept {
  if (!job) return;
  runtime_->post(
      [job = std::move(job), limit = settings.connectTimeout, stopping = runtime_->stopping()] {
        LingeringWaiter waiter{after(Clock::now(), limit), stopping};
        try {
          job(waiter);
        } catch (const Error&) {
          // These jobs tidy up after a failure that has been reported, on a server that may be
          // dead.
          return;
        }
      });
}

void PoolHost::raise(Severity severity, EventKind kind, std::string message) noexcept {
  runtime_->raise(severity, kind, nodeName, std::move(message));
}

}  // namespace hads::detail
