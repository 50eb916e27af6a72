#include "listeners/file/file_tracker.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/ascii.hpp"
#include "base/local_file.hpp"
#include "base/text.hpp"

namespace hads::detail {
namespace {

/// The keys whose values differ, apart from those that reach a running data source.
std::string fixedSettingsThatDiffer(Settings before, Settings after) {
  before.config.pool = after.config.pool;
  before.config.consistency = after.config.consistency;
  before.config.maxLag = after.config.maxLag;
  before.config.borrowFrom = after.config.borrowFrom;
  before.credentials = after.credentials;
  before.placeholders = after.placeholders;
  before.requireEnd = after.requireEnd;
  before.end = after.end;
  const SettingTable first = allSettings(before);
  const SettingTable second = allSettings(after);
  std::string names;
  for (std::size_t i = 0; i < first.size(); ++i)
    if (first[i].text() != second[i].text())
      names += fmt::format("{}hads.{}", names.empty() ? "" : ", ", first[i].name);
  return names;
}

/// Sets `changed` if a key has another value than before, or has come or gone.
template <class T>
void noteChange(const Settings& before, const Settings& now, const char* key, T Config::* field,
                std::optional<T>& changed) {
  if (before.config.*field != now.config.*field ||
      before.given.contains(key) != now.given.contains(key)) {
    changed = now.config.*field;
  }
}

/// What the program has set in code stays until the file's own value changes.
RoutingChange routingChange(const Settings& before, const Settings& now) {
  RoutingChange change;
  noteChange(before, now, "consistency", &Config::consistency, change.consistency);
  noteChange(before, now, "maxLag", &Config::maxLag, change.maxLag);
  noteChange(before, now, "borrowFrom", &Config::borrowFrom, change.borrowFrom);
  if (change.maxLag) change.requireKnownLag = now.given.contains("maxLag");
  return change;
}

}  // namespace

FileReading takeReading(const FileSource& source) {
  try {
    return {.text = readFile(source.absolutePath, kMaxFileBytes)};
  } catch (const ConfigError& error) {
    return {.error = error.what()};
  }
}

FileTracker::FileTracker(FileSource source) : source_{std::move(source)} {
  settingsInForce_.listeners = source_.defaults.listeners;
}

FileTracker::FileTracker(FileSource source, std::string text, FileContent first)
    : source_{std::move(source)},
      poolInConfig_{toProperties(first.settings.config.pool)},
      goodReading_{.text = std::move(text)} {
  pin(first.settings);
  good_ = std::move(first);
}

void FileTracker::begin(const FileReading& reading, PoolUpdater& updater) {
  problem_.clear();
  reported_.clear();
  routingInForce_ = settingsInForce_;
  if (!good_) {
    good_ = parse(reading, updater);
    pin(good_->settings);
    goodReading_ = reading;
  }
  // Any other version than the one read before must settle first, like every later one.
  last_ = goodReading_;
  publish(updater);
}

bool FileTracker::isNews(const FileReading& reading) const { return reading != last_; }

bool FileTracker::awaitsOtherFile() const {
  return !problem_.empty() && ascii::contains(last_.text, "${file");
}

void FileTracker::update(const FileReading& reading, PoolUpdater& updater) {
  last_ = reading;
  try {
    good_ = parse(reading, updater);
    goodReading_ = reading;
  } catch (const ConfigError& error) {
    if (std::exchange(problem_, error.what()) != error.what())
      updater.report(Severity::error, "keeping the last good nodes: " + problem_);
    return;
  }
  publish(updater);
  if (!std::exchange(problem_, {}).empty())
    updater.report(Severity::info, fmt::format("{} is valid again", printable(source_.name)));
}

FileContent FileTracker::parse(const FileReading& reading, const PoolUpdater& updater) const {
  if (!reading.error.empty()) throw ConfigError{reading.error};
  FileSource source = source_;
  source.allowEmpty = updater.allowsEmpty();
  // A file that was cut short may have lost the line that asks for the end marker.
  source.defaults.requireEnd = good_ && good_->settings.requireEnd;
  return readContent(reading.text, source);
}

void FileTracker::pin(const Settings& first) {
  if (poolInConfig_) settingsInForce_ = first;
  settingsInForce_.config.prefix = first.config.prefix;
  if (!source_.prefix) source_.prefix = first.config.prefix;
}

void FileTracker::publish(PoolUpdater& updater) {
  if (!good_) return;
  std::vector<std::string> warnings = good_->warnings;
  if (std::string notice = noticeOfUnusedSettings(good_->settings); !notice.empty())
    warnings.push_back(std::move(notice));
  for (const std::string& warning : warnings)
    if (std::ranges::find(reported_, warning) == reported_.end())
      updater.report(Severity::warning, warning);
  reported_ = std::move(warnings);
  updater.reconfigure(routingChange(routingInForce_, good_->settings));
  routingInForce_ = good_->settings;
  // Turning to another listener needs a restart; until then the nodes stay.
  if (!good_->nodes.empty() || chosenListener(good_->settings) == nullptr)
    updater.replaceAll(nodesWithPoolSettings(*good_));
}

std::vector<NodeConfig> FileTracker::nodesWithPoolSettings(const FileContent& content) const {
  Properties changes = toProperties(content.settings.config.pool);
  std::erase_if(changes, [&](const auto& setting) {
    return poolInConfig_ ? poolInConfig_->at(setting.first) == setting.second
                         : !content.settings.given.contains(setting.first);
  });
  std::vector<NodeConfig> nodes = content.nodes;
  for (NodeConfig& node : nodes) node.pool.insert(changes.begin(), changes.end());
  return nodes;
}

std::string FileTracker::noticeOfUnusedSettings(const Settings& now) const {
  const std::string names = fixedSettingsThatDiffer(settingsInForce_, now);
  if (names.empty()) return {};
  const std::string file = printable(source_.name);
  if (poolInConfig_) return fmt::format("{}: a change to {} needs a restart", file, names);
  return fmt::format(
      "{}: {} would need Config::fromFile and a restart; a FileNodeListener alone "
      "passes on nodes, pool settings, consistency, maxLag and borrowFrom",
      file, names);
}

}  // namespace hads::detail
