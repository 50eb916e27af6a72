#include "endpoint/host_list.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/ascii.hpp"
#include "base/text.hpp"
#include "endpoint/driver_registry.hpp"
#include "endpoint/expansion.hpp"
#include "endpoint/host_syntax.hpp"
#include "endpoint/url.hpp"

namespace hads::detail {
namespace {

void checkHostCount(std::size_t count) {
  constexpr std::size_t kMaxHosts = 100;
  if (count > kMaxHosts)
    throw ConfigError{fmt::format("the URL has more than the limit of {} hosts", kMaxHosts)};
}

bool hasOwnSyntax(std::string_view driver) {
  return !driver.empty() && builtInScheme(driver).empty();
}

/// Names where the connection goes, which for libpq is `hostaddr` if there is one.
std::string labelOf(const Endpoint& endpoint) {
  std::string place = endpoint.host;
  for (const auto& [name, value] : endpoint.parameters) {
    const std::string key = ascii::lower(name);
    if (key == "hostaddr" || (key == "localsocket" && endpoint.host.empty())) place = value;
  }
  if (place.empty()) place = "default";
  if (!endpoint.port) return place;
  return ascii::contains(place, ":") ? fmt::format("[{}]:{}", place, *endpoint.port)
                                     : fmt::format("{}:{}", place, *endpoint.port);
}

std::vector<Endpoint> endpointsOf(std::string_view text) {
  if (isKeywordString(text)) return hostsOfKeywords(text);
  const std::string_view family = builtInScheme(parseScheme(text).scheme);
  if (family == "postgresql") return hostsOfPostgresUrl(text);
  if (family == "mariadb") return hostsOfMysqlUrl(text);
  return {};
}

/// The URL for one host with the references still in it, so that they are read again for each
/// connection. Where a reference supplies the hosts themselves, this is the whole URL, from which
/// `resolveEndpoint` picks the host by the node's name.
std::string urlWithReferences(const NodeConfig& node, const UrlHost& host) {
  try {
    const MaskedReferences masked{ascii::trim(node.url)};
    for (const UrlHost& candidate : splitHosts(masked.text())) {
      if (candidate.label != host.label) continue;
      std::string url = masked.restore(candidate.url);
      const std::vector<UrlHost> again = splitHosts(expandUrl(url, node.directory));
      if (again.size() == 1 && again.front().url == host.url) return url;
    }
    return node.url;
  } catch (const ConfigError&) {
    return node.url;
  }
}

}  // namespace

std::vector<std::string_view> commaSeparated(std::string_view text) {
  std::vector<std::string_view> parts;
  std::size_t start = 0;
  int depth = 0;
  for (std::size_t at = 0; at <= text.size(); ++at) {
    if (at == text.size() || (text[at] == ',' && depth == 0)) {
      parts.push_back(ascii::trim(text.substr(start, at - start)));
      start = at + 1;
    } else if (text[at] == '(' || text[at] == '[') {
      ++depth;
    } else if (text[at] == ')' || text[at] == ']') {
      --depth;
    }
  }
  checkHostCount(parts.size());
  return parts;
}

bool isHostList(std::string_view text, std::string_view driver) {
  if (hasOwnSyntax(driver)) return false;
  if (isKeywordString(text)) return true;
  const std::string_view family = builtInScheme(parseScheme(text).scheme);
  if (family.empty() || family == "sqlite") return false;
  try {
    const Endpoint endpoint = parseUrl(text);
    return family == "postgresql" ? hasListParameter(endpoint) : hasCredentialsPerHost(text);
  } catch (const ConfigError&) {
    return true;
  }
}

std::vector<UrlHost> splitHosts(std::string_view text) {
  const std::vector<Endpoint> endpoints = endpointsOf(text);
  checkHostCount(endpoints.size());
  std::vector<UrlHost> hosts;
  for (const Endpoint& endpoint : endpoints) {
    UrlHost host{labelOf(endpoint), formatUrl(endpoint)};
    parseUrl(host.url);  // Checks the hosts and parameters that have not been through it yet.
    if (isSocketPath(host.label) ? printable(host.label) != host.label
                                 : !ascii::isWord(host.label, ".-_:%[]"))
      throw ConfigError{"the URL has a malformed address or path of a socket"};
    if (!isSocketPath(endpoint.host) && std::ranges::count(endpoint.host, ':') == 1)
      throw ConfigError{"the URL has a port inside the name of a host; give the port separately"};
    const auto earlier = std::ranges::find(hosts, host.label, &UrlHost::label);
    if (earlier == hosts.end())
      hosts.push_back(std::move(host));
    else if (earlier->url != host.url)
      throw ConfigError{"the URL lists one host twice, with different settings"};
  }
  return hosts;
}

std::string nameOfHost(std::string_view owner, std::string_view label) {
  return fmt::format("{}@{}", owner, label);
}

std::vector<NodeConfig> nodesOfHosts(const NodeConfig& node) {
  if (hasOwnSyntax(node.driver)) return {};
  const bool local = node.origin == Origin::file;
  std::vector<UrlHost> hosts;
  try {
    hosts = splitHosts(ascii::trim(local ? expandUrl(node.url, node.directory) : node.url));
  } catch (const ConfigError&) {
    return {};
  }
  std::vector<NodeConfig> nodes(hosts.size(), node);
  const bool refers = local && ascii::contains(node.url, "${");
  for (std::size_t i = 0; i < hosts.size(); ++i) {
    nodes[i].name = nameOfHost(node.name, hosts[i].label);
    nodes[i].url = refers ? urlWithReferences(node, hosts[i]) : hosts[i].url;
  }
  return nodes;
}

}  // namespace hads::detail
