#include "endpoint/url.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <utility>

#include "base/ascii.hpp"

// A password typed without escapes spills into the parts that follow it, and those are shown in
// messages. So a URL in which that may have happened is refused.

namespace hads::detail {
namespace {

constexpr std::string_view kJdbcPrefix = "jdbc:";

[[noreturn]] void refuseUrl(std::string_view cause) {
  throw ConfigError{fmt::format("the URL {}", cause)};
}

[[noreturn]] void refuseSpill(std::string_view cause) {
  refuseUrl(fmt::format(
      "{}; percent-encode any @ / ? & or % in a user name or password, or give them their own keys",
      cause));
}

[[noreturn]] void refuseSeveralHosts() {
  refuseUrl("has a malformed list of hosts; write one as in //host1:port1,host2:port2/database");
}

void parseHostAndPort(std::string_view text, Endpoint& endpoint) {
  if (ascii::contains(text, ",") || ascii::contains(text, "(")) refuseSeveralHosts();
  if (text.starts_with('[')) {
    if (!ascii::contains(text, "]")) refuseUrl("has an IPv6 address without its closing bracket");
    endpoint.host = percentDecode(ascii::takeUntil(text, ']').substr(1));
    if (!ascii::contains(endpoint.host, ":") || !ascii::isWord(endpoint.host, ":.%-_") ||
        !ascii::takeUntil(text, ':').empty())
      refuseUrl("has a malformed IPv6 address");
  } else {
    if (std::count(text.begin(), text.end(), ':') > 1)
      refuseUrl("has several colons in its host; an IPv6 address needs brackets, as in [::1]");
    endpoint.host = percentDecode(ascii::takeUntil(text, ':'));
    if (ascii::contains(endpoint.host, ",")) refuseSeveralHosts();
    if (!isSocketPath(endpoint.host) && !ascii::isWord(endpoint.host, ".-_"))
      refuseUrl("has a host with other characters than letters, digits, dots, - and _");
  }
  if (!text.empty()) endpoint.port = parsePort(text);
}

void parseAuthority(std::string_view text, Endpoint& endpoint) {
  if (const auto at = text.rfind('@'); at != std::string_view::npos) {
    std::string_view credentials = text.substr(0, at);
    refuseStrayPassword(credentials);
    endpoint.username = percentDecode(ascii::takeUntil(credentials, ':'));
    endpoint.password = percentDecode(credentials);
    text.remove_prefix(at + 1);
  }
  parseHostAndPort(text, endpoint);
}

void parseServerLocation(std::string_view text, std::string_view query, Endpoint& endpoint) {
  if (text.starts_with("//")) {
    text.remove_prefix(2);
    const auto slash = text.find('/');
    const bool ambiguous = slash == std::string_view::npos && !ascii::contains(text, "@") &&
                           ascii::contains(text, ":");
    if (ambiguous ? ascii::contains(query, "@") : text.find('@', slash) != std::string_view::npos)
      refuseSpill("has an @ after its host");
    parseAuthority(ascii::takeUntil(text, '/'), endpoint);
  } else if (ascii::contains(text, "://") && endpoint.jdbc) {
    refuseSeveralHosts();  // jdbc:mysql:replication://, jdbc:mariadb:sequential:// and their kin
  } else if (text.starts_with('/') || text.find_first_of(":@") != std::string_view::npos) {
    refuseUrl("needs // before its host");
  }
  if (ascii::contains(text, "=")) refuseUrl("has parameters without a ? before them");
  endpoint.database = percentDecode(text);
}

std::string parseSqlitePath(std::string_view text) {
  refuseStrayPassword(text);
  const bool uri = text.starts_with("file:");
  if (uri) text.remove_prefix(5);
  if (text.starts_with("//")) {
    text.remove_prefix(2);
    if (uri && text.starts_with("localhost/")) text.remove_prefix(9);
    if ((uri && !text.starts_with('/')) || ascii::contains(text.substr(0, text.find('/')), "@"))
      refuseUrl("names a host or a user, but an SQLite database is a local file");
  }
  return uri ? percentDecode(text) : std::string{text};
}

void parseQuery(std::string_view query, Endpoint& endpoint) {
  // As the Java drivers of PostgreSQL and MySQL read it.
  const bool plusIsSpace =
      endpoint.jdbc && (endpoint.scheme == "postgresql" || endpoint.scheme == "mysql");
  bool afterPassword = false;
  while (!query.empty()) {
    std::string_view pair = ascii::takeUntil(query, '&');
    if (pair.empty()) continue;
    const bool nearPassword = afterPassword || ascii::contains(ascii::lower(pair), "password");
    if (nearPassword && !ascii::contains(pair, "=")) refuseSpill("has a parameter without a value");
    if (pair.starts_with("amp;")) refuseUrl("has &amp; from an XML file; write & alone");
    std::string name = percentDecode(ascii::takeUntil(pair, '='));
    if (name.empty() || !ascii::isWord(name, "._-")) refuseSpill("has a malformed parameter name");
    afterPassword = ascii::contains(ascii::lower(name), "password");
    if (!afterPassword) refuseStrayPassword(pair);
    addParameter(endpoint, std::move(name), percentDecode(pair, plusIsSpace));
  }
}

}  // namespace

std::string percentDecode(std::string_view text, bool plusIsSpace) {
  std::string out;
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (text[i] != '%') {
      out += plusIsSpace && text[i] == '+' ? ' ' : text[i];
      continue;
    }
    const char* const digits = text.data() + i + 1;
    unsigned char byte = 0;
    if (text.size() - i < 3 || std::from_chars(digits, digits + 2, byte, 16).ptr != digits + 2)
      refuseUrl("has a % without two hexadecimal digits; write % as %25");
    if (byte == 0) refuseUrl("has a NUL character");
    out += static_cast<char>(byte);
    i += 2;
  }
  return out;
}

