#pragma once

#include <string>

#include "config/config_file.hpp"

namespace hads::detail {

/// A `Config` whose listener follows the file, or ZooKeeper if the file says so.
Config followFile(const FileSource& source);

/// A `Config` with the content's nodes as fixed ones, and a listener only for ZooKeeper.
Config fixedConfig(FileContent content, const std::string& directory, Origin origin);

}  // namespace hads::detail
