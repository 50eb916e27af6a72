#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "hads/config.hpp"
#include "hads/driver.hpp"

namespace hads::detail {

/// One of the hosts that a URL lists.
struct UrlHost {
  /// `host` or `host:port`. It does not depend on the other hosts, and holds no secret.
  std::string label;
  /// An ordinary URL for this host alone, with the credentials and parameters of the whole.
  std::string url;
};

/// Whether the text needs `splitHosts` before `parseUrl` can read it: it has the syntax of a list
/// of hosts, or is a `key=value` string. A malformed URL of PostgreSQL or MySQL counts too. With a
/// `driver` of the application's own it never does, since that may have its own syntax.
bool isHostList(std::string_view text, std::string_view driver = {});

/// The distinct hosts of a URL for PostgreSQL or MySQL, or of a `key=value` string. Empty for any
/// other URL. Throws `ConfigError`, whose message quotes nothing of the text.
std::vector<UrlHost> splitHosts(std::string_view text);

/// The name of the node for one host of the node `owner`.
std::string nameOfHost(std::string_view owner, std::string_view label);

/// A node for each host of the node's URL, named by `nameOfHost`, even if there is only one. Empty
/// if the URL is not of PostgreSQL or MySQL, or is malformed: checking the node then says why.
std::vector<NodeConfig> nodesOfHosts(const NodeConfig& node);

}  // namespace hads::detail
