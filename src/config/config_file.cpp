#include "config/config_file.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/ascii.hpp"
#include "base/local_file.hpp"
#include "base/wording.hpp"
#include "config/placeholders.hpp"
#include "endpoint/expansion.hpp"
#include "hads/selector.hpp"

namespace hads::detail {
namespace {

constexpr std::string_view kOwnKeys = "hads.";

void readSetting(Document& document, const Entry& entry, const SettingTable& table,
                 Document::Lines& lines) {
  std::string_view name = withoutIndex(entry.key);
  if (name.starts_with(kOwnKeys)) name.remove_prefix(kOwnKeys.size());
  if (const Setting* const setting = findSetting(table, name))
    document.assign(entry, name, *setting, lines);
  else if (const std::string_view why = whyWithoutEffect(name); !why.empty())
    document.warn(entry.line, fmt::format("{} has no effect: {}", entry.key, why));
  else if (!document.full())
    document.unknownKey(entry, fmt::format("{}{}", kOwnKeys, nearest(name, namesOf(table))));
}

/// Reports a key such as `had.maxActive`, which is a misspelling and not another application's.
void checkForMisspelling(Document& document, const Entry& entry, const SettingTable& table) {
  std::string_view name = entry.key;
  const std::string_view head = ascii::takeUntil(name, '.');
  const bool misspelt = isMisspellingOf(head, "hads") && !hasUrl(document, head);
  if (misspelt && findSetting(table, name) != nullptr)
    document.unknownKey(entry, fmt::format("{}{}", kOwnKeys, name));
  else if (hasInvisible(entry.key) &&
           (ascii::contains(entry.key, kOwnKeys) || ascii::contains(ascii::lower(name), "url")))
    document.fault(entry.line, "the key holds an invisible character, such as a no-break space");
}

int lineOf(const Document::Lines& lines, std::string_view name) {
  const auto found = lines.find(name);
  return found == lines.end() ? 0 : found->second;
}

/// Only one listener can be chosen, and the keys of the others have no effect.
void checkListeners(Document& document, Settings& settings, const Document::Lines& lines) {
  std::string_view chosenBy;
  for (ListenerSettings& listener : settings.listeners) {
    const SettingTable rows = listener.rows(listener.values);
    const std::string_view first = rows.front().name;
    if (rows.front().text().empty()) {
      for (const Setting& row : rows)
        if (lines.contains(row.name))
          document.warn(
              lines.at(row.name),
              fmt::format("hads.{} has no effect while hads.{} is empty", row.name, first));
    } else if (chosenBy.empty()) {
      chosenBy = first;
    } else {
      document.fault(lineOf(lines, first),
                     fmt::format("hads.{} cannot stand beside hads.{}", first, chosenBy));
    }
  }
}

void checkCredentials(Document& document, const Settings& settings, const Document::Lines& lines) {
  if (document.origin() != Origin::file) return;
  for (const auto& [name, text] : {std::pair{"username", settings.credentials.username},
                                   std::pair{"password", settings.credentials.password}}) {
    try {
      expand(text, document.directory());
    } catch (const ConfigError& error) {
      document.fault(lineOf(lines, name), fmt::format("hads.{}: {}", name, error.what()));
    }
  }
}

void anchorPaths(Settings& settings, const std::string& directory) {
  constexpr std::string_view kIpc = "ipc://";
  if (directory.empty()) return;
  ControlConfig& control = settings.config.control;
  if (!control.keyFile.empty()) control.keyFile = absolutePath(control.keyFile, directory);
  if (!control.endpoint.starts_with(kIpc)) return;
  const std::string socket = control.endpoint.substr(kIpc.size());
  if (!socket.empty() && !socket.starts_with('@'))
    control.endpoint = std::string{kIpc} + absolutePath(socket, directory);
}

std::string withoutFinalDot(std::string prefix) {
  if (prefix.ends_with('.')) prefix.pop_back();
  return prefix;
}

/// Throws this fault alone, because the other faults of an incomplete file would mislead.
void requireEndMarker(const Document& document, const Settings& settings,
                      const FileSource& source) {
  const std::vector<Entry>& entries = document.entries();
  if (!settings.requireEnd ||
      (settings.end && !entries.empty() && entries.back().key == "hads.end"))
    return;
  Document verdict{{}, source.name, {}};
  verdict.fault(0,
                "the file is incomplete: its last key must be hads.end=true, unless it says "
                "hads.requireEnd=false");
  verdict.throwIfFaulty();
}

std::shared_ptr<DataSourceSelector> makeSelector(const Settings& settings) {
  switch (settings.selector) {
    case SelectorKind::stickyRandom:
      return stickyRandomSelector(settings.stickyPeriod);
    case SelectorKind::byName:
      return byNameSelector();
    case SelectorKind::leastBusy:
      return leastBusySelector();
    case SelectorKind::random:
      break;
  }
  return randomSelector();
}

}  // namespace

FileSource sourceAt(const std::string& path, Settings defaults) {
  if (path.empty()) throw ConfigError{"the path of the configuration file is empty"};
  return {.name = path, .absolutePath = absolutePath(path), .defaults = std::move(defaults)};
}

bool isSettingKey(std::string_view key) {
  return key.starts_with(kOwnKeys) || key.starts_with("druid.ha.") ||
         key == "allowEmptyPoolWhenUpdate" || !whyWithoutEffect(key).empty();
}

void applySettingKeys(Document& document, Settings& settings, Document::Lines& lines) {
  const SettingTable table = allSettings(settings);
  for (const Entry& entry : document.entries()) {
    if (!isSettingKey(entry.key))
      checkForMisspelling(document, entry, table);
    else if (document.accept(entry))
      readSetting(document, entry, table, lines);
  }
}

void finishSettings(Document& document, Settings& settings, const Document::Lines& lines) {
  for (const SettingFault& fault : findFaults(settings))
    document.fault(std::max(lineOf(lines, fault.name), lineOf(lines, fault.other)), fault.message);
  for (const auto& [name, line] : lines) settings.given.emplace(name);
  checkListeners(document, settings, lines);
  checkCredentials(document, settings, lines);
  anchorPaths(settings, document.directory());
  settings.config.prefix = withoutFinalDot(settings.config.prefix);
}

FileContent readContent(std::string_view text, const FileSource& source) {
  const PlaceholderRules rules{
      {"hads.placeholders"}, source.defaults.placeholders, source.origin()};
  Document document{withPlaceholdersReplaced(parseEntries(text, source.name), rules), source.name,
                    folderOf(source.absolutePath)};
  FileContent content{.settings = source.defaults};
  Document::Lines lines;
  applySettingKeys(document, content.settings, lines);
  finishSettings(document, content.settings, lines);
  requireEndMarker(document, content.settings, source);

  Settings forNodes = content.settings;
  if (source.prefix) forNodes.config.prefix = withoutFinalDot(*source.prefix);
  content.nodes = readNodes(document, forNodes);
  if (content.nodes.empty() && chosenListener(forNodes) == nullptr && !document.faulty()) {
    const std::string why = whyNoNodes(document, forNodes.config.prefix);
    if (source.allowEmpty.value_or(forNodes.config.allowEmptyPoolWhenUpdate))
      document.warn(0, why);
    else
      document.fault(0, why);
  }
  document.throwIfFaulty();
  content.warnings = document.warnings();
  return content;
}

Config toConfig(const Settings& settings, const std::string& directory, Origin origin) {
  Config config = settings.config;
  config.selector = makeSelector(settings);
  config.requireKnownLag = settings.given.contains("maxLag");
  if (settings.credentials != Credentials{}) {
    config.hooks.credentials = [given = settings.credentials, directory, origin](std::string_view) {
      if (origin != Origin::file) return given;
      return Credentials{expand(given.username, directory), expand(given.password, directory)};
    };
  }
  return config;
}

}  // namespace hads::detail
