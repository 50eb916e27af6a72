#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>

#include "hads/detail/callback.hpp"
#include "hads/export.hpp"

namespace hads {

enum class Severity { info, warning, error };

/// What an event is about. Later releases may add kinds.
enum class EventKind {
  nodeAdded,
  nodeChanged,
  nodeRemoved,
  nodeUp,
  nodeSuspect,
  nodeDown,
  nodeDrained,
  nodeResumed,
  primaryChanged,
  writesRefused,
  replicaLag,
  retry,
  commitSettled,
  connectFailed,
  connectionDropped,
  leak,
  slowQuery,
  configuration,  ///< A notice or a fault from a file, a znode or a listener.
  control,
  internalError,  ///< A callback threw, or the process ran out of threads or descriptors.
  nodeOutlier,    ///< It answers probes, but serves reads far worse than another node does.
  cancelFailed,   ///< A statement or session could not be stopped, and may still be running.
  writesLost,     ///< A failover has lost writes that this data source had acknowledged.
  outcomeUnknown,
  /// The primary's commits wait for a synchronous replica that is missing, and no longer do.
  commitsStalled,
  commitsResumed,
};

/// A decision or a problem, with its reason. It holds no password.
struct Event {
  /// Counts from 1 in each data source, so that a gap shows.
  std::uint64_t sequence = 0;
  std::chrono::system_clock::time_point time{};
  Severity severity = Severity::info;
  EventKind kind = EventKind::configuration;
  /// Empty if it concerns no single node.
  std::string node{};
  std::string message{};
};

/// A `std::function<void(const Event&)>` that cannot be a coroutine.
using EventCallback = detail::Callback<const Event&>;

HADS_API std::string_view toString(Severity severity) noexcept;
HADS_API std::string_view toString(EventKind kind) noexcept;
/// One line for a log, with control characters escaped.
HADS_API std::string toString(const Event& event);

/// The default log sink: writes warnings and errors to standard error.
HADS_API void logToStandardError(const Event& event);

}  // namespace hads
