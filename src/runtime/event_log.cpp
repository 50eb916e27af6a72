#include "runtime/event_log.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstdio>

#include "base/text.hpp"
#include "platform/clock.hpp"

namespace hads {

std::string toString(const Event& event) {
  return detail::printable(fmt::format("{}: {}{}{}", toString(event.severity), event.node,
                                       event.node.empty() ? "" : ": ", event.message));
}

void logToStandardError(const Event& event) {
  if (event.severity == Severity::info) return;
  std::fputs(fmt::format("hads: {}\n", toString(event)).c_str(), stderr);
}

namespace detail {
namespace {

/// How many events of one kind about one node may come at once.
int burstOf(EventKind kind) {
  switch (kind) {
    case EventKind::retry:
    case EventKind::connectFailed:
    case EventKind::connectionDropped:
    case EventKind::cancelFailed:
    case EventKind::leak:
    case EventKind::slowQuery:
    case EventKind::control:
    case EventKind::internalError:
      return 10;
    case EventKind::configuration:
      // One bad file or znode tree can have many different faults, each worth its line.
      return 100;
    default:
      // A change of state, or the fate of a commit: as many as the log can hold.
      return EventLog::kKept;
  }
}

}  // namespace

EventLog::EventLog(std::vector<Sink> sinks) : sinks_{std::move(sinks)} {
  std::erase_if(sinks_, [](const Sink& sink) { return !sink; });
}

bool EventLog::add(Event event, TimePoint now) {
  const std::lock_guard lock{mutex_};
  if (!withinAllowance(event, now)) return false;
  event.sequence = ++last_;
  event.time = detail::wallNow();
  events_.push_back(std::move(event));
  if (events_.size() > kKept) events_.pop_front();
  return !sinks_.empty() && !std::exchange(delivering_, true);
}

bool EventLog::withinAllowance(Event& event, TimePoint now) {
  constexpr Duration kCost = std::chrono::seconds{1};
  if (allowances_.size() >= pruneAt_) {
    std::erase_if(allowances_, [&](const auto& entry) { return entry.second.spentUntil < now; });
    pruneAt_ = 2 * allowances_.size() + kKept;
  }
  Allowance& allowance = allowances_[{event.kind, event.node}];
  const TimePoint spentUntil = std::max(allowance.spentUntil, now) + kCost;
  if (spentUntil > now + burstOf(event.kind) * kCost) {
    ++leftOut_;
    ++allowance.leftOut;
    return false;
  }
  allowance.spentUntil = spentUntil;
  if (const std::uint64_t leftOut = std::exchange(allowance.leftOut, 0); leftOut > 0) {
    event.message += fmt::format(" ({} more like this were left out)", leftOut);
  }
  return true;
}

void EventLog::deliver() {
  for (Event event; takeUndelivered(event);) {
    for (const Sink& sink : sinks_) {
      if (silenced_) return;
      try {
        sink(event);
      } catch (...) {
        if (event.kind == EventKind::internalError) continue;
        static_cast<void>(
            add({.severity = Severity::error,
                 .kind = EventKind::internalError,
                 .message = "an event callback threw: " + describe(std::current_exception())},
                Clock::now()));
      }
    }
  }
}

bool EventLog::takeUndelivered(Event& event) {
  const std::lock_guard lock{mutex_};
  delivering_ = delivered_ < last_;
  if (!delivering_) return false;
  delivered_ = std::max(delivered_ + 1, events_.front().sequence);
  event = events_[delivered_ - events_.front().sequence];
  return true;
}

std::uint64_t EventLog::leftOut() const {
  const std::lock_guard lock{mutex_};
  return leftOut_;
}

std::vector<Event> EventLog::after(std::uint64_t sequence) const {
  const std::lock_guard lock{mutex_};
  return {std::ranges::upper_bound(events_, sequence, {}, &Event::sequence), events_.end()};
}

}  // namespace detail
}  // namespace hads
