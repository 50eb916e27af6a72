#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "hads/config.hpp"
#include "hads/event.hpp"
#include "hads/export.hpp"

namespace hads {

struct NodeEvent {
  enum class Kind { added, changed, removed };

  Kind kind = Kind::added;
  /// For `removed`, only the name is read.
  NodeConfig node{};
};

/// Turns a listener's news into pools: it opens, replaces and drains them. The data source
/// provides it. Its functions are safe from any thread and never wait for a database.
///
/// A node that is invalid is reported, keeps its last good value and affects no other.
class HADS_API PoolUpdater {
 public:
  virtual ~PoolUpdater() = default;

  /// Applies the events as one change.
  virtual void apply(const std::vector<NodeEvent>& events) = 0;
  /// Makes these the listener's only nodes. Those that are unchanged keep their connections.
  virtual void replaceAll(const std::vector<NodeConfig>& nodes) = 0;
  /// As `HighAvailableDataSource::reconfigure`. By default it does nothing.
  virtual void reconfigure(const RoutingChange& /*change*/) {}
  /// Raises an event of kind `configuration`. The message must hold no secret.
  virtual void report(Severity severity, std::string message) = 0;
  /// Whether the node of that name is listed and its database answers probes.
  virtual bool answers(std::string_view name) const = 0;
  /// Whether `allowEmptyPoolWhenUpdate` is set.
  virtual bool allowsEmpty() const noexcept = 0;
};

/// A source of nodes. The data source calls `start` once when it is made, and `stop` once when it
/// closes if `start` returned.
class HADS_API NodeListener {
 public:
  virtual ~NodeListener() = default;

  /// Reports the nodes known now, and later changes from any thread. An exception from here
  /// leaves the data source's constructor.
  virtual void start(PoolUpdater& updater) = 0;
  /// Once this returns, the listener must not touch the updater.
  virtual void stop() noexcept = 0;
};

}  // namespace hads
