#pragma once

#include "endpoint/endpoint.hpp"
#include "hads/config.hpp"

namespace hads::detail {

/// Throws `ConfigError`, naming the node and no secret. An empty name is allowed.
CheckedNode checkNode(const NodeConfig& node, const PoolConfig& defaults);

/// Checks a node as a `HighAvailableDataSource` would, which takes a URL with several hosts.
/// Throws like `checkNode`.
void checkEachHost(const NodeConfig& node, const PoolConfig& defaults);

/// Checks the ranges of every setting outside the nodes. Throws `ConfigError`.
void checkSettings(const Config& config);

}  // namespace hads::detail
