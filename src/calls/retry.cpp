#include "calls/retry.hpp"

#include <fmt/format.h>

#include <condition_variable>
#include <mutex>

#include "routing/router.hpp"

namespace hads::detail {

void Retry::orRethrow() {
  try {
    throw;
  } catch (const ConnectionLost& error) {
    if (!afterLostLink(error)) throw;
    // The first few are the idle connections of a node that died.
    if (lostLinks_ > 2) pause(backOff(lostLinks_));
  } catch (const Timeout& error) {
    if (++timeouts_ >= kMostTimeouts || !prepare(error)) throw;
  } catch (const SqlError& error) {
    if (!error.retryable()) throw;
    pause(backOff(++conflicts_));
    if (!prepare(error)) throw;
  }
}

bool Retry::afterLostLink(const Error& cause) {
  return ++lostLinks_ < kMostLostLinks && prepare(cause);
}

bool Retry::prepare(const Error& cause) {
  const TimePoint now = Clock::now();
  if (now > deadline()) return false;
  // So that the next borrow goes by what this failure has shown.
  router_.topology().refresh();
  Router::Counters& counters = router_.counters();
  ++(request_.readOnly ? counters.readRetries : counters.writeRetries);
  router_.runtime().raise(
      Severity::info, EventKind::retry, cause.node(),
      fmt::format("a {} runs again: {}", request_.readOnly ? "read" : "write", cause.what()));
  return true;
}

void Retry::pause(Duration duration) const {
  std::mutex mutex;
  std::unique_lock lock{mutex};
  const TimePoint until = std::min(Clock::now() + duration, request_.deadline.value_or(kNever));
  std::condition_variable_any{}.wait_until(lock, *request_.stop, until, [] { return false; });
  if (request_.stop->stop_requested()) throw Cancelled{"cancelled between two attempts"};
}

TimePoint Retry::deadline() {
  if (!request_.deadline) {
    request_.deadline = after(Clock::now(), router_.topology().snapshot()->maxWait);
  }
  return *request_.deadline;
}

Duration Retry::backOff(int failures) {
  // Random, so that two transactions that collided do not meet again.
  constexpr int kMostDoublings = 8;
  const Duration longest = std::chrono::microseconds{250 << std::min(failures, kMostDoublings)};
  SelectorState dice{.random = uniqueNumber()};
  return Duration{dice.draw() % static_cast<std::uint64_t>(longest.count())};
}

}  // namespace hads::detail
