#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "config/document.hpp"
#include "config/settings.hpp"

namespace hads::detail {

inline constexpr std::size_t kMaxNodes = 10'000;

/// A configuration file, and what holds for it before it is read.
struct FileSource {
  /// As the user wrote it, for messages.
  std::string name{};
  std::string absolutePath{};
  /// What a key means when the file does not set it.
  Settings defaults{};
  /// Wins over `hads.prefix` in the choice of nodes.
  std::optional<std::string> prefix{};
  /// Whether no node is acceptable, whatever the file says.
  std::optional<bool> allowEmpty{};

  Origin origin() const { return name.empty() ? Origin::code : Origin::file; }
};

struct FileContent {
  Settings settings{};
  std::vector<NodeConfig> nodes{};
  std::vector<std::string> warnings{};
};

FileSource sourceAt(const std::string& path, Settings defaults);

/// Reads the text of a file. Throws `ConfigError` with every fault found.
FileContent readContent(std::string_view text, const FileSource& source);

/// Whether it is a `hads.*` key, or one of Druid's for high availability, which need no prefix.
bool isSettingKey(std::string_view key);

/// Applies those keys. Faults are left in the document.
void applySettingKeys(Document& document, Settings& settings, Document::Lines& lines);
/// Checks the settings as a whole and anchors their paths. Faults are left in the document.
void finishSettings(Document& document, Settings& settings, const Document::Lines& lines);

/// Whether there is a key `OWNER.url`, in any of its spellings.
bool hasUrl(const Document& document, std::string_view owner);

/// The nodes under `settings.config.prefix`. Faults are left in the document.
std::vector<NodeConfig> readNodes(Document& document, const Settings& settings);

/// Explains why `readNodes` found none.
std::string whyNoNodes(const Document& document, std::string_view prefix);

/// A `Config` with the selector and hooks that the settings ask for, but no nodes or listener.
Config toConfig(const Settings& settings, const std::string& directory, Origin origin);

}  // namespace hads::detail
