#pragma once

#include <memory>
#include <optional>
#include <string>

#include "hads/config.hpp"
#include "hads/driver.hpp"

namespace hads::detail {

/// A node that has been checked, without connecting.
struct CheckedNode {
  std::shared_ptr<Driver> driver;
  /// The defaults, then the node's own pool settings, then the limits in its URL.
  PoolConfig pool;
  /// The URL without credentials or parameters.
  std::string displayUrl;
  /// Names the URL parameters that are skipped. Empty if there are none.
  std::string notice;
  /// A warning unless the skipped parameters only tune a Java driver.
  Severity noticeSeverity = Severity::info;
  /// What the URL's `targetServerType` or `target_session_attrs` asks for.
  std::optional<BorrowFrom> borrowFrom{};
};

/// The endpoint for one new connection, with `${env:..}` and `${file:..}` read afresh. Throws
/// `ConfigError`.
Endpoint resolveEndpoint(const NodeConfig& node);

}  // namespace hads::detail
