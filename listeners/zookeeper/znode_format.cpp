#include "znode_format.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>

#include "base/ascii.hpp"
#include "base/utf8.hpp"
#include "config/json.hpp"
#include "config/node_check.hpp"
#include "endpoint/url.hpp"
#include "location.hpp"

namespace hads::detail::zookeeper {
namespace {

constexpr std::array<std::string_view, 3> kPlaceholders{"host", "port", "database"};
constexpr std::array<std::string_view, 8> kOtherFields{"url",   "username", "password", "weight",
                                                       "group", "priority", "role",     "cluster"};

template <class Names>
bool isAmong(const Names& names, std::string_view name) {
  return std::find(names.begin(), names.end(), name) != names.end();
}

/// Removes a placeholder from the front of the text and returns its field; empty if there is none.
std::string_view takePlaceholder(std::string_view& text) {
  for (const std::string_view field : kPlaceholders) {
    for (const std::string& spelling :
         {fmt::format("${{{}}}", field), fmt::format("#{{{}}}", field),
          fmt::format("#{}#", field)}) {
      if (!text.starts_with(spelling)) continue;
      text.remove_prefix(spelling.size());
      return field;
    }
  }
  return {};
}

std::string fieldOf(const Properties& fields, std::string_view name) {
  const auto found = fields.find(std::string{name});
  return found == fields.end() ? std::string{} : found->second;
}

std::string hostText(std::string_view host, bool alreadyInBrackets) {
  if (isPlainName(host)) return std::string{host};
  if (host.starts_with('[') && host.ends_with(']')) host = host.substr(1, host.size() - 2);
  if (!isIpv6Address(host)) throw ConfigError{"its host is neither a host name nor an IP address"};
  return alreadyInBrackets ? std::string{host} : fmt::format("[{}]", host);
}

/// Whether what follows `url` is the database of a server. Anywhere else it may name a file.
bool endsInServerPath(std::string_view url) {
  const auto authority = url.find("://");
  return authority != std::string_view::npos && parseScheme(url).scheme != "sqlite" &&
         url.find('/', authority + 3) != std::string_view::npos && !ascii::contains(url, "?");
}

/// The value as it may stand after `url`.
std::string substitute(std::string_view field, const std::string& value, std::string_view url) {
  if (value.empty())
    throw ConfigError{fmt::format("it has no {}, which the urlTemplate needs", field)};
  if (field == "host") return hostText(value, url.ends_with('['));
  if (field == "port") {
    if (!isPort(value)) throw ConfigError{"its port is no number from 1 to 65535"};
    return value;
  }
  if (endsInServerPath(url)) return percentEncode(value);
  if (!isPlainName(value))
    throw ConfigError{
        "its database may have only letters, digits, - and _, and dots after the first character"};
  return value;
}

int numberOf(const Properties& fields, std::string_view name, int otherwise) {
  const std::string text = fieldOf(fields, name);
  if (text.empty()) return otherwise;
  int number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc{} || end != text.data() + text.size())
    throw ConfigError{fmt::format("its {} is no whole number", name)};
  return number;
}

Role roleOf(const Properties& fields) {
  const std::string role = ascii::lower(fieldOf(fields, "role"));
  if (role.empty() || role == "auto") return Role::automatic;
  if (role == "primary") return Role::primary;
  if (role == "replica") return Role::replica;
  throw ConfigError{"its role is not auto, primary or replica"};
}

std::string cleanValue(std::string_view field, const std::string& value) {
  if (!isUtf8(value) || value.find('\0') != std::string::npos)
    throw ConfigError{fmt::format("its {} is not UTF-8 text", field)};
  return field == "password" ? value : std::string{ascii::trim(value)};
}

}  // namespace

ZnodeFormat::ZnodeFormat(const ZookeeperConfig& config)
    : prefix_{config.prefix},
      directory_{config.directory},
      template_{takeApart(ascii::trim(config.urlTemplate))} {
  if (prefix_.ends_with('.')) prefix_.pop_back();
}

