#include "patroni_member.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <string>

#include "base/ascii.hpp"
#include "config/json.hpp"
#include "endpoint/url.hpp"
#include "hads/error.hpp"

namespace hads::detail::zookeeper {
namespace {

/// Drops the credentials before anything parses the URL, so that no message can show them.
std::string_view hostAndPortOf(std::string_view url) {
  if (!url.starts_with("postgres://") && !url.starts_with("postgresql://"))
    throw ConfigError{"its conn_url is no PostgreSQL URL"};
  url.remove_prefix(url.find("://") + 3);
  const std::string_view authority = url.substr(0, url.find_first_of("/?#"));
  // With a `/` in a password that is not encoded, the credentials would pass for the address.
  if (url.find('@', authority.size()) != std::string_view::npos)
    throw ConfigError{"its conn_url has an @ after the host"};
  return authority.substr(authority.rfind('@') + 1);
}

Properties addressFieldsOf(std::string_view url) {
  constexpr int kPostgresPort = 5432;
  const Endpoint endpoint = parseUrl(fmt::format("postgresql://{}", hostAndPortOf(url)));
  if (endpoint.host.empty()) throw ConfigError{"its conn_url has no host"};
  return {{"host", endpoint.host}, {"port", std::to_string(endpoint.port.value_or(kPostgresPort))}};
}

/// Patroni publishes a tag as it stands in the member's YAML file, which may be a number or text.
bool isTagSet(const std::string& value) {
  const std::string word = ascii::lower(value);
  return !word.empty() && word != "false" && word != "0" && word != "off" && word != "no";
}

}  // namespace

Properties patroniMemberFields(std::string_view data) {
  if (!looksLikeJson(data)) throw ConfigError{"it is not the JSON of a Patroni member"};
  const std::vector<Entry> entries = parseJson(data);
  const auto url = std::ranges::find(entries, "conn_url", &Entry::key);
  if (url == entries.end())
    throw ConfigError{"it has no conn_url; Patroni's members are under /service/SCOPE/members"};
  Properties fields = addressFieldsOf(url->value);
  const auto tag = std::ranges::find(entries, "tags.noloadbalance", &Entry::key);
  if (tag != entries.end() && isTagSet(tag->value)) fields["weight"] = "0";
  return fields;
}

}  // namespace hads::detail::zookeeper
