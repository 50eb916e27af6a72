// Tells the keys of nodes from those of other applications, and makes nodes of them.

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <span>

#include "base/ascii.hpp"
#include "base/wording.hpp"
#include "config/config_file.hpp"
#include "config/node_check.hpp"
#include "config/spring_boot.hpp"
#include "endpoint/driver_registry.hpp"
#include "endpoint/expansion.hpp"
#include "endpoint/host_syntax.hpp"
#include "endpoint/url.hpp"

namespace hads::detail {
namespace {

constexpr std::string_view kUrlSuffix = ".url";
constexpr std::array<std::string_view, 3> kUrlKeys{"url", "jdbcUrl", "jdbc-url"};
constexpr std::array<std::string_view, 3> kDriverKeys{"driver", "driverClassName",
                                                      "driver-class-name"};
constexpr std::string_view kDriverInfix = ".driver.";
constexpr std::size_t kLongestNodeName = 255;

/// Schemes that are surely no SQL database. Any other unknown one is a fault, so that a typing
/// mistake never removes a node.
constexpr std::string_view kForeignSchemes =
    " amqp amqps classpath dns etcd ftp ftps git grpc grpcs gs hdfs http https imap imaps kafka "
    "ldap"
    " ldaps mailto memcached mongodb mongodb+srv mqtt mqtts nats redis rediss rtsp s3 sftp smtp"
    " smtps ssh tcp udp unix ws wss zookeeper ";

bool isUnder(std::string_view key, std::string_view prefix) {
  if (key.starts_with("hads.")) return false;
  return prefix.empty() || (key.starts_with(prefix) && key.substr(prefix.size()).starts_with('.'));
}

std::string_view ownerOf(std::string_view key) {
  const auto dot = key.rfind('.');
  return dot == std::string_view::npos ? std::string_view{} : key.substr(0, dot);
}

std::string_view leafOf(std::string_view key) {
  return withoutIndex(key.substr(key.rfind('.') + 1));
}

bool spellsUrl(std::string_view leaf) {
  return std::ranges::find(kUrlKeys, leaf) != kUrlKeys.end();
}

bool isUrlKey(std::string_view key) {
  const auto dot = key.rfind('.');
  return dot != std::string_view::npos && spellsUrl(key.substr(dot + 1));
}

bool hasAnyKey(const Document& document, std::string_view owner,
               std::span<const std::string_view> leaves) {
  return std::ranges::any_of(leaves, [&](std::string_view leaf) {
    return document.find(fmt::format("{}.{}", owner, leaf)) != nullptr;
  });
}

/// The name that the table of settings has for a key in Spring's spelling.
std::string_view withoutSpringSpelling(std::string_view key) {
  if (key == "jdbc-url") return "jdbcUrl";
  return key == "driver-class-name" ? "driverClassName" : key;
}

/// `db` for `db1` and `db12`.
std::string_view stemOf(std::string_view name) {
  return name.substr(0, name.find_last_not_of("0123456789") + 1);
}

bool isDatabaseUrl(std::string_view value) {
  const Endpoint url = parseScheme(value);
  return url.jdbc || hasDriver(url.scheme);
}

std::string expandedIfPossible(const Document& document, const std::string& url) {
  try {
    return document.origin() == Origin::file ? expandUrl(url, document.directory()) : url;
  } catch (const ConfigError&) {
    return url;
  }
}

bool isForeignUrl(const Document& document, const Entry& entry) {
  if (hasAnyKey(document, ownerOf(entry.key), kDriverKeys)) return false;
  const std::string value = expandedIfPossible(document, entry.value);
  return !isDatabaseUrl(value) &&
         ascii::contains(kForeignSchemes, " " + parseScheme(value).scheme + " ");
}

std::string_view faultOfName(std::string_view name) {
  if (name.empty()) return "a node needs a name before .url";
  if (name.size() > kLongestNodeName) return "a node's name is limited to 255 bytes";
  if (ascii::contains(name, "["))
    return R"(nodes are not a list: each is named by its key, as in {"db1": {"url": "..."}})";
  if (name.starts_with(';') || name.starts_with("//")) return "a comment starts with # or !";
  if (name.starts_with('"')) return "quotes count as part of a key; JSON starts with {";
  return {};
}

/// Read as a node file, a Spring Boot file has the node `spring.datasource`, with Spring's keys.
std::string springNotice(const Entry& entry, std::string_view node, std::string_view key) {
  if (!isSpringPrefix(node)) return {};
  return noticeOfSpringKey({std::string{key}, entry.value}, node, dialectOf(SettingsDialect::hads));
}

class NodeReader {
 public:
  NodeReader(Document& document, const Settings& settings)
      : document_{document},
        prefix_{settings.config.prefix},
        pool_{settings.config.pool},
        driverOptions_{settings.driverOptions} {
    // Faults in the shared settings have been reported once already.
    if (!document.faulty()) share(settings.credentials);
    if (!findFaults(pool_).empty()) pool_ = {.maxActive = 10'000};
    NodeConfig node;
    PoolConfig pool;
    keyNames_ = namesOf(nodeSettings(node));
    for (const std::string_view name : namesOf(poolSettings(pool))) keyNames_.push_back(name);
  }

  std::vector<NodeConfig> read() {
    if (!findNodes()) return {};
    for (const Entry& entry : document_.entries())
      if (isUnder(entry.key, prefix_)) sort(entry);
    std::vector<NodeConfig> nodes;
    nodes.reserve(order_.size());
    for (const std::string_view name : order_) nodes.push_back(build(name));
    return nodes;
  }

 private:
  /// They are passed as driver options, so that a node's own keys and its URL win over them.
  void share(const Credentials& credentials) {
    if (!credentials.username.empty()) driverOptions_["user"] = credentials.username;
    if (!credentials.password.empty()) driverOptions_["password"] = credentials.password;
  }

  bool findNodes() {
    for (const Entry& entry : document_.entries()) {
      if (!isUrlKey(entry.key) || !isUnder(entry.key, prefix_)) continue;
      if (document_.find(entry.key) != &entry || isForeignUrl(document_, entry)) continue;
      const std::string_view name = ownerOf(entry.key);
      if (entries_.contains(name)) continue;
      if (const std::string_view fault = faultOfName(name); !fault.empty()) {
        document_.fault(entry.line, fault);
        continue;
      }
      if (order_.size() == kMaxNodes) {
        document_.fault(entry.line, fmt::format("more than the limit of {} nodes", kMaxNodes));
        return false;
      }
      order_.push_back(name);
      entries_[name];
      stems_.insert(stemOf(name));
    }
    return true;
  }

  void sort(const Entry& entry) {
    const std::string_view key = entry.key;
    auto node = entries_.find(ownerOf(key));
    if (node == entries_.end() && ascii::contains(key, kDriverInfix))
      node = entries_.find(key.substr(0, key.find(kDriverInfix)));
    if (node != entries_.end())
      node->second.push_back(&entry);
    else if (!ownerOf(key).empty() && !isUrlKey(key))
      checkStray(entry);
  }

  /// A key of no node is another application's, unless it shows signs of being meant for us.
  void checkStray(const Entry& entry) {
    const std::string_view owner = ownerOf(entry.key);
    const std::string_view leaf = leafOf(entry.key);
    const std::string url = std::string{owner}.append(kUrlSuffix);
    const bool lostSeparator =
        leaf.starts_with("url") && isDatabaseUrl(std::string{leaf.substr(3)} + ":");
    const bool misspelt = leaf != "uri" && std::ranges::any_of(kUrlKeys, [leaf](auto known) {
                            return isMisspellingOf(leaf, known);
                          });
    if (spellsUrl(leaf) && isDatabaseUrl(entry.value))
      document_.fault(
          entry.line,
          url + " cannot be a list; name all the hosts in one URL, or give each a node of its own");
    else if (lostSeparator || (misspelt && isDatabaseUrl(entry.value)))
      document_.unknownKey(entry, url);
    else if (stems_.contains(stemOf(owner)) && !hasUrl(document_, owner) &&
             orphans_.insert(owner).second)
      document_.warn(entry.line, fmt::format("{} is no node, as there is no {}", owner, url));
  }

  NodeConfig build(std::string_view name) {
    NodeConfig node{.name = std::string{name},
                    .driverOptions = driverOptions_,
                    .origin = document_.origin(),
                    .directory = document_.directory()};
    PoolConfig pool = pool_;
    const SettingTable own = nodeSettings(node);
    const SettingTable overrides = poolSettings(pool);
    Document::Lines lines;
    for (const Entry* const entry : entries_.at(name)) {
      if (!document_.accept(*entry)) continue;
      const std::string_view key =
          withoutSpringSpelling(withoutIndex(std::string_view{entry->key}.substr(name.size() + 1)));
      if (const std::string notice = springNotice(*entry, name, key); !notice.empty()) {
        document_.warn(entry->line, notice);
      } else if (const Setting* const setting = findSetting(own, key)) {
        document_.assign(*entry, key, *setting, lines);
      } else if (const Setting* const shared = findSetting(overrides, key)) {
        if (document_.assign(*entry, key, *shared, lines))
          node.pool[std::string{shared->name}] = shared->text();
      } else if (key.starts_with(kDriverInfix.substr(1))) {
        node.driverOptions[std::string{key.substr(kDriverInfix.size() - 1)}] =
            document_.valueOf(*entry);
      } else {
        reportUnknown(*entry, name, key);
      }
    }
    if (lines.contains("url")) check(node, lines.at("url"));
    return node;
  }

  void reportUnknown(const Entry& entry, std::string_view name, std::string_view key) {
    const auto meant = std::ranges::find_if(keyNames_, [key](std::string_view known) {
      return isMisspellingOf(key, known) ||
             (known == "password" && key.starts_with(known) && key.size() > known.size() &&
              !ascii::contains("-_", key.substr(known.size(), 1)));
    });
    if (meant != keyNames_.end())
      document_.unknownKey(entry, fmt::format("{}.{}", name, *meant));
    else
      document_.warn(entry.line, fmt::format("{} is no setting of the node {} and is left alone",
                                             quoteKey(entry.key, entry.value), name));
  }

  void check(const NodeConfig& node, int line) {
    try {
      checkEachHost(node, pool_);
    } catch (const ConfigError& error) {
      const bool doubtful = prefix_.empty() && !node.url.empty() && !isDatabaseUrl(node.url) &&
                            !isKeywordString(node.url) && !ascii::contains(node.url, "${env:") &&
                            !ascii::contains(node.url, "${file:");
      document_.fault(
          line,
          fmt::format("{}{}", error.what(),
                      doubtful ? " (if this key is another application's, set hads.prefix)" : ""));
    }
  }

  Document& document_;
  std::string prefix_;
  PoolConfig pool_;
  Properties driverOptions_;
  std::vector<std::string_view> keyNames_;
  std::vector<std::string_view> order_;
  std::map<std::string_view, std::vector<const Entry*>> entries_;
  std::set<std::string_view> stems_;
  std::set<std::string_view> orphans_;
};

std::string_view whyNotANode(const Entry& entry, std::string_view prefix) {
  if (isUrlKey(entry.key))
    return isUnder(entry.key, prefix) ? "is not the URL of a database" : "is outside that prefix";
  if (spellsUrl(entry.key)) return "lacks a node's name before it";
  return isDatabaseUrl(entry.value) ? "does not end in .url" : "";
}

}  // namespace

bool hasUrl(const Document& document, std::string_view owner) {
  return hasAnyKey(document, owner, kUrlKeys);
}

std::vector<NodeConfig> readNodes(Document& document, const Settings& settings) {
  return NodeReader{document, settings}.read();
}

std::string whyNoNodes(const Document& document, std::string_view prefix) {
  constexpr int kExamples = 3;
  std::string why =
      prefix.empty()
          ? "no node: a node is a key such as db1.url"
          : fmt::format("no node: with the prefix '{0}', a node is a key such as {0}.db1.url",
                        prefix);
  int shown = 0;
  for (const Entry& entry : document.entries()) {
    const std::string_view cause = whyNotANode(entry, prefix);
    if (cause.empty()) continue;
    why += fmt::format("; {}{} {}", quoteKey(entry.key, entry.value),
                       entry.line > 0 ? fmt::format(" on line {}", entry.line) : "", cause);
    if (++shown == kExamples) break;
  }
  return why;
}

}  // namespace hads::detail
