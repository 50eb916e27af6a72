#include "config/recipe.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <span>
#include <utility>

#include "base/ascii.hpp"
#include "base/local_file.hpp"
#include "base/wording.hpp"
#include "config/corrections.hpp"
#include "config/dialects.hpp"
#include "config/node_check.hpp"
#include "config/placeholders.hpp"
#include "config/spelling.hpp"
#include "endpoint/driver_registry.hpp"
#include "endpoint/host_list.hpp"
#include "endpoint/url.hpp"

namespace hads::detail {
namespace {

/// Everything that the factory's keys set.
struct Draft {
  NodeConfig node{};
  Settings settings{};
  std::optional<SourceKind> kind{};
  std::string nodeFile{};
};

/// The keys that every dialect has.
SettingTable commonSettings(Draft& draft) {
  SettingTable table = nodeSettings(draft.node);
  table.push_back({"name", &draft.node.name, ""});
  table.push_back({"type", &draft.kind, ""});
  table.push_back({"dataSourceFile", &draft.nodeFile, ""});
  return table;
}

/// The common ones come first, so that `username` is the node's.
SettingTable everySetting(Draft& draft) {
  SettingTable table = commonSettings(draft);
  for (const Setting& setting : allSettings(draft.settings)) table.push_back(setting);
  return table;
}

SettingTable bareSettings(Draft& draft, const Dialect& dialect) {
  return dialect.keys.empty() ? everySetting(draft) : commonSettings(draft);
}

std::vector<std::string_view> knownKeys(const Dialect& dialect, const Settings& defaults) {
  Draft draft{.settings = defaults};
  std::vector<std::string_view> keys = activeKeysOf(dialect);
  for (const std::string_view name : namesOf(bareSettings(draft, dialect))) keys.push_back(name);
  return keys;
}

bool holdsReference(std::string_view text) { return ascii::contains(text, "${"); }

std::string textInUrl(const std::string& text) {
  return holdsReference(text) ? text : percentEncode(text);
}

std::string hostInUrl(const std::string& host) {
  if (host.starts_with('[') || holdsReference(host)) return host;
  return ascii::contains(host, ":") ? "[" + host + "]" : percentEncode(host);
}

class RecipeReader {
 public:
  RecipeReader(Document& document, const Dialect& dialect, const Settings& defaults)
      : document_{document},
        dialect_{dialect},
        draft_{.node = {.origin = document.origin(), .directory = document.directory()},
               .settings = defaults} {
    draft_.settings.config.pool = dialect.defaults;
  }

  Recipe read(std::span<const Correction> corrections) {
    for (const Entry& entry : document_.entries()) sort(entry);
    for (const DialectKey& row : dialect_.keys) apply(row);
    applySettingKeys(document_, draft_.settings, lines_);
    fitDefaultSizes();
    for (const Correction& correction : corrections) correct(correction);
    finishSettings(document_, draft_.settings, lines_);
    if (!lines_.contains("url")) composeUrl();

    Recipe recipe = lines_.contains("url") ? singleNode() : severalNodes();
    document_.throwIfFaulty();
    recipe.content.settings = std::move(draft_.settings);
    recipe.content.warnings = document_.warnings();
    return recipe;
  }

 private:
  void sort(const Entry& entry) {
    const std::string_view key = withoutIndex(entry.key);
    if (isSettingKey(key)) return;
    if (!key.starts_with(kDriverOptionPrefix) && isNodeKey(key)) {
      if (firstNodeKey_ == nullptr) firstNodeKey_ = &entry;
      return;
    }
    if (!document_.accept(entry)) return;
    if (const auto own = std::ranges::find(dialectKeys_, key); own != dialectKeys_.end())
      given_[*own].push_back(&entry);
    else if (const Setting* const setting = findSetting(bare_, key))
      document_.assign(entry, key, *setting, lines_);
    else if (key.starts_with(kDriverOptionPrefix))
      draft_.node.driverOptions[entry.key.substr(kDriverOptionPrefix.size())] =
          document_.valueOf(entry);
    else
      reportUnused(entry, key);
  }

  bool isNodeKey(std::string_view key) const {
    const auto driver = key.find(".driver.");
    const auto dot = driver == std::string_view::npos ? key.rfind('.') : driver;
    return dot != std::string_view::npos && hasUrl(document_, key.substr(0, dot));
  }

  void reportUnused(const Entry& entry, std::string_view key) {
    const SkippedKeys* const skipped = findSkippedKey(dialect_, key);
    if (skipped != nullptr && skipped->refusedIfTrue &&
        ascii::sameIgnoringCase(ascii::trim(entry.value), "true"))
      document_.fault(entry.line, fmt::format("{} cannot be true: {}", key, skipped->why));
    else if (skipped != nullptr)
      document_.warn(entry.line, fmt::format("{} has no effect: {}", key, skipped->why));
    else if (listsKey(dialect_.driverKeys, key))
      document_.fault(entry.line,
                      fmt::format("{} must be name=value;name=value, with up to 100 parts", key));
    else if (findSetting(every_, key) != nullptr)
      document_.unknownKey(entry, fmt::format("hads.{}", key));
    else if (!document_.full())
      document_.unknownKey(entry, nearest(key, known_));
  }

