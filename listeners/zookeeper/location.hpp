#pragma once

#include <string>
#include <string_view>

#include "hads/zookeeper.hpp"

namespace hads::detail::zookeeper {

/// Where the znodes are, in the form that the C client takes.
struct Location {
  /// `host:port,host:port`
  std::string hosts;
  /// The chroot and the path as one, so that a missing chroot is created like any other parent.
  std::string parent;

  std::string child(std::string_view name) const;
};

/// Checks the settings that the listener and the register share. Throws `ConfigError`.
Location locate(const ZookeeperConfig& config);

/// Throws `ConfigError` unless ZooKeeper accepts `name` as one segment of a path.
void checkZnodeName(std::string_view name);

}  // namespace hads::detail::zookeeper
