#include "listening/subscriber.hpp"

#include <fmt/format.h>

#include <new>
#include <system_error>
#include <utility>

#include "base/text.hpp"
#include "runtime/stragglers.hpp"

namespace hads {
namespace detail {
namespace {

/// Two callbacks that close each other's subscriptions must not wait for each other.
thread_local bool onSubscriberThread = false;

}  // namespace

Subscriber::Subscriber(const CallContext& context, std::string_view channel,
                       std::string_view target, NotificationCallback callback)
    : runtime_{context.runtime},
      channel_{channel},
      context_{context.shared_from_this()},
      follower_{std::make_unique<ChannelFollower>(context.router, runtime_, channel_,
                                                  std::string{target})},
      callback_{std::move(callback)} {}

std::shared_ptr<Subscriber> Subscriber::listen(const CallContext& context, std::string_view channel,
                                               NotificationCallback callback,
                                               const Options& options) {
  const Router& router = *context.router;
  router.fork().check();
  if (!callback) throw UsageError{"listen needs a callback"};
  if (options.access == Access::read) throw UsageError{"only the primary has notifications"};
  if (options.after != nullptr || options.token != nullptr ||
      options.isolation != Isolation::serverDefault || !options.settings.empty() ||
      !options.idempotencyKey.empty()) {
    throw UsageError{"listen takes no token, isolation level, settings or idempotencyKey"};
  }
  const TimePoint deadline =
      after(Clock::now(), options.timeout.value_or(router.table().snapshot()->maxWait()));
  auto subscriber =
      std::make_shared<Subscriber>(context, channel, router.targetOf(options), std::move(callback));
  try {
    subscriber->start();
    subscriber->awaitListening(deadline, options.stop);
  } catch (...) {
    subscriber->close();
    throw;
  }
  return subscriber;
}

void Subscriber::start() {
  joinStragglers();
  try {
    // No other thread looks at `thread_` before `listen` has returned.
    thread_ = Thread("hads-listen", [self = shared_from_this()] { self->run(); });
  } catch (const std::system_error& error) {
    ended_ = true;
    throw Error{std::string{"cannot start a thread to listen: "} + error.what()};
  }
  onSourceClosing_.emplace(runtime_->stopping(), OnSourceClosing{this});
}

void Subscriber::awaitListening(TimePoint deadline, const std::stop_token& stop) {
  const std::stop_callback onStop{stop, [this] {
                                    const std::lock_guard lock{mutex_};
                                    changed_.notifyAll();
                                  }};
  std::unique_lock lock{mutex_};
  changed_.waitUntil(lock, deadline,
                     [&] { return !starting_ || refusal_ || ended_ || stop.stop_requested(); });
  if (refusal_) std::rethrow_exception(refusal_);
  if (!std::exchange(starting_, false)) return;
  if (ended_) throw Unavailable{"the data source is closed"};
  if (stop.stop_requested()) throw Cancelled{"cancelled while waiting to listen"};
}

void Subscriber::run() noexcept {
  onSubscriberThread = true;
  try {
    follower_->run(*this, stop_.get_token());
  } catch (...) {
    runtime_->raise(Severity::error, EventKind::internalError, {},
                    fmt::format("no longer listening to '{}': {}", printable(channel_),
                                describe(std::current_exception())));
  }
  follower_.reset();
  callback_ = nullptr;
  context_.reset();
  const std::lock_guard lock{mutex_};
  listening_ = false;
  ended_ = true;
  changed_.notifyAll();
}

void Subscriber::listeningBegan() {
  std::unique_lock lock{mutex_};
  listening_ = true;
  const bool missedSome = !std::exchange(starting_, false);
  changed_.notifyAll();
  lock.unlock();
  if (missedSome) notified({.channel = channel_, .gap = true});
}

void Subscriber::listeningEnded() {
  const std::lock_guard lock{mutex_};
  listening_ = false;
}

bool Subscriber::refused(const std::exception_ptr& error) {
  {
    const std::lock_guard lock{mutex_};
    if (!starting_) return false;
    refusal_ = error;
    changed_.notifyAll();
  }
  stop_.request_stop();
  return true;
}

void Subscriber::notified(const Notification& notification) {
  std::unique_lock lock{mutex_};
  if (stop_.stop_requested()) return;
  inCallback_ = true;
  lock.unlock();
  try {
    callback_(notification);
  } catch (...) {
    runtime_->raise(Severity::error, EventKind::internalError, {},
                    fmt::format("the callback that listens to '{}' threw: {}", printable(channel_),
                                describe(std::current_exception())));
  }
  lock.lock();
  inCallback_ = false;
  changed_.notifyAll();
}

bool Subscriber::listening() const noexcept {
  if (fork_.inChild()) return false;
  const std::lock_guard lock{mutex_};
  return listening_ && !stop_.stop_requested();
}

bool Subscriber::hasEnded() const noexcept {
  const std::lock_guard lock{mutex_};
  return ended_;
}

void Subscriber::stopAndAwaitEnd() noexcept {
  // Only the application's own code, such as its hook for credentials, can take longer.
  constexpr Duration kLongestWait = std::chrono::seconds{1};
  stop_.request_stop();
  if (onSubscriberThread) return;
  std::unique_lock lock{mutex_};
  changed_.waitUntil(lock, Clock::now() + kLongestWait, [this] { return ended_; });
}

void Subscriber::close() noexcept {
  if (fork_.inChild()) {
    // The thread does not exist here, so it can be neither joined nor destroyed.
    keepForever(new (std::nothrow) std::shared_ptr<Subscriber>{weak_from_this().lock()});
    return;
  }
  stopAndAwaitEnd();
  std::unique_lock lock{mutex_};
  if (!onSubscriberThread) changed_.waitUntil(lock, kNever, [this] { return !inCallback_; });
  Thread thread = std::move(thread_);
  const bool joins = ended_ && !onSubscriberThread;
  lock.unlock();
  if (!thread.joinable()) return;
  if (joins) {
    thread.join();
    return;
  }
  adoptStraggler(std::move(thread), [weak = weak_from_this()] {
    const auto self = weak.lock();
    return !self || self->hasEnded();
  });
}

}  // namespace detail

Subscription& Subscription::operator=(Subscription&& other) noexcept {
  if (this == &other) return *this;
  close();
  subscriber_ = std::move(other.subscriber_);
  return *this;
}

Subscription::~Subscription() { close(); }

bool Subscription::listening() const noexcept { return subscriber_ && subscriber_->listening(); }

void Subscription::close() noexcept {
  // A copy, since the callback that is awaited may destroy this object.
  if (const std::shared_ptr<detail::Subscriber> subscriber = subscriber_) subscriber->close();
}

}  // namespace hads