  /// True if any is, false if all that are given are, and nothing if none is given.
  std::optional<bool> stateOf(std::string_view switches) {
    std::optional<bool> state;
    for (const std::string_view key : ascii::words(switches)) {
      for (const Entry* const entry : given_[key]) {
        bool on = false;
        Document::Lines unused;
        document_.assign(*entry, key, {key, &on, ""}, unused);
        state = on || state.value_or(false);
      }
    }
    return state;
  }

  void apply(const DialectKey& row) {
    const Setting* const found = findSetting(every_, row.setting);
    if (found == nullptr) return;
    Setting setting = *found;
    setting.alias = row.alias;
    const std::optional<bool> state = stateOf(row.switches);
    if (state == false) setting.assign("0");
    if (state == true && !row.fallback.empty()) setting.assign(row.fallback);

    const bool counts = state.value_or(row.switches.empty() || row.onByDefault);
    for (const Entry* const entry : given_[row.alias.name]) {
      if (row.onlyShortens)
        shorten(setting, *entry);
      else if (counts)
        assignDialectKey(setting, *entry);
      else
        document_.warn(entry->line, fmt::format("{} has no effect unless {} is true", entry->key,
                                                ascii::words(row.switches).front()));
    }
  }

  void assignDialectKey(const Setting& setting, const Entry& entry) {
    if (document_.assign(entry, setting.alias.name, setting, lines_))
      setByDialect_[setting.name] = &entry;
  }

  /// Takes the entry's limit only if there is no shorter one. Zero means no limit.
  void shorten(Setting setting, const Entry& entry) {
    Duration given{};
    Duration& limit = *std::get<Duration*>(std::exchange(setting.field, &given));
    Document::Lines unused;
    document_.assign(entry, setting.alias.name, setting, unused);
    if (given > Duration{} && (limit == Duration{} || given < limit)) limit = given;
  }

  /// Only a value from the dialect's own key is corrected. One from a `hads.*` key is meant as is.
  void correct(const Correction& correction) {
    const auto given = setByDialect_.find(correction.setting);
    if (given == setByDialect_.end() ||
        document_.find(fmt::format("hads.{}", correction.setting)) != nullptr)
      return;
    const std::string value = correction.replacement(draft_.settings.config.pool);
    if (value.empty()) return;
    findSetting(every_, correction.setting)->assign(value);
    document_.warn(given->second->line,
                   fmt::format("{} {}; {} is used instead, as in the pool that the key comes from",
                               given->second->key, correction.cause, value));
  }

  void fitDefaultSizes() {
    PoolConfig& pool = draft_.settings.config.pool;
    if (!lines_.contains("minIdle"))
      pool.minIdle =
          std::min({pool.minIdle, pool.maxActive, pool.maxIdle.value_or(pool.maxActive)});
    if (!lines_.contains("initialSize"))
      pool.initialSize = std::min(pool.initialSize, pool.maxActive);
  }

  /// HikariCP also takes a driver's class with the parts of an address.
  void composeUrl() {
    NodeConfig& node = draft_.node;
    const std::string_view scheme = builtInScheme(node.driver);
    if (scheme.empty() || !node.driverOptions.contains("databaseName")) return;
    const auto take = [&node](const std::string& name, const std::string& otherwise) {
      auto option = node.driverOptions.extract(name);
      return option ? option.mapped() : otherwise;
    };
    const std::string host = take("serverName", "localhost");
    const std::string port = take("portNumber", take("port", ""));
    const std::string database = take("databaseName", "");
    node.url = scheme == "sqlite"
                   ? "jdbc:sqlite:" + database
                   : fmt::format("jdbc:{}://{}:{}/{}",
                                 ascii::contains(node.driver, "mysql") ? "mysql" : scheme,
                                 hostInUrl(host), port, textInUrl(database));
    lines_["url"] = lines_["driver"];
  }

  Recipe singleNode() {
    const bool several = nodesOfHosts(draft_.node).size() > 1;
    Recipe recipe{
        .kind = draft_.kind.value_or(several ? SourceKind::highAvailable : SourceKind::pooled)};
    const int line = lines_.at("url");
    if (firstNodeKey_ != nullptr || !draft_.nodeFile.empty() || hasListener())
      document_.fault(line, fmt::format("url is for one database; it cannot stand beside {}",
                                        otherSourceOfNodes()));
    if (recipe.kind != SourceKind::highAvailable)
      noteRoutingKeys();
    else if (draft_.node.name.empty())
      draft_.node.name = "default";
    try {
      if (!document_.faulty()) check(draft_.node, recipe.kind);
    } catch (const ConfigError& error) {
      document_.fault(line, error.what());
    }
    recipe.content.nodes = {draft_.node};
    return recipe;
  }

