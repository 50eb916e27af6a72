#pragma once

#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>

#include "hads/export.hpp"
#include "hads/options.hpp"

namespace hads {

namespace detail {
struct Route;
struct SelectorState;
}  // namespace detail

/// The nodes that may serve one borrow, numbered from 0 in order of name. There is at least one.
/// Target, access, health, lag and priority have been applied already. It is valid only during
/// `select`, and none of its functions locks or allocates.
class HADS_API Candidates {
 public:
  Candidates(const detail::Route& route, detail::SelectorState& state) noexcept
      : route_{route}, state_{state} {}

  std::size_t size() const noexcept;

  std::string_view name(std::size_t node) const noexcept;
  std::string_view group(std::size_t node) const noexcept;
  /// Above zero, and never reused for another node or for a replacement of this one.
  std::uint64_t id(std::size_t node) const noexcept;
  /// Whether it has an idle connection, or room to open one.
  bool hasFree(std::size_t node) const noexcept;
  /// Its lent connections and waiters, as counted within the last few milliseconds.
  int inUse(std::size_t node) const noexcept;
  /// The smoothed time of its probes.
  Duration latency(std::size_t node) const noexcept;

  /// A random node, by weight.
  std::size_t pick() const noexcept;
  /// Like `pick`, but passes over a node with nothing free while another has.
  std::size_t pickFree() const noexcept;

  /// Words in which a selector may keep state. There is a set for each thread and data source,
  /// zero at first.
  std::array<std::uint64_t, 4>& memory() const noexcept;

 private:
  const detail::Route& route_;
  detail::SelectorState& state_;
  /// Read at most once in a `select`.
  mutable std::chrono::steady_clock::time_point now_{};
};

/// Chooses the node for each borrow, on the borrowing thread. It is called from many threads at
/// once. It should be quick, and must not use the data source.
///
/// If its choice has no idle connection, that node starts to open one and it is asked again. A
/// borrow that waits queues at each node that was named, and takes the first connection to come.
/// Until it is queued at every candidate, it asks again after 10 ms, and then at doubling intervals
/// of up to 250 ms. A retry or a hedge asks too, and offers only the other nodes.
///
/// After `setSelector`, a thread keeps the old selector alive until its next borrow.
class HADS_API DataSourceSelector {
 public:
  /// From `select`: none of these will do, so the borrow waits.
  static constexpr std::size_t kNone = static_cast<std::size_t>(-1);

  virtual ~DataSourceSelector() = default;

  /// An exception from here leaves the call that borrowed.
  virtual std::size_t select(const Candidates& candidates) = 0;
  /// The target of a borrow that names none. Empty for all nodes. Asked once.
  virtual std::string_view defaultTarget() const { return {}; }
};

/// By weight, passing over a node with nothing free while another has.
HADS_API std::shared_ptr<DataSourceSelector> randomSelector();
/// The thread's last node for `period`, while that stays a candidate and has something free.
HADS_API std::shared_ptr<DataSourceSelector> stickyRandomSelector(
    Duration period = std::chrono::seconds{5});
/// The target, else the node or group called `default`.
HADS_API std::shared_ptr<DataSourceSelector> byNameSelector();
/// The better of two different random nodes, by connections in use and latency.
HADS_API std::shared_ptr<DataSourceSelector> leastBusySelector();

}  // namespace hads
