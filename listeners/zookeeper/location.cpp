#include "location.hpp"

#include <fmt/format.h>

#include <vector>

#include "base/ascii.hpp"
#include "base/text.hpp"
#include "base/utf8.hpp"
#include "hads/error.hpp"
#include "listeners/url_template.hpp"

namespace hads::detail::zookeeper {
namespace {

constexpr std::string_view kDefaultPort = "2181";
constexpr std::size_t kMaxNameBytes = 1024;
constexpr Duration kLongestTimeout = std::chrono::hours{24};

std::vector<std::string_view> piecesOf(std::string_view text, char separator) {
  std::vector<std::string_view> pieces;
  for (auto end = text.find(separator); end != std::string_view::npos; end = text.find(separator)) {
    pieces.push_back(text.substr(0, end));
    text.remove_prefix(end + 1);
  }
  pieces.push_back(text);
  return pieces;
}

/// The server refuses control characters, and everything from U+D800 to U+F8FF and from U+FFF0.
/// Invalid UTF-8 counts as refused.
bool hasRefusedCharacter(std::string_view name) {
  while (!name.empty()) {
    const char32_t code = takeCodePoint(name).value_or(0);
    const bool control = code < 0x20 || (code >= 0x7F && code < 0xA0);
    if (control || (code >= 0xD800 && code <= 0xF8FF) || code >= 0xFFF0) return true;
  }
  return false;
}

/// A trailing slash is dropped, so the root gives an empty text.
std::string checkedPath(std::string_view path) {
  if (!path.starts_with('/'))
    throw ConfigError{fmt::format("the ZooKeeper path '{}' must begin with /", printable(path))};
  if (path.ends_with('/')) path.remove_suffix(1);
  if (path.empty()) return {};
  for (const std::string_view segment : piecesOf(path.substr(1), '/')) checkZnodeName(segment);
  return std::string{path};
}

/// Accepts what Java's client does: a missing port, and an IPv6 address in brackets.
std::string hostAndPort(std::string_view server) {
  std::string_view host = server;
  std::string_view port = kDefaultPort;
  if (const auto colon = server.rfind(':');
      colon != std::string_view::npos && !server.ends_with(']')) {
    host = server.substr(0, colon);
    port = server.substr(colon + 1);
  }
  const bool bracketed = host.starts_with('[') && host.ends_with(']');
  if (bracketed) host = host.substr(1, host.size() - 2);
  // The text is not shown: a mistaken `user:password@host` ends here.
  if (!isPort(port) || !(bracketed ? isIpv6Address(host) : isPlainName(host)))
    throw ConfigError{"the ZooKeeper connect string must look like host:port,host:port/chroot"};
  return fmt::format("{}:{}", host, port);
}

void checkSession(const ZookeeperConfig& config) {
  if (config.sessionTimeout < std::chrono::milliseconds{1} ||
      config.sessionTimeout > kLongestTimeout)
    throw ConfigError{"the ZooKeeper sessionTimeout must be between 1 ms and 24 h"};
  if (config.username.empty() != config.password.empty())
    throw ConfigError{"ZooKeeper authentication needs both a user name and a password"};
  if (config.username.find(':') != std::string::npos)
    throw ConfigError{"a ZooKeeper user name cannot contain a colon"};
}

}  // namespace

std::string Location::child(std::string_view name) const {
  return fmt::format("{}/{}", parent, name);
}

Location locate(const ZookeeperConfig& config) {
  checkSession(config);
  const std::string_view connect = ascii::trim(config.connect);
  const auto slash = connect.find('/');

  Location location;
  for (const std::string_view server : piecesOf(connect.substr(0, slash), ',')) {
    if (!location.hosts.empty()) location.hosts += ',';
    location.hosts += hostAndPort(ascii::trim(server));
  }
  if (slash != std::string_view::npos) location.parent = checkedPath(connect.substr(slash));
  location.parent += checkedPath(ascii::trim(config.path));
  if (location.parent.empty())
    throw ConfigError{"the ZooKeeper path cannot be the root, which holds ZooKeeper's own znodes"};
  return location;
}

void checkZnodeName(std::string_view name) {
  if (name.size() > kMaxNameBytes)
    throw ConfigError{fmt::format("a znode's name can have at most {} bytes", kMaxNameBytes)};
  if (name.empty() || name == "." || name == ".." || name.find('/') != std::string_view::npos ||
      hasRefusedCharacter(name))
    throw ConfigError{fmt::format("ZooKeeper does not accept '{}' as a name", printable(name))};
}

}  // namespace hads::detail::zookeeper
