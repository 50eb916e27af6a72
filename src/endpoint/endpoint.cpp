#include "endpoint/endpoint.hpp"

#include "base/ascii.hpp"
#include "endpoint/driver_registry.hpp"
#include "endpoint/expansion.hpp"
#include "endpoint/host_list.hpp"
#include "endpoint/url.hpp"

namespace hads::detail {
namespace {

/// A driver of the application's may have a syntax of its own: it then gets the bare URL.
Endpoint parseForDriver(std::string_view url, std::string_view driver) {
  Endpoint bare = parseScheme(url);
  const std::string_view name = driver.empty() ? bare.scheme : driver;
  if (name.empty() || !builtInScheme(name).empty()) return parseUrl(url);
  try {
    return parseUrl(url);
  } catch (const ConfigError&) {
    return bare;
  }
}

/// The ordinary URL of the one host that the node stands for.
std::string urlOfOneHost(const NodeConfig& node, std::string_view url) {
  if (!isHostList(url, node.driver)) return std::string{url};
  const std::vector<UrlHost> hosts = splitHosts(url);
  for (const UrlHost& host : hosts)
    if (hosts.size() == 1 || node.name.ends_with(nameOfHost("", host.label))) return host.url;
  throw ConfigError{
      "the URL is for several hosts, and a pool connects to one; a HighAvailableDataSource makes a "
      "node for each when it reads the URL"};
}

}  // namespace

Endpoint resolveEndpoint(const NodeConfig& node) {
  const bool local = node.origin == Origin::file;
  const auto resolve = [&](const std::string& text) {
    return local ? expand(text, node.directory) : text;
  };

  const std::string url = local ? expandUrl(node.url, node.directory) : node.url;
  if (url.empty()) throw ConfigError{"the URL is empty"};
  Endpoint endpoint = parseForDriver(urlOfOneHost(node, ascii::trim(url)), node.driver);
  endpoint.directory = node.directory;
  endpoint.remote = node.origin == Origin::remote;

  Endpoint options;
  for (const auto& [name, value] : node.driverOptions) addParameter(options, name, resolve(value));
  endpoint.parameters.insert(endpoint.parameters.begin(), options.parameters.begin(),
                             options.parameters.end());
  if (endpoint.username.empty()) endpoint.username = options.username;
  if (endpoint.password.empty()) endpoint.password = options.password;
  if (!node.username.empty()) endpoint.username = resolve(node.username);
  if (!node.password.empty()) endpoint.password = resolve(node.password);

  // The client libraries take C strings, and would use only the part before it.
  if (ascii::contains(endpoint.username + endpoint.password, {"\0", 1}))
    throw ConfigError{"the user name or the password has a NUL character"};
  return endpoint;
}

}  // namespace hads::detail
