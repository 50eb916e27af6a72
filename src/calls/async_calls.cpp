// Starting asynchronous calls, parking them, and ending the waits that get no connection.

#include "calls/async_calls.hpp"

#include "base/text.hpp"
#include "calls/calls.hpp"

namespace hads::detail {
namespace {

/// A call whose completion is slow has a thread and no connection.
constexpr std::size_t kRunningBeyondConnections = 2;
/// Slow completions of calls that timed out must leave threads to serve the others.
constexpr std::size_t kMostCompleting = 2;
constexpr Duration kShortestWait = std::chrono::milliseconds{10};
constexpr Duration kPatienceAtClose = std::chrono::seconds{2};
/// What a worker gets to cancel a blocking caller's statement, before that caller leaves it behind.
constexpr Duration kPatienceWithWorker = std::chrono::milliseconds{250};

thread_local const AsyncCalls* occupyingThisThread = nullptr;

/// What a blocking caller shares with the completion of its read, which may outlive its wait.
struct GroupedRead {
  explicit GroupedRead(const std::stop_token& stop) : sleeper{stop} {}

  Sleeper sleeper;
  std::exception_ptr error;
  std::optional<ResultSet> result;
  WriteToken token;
  std::atomic<bool> ended{false};
};

/// Tells a call that its wait has ended without a connection.
void endWait(Call& call) {
  const Step::Kind step = call.step().kind;
  if (step == Step::Kind::pause) call.paused();
  if (step == Step::Kind::borrow && call.stop->stop_requested()) {
    call.failed(std::make_exception_ptr(Cancelled{"cancelled while waiting for a connection"}));
  } else if (step == Step::Kind::borrow) {
    call.waited(false, false);
  }
}

}  // namespace

void AsyncCalls::start(Call::Kind kind, std::unique_ptr<AsyncTask> task, KeptOptions options,
                       std::source_location where) {
  const auto call =
      std::make_shared<AsyncCall>(context_, kind, std::move(task), std::move(options), where);
  call->call.startTrace();
  if (kind == Call::Kind::write) Call::noteNestedWrite();
  admit(call);
}

void AsyncCalls::readInGroup(Call& blocking) {
  const Statements& statement = *statementsOf(blocking.work);
  const auto read = std::make_shared<GroupedRead>(*blocking.stop);
  auto done = [read](std::exception_ptr error, std::optional<ResultSet> result) {
    read->error = std::move(error);
    read->result = std::move(result);
    read->ended = true;
    read->sleeper.wake();
  };
  KeptOptions kept{blocking.options, blocking.target};
  // This thread may leave before the worker does.
  WriteToken* const token = blocking.options.token;
  if (token != nullptr) kept.get().token = &(read->token = *token);
  const auto call = std::make_shared<AsyncCall>(
      context_, Call::Kind::read,
      std::make_unique<AsyncTaskFor<Sql, decltype(done)>>(statement.list.front(), std::move(done)),
      std::move(kept), blocking.where);
  call->blocks = true;
  call->call.trace = std::move(blocking.trace);
  const TimePoint waitUntil = call->call.machine().deadline();
  admit(call);

  // The workers may all be busy with the application's code, so this thread relies on none of them.
  TimePoint overdueSince = call->call.limit;
  for (TimePoint lookAt = waitUntil; !read->ended;) {
    read->sleeper.sleepUntil(lookAt);
    if (read->ended) break;
    const TimePoint now = Clock::now();
    const bool stopped = blocking.stop->stop_requested();
    if (stopped) overdueSince = std::min(overdueSince, now);
    if (withdraw(*call)) {
      driveOnThisThread(call->call);
      goOn(call);
    } else if (now >= after(overdueSince, kPatienceWithWorker)) {
      if (stopped) throw Cancelled{"the statement was cancelled"};
      throw Timeout{"the statement ran out of time after " + describe(now - blocking.since)};
    }
    lookAt = now + kShortestWait;
  }
  if (read->error) std::rethrow_exception(std::exchange(read->error, nullptr));
  if (token != nullptr) *token = read->token;
  if (std::optional<ResultSet>& result = read->result) *statement.results = std::move(*result);
}

void AsyncCall::OnStop::operator()() const {
  const std::lock_guard lock{calls->mutex_};
  if (!call->timer) return;
  const AsyncCall::Pointer kept = (*call->timer)->second;
  calls->leaveLane(*kept);
  calls->setTimer(kept, TimePoint::min());
}

void AsyncCalls::admit(const AsyncCall::Pointer& call) {
  if (const std::stop_token& stop = call->call.options.stop; stop.stop_possible()) {
    call->onStop.emplace(stop, AsyncCall::OnStop{this, call.get()});
  }
  if (call->call.step().kind == Step::Kind::borrow) call->call.beginsToWait();
  Lock lock{mutex_};
  refreshLimits(lock);
  if (!closed_ && timers_.size() < limits_.waiting) [[likely]] {
    call->number = ++lastNumber_;
    enqueue(call);
    return;
  }
  const char* const why =
      closed_ ? "the data source is closed" : "no connection: maxWaiters reached";
  lock.unlock();
  call->call.failed(std::make_exception_ptr(Unavailable{why}));
  goOn(call);
}

void AsyncCalls::refreshLimits(Lock& lock) {
  const RouteTable& table = context_.router->table();
  if (limits_.version == table.version()) [[likely]]
    return;
  lock.unlock();
  Limits limits;
  {
    const auto snapshot = table.snapshot();
    limits = {snapshot->version, kRunningBeyondConnections, 0};
    bool bounded = !snapshot->directory().listings().empty();
    for (const Listing& listing : snapshot->directory().listings()) {
      const Pool& pool = *listing.node->pool();
      const std::optional<int> maxWaiters = pool.host().settings.maxWaiters;
      const std::size_t slots = pool.slots().size();
      limits.running += slots + (slots > 1 ? kOverflowSize : 0);
      limits.waiting += slots + static_cast<std::size_t>(maxWaiters.value_or(0));
      bounded = bounded && maxWaiters;
    }
    if (!bounded) limits.waiting = SIZE_MAX;
  }
  lock.lock();
  limits_ = limits;
}

void AsyncCalls::goOn(const AsyncCall::Pointer& call) {
  if (call->call.step().kind != Step::Kind::finish) {
    Lock lock{mutex_};
    if (!closed_) {
      enqueue(call);
      return;
    }
    lock.unlock();
    call->call.failed(std::make_exception_ptr(Unavailable{"the data source is closed"}));
  }
  call->onStop.reset();
  call->completed = true;
  complete(std::move(call->task), call->call.finish());
}

void AsyncCalls::complete(std::unique_ptr<AsyncTask> task, std::exception_ptr error) {
  try {
    task->complete(std::move(error));
  } catch (...) {
    context_.runtime->raise(
        Severity::error, EventKind::internalError, {},
        "the completion of a call threw: " + describe(std::current_exception()));
  }
}

void AsyncCalls::park(const AsyncCall::Pointer& call) {
  const std::lock_guard lock{mutex_};
  enqueue(call);
}

void AsyncCalls::enqueue(const AsyncCall::Pointer& call) {
  const Step& step = call->call.step();
  if (closed_ || step.kind == Step::Kind::finish || call->call.options.stop.stop_requested()) {
    setTimer(call, TimePoint::min());
    return;
  }
  if (step.kind == Step::Kind::pause) {
    setTimer(call, step.until);
    return;
  }
  const Lane::Key key{call->call.request(), call->call.kind, call->blocks};
  auto found = lanes_.find(key);
  if (found == lanes_.end()) {
    const auto lane = std::make_shared<Lane>(key, [this](Lane& woken) {
      const std::lock_guard lock{mutex_};
      wake(woken);
    });
    found = lanes_.emplace(lane->key(), lane).first;
  }
  Lane& lane = *found->second;
  // A call with no time to wait still gets one look for an idle connection.
  setTimer(call, std::max(step.until, coarseNow() + kShortestWait));
  setLane(*call, &lane);
  lane.calls.add(call->number, call, call->alone ? 0 : call->statement);
  if (lane.calls.size() == 1) wake(lane);
  if (lane.calls.size() == Lane::Queue::kMostInGroup) lane.filled.notifyOne();
}

void AsyncCalls::setTimer(const AsyncCall::Pointer& call, TimePoint when) {
  const auto timer = timers_.emplace_hint(timers_.end(), when, call);
  if (const auto earlier = std::exchange(call->timer, timer)) timers_.erase(*earlier);
  armTimer();
}

void AsyncCalls::setLane(AsyncCall& call, Lane* lane) noexcept {
  call.lane = lane;
  if (call.blocks) blockingReads_.at(bucketOf(call.call.target)) += lane != nullptr ? 1 : -1;
}

void AsyncCalls::leaveLane(AsyncCall& call) {
  Lane* const lane = call.lane;
  if (lane == nullptr) return;
  setLane(call, nullptr);
  lane->calls.remove(call.number);
  // An empty lane must leave the queues of the pools, which only its serving job can do.
  if (lane->calls.empty()) wake(*lane);
}

/// The caller must own the call too.
void AsyncCalls::stopWaiting(AsyncCall& call) {
  leaveLane(call);
  if (const auto timer = std::exchange(call.timer, std::nullopt)) timers_.erase(*timer);
}

bool AsyncCalls::withdraw(AsyncCall& call) {
  const std::lock_guard lock{mutex_};
  if (!call.timer) return false;
  stopWaiting(call);
  return true;
}

void AsyncCalls::armTimer() {
  const TimePoint when = timers_.empty() ? kNever : timers_.begin()->first;
  if (when >= armedAt_) return;
  armedAt_ = when;
  const auto expire = [](const std::shared_ptr<CallContext>& context) {
    context->runtime->workers().postUrgent([context] { context->async->expireDue(); });
  };
  if (when == TimePoint::min()) {
    expire(context_.shared_from_this());
    return;
  }
  context_.runtime->reactor().at(when, [weak = context_.weak_from_this(), expire, when] {
    const auto context = weak.lock();
    if (!context) return;
    const std::lock_guard lock{context->async->mutex_};
    if (context->async->armedAt_ != when) return;
    context->async->armedAt_ = TimePoint::min();
    expire(context);
  });
}

void AsyncCalls::expireDue() {
  Lock lock{mutex_};
  while (!timers_.empty() && timers_.begin()->first <= Clock::now() && !closed_) {
    const AsyncCall::Pointer call = timers_.begin()->second;
    away_ = {call->lane, call->number};
    stopWaiting(*call);
    occupy(lock, [&] { endWait(call->call); });
    away_ = {};
    cameBack_.notifyAll();
    if (call->call.step().kind != Step::Kind::finish) {
      enqueue(call);
      continue;
    }
    // This only wakes its caller, who must not wait behind the completions of others.
    if (call->blocks) {
      occupy(lock, [&] { goOn(call); });
      continue;
    }
    finished_.push_back(call);
    if (completing_ == kMostCompleting) continue;
    ++completing_;
    context_.runtime->workers().postUrgent(
        [context = context_.shared_from_this()] { context->async->completeFinished(); });
  }
  armedAt_ = kNever;
  if (closed_) {
    occupy(lock, [this] { failWaiting(); });
  } else {
    armTimer();
  }
}

void AsyncCalls::completeFinished() {
  Lock lock{mutex_};
  while (!finished_.empty()) {
    AsyncCall::Pointer call = std::move(finished_.front());
    finished_.pop_front();
    occupy(lock, [&] { goOn(std::exchange(call, nullptr)); });
  }
  --completing_;
}

void AsyncCalls::failWaiting() {
  for (Lock lock{mutex_}; !timers_.empty() || !finished_.empty(); lock.lock()) {
    const AsyncCall::Pointer call = finished_.empty() ? timers_.begin()->second : finished_.front();
    if (!finished_.empty()) finished_.pop_front();
    stopWaiting(*call);
    lock.unlock();
    goOn(call);
  }
}

void AsyncCalls::occupy(Lock& lock, const std::function<void()>& job) {
  ++occupied_;
  lock.unlock();
  {
    const Workers::Occupied occupied{context_.runtime->workers()};
    occupyingThisThread = this;
    job();
    occupyingThisThread = nullptr;
  }
  lock.lock();
  --occupied_;
  if (closed_) lessOccupied_.notifyAll();
}

bool AsyncCalls::runStep(std::function<void()> step) {
  const std::lock_guard closing{mutex_};
  return !closed_ && context_.runtime->workers().postUrgent(
                         [context = context_.shared_from_this(), job = std::move(step)] {
                           Lock lock{context->async->mutex_};
                           context->async->occupy(lock, job);
                         });
}

std::size_t AsyncCalls::waiting() const {
  const std::lock_guard lock{mutex_};
  return timers_.size() + (away_.number != 0 ? 1 : 0);
}

void AsyncCalls::close() noexcept {
  const std::size_t own = occupyingThisThread == this ? 1 : 0;
  const auto awaitRunning = [&] {
    Lock lock{mutex_};
    return lessOccupied_.waitUntil(lock, Clock::now() + kPatienceAtClose,
                                   [&] { return occupied_ == own; });
  };
  {
    const std::lock_guard lock{mutex_};
    closed_ = true;
  }
  failWaiting();
  held_.close();
  if (!awaitRunning()) {
    abort_.request_stop();
    awaitRunning();
  }
  failWaiting();
}

}  // namespace hads::detail
