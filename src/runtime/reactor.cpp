#include "runtime/reactor.hpp"

#include <sys/epoll.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <span>
#include <system_error>

#include "hads/error.hpp"
#include "runtime/thread.hpp"

namespace hads::detail {

Reactor::Reactor()
    : epoll_{epoll_create1(EPOLL_CLOEXEC)}, wakeUp_{eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)} {
  try {
    epoll_event event{.events = EPOLLIN | EPOLLET, .data = {.u64 = 0}};
    if (!epoll_ || !wakeUp_ || epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, wakeUp_.get(), &event) != 0) {
      throw std::system_error{errno, std::generic_category()};
    }
    thread_ = startThread("hads-reactor", [this] { run(); });
  } catch (const std::system_error& error) {
    throw Error{std::string{"cannot start the data source's background thread: "} + error.what()};
  }
}

void Reactor::at(TimePoint when, Callback callback) {
  const std::lock_guard lock{mutex_};
  if (stopped_) return;
  timers_.emplace(when, std::move(callback));
  if (when < sleepsUntil_) {
    sleepsUntil_ = TimePoint::min();
    eventfd_write(wakeUp_.get(), 1);
  }
}

Reactor::Watch Reactor::watch(int socket, Callback callback) {
  if (socket < 0) return nullptr;
  auto watch = std::make_shared<Callback>(std::move(callback));
  const std::lock_guard lock{mutex_};
  if (stopped_) return nullptr;
  if (watches_.size() >= pruneAt_) {
    std::erase_if(watches_, [](const auto& entry) { return entry.second.expired(); });
    pruneAt_ = 2 * watches_.size() + 64;
  }
  // Closing the socket removes it from epoll. Doing that by number could hit a reused descriptor.
  epoll_event event{.events = EPOLLRDHUP | EPOLLONESHOT, .data = {.u64 = ++lastWatch_}};
  if (epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, socket, &event) != 0) return nullptr;
  watches_.emplace(lastWatch_, watch);
  return watch;
}

void Reactor::stop() noexcept {
  {
    const std::lock_guard lock{mutex_};
    if (std::exchange(stopped_, true)) return;
    eventfd_write(wakeUp_.get(), 1);
  }
  thread_.join();
  // Nobody touches these once `stopped_` is set.
  timers_.clear();
  epoll_ = Descriptor{};
  wakeUp_ = Descriptor{};
}

int Reactor::takeDue(std::vector<Callback>& ready) {
  const TimePoint now = Clock::now();
  while (!timers_.empty() && timers_.begin()->first <= now) {
    ready.push_back(std::move(timers_.extract(timers_.begin()).mapped()));
  }
  if (!ready.empty()) {
    sleepsUntil_ = TimePoint::min();
    return 0;
  }
  sleepsUntil_ = timers_.empty() ? kNever : timers_.begin()->first;
  const Duration sleep = std::min<Duration>(sleepsUntil_ - now, std::chrono::hours{1});
  return static_cast<int>(std::chrono::ceil<std::chrono::milliseconds>(sleep).count());
}

void Reactor::run() {
  std::array<epoll_event, 64> events{};
  std::vector<Callback> ready;
  for (int timeout = 0;;) {
    const int count = epoll_wait(epoll_.get(), events.data(), events.size(), timeout);
    {
      const std::lock_guard lock{mutex_};
      if (stopped_) return;
      for (const epoll_event& event : std::span{events}.first(std::max(count, 0))) {
        const auto entry = watches_.extract(std::uint64_t{event.data.u64});
        if (const Watch watch = entry ? entry.mapped().lock() : nullptr) ready.push_back(*watch);
      }
      timeout = takeDue(ready);
    }
    for (const Callback& callback : ready) callback();
    ready.clear();
  }
}

}  // namespace hads::detail
