// Lists of hosts as libpq and pgjdbc write them.

#include <fmt/format.h>

#include <algorithm>
#include <optional>

#include "base/ascii.hpp"
#include "endpoint/host_syntax.hpp"
#include "endpoint/url.hpp"

namespace hads::detail {
namespace {

constexpr std::string_view kKeywordBlanks = " \t\n\v\f\r";

bool isKeywordBlank(char c) { return kKeywordBlanks.find(c) != std::string_view::npos; }

void skipBlanks(std::string_view& text) {
  text.remove_prefix(std::min(text.size(), text.find_first_not_of(kKeywordBlanks)));
}

/// Takes `keyword =` from the front. Empty if the text starts with anything else.
std::string_view takeKeyword(std::string_view& text) {
  if (!ascii::contains(text, "=")) return {};
  const std::string_view keyword = ascii::trim(ascii::takeUntil(text, '='));
  return ascii::isWord(keyword, "_") ? keyword : std::string_view{};
}

/// A value ends at a blank unless it is in single quotes. A backslash escapes the next character.
std::string takeKeywordValue(std::string_view& text) {
  skipBlanks(text);
  const bool quoted = text.starts_with('\'');
  std::string value;
  std::size_t at = quoted ? 1 : 0;
  for (; at < text.size() && (quoted ? text[at] != '\'' : !isKeywordBlank(text[at])); ++at) {
    if (text[at] == '\\') ++at;
    if (at == text.size()) break;
    value += text[at];
  }
  if (quoted && at == text.size()) throw ConfigError{"the key=value string lacks a closing quote"};
  text.remove_prefix(std::min(text.size(), at + 1));
  return value;
}

/// libpq's name for `host`, `hostaddr` or `port`. Empty for any other parameter.
std::string_view addressKeyword(std::string_view name) {
  const std::string key = ascii::lower(name);
  if (key == "host" || key == "pghost") return "host";
  if (key == "port" || key == "pgport") return "port";
  return key == "hostaddr" ? "hostaddr" : "";
}

/// The three lists that libpq matches up by position.
struct AddressLists {
  std::vector<std::string> hosts{};
  std::vector<std::string> addresses{};
  std::vector<std::string> ports{};

  /// Moves the parameters that give a list out of the endpoint. They win over the URL's own hosts.
  void takeFrom(Endpoint& endpoint) {
    for (const auto& [name, value] : endpoint.parameters) {
      const std::string_view keyword = addressKeyword(name);
      if (keyword.empty()) continue;
      std::vector<std::string> items;
      if (!value.empty())
        for (const std::string_view item : commaSeparated(value)) items.emplace_back(item);
      if (keyword == "host")
        hosts = std::move(items);
      else if (keyword == "port")
        ports = std::move(items);
      else
        addresses = std::move(items);
    }
    std::erase_if(endpoint.parameters,
                  [](const auto& parameter) { return !addressKeyword(parameter.first).empty(); });
  }

  /// Makes the lists equally long. One port serves every host.
  void align() {
    if (std::ranges::all_of(hosts, &std::string::empty) && !addresses.empty()) hosts.clear();
    if (!hosts.empty() && !addresses.empty() && hosts.size() != addresses.size())
      throw ConfigError{fmt::format("the URL has {} values for host but {} for hostaddr",
                                    hosts.size(), addresses.size())};
    const std::size_t count = std::max({hosts.size(), addresses.size(), std::size_t{1}});
    if (ports.size() > 1 && ports.size() != count)
      throw ConfigError{
          fmt::format("the URL has {} values for host but {} for port; give one "
                      "port for all, or one for each",
                      count, ports.size())};
    hosts.resize(count);
    addresses.resize(count);
    ports.resize(count, ports.empty() ? std::string{} : ports.front());
  }
};

std::vector<Endpoint> endpointsFor(Endpoint shared, AddressLists lists) {
  lists.takeFrom(shared);
  lists.align();
  std::vector<Endpoint> endpoints(lists.hosts.size(), shared);
  for (std::size_t i = 0; i < endpoints.size(); ++i) {
    const std::string address{withoutBrackets(lists.addresses[i])};
    Endpoint& endpoint = endpoints[i];
    endpoint.host = lists.hosts[i].empty() ? address : withoutBrackets(lists.hosts[i]);
    endpoint.port.reset();
    if (!lists.ports[i].empty()) endpoint.port = parsePort(lists.ports[i]);
    if (!address.empty()) endpoint.parameters.emplace_back("hostaddr", address);
  }
  return endpoints;
}

}  // namespace

bool isKeywordString(std::string_view text) { return !takeKeyword(text).empty(); }

std::vector<Endpoint> hostsOfKeywords(std::string_view text) {
  Endpoint shared;
  shared.scheme = "postgresql";
  for (skipBlanks(text); !text.empty(); skipBlanks(text)) {
    const std::string keyword{takeKeyword(text)};
    if (keyword.empty())
      throw ConfigError{
          "the key=value string has a word without =; put single quotes around a value with "
          "blanks"};
    std::string value = takeKeywordValue(text);
    // The other values are shown in messages, so a password must not run into one.
    const bool swallowed = ascii::contains(ascii::lower(value), "password=") ||
                           (keyword == "dbname" && ascii::contains(value, ":") &&
                            value.find_first_of("/@") != std::string::npos);
    if (swallowed && !ascii::contains(ascii::lower(keyword), "password"))
      throw ConfigError{
          "the key=value string has a password or a URL inside another value; separate the keys "
          "with blanks, and write an empty value as ''"};
    if (keyword == "dbname")
      shared.database = std::move(value);
    else
      addParameter(shared, keyword, std::move(value));
  }
  return endpointsFor(std::move(shared), {});
}

bool hasListParameter(const Endpoint& endpoint) {
  return std::ranges::any_of(endpoint.parameters, [](const auto& parameter) {
    return !addressKeyword(parameter.first).empty() && ascii::contains(parameter.second, ",");
  });
}

std::vector<Endpoint> hostsOfPostgresUrl(std::string_view url) {
  const std::size_t slashes = url.substr(0, url.find('?')).find("://");
  if (slashes == std::string_view::npos) return endpointsFor(parseUrl(url), {});
  const std::size_t end = std::min(url.size(), url.find_first_of("/?", slashes + 3));
  const std::size_t at = url.substr(0, end).rfind('@');
  const std::size_t start =
      at == std::string_view::npos ? slashes + 3 : std::max(at + 1, slashes + 3);

  Endpoint shared;
  AddressLists lists;
  for (const std::string_view host : commaSeparated(url.substr(start, end - start))) {
    shared = parseUrl(fmt::format("{}{}{}", url.substr(0, start), host, url.substr(end)));
    lists.hosts.push_back(shared.host);
    lists.ports.push_back(shared.port ? std::to_string(*shared.port) : "");
  }
  if (std::ranges::all_of(lists.ports, &std::string::empty)) lists.ports.clear();
  return endpointsFor(std::move(shared), std::move(lists));
}

}  // namespace hads::detail
