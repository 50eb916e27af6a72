#include "control/socket_folder.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "base/text.hpp"
#include "hads/error.hpp"

namespace hads::detail::control {
namespace {

constexpr std::string_view kFileScheme = "ipc://";
constexpr std::string_view kProcessId = "${pid}";

std::size_t placeOfProcessId(std::string_view endpoint) {
  return endpoint.find(kProcessId, endpoint.rfind('/') + 1);
}

/// Whether `name` is `pattern` with a number in place of `${pid}`.
bool fitsPattern(std::string_view name, std::string_view pattern) {
  const std::size_t start = pattern.find(kProcessId);
  const std::string_view ending = pattern.substr(start + kProcessId.size());
  return name.size() > start + ending.size() && name.starts_with(pattern.substr(0, start)) &&
         name.ends_with(ending) &&
         name.find_first_not_of("0123456789", start) >= name.size() - ending.size();
}

}  // namespace

bool holdsProcessId(std::string_view endpoint) {
  return endpoint.starts_with(kFileScheme) && placeOfProcessId(endpoint) != std::string_view::npos;
}

std::string withProcessId(std::string endpoint) {
  if (holdsProcessId(endpoint))
    endpoint.replace(placeOfProcessId(endpoint), kProcessId.size(), std::to_string(::getpid()));
  return endpoint;
}

std::vector<std::string> socketsIn(const std::string& folder) try {
  std::vector<std::string> paths;
  for (const auto& entry : std::filesystem::directory_iterator{folder}) {
    std::error_code vanished;
    if (entry.is_socket(vanished)) paths.push_back(entry.path());
  }
  std::ranges::sort(paths);
  return paths;
} catch (const std::filesystem::filesystem_error& error) {
  throw Error{
      fmt::format("cannot read the folder {}: {}", printable(folder), error.code().message())};
}

std::vector<std::string> socketsLike(std::string_view endpoint) {
  const std::filesystem::path pattern{endpoint.substr(kFileScheme.size())};
  std::vector<std::string> paths =
      socketsIn(pattern.has_parent_path() ? pattern.parent_path().string() : ".");
  std::erase_if(paths, [name = pattern.filename().string()](std::string_view path) {
    return !fitsPattern(path.substr(path.rfind('/') + 1), name);
  });
  return paths;
}

}  // namespace hads::detail::control
