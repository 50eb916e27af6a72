#pragma once

#include <optional>
#include <string>
#include <vector>

#include "config/config_file.hpp"
#include "hads/node_listener.hpp"

namespace hads::detail {

/// What one look at a file gave.
struct FileReading {
  std::string text{};
  /// Why there is no text.
  std::string error{};

  bool operator==(const FileReading&) const = default;
};

FileReading takeReading(const FileSource& source);

/// Decides what each version of a file means for the nodes. It has no thread and no clock.
class FileTracker {
 public:
  explicit FileTracker(FileSource source);
  /// For a file whose settings are in the `Config` already: only changes to them are passed on.
  FileTracker(FileSource source, std::string text, FileContent first);

  const FileSource& source() const { return source_; }

  /// Gives the updater its first nodes. Throws `ConfigError` if no version was ever good.
  void begin(const FileReading& reading, PoolUpdater& updater);
  /// Whether `update` has anything to do with this reading.
  bool isNews(const FileReading& reading) const;
  /// Whether the last reading may turn good without changing, as a file that it names appears.
  bool awaitsOtherFile() const;
  void update(const FileReading& reading, PoolUpdater& updater);

 private:
  FileContent parse(const FileReading& reading, const PoolUpdater& updater) const;
  void pin(const Settings& first);
  void publish(PoolUpdater& updater);
  std::vector<NodeConfig> nodesWithPoolSettings(const FileContent& content) const;
  std::string noticeOfUnusedSettings(const Settings& now) const;

  FileSource source_;
  /// The pool settings that the data source has from the file. Unset if it has none.
  std::optional<Properties> poolInConfig_;
  Settings settingsInForce_;
  /// The version whose `RoutingChange` the updater has had last.
  Settings routingInForce_;
  std::optional<FileContent> good_;
  FileReading goodReading_;
  FileReading last_;
  std::string problem_;
  std::vector<std::string> reported_;
};

}  // namespace hads::detail
