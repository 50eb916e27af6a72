// Opening, cleaning and closing connections, all of it on workers.

#include <algorithm>

#include "base/text.hpp"
#include "platform/random.hpp"
#include "pool/pool.hpp"
#include "pool/slot_waiter.hpp"

namespace hads::detail {
namespace {

/// One borrower who has waited this long stands for a backlog, as several do.
constexpr Duration kBacklogAfter = std::chrono::milliseconds{100};

constexpr Duration kShortWait = std::chrono::milliseconds{10};
constexpr Duration kSlowConnect = std::chrono::milliseconds{250};
constexpr int kManyWaits = 100;

/// Between 75% and 95% of `lifetime`, so that connections made together do not expire together.
TimePoint drawExpiry(TimePoint now, Duration lifetime) {
  if (lifetime == Duration::zero()) return kNever;
  const double share = 0.75 + static_cast<double>(quickRandom() % 2000) / 10'000;
  return after(now, std::chrono::duration_cast<Duration>(lifetime * share));
}

}  // namespace

void Pool::requestOne() {
  Change change{*this};
  grow(change, 1);
}

void Pool::pause() {
  {
    Change change{*this};
    paused_ = thrifty_ = true;
    retire(change);
  }
  for (const auto& overflow : overflowPools()) overflow->pause();
}

void Pool::resume() {
  {
    Change change{*this};
    if (!std::exchange(paused_, false)) return;
    backOff_.reset();
    grow(change);
  }
  for (const auto& overflow : overflowPools()) overflow->resume();
}

void Pool::retireAll() {
  for (const auto& overflow : overflowPools()) overflow->retireAll();
  Change change{*this};
  retire(change);
}

void Pool::retireIdle() {
  for (const auto& overflow : overflowPools()) overflow->retireIdle();
  Change change{*this};
  for (Slot* slot : slots_.all()) {
    if (slot->peek().available()) closeWhenFree(change, *slot, &ClosedCounts::retired);
  }
}

void Pool::resize(const PoolConfig& sizes) {
  Change change{*this};
  maxActive_ = sizes.maxActive;
  minIdle_ = sizes.minIdle;
  maxIdle_ = sizes.maxIdle;
  initialSize_ = std::min(initialSize_, maxActive_);
  slots_.growTo(static_cast<std::size_t>(maxActive_));
  // `dispatch` closes what is surplus, now or on its return.
  for (Slot* slot : slots_.all()) {
    if (occupied_ - closing_ > maxActive_ && holdOrFlag(*slot)) dispatch(change, *slot);
  }
  grow(change);
}

void Pool::close(std::function<void()> whenEmpty) {
  // The pool and its overflow share it, and it is called as the last of them lets go.
  std::shared_ptr<void> pending;
  {
    Change change{*this};
    if (std::exchange(closed_, true)) return;
    if (whenEmpty)
      pending = {nullptr, [last = std::move(whenEmpty)](void* /*nothing*/) { last(); }};
    whenEmpty_ = [pending] {};
    retire(change);
  }
  for (const auto& pool : overflowPools()) pool->close([pending] {});
}

void Pool::retire(Change& change) {
  host_->leaveServer();
  for (Slot* slot : slots_.all()) closeWhenFree(change, *slot, &ClosedCounts::retired);
  waiters_.wakeAll();
}

void Pool::closeWhenFree(Change& change, Slot& slot, CloseReason reason) {
  if (slot.peek().state() == SlotWord::empty || slot.record->closeReason != nullptr) return;
  slot.record->closeReason = reason;
  if (holdOrFlag(slot)) discard(change, slot, reason);
}

void Pool::discard(Change& change, Slot& slot, CloseReason reason) {
  slot.word = slot.peek().with(SlotWord::held);
  slot.record->closeReason = reason;
  ++(counts_.closed.*reason);
  ++closing_;
  change.send(&Pool::disconnect, slot);
}

void Pool::disconnect(Slot& slot) {
  // The slot stays occupied meanwhile, so that the server never sees more than `maxActive`.
  slot.record->watch.reset();
  if (auto statement = slot.session->takeAbandonedStatement()) {
    if (statement->commit) {
      statement->commit->whenReleased(
          [self = shared_from_this(), &slot] { self->endDisconnect(slot); });
      return;
    }
    host_->letFinish(*statement);
  }
  endDisconnect(slot);
}

void Pool::endDisconnect(Slot& slot) {
  slot.record->session.reset();
  slot.session = nullptr;
  Change change{*this};
  --closing_;
  freeSlot(change, slot);
}

void Pool::freeSlot(Change& change, Slot& slot) {
  slot.word = slot.peek().with(SlotWord::empty);
  slot.record->closeReason = nullptr;
  slot.record->holder.clear();
  slot.record->expiresAt = kNever;
  --occupied_;
  grow(change);
}

int Pool::shortfall(int atLeast) const {
  const int open = countOpen();
  int wanted = std::max({static_cast<int>(waiters_.size()), initialSize_ - open, atLeast});
  if (minIdle_ > 0) wanted = std::max(wanted, minIdle_ - (open - slots_.countLent()));
  return std::min(wanted - (connecting_ - stuck_), maxActive_ - occupied_);
}

TimePoint Pool::nextConnectAt() const {
  return backOff_.nextConnectAt(connecting_ > stuck_, !waiters_.empty());
}

/// The first connection often serves a whole backlog, so the pool only doubles with each round of
/// connects. And callers that came out of it together must not open all its connections again.
TimePoint Pool::worthGrowingAt() const {
  if (!thrifty_) return TimePoint::min();
  if (connecting_ >= std::max(countOpen(), 1)) return after(connectingSince(), kSlowConnect);
  const bool waits = !waiters_.empty() && countOpen() > minIdle_ && waitsSinceSweep_ < kManyWaits &&
                     timeouts_.load(std::memory_order_relaxed) == timeoutsAtSweep_;
  return waits ? waiters_.oldestSince() + kShortWait : TimePoint::min();
}

void Pool::growAt(TimePoint when) {
  if (when == kNever || std::exchange(retryTimerAt_, when) == when) return;
  host_->runtime().reactor().at(when, [weak = weak_from_this()] {
    if (const auto self = weak.lock()) {
      Change later{*self};
      self->grow(later);
    }
  });
}

void Pool::grow(Change& change, int atLeast) {
  int wanted = paused_ || closed_ ? 0 : shortfall(atLeast);
  if (wanted > 0) {
    const TimePoint when =
        std::max(backOff_.failure() ? nextConnectAt() : TimePoint::min(), worthGrowingAt());
    if (Clock::now() < when) {
      growAt(when);
      return;
    }
    if (backOff_.failure()) wanted = 1;
    if (const int round = std::max(countOpen(), 1) - connecting_; thrifty_ && round > 0)
      wanted = std::min(wanted, round);
  }
  for (std::size_t i = 0; i < slots_.all().size() && wanted > 0; ++i) {
    Slot& slot = *slots_.all()[i];
    if (slot.peek().state() != SlotWord::empty) continue;
    slot.word = slot.peek().with(SlotWord::held);
    ++slot.record->generation;
    const TimePoint now = Clock::now();
    slot.record->connectBy = after(now, settings_.connectTimeout);
    slot.record->forBacklog = waiters_.size() > 1 || waiters_.oldestSince() < now - kBacklogAfter;
    if (connecting_ == 0) connectingSince_.store(now, std::memory_order_relaxed);
    ++occupied_;
    ++connecting_;
    --wanted;
    change.send(&Pool::connect, slot);
  }
}

std::shared_ptr<Session> Pool::openSession(Slot& slot, TimePoint started) {
  SlotWaiter waiter{slot, after(started, settings_.connectTimeout), host_->runtime().stopping()};
  try {
    for (const auto& filter : host_->filters) filter->beforeConnect(host_->nodeName);
    auto session = std::make_shared<Session>(host_, connector_->connect(waiter), waiter);
    session->recorder().findBorrowerIn(slot.where);
    return session;
  } catch (const Error&) {
    if (!waiter.gaveUp()) throw;
  }
  throw ConnectError{"no answer within connectTimeout, " + describe(settings_.connectTimeout),
                     ConnectError::Reason::unreachable};
}

void Pool::connect(Slot& slot) {
  if (slot.record->retired()) {
    connectFailed(slot, {});
    return;
  }
  const TimePoint started = Clock::now();
  Outcome outcome;
  bool permanent = false;
  try {
    slot.record->session = openSession(slot, started);
  } catch (const ConnectError& error) {
    permanent = isPermanent(error.reason());
    outcome.error = std::current_exception();
  } catch (const SqlError& error) {
    // The init SQL or a connection default was refused.
    permanent = !error.retryable() && error.kind() != SqlErrorKind::lockTimeout;
    outcome.error = std::current_exception();
  } catch (const ConfigError&) {
    permanent = true;
    outcome.error = std::current_exception();
  } catch (...) {
    outcome.error = std::current_exception();
  }
  outcome.elapsed = Clock::now() - started;
  host_->tellFilters([&](Filter& filter) { filter.afterConnect(host_->nodeName, outcome); });
  if (outcome.error) {
    connectFailed(slot, {describe(outcome.error), permanent, started});
    return;
  }

  connectTime_.add(outcome.elapsed);
  slot.session = slot.record->session.get();
  slot.session->setBorrowersLine(slot.where);
  slot.record->watch = host_->runtime().reactor().watch(
      slot.session->socket(),
      [weak = weak_from_this(), &slot, generation = slot.record->generation] {
        if (const auto self = weak.lock()) self->hungUp(slot, generation);
      });
  Change change{*this};
  slot.record->expiresAt = drawExpiry(started, settings_.maxLifetime);
  addConnection(change, slot);
}

void Pool::endConnect(Slot& slot) {
  slot.record->connectBy = kNever;
  stuck_ -= std::exchange(slot.record->stuck, false) ? 1 : 0;
  --connecting_;
}

void Pool::addConnection(Change& change, Slot& slot) {
  SlotRecord& record = *slot.record;
  record.loansBefore = slot.peek().loans();
  record.lastSeen = slot.peek().with(SlotWord::idle);
  record.unchangedSince = record.validatedAt = Clock::now();
  record.needsValidation = false;
  record.hasLargeBuffers = false;
  endConnect(slot);
  connectingSince_.store(record.validatedAt, std::memory_order_relaxed);
  ++counts_.created;
  backOff_.reset();
  if (countOpen() >= initialSize_) initialSize_ = 0;
  dispatch(change, slot);
  grow(change);
}

void Pool::connectFailed(Slot& slot, ConnectFailure failure) {
  const std::string message = failure.message;
  bool news = false;
  {
    Change change{*this};
    endConnect(slot);
    if (slot.record->retired()) {
      freeSlot(change, slot);
      return;
    }
    const bool permanent = failure.permanent;
    news = backOff_.failed(std::move(failure), Clock::now());
    ++counts_.connectFailures;
    thrifty_ = true;
    freeSlot(change, slot);
    // Only then may a waiter give up before its deadline.
    if (permanent && countOpen() == 0) waiters_.wakeAll();
  }
  if (news) host_->raise(Severity::warning, EventKind::connectFailed, "cannot connect: " + message);
  host_->observer()->troubleSeen();
}

void Pool::hungUp(Slot& slot, std::uint64_t generation) {
  {
    Change change{*this};
    if (slot.record->generation != generation) return;
    closeWhenFree(change, slot, &ClosedCounts::broken);
  }
  host_->observer()->troubleSeen();
}

void Pool::clean(Slot& slot) {
  bool reusable = false;
  CloseReason reason = &ClosedCounts::retired;
  try {
    SlotWaiter waiter{slot, after(Clock::now(), settings_.validationTimeout),
                      host_->runtime().stopping()};
    reusable = slot.session->clean(waiter);
  } catch (...) {
    reason = &ClosedCounts::broken;
    if (!slot.record->retired()) {
      host_->raise(
          Severity::warning, EventKind::connectionDropped,
          "a returned connection could not be cleaned: " + describe(std::current_exception()));
    }
  }
  if (reusable && settings_.testOnReturn) {
    validate(slot);
    return;
  }
  Change change{*this};
  if (!reusable) closeWhenFree(change, slot, reason);
  dispatch(change, slot);
}

void Pool::validate(Slot& slot) {
  if (!passesValidation(slot, kNever, host_->runtime().stopping())) return;
  Change change{*this};
  slot.record->validatedAt = Clock::now();
  slot.record->needsValidation = false;
  dispatch(change, slot);
}

}  // namespace hads::detail
