#include "calls/call.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.hpp"

namespace hads::detail {

void Call::inheritLimits() {
  limit = std::min(limit, outer_->limit);
  if (!outer_->stop->stop_possible()) return;
  eitherStop_ = std::make_unique<EitherStop>(options.stop, *outer_->stop);
  stop = &eitherStop_->token;
}

/// Calls end out of order only if the work switches between fibers.
void Call::unlink() noexcept {
  for (Call* call = innermost; call != nullptr; call = call->outer_) {
    if (call->outer_ == this) call->outer_ = outer_;
  }
}

void Call::failed(std::exception_ptr error) noexcept {
  if (outer_ != nullptr) outer_->nestedFailure_ = std::move(error);
}

bool Call::isNestedFailure(const std::exception_ptr& error) const noexcept {
  return error == nestedFailure_;
}

void Call::mayHaveCommitted() noexcept {
  for (Call* call = outer_; call != nullptr; call = call->outer_) call->nestedWrite = true;
}

RouteRequest Call::requestFor(Access access) const {
  router().fork().check();
  return {.target = router().targetOf(options),
          .access = access,
          .serializable = options.isolation == Isolation::serializable};
}

BorrowTerms Call::termsFor(bool readOnly, TimePoint waitUntil) const noexcept {
  return {.readOnly = readOnly, .where = where, .deadline = waitUntil, .stop = stop};
}

TimePoint Call::endOfWait() const {
  if (options.timeout) return limit;
  return std::min(limit, after(Clock::now(), router().table().snapshot()->maxWait()));
}

Connection Call::borrow(const RouteRequest& request, bool readOnly, TimePoint waitUntil) {
  const TimePoint started = Clock::now();
  bool shed = false;
  try {
    RoutedBorrow wait{router(), request, termsFor(readOnly, waitUntil)};
    const auto tooLate = [&] {
      return wait.waitedForBusyPool() && Clock::now() >= latestStart(started);
    };
    std::optional<Connection> connection = wait.awaitUntil(latestStart(started));
    if (!connection && !tooLate()) connection = wait.await();
    if (connection && !tooLate()) {
      lender = wait.lender();
      return std::move(*connection);
    }
    shed = true;
    ++context.counters.shed;
    connection.reset();
    wait.expire(fmt::format("the {} that were left are too few for this call, so it was not sent; ",
                            describe(std::max(limit - Clock::now(), Duration{}))));
  } catch (const Unavailable&) {
    // It hears of this at its deadline, as if it had gone on waiting, so that a caller who tries
    // again at once does not spin.
    if (shed) pause(limit - Clock::now());
    throw;
  }
}

TimePoint Call::latestStart(TimePoint waitingSince) const {
  constexpr unsigned kFewestSamples = 4;
  constexpr double kShareAllowedToBeSlower = 0.1;
  if (limit == kNever || work_ == nullptr) return kNever;
  const LatencyProfile profile = context.workTimes.find(workKey(), waitingSince).profile;
  const auto usual = profile.tail(kShareAllowedToBeSlower);
  if (!usual || profile.samples() < kFewestSamples) return kNever;
  // A call that hardly waited is always sent, so slow work is measured anew and not locked out.
  return std::max(limit - *usual - *usual / 8, waitingSince + (limit - waitingSince) / 10);
}

std::uint64_t Call::workKey() const noexcept {
  const auto file = reinterpret_cast<std::uintptr_t>(where.file_name());
  return LatencyTable::combine(file + where.line(), reinterpret_cast<std::uintptr_t>(work_->run));
}

void Call::noteSuccess() noexcept {
  context.countSuccess();
  if (limit == kNever || work_ == nullptr) return;
  const TimePoint now = Clock::now();
  context.workTimes.add(workKey(), now - workStarted, now);
}

void Call::timedOut() noexcept {
  if (limit == kNever || work_ == nullptr || workStarted == kNever) return;
  const TimePoint now = Clock::now();
  context.workTimes.add(workKey(), 2 * (now - workStarted), now);
}

void Call::pause(Duration duration) const {
  Sleeper{*stop}.sleepUntil(std::min(after(Clock::now(), duration), limit));
  if (stop->stop_requested()) throw Cancelled{"cancelled while waiting to run"};
}

}  // namespace hads::detail
