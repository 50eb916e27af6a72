// Lists of hosts as the Connector/J of MySQL and that of MariaDB write them.

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/ascii.hpp"
#include "endpoint/host_syntax.hpp"
#include "endpoint/url.hpp"

namespace hads::detail {
namespace {

/// These say how the Java driver chooses among the hosts, which hads does itself.
constexpr auto kFailoverModes =
    std::to_array<std::string_view>({"", "failover", "loadbalance", "load-balance",
                                     "load-balance-read", "replication", "sequential"});
constexpr std::string_view kAddressPrefix = "address=";

struct MysqlUrlParts {
  /// Up to and with the `//`, but without the mode.
  std::string start;
  std::string_view authority;
  /// The database and the parameters, from their `/` or `?` on.
  std::string_view rest;
};

bool startsWithAddress(std::string_view text) {
  return ascii::sameIgnoringCase(text.substr(0, kAddressPrefix.size()), kAddressPrefix);
}

bool isHostWithKeys(std::string_view text) {
  return text.starts_with('(') || startsWithAddress(text);
}

/// A `/` in parentheses, as in `(localSocket=/run/mysqld.sock)`, does not end the hosts.
std::size_t lengthOfAuthority(std::string_view text) {
  const bool hasKeys = ascii::contains(ascii::lower(text.substr(0, text.find('?'))), "address=(");
  bool inside = false;
  for (std::size_t at = 0; at < text.size(); ++at) {
    if (text[at] == '?' || (text[at] == '/' && !inside)) return at;
    if (text[at] == '(' || text[at] == ')') inside = hasKeys && text[at] == '(';
  }
  return text.size();
}

MysqlUrlParts partsOfMysqlUrl(std::string_view url, std::size_t slashes) {
  const Endpoint bare = parseScheme(url);
  const std::string scheme = fmt::format("{}{}:", bare.jdbc ? "jdbc:" : "", bare.scheme);
  const std::string mode = slashes < scheme.size()
                               ? ""
                               : ascii::lower(url.substr(scheme.size(), slashes - scheme.size()));
  if (std::ranges::find(kFailoverModes, mode) == kFailoverModes.end())
    throw ConfigError{
        "the URL has an unknown mode before its //; hads knows failover, loadbalance, replication "
        "and sequential"};
  url.remove_prefix(slashes + 3);
  const std::size_t length = lengthOfAuthority(url);
  return {scheme + "//", url.substr(0, length), url.substr(length)};
}

std::size_t findSlashes(std::string_view url) { return url.substr(0, url.find('?')).find("://"); }

/// The `key=value` pairs of `address=(host=a)(port=1)` or of `(host=a,port=1)`.
std::vector<std::string_view> pairsOfHost(std::string_view text) {
  const bool onePerGroup = startsWithAddress(text);
  if (onePerGroup) text = ascii::trim(text.substr(kAddressPrefix.size()));
  std::vector<std::string_view> pairs;
  for (; !text.empty(); text = ascii::trim(text)) {
    if (!text.starts_with('(') || !ascii::contains(text, ")"))
      throw ConfigError{"the URL has a host that is not like address=(host=NAME)(port=NUMBER)"};
    const std::string_view group = ascii::takeUntil(text, ')').substr(1);
    for (const std::string_view pair : onePerGroup ? std::vector{group} : commaSeparated(group))
      pairs.push_back(pair);
  }
  return pairs;
}

void applyHostKey(std::string_view pair, Endpoint& endpoint) {
  if (!ascii::contains(pair, "=")) throw ConfigError{"the URL has a key of a host without a value"};
  const std::string name{ascii::trim(ascii::takeUntil(pair, '='))};
  const std::string key = ascii::lower(name);
  if (key != "password") refuseStrayPassword(pair);
  std::string value = percentDecode(ascii::trim(pair));
  if (key == "host") {
    endpoint.host = withoutBrackets(value);
  } else if (key == "port") {
    endpoint.port = parsePort(value);
  } else if (key == "dbname") {
    endpoint.database = std::move(value);
  } else if (key == "pipe" || (key == "protocol" && !ascii::sameIgnoringCase(value, "tcp"))) {
    throw ConfigError{"the URL asks for a named pipe; hads has TCP and Unix sockets"};
  } else if (key != "type" && key != "protocol") {
    // `type` is dropped because it would be wrong after a failover. The servers tell their roles.
    addParameter(endpoint, name, std::move(value));
  }
}

/// `credentials` is empty, or ends in `@`.
Endpoint endpointOfHost(const MysqlUrlParts& parts, std::string_view credentials,
                        std::string_view host) {
  const bool hasKeys = isHostWithKeys(host);
  Endpoint endpoint =
      parseUrl(fmt::format("{}{}{}{}", parts.start, credentials, hasKeys ? "" : host, parts.rest));
  if (!hasKeys) return endpoint;
  if (ascii::contains(endpoint.database, ")"))
    throw ConfigError{"the URL has a ) after its hosts; percent-encode it in a host's value"};
  for (const std::string_view pair : pairsOfHost(host)) applyHostKey(pair, endpoint);
  return endpoint;
}

/// Removes `user:password@` from the front, and returns it.
std::string_view takeCredentials(std::string_view& text) {
  if (isHostWithKeys(text) || text.starts_with('[')) return {};
  const std::string_view credentials = text.substr(0, text.rfind('@') + 1);
  text.remove_prefix(credentials.size());
  return credentials;
}

/// Connector/J's `[host1,host2]`, as opposed to an IPv6 address.
bool isSublist(std::string_view text) {
  if (!text.starts_with('[') || !text.ends_with(']')) return false;
  const std::string_view inner = withoutBrackets(text);
  return std::ranges::count(inner, ':') < 2 || inner.find_first_of(",([") != std::string_view::npos;
}

}  // namespace

bool hasCredentialsPerHost(std::string_view url) {
  const std::size_t slashes = findSlashes(url);
  if (slashes == std::string_view::npos || !parseScheme(url).jdbc) return false;
  // An unescaped password may hold both @ and a comma, so each host must have the whole form.
  const auto entries = commaSeparated(partsOfMysqlUrl(url, slashes).authority);
  return entries.size() > 1 && std::ranges::all_of(entries, [](std::string_view entry) {
           return std::ranges::count(entry, '@') == 1 && entry.find(':') < entry.find('@');
         });
}

std::vector<Endpoint> hostsOfMysqlUrl(std::string_view url) {
  const std::size_t slashes = findSlashes(url);
  if (slashes == std::string_view::npos) return {parseUrl(url)};
  const MysqlUrlParts parts = partsOfMysqlUrl(url, slashes);
  const bool perHost = hasCredentialsPerHost(url);
  std::string_view authority = parts.authority;
  std::string_view credentials = perHost ? "" : takeCredentials(authority);

  std::vector<Endpoint> endpoints;
  for (std::string_view entry : commaSeparated(authority)) {
    if (perHost) credentials = takeCredentials(entry);
    for (const std::string_view host :
         isSublist(entry) ? commaSeparated(withoutBrackets(entry)) : std::vector{entry})
      endpoints.push_back(endpointOfHost(parts, credentials, host));
  }
  return endpoints;
}

}  // namespace hads::detail
