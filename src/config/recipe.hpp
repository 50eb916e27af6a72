#pragma once

#include <string>
#include <vector>

#include "config/config_file.hpp"
#include "hads/factory.hpp"

namespace hads::detail {

/// What the factory is to make.
struct Recipe {
  SourceKind kind = SourceKind::pooled;
  /// A pooled or unpooled source has exactly one node.
  FileContent content{};
  /// The absolute path of a file of nodes to follow. Empty for none.
  std::string nodeFile{};
};

/// `source` has no name for properties from code. Throws `ConfigError` with every fault found.
Recipe readRecipe(std::vector<Entry> entries, const FileSource& source,
                  const FactoryOptions& options);

}  // namespace hads::detail
