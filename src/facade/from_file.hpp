#pragma once

#include <string>

#include "config/config_file.hpp"

namespace hads::detail {

/// A `Config` whose listener follows the file, unless the file asks for another listener.
Config followFile(const FileSource& source);

/// A `Config` with the content's nodes as fixed ones, and the listener that its keys ask for.
Config fixedConfig(FileContent content, const std::string& directory, Origin origin);

}  // namespace hads::detail
