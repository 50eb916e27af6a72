// Makes a whole `Config` from a file, with the listener that it asks for, or from a URL.

#include "facade/from_file.hpp"

#include <fmt/format.h>

#include "base/ascii.hpp"
#include "base/local_file.hpp"
#include "base/text.hpp"
#include "config/node_check.hpp"
#include "endpoint/host_list.hpp"
#include "hads/file_node_listener.hpp"
#include "listeners/file/file_follower.hpp"
#include "listeners/table.hpp"

namespace hads {
namespace detail {
namespace {

/// Carries a file's warnings to the data source when no `FileNodeListener` does.
class WarningListener final : public NodeListener {
 public:
  WarningListener(std::shared_ptr<NodeListener> inner, std::vector<std::string> warnings)
      : inner_{std::move(inner)}, warnings_{std::move(warnings)} {}

  void start(PoolUpdater& updater) override {
    for (const std::string& warning : warnings_) updater.report(Severity::warning, warning);
    if (inner_) inner_->start(updater);
  }

  void stop() noexcept override {
    if (inner_) inner_->stop();
  }

 private:
  std::shared_ptr<NodeListener> inner_;
  std::vector<std::string> warnings_;
};

}  // namespace

Config fixedConfig(FileContent content, const std::string& directory, Origin origin) {
  Config config = toConfig(content.settings, directory, origin);
  config.nodes = std::move(content.nodes);
  if (const ListenerSettings* const listener = chosenListener(content.settings))
    config.listener = listener->make(listener->values, config.prefix, directory);
  if (!content.warnings.empty())
    config.listener =
        std::make_shared<WarningListener>(config.listener, std::move(content.warnings));
  return config;
}

Config followFile(const FileSource& source) {
  std::string text = readFile(source.absolutePath, kMaxFileBytes);
  FileContent content = readContent(text, source);
  const std::string directory = folderOf(source.absolutePath);
  if (chosenListener(content.settings) != nullptr) {
    try {
      return fixedConfig(std::move(content), directory, Origin::file);
    } catch (const ConfigError& error) {
      throw ConfigError{fmt::format("{}: {}", printable(source.name), error.what())};
    }
  }
  Config config = toConfig(content.settings, directory, Origin::file);
  // The nodes carry the shared credentials, and so follow a change to them.
  config.hooks.credentials = nullptr;
  config.listener = std::make_shared<FileNodeListener>(
      std::make_unique<FileFollower>(FileTracker{source, std::move(text), std::move(content)}));
  return config;
}

}  // namespace detail

Config Config::fromFile(const std::string& path) {
  return detail::followFile(detail::sourceAt(path, detail::defaultSettings()));
}

Config Config::fromUrl(std::string_view text) {
  const NodeConfig whole{.url = std::string{detail::ascii::trim(text)}};
  Config config;
  detail::checkEachHost(whole, config.pool);
  const bool listed = detail::isHostList(whole.url);
  for (detail::UrlHost& host : detail::splitHosts(whole.url))
    config.nodes.push_back({.name = std::move(host.label), .url = listed ? host.url : whole.url});
  if (config.nodes.empty()) config.nodes.push_back({.name = "default", .url = whole.url});
  return config;
}

}  // namespace hads
