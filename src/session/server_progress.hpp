#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <memory>
#include <string>

#include "platform/clock.hpp"

namespace hads::detail {

/// Orders the writes and the reads of a process. A later one has a higher ticket, and none has
/// zero.
using Ticket = std::uint64_t;

/// The writes that a read must see, apart from those of its tokens.
struct Demand {
  /// Those of its data source, up to this ticket.
  Ticket ticket = 0;
  /// And those that any process had finished when the ticket was drawn.
  bool latest = false;
};

/// How long after a commit a replica is first worth asking. Each question costs about as much as a
/// read, so this settles where one in three finds the write. Pure.
class ArrivalTime {
 public:
  Duration get() const noexcept { return time_; }
  /// The outcome of a first question, and whether that was put off until this time.
  void note(bool found, bool putOff) noexcept {
    if (!found) time_ = std::min(time_ + kStep, kLongest);
    if (found && putOff) time_ = std::max(time_ - 2 * kStep, Duration{});
  }

 private:
  static constexpr Duration kStep = std::chrono::microseconds{20};
  static constexpr Duration kLongest = std::chrono::milliseconds{2};

  Duration time_{};
};

/// What one run of a server is known to have applied. That only grows, so its sessions share it.
/// The lock of its cluster's `Marks` guards every change but those to `arrival`.
struct ServerProgress {
  struct Place {
    std::string position;
    std::uint64_t epoch = 0;
  };

  bool meets(const Demand& demand) const noexcept {
    return ownWrites >= demand.ticket && (!demand.latest || allWrites >= demand.ticket);
  }

  std::atomic<Ticket> ownWrites{0};
  std::atomic<Ticket> allWrites{0};
  /// Stands for its `Marks`, since a pool may pass to another data source. Zero once it is
  /// replaced.
  std::atomic<std::uint64_t> owner{0};
  /// Its newest answer, when that was asked for, and when it came.
  std::shared_ptr<const Place> place;
  TimePoint askedAt = TimePoint::min();
  TimePoint heardAt = TimePoint::min();
  /// A read is asking it, and others may wait for that answer.
  bool beingAsked = false;
  /// Only the read that is asking uses it.
  ArrivalTime arrival;
  bool isCopy = false;
};

/// What a node must show before it serves a read.
enum class Standing : std::uint8_t {
  /// Nothing: no other node takes writes for it.
  alone,
  /// For `Consistency::latest`, that it is still the primary.
  primary,
  /// That it has applied the writes.
  copy,
};

}  // namespace hads::detail
