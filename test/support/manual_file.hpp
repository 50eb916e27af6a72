#pragma once

#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "hads/config.hpp"
#include "support/database_server.hpp"
#include "support/paths.hpp"
#include "support/temp_dir.hpp"

namespace hads::test {

/// A configuration file that the manual shows, pointed at a test's own servers.
class ManualFile {
 public:
  using Replacements = std::vector<std::pair<std::string, std::string>>;

  /// Takes the first `properties` block after `## heading` in `docs/page`. Throws unless each
  /// replacement applies, and together they leave no example address.
  ManualFile(const std::string& page, const std::string& heading, Replacements replacements) {
    std::string text = readFile(sourceDir() + "/docs/" + page);
    for (const std::string& mark : {"\n## " + heading + "\n", std::string{"```properties\n"}})
      text.erase(0, positionOf(mark, text) + mark.size());
    text.erase(positionOf("```", text));
    replacements.emplace_back("${env:SHOP_PASSWORD}", DatabaseServer::kPassword);
    for (const auto& [from, to] : replacements) {
      for (auto at = positionOf(from, text); at != std::string::npos;
           at = text.find(from, at + to.size())) {
        text.replace(at, from.size(), to);
      }
    }
    if (text.find(".example") != std::string::npos)
      throw std::runtime_error{"an example address is left in:\n" + text};
    path_ = folder_.write("hads.properties", text);
  }

  /// Without the log. This object must outlive a data source that is made from it.
  Config load() const {
    Config config = Config::fromFile(path_);
    config.hooks.log = nullptr;
    return config;
  }

  const TempDir& folder() const { return folder_; }

 private:
  static std::size_t positionOf(const std::string& part, const std::string& text) {
    const std::size_t at = text.find(part);
    if (at == std::string::npos) throw std::runtime_error{"the manual lacks " + part};
    return at;
  }

  TempDir folder_;
  std::string path_;
};

}  // namespace hads::test