void refuseStrayPassword(std::string_view text) {
  if (ascii::contains(ascii::lower(text), "password="))
    refuseUrl("has a password in the wrong place; parameters follow a ? and are separated by &");
}

std::uint16_t parsePort(std::string_view text) {
  std::uint16_t port = 0;
  const char* const end = text.end();
  if (std::from_chars(text.begin(), end, port).ptr != end || port == 0)
    refuseSpill("has a port that is no number from 1 to 65535");
  return port;
}

bool isSocketPath(std::string_view host) { return host.find_first_of("/@") == 0; }

std::string_view withoutBrackets(std::string_view host) {
  return host.starts_with('[') && host.ends_with(']') ? host.substr(1, host.size() - 2) : host;
}

Endpoint parseScheme(std::string_view url) {
  Endpoint endpoint;
  endpoint.url = url;
  endpoint.jdbc = ascii::sameIgnoringCase(url.substr(0, kJdbcPrefix.size()), kJdbcPrefix);
  if (endpoint.jdbc) url.remove_prefix(kJdbcPrefix.size());
  const std::string_view scheme = url.substr(0, url.find(':'));
  if (scheme.size() < url.size() && ascii::isLetter(url.front()) && ascii::isWord(scheme, "+.-_"))
    endpoint.scheme = ascii::lower(scheme);
  return endpoint;
}

Endpoint parseUrl(std::string_view url) {
  Endpoint endpoint = parseScheme(url);
  if (endpoint.scheme.empty()) refuseUrl("does not start with a scheme, such as postgresql://");
  if (std::ranges::any_of(url, ascii::isControl)) refuseUrl("has a control character");
  url.remove_prefix((endpoint.jdbc ? kJdbcPrefix.size() : 0) + endpoint.scheme.size() + 1);
  const std::string_view location = ascii::takeUntil(url, '?');
  if (endpoint.scheme == "sqlite")
    endpoint.database = parseSqlitePath(location);
  else
    parseServerLocation(location, url, endpoint);
  parseQuery(url, endpoint);
  return endpoint;
}

void addParameter(Endpoint& endpoint, std::string name, std::string value) {
  if (ascii::sameIgnoringCase(name, "user"))
    endpoint.username = std::move(value);
  else if (ascii::sameIgnoringCase(name, "password"))
    endpoint.password = std::move(value);
  else
    endpoint.parameters.emplace_back(std::move(name), std::move(value));
}

std::string displayUrl(const Endpoint& endpoint) {
  const std::string scheme =
      fmt::format("{}{}:", endpoint.jdbc ? kJdbcPrefix : "", endpoint.scheme);
  if (endpoint.host.empty() && !endpoint.port) return scheme + endpoint.database;
  const bool ipv6 = ascii::contains(endpoint.host, ":") && !isSocketPath(endpoint.host);
  const std::string host = ipv6 ? fmt::format("[{}]", endpoint.host) : percentEncode(endpoint.host);
  const std::string port = endpoint.port ? fmt::format(":{}", *endpoint.port) : "";
  return fmt::format("{}//{}{}/{}", scheme, host, port, endpoint.database);
}

std::string formatUrl(const Endpoint& endpoint) {
  std::string host = percentEncode(endpoint.host);
  if (ascii::contains(endpoint.host, ":") && !isSocketPath(endpoint.host)) {
    for (std::size_t at = 0; (at = host.find("%3A", at)) != std::string::npos;)
      host.replace(at, 3, ":");
    host = fmt::format("[{}]", host);
  }
  std::string url = fmt::format("{}{}://{}{}/{}", endpoint.jdbc ? kJdbcPrefix : "", endpoint.scheme,
                                host, endpoint.port ? fmt::format(":{}", *endpoint.port) : "",
                                percentEncode(endpoint.database));
  char separator = '?';
  const auto add = [&](std::string_view name, std::string_view value) {
    url += fmt::format("{}{}={}", std::exchange(separator, '&'), percentEncode(name),
                       percentEncode(value));
  };
  if (!endpoint.username.empty()) add("user", endpoint.username);
  if (!endpoint.password.empty()) add("password", endpoint.password);
  for (const auto& [name, value] : endpoint.parameters) add(name, value);
  return url;
}

std::string percentEncode(std::string_view text) {
  std::string out;
  for (const char c : text) {
    if (ascii::isWord({&c, 1}, "-._~"))
      out += c;
    else
      out += fmt::format("%{:02X}", static_cast<unsigned char>(c));
  }
  return out;
}

}  // namespace hads::detail