std::vector<ZnodeFormat::Piece> ZnodeFormat::takeApart(std::string_view urlTemplate) {
  std::vector<Piece> pieces;
  while (!urlTemplate.empty()) {
    if (pieces.empty() || !pieces.back().field.empty()) pieces.emplace_back();
    pieces.back().field = takePlaceholder(urlTemplate);
    if (!pieces.back().field.empty()) continue;
    if (urlTemplate.starts_with("${") || urlTemplate.starts_with("#{"))
      throw ConfigError{"the urlTemplate has a placeholder other than host, port and database"};
    pieces.back().text += urlTemplate.front();
    urlTemplate.remove_prefix(1);
  }
  return pieces;
}

void ZnodeFormat::checkTemplate() const {
  if (template_.empty()) return;
  const bool bracketsHost = std::ranges::any_of(template_, [](const Piece& piece) {
    return piece.field == "host" && piece.text.ends_with('[');
  });
  const Properties sample{{"host", bracketsHost ? "::1" : "h"}, {"port", "1"}, {"database", "d"}};
  try {
    checkNode({.url = fillTemplate(sample), .directory = directory_}, {});
  } catch (const ConfigError& error) {
    throw ConfigError{fmt::format("the ZooKeeper urlTemplate is invalid: {}", error.what())};
  }
}

std::optional<Properties> ZnodeFormat::fieldsOf(std::string_view data) const {
  if (ascii::trim(data).empty()) throw ConfigError{"it is empty"};
  const std::string_view text = plainText(data);
  const std::string lead = prefix_ + '.';

  Properties fields;
  bool addressed = false;
  bool forOthers = false;
  for (const Entry& entry : looksLikeJson(text) ? parseJson(text) : parseProperties(text)) {
    std::string_view key = entry.key;
    const bool ours = prefix_.empty() || key.starts_with(lead);
    if (key.starts_with(lead)) key.remove_prefix(lead.size());
    if (ours && (isAmong(kPlaceholders, key) || isAmong(kOtherFields, key))) {
      fields[std::string{key}] = cleanValue(key, entry.value);
      addressed = addressed || isAddressKey(key);
    } else if (ascii::contains(entry.key, ".") && isAddressKey(key)) {
      forOthers = true;
    }
  }
  if (addressed) return fields;
  if (forOthers && prefix_.empty()) throw ConfigError{"its keys have a prefix, and none is set"};
  if (forOthers && fields.empty()) return std::nullopt;
  throw ConfigError{fmt::format("it has none of the keys {0}url, {0}host, {0}port and {0}database",
                                prefix_.empty() ? "" : lead)};
}

NodeConfig ZnodeFormat::nodeOf(const std::string& znode, const Properties& fields) const {
  NodeConfig node{.name = prefix_.empty() ? znode : fmt::format("{}.{}", prefix_, znode),
                  .url = fieldOf(fields, "url"),
                  .username = fieldOf(fields, "username"),
                  .password = fieldOf(fields, "password"),
                  .weight = numberOf(fields, "weight", 1),
                  .group = fieldOf(fields, "group"),
                  .priority = numberOf(fields, "priority", 0),
                  .role = roleOf(fields),
                  .origin = Origin::remote,
                  .cluster = fieldOf(fields, "cluster")};
  if (node.url.empty()) {
    if (template_.empty()) throw ConfigError{"it has no url, and no urlTemplate is set"};
    // The template is the application's own, so the files that it names are allowed.
    node.url = fillTemplate(fields);
    node.origin = Origin::code;
    node.directory = directory_;
  }
  checkNode(node, {});
  return node;
}

std::string ZnodeFormat::fillTemplate(const Properties& fields) const {
  std::string url;
  for (const auto& [text, field] : template_) {
    url += text;
    if (!field.empty()) url += substitute(field, fieldOf(fields, field), url);
  }
  return url;
}

bool isAddressKey(std::string_view key) {
  const std::string_view field = key.substr(key.rfind('.') + 1);
  return field == "url" || isAmong(kPlaceholders, field);
}

}  // namespace hads::detail::zookeeper
