#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace hads::detail {

/// The whole of a regular file. Throws `ConfigError` for anything else, such as a FIFO that would
/// block, and for a file of more than `limit` bytes.
std::string readFile(const std::string& path, std::size_t limit);

/// `path`, starting at `directory` if it is relative. An empty `directory` is the working one.
std::string absolutePath(std::string_view path, std::string_view directory = {});

/// The folder of an absolute path. Links are not followed: they may be swapped later.
std::string folderOf(std::string_view path);

}  // namespace hads::detail