  void check(const NodeConfig& node, SourceKind kind) const {
    if (kind == SourceKind::highAvailable)
      checkEachHost(node, draft_.settings.config.pool);
    else
      checkNode(node, draft_.settings.config.pool);
  }

  void noteRoutingKeys() {
    const SettingTable common = commonSettings(draft_);
    const SettingTable pool = poolSettings(draft_.settings.config.pool);
    for (const auto& [name, line] : lines_)
      if (findSetting(common, name) == nullptr && findSetting(pool, name) == nullptr)
        document_.warn(line, fmt::format("{} has no effect unless type is highAvailable", name));
  }

  Recipe severalNodes() {
    Recipe recipe{.kind = SourceKind::highAvailable};
    shareWithNodes();
    const bool listed = firstNodeKey_ != nullptr || hasListener();
    if (!listed && draft_.nodeFile.empty() && draft_.kind == SourceKind::highAvailable)
      draft_.nodeFile = "ha-datasource.properties";
    if (!draft_.nodeFile.empty())
      recipe.nodeFile = absolutePath(draft_.nodeFile, document_.directory());
    if (firstNodeKey_ != nullptr) recipe.content.nodes = readNodes(document_, draft_.settings);

    if (listed && !draft_.nodeFile.empty())
      document_.fault(lines_["dataSourceFile"],
                      fmt::format("dataSourceFile cannot stand beside {}", otherSourceOfNodes()));
    if (document_.faulty()) return recipe;
    if (draft_.kind.value_or(recipe.kind) != recipe.kind || (!listed && draft_.nodeFile.empty()))
      document_.fault(0, "there is no url");
    else if (firstNodeKey_ != nullptr && recipe.content.nodes.empty())
      document_.fault(0, whyNoNodes(document_, draft_.settings.config.prefix));
    return recipe;
  }

  /// Without a `url`, the keys that go with it are for every node.
  void shareWithNodes() {
    const NodeConfig& node = draft_.node;
    Settings& settings = draft_.settings;
    if (!node.username.empty()) settings.credentials.username = node.username;
    if (!node.password.empty()) settings.credentials.password = node.password;
    settings.driverOptions = node.driverOptions;
    // A request for TLS may be among them, so they cannot be dropped with a notice.
    if (hasListener() && !node.driverOptions.empty())
      document_.fault(
          0, fmt::format("driver options do not reach nodes from {}; put them in the urlTemplate",
                         chosenListener(settings)->title));
    for (const std::string_view name :
         {"name", "driver", "weight", "group", "priority", "role", "cluster"})
      if (const auto given = lines_.find(name); given != lines_.end())
        document_.warn(given->second, fmt::format("{} has no effect: each node has its own", name));
  }

  bool hasListener() const { return chosenListener(draft_.settings) != nullptr; }

  std::string_view otherSourceOfNodes() const {
    if (hasListener()) return chosenListener(draft_.settings)->title;
    return firstNodeKey_ != nullptr ? "NAME.url keys" : "a dataSourceFile";
  }

  Document& document_;
  const Dialect& dialect_;
  Draft draft_;
  SettingTable bare_ = bareSettings(draft_, dialect_);
  SettingTable every_ = everySetting(draft_);
  std::vector<std::string_view> dialectKeys_ = activeKeysOf(dialect_);
  std::vector<std::string_view> known_ = knownKeys(dialect_, draft_.settings);
  std::map<std::string_view, std::vector<const Entry*>> given_;
  std::map<std::string_view, const Entry*> setByDialect_;
  Document::Lines lines_;
  const Entry* firstNodeKey_ = nullptr;
};

}  // namespace

Recipe readRecipe(std::vector<Entry> entries, const FileSource& source,
                  const FactoryOptions& options) {
  const Dialect dialect = dialectOf(options.dialect);
  std::string prefix = options.keyPrefix;
  if (!prefix.empty() && !prefix.ends_with('.')) prefix += '.';
  const PlaceholderRules rules{{prefix + "hads.placeholders", prefix + "placeholders"},
                               std::nullopt,
                               source.origin(),
                               prefix.starts_with("spring.")};
  Respelled respelled = respell(withPlaceholdersReplaced(std::move(entries), rules), prefix,
                                dialect, knownKeys(dialect, source.defaults));
  Document document{std::move(respelled.entries), source.name, folderOf(source.absolutePath)};
  for (const auto& [line, notice] : respelled.notices) document.warn(line, notice);
  if (document.entries().empty() && respelled.notices.empty() && !prefix.empty()) {
    document.fault(0, fmt::format("no key is under the prefix '{}'", options.keyPrefix));
    document.throwIfFaulty();
  }
  return RecipeReader{document, dialect, source.defaults}.read(correctionsOf(options.dialect));
}

}  // namespace hads::detail
