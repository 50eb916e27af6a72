#include "drivers/sqlite/sqlite_options.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <filesystem>

#include "base/ascii.hpp"

namespace hads::detail::sqlite {
namespace {

/// A URL parameter that sets the pragma of its name.
struct PragmaParameter {
  std::string_view name;
  /// With spaces between. Empty for a whole number.
  std::string_view values;
};

constexpr std::array<PragmaParameter, 4> kPragmaParameters{{
    {"journal_mode", "delete truncate persist memory wal off"},
    {"synchronous", "off normal full extra 0 1 2 3"},
    {"foreign_keys", "on off true false 1 0"},
    {"cache_size", ""},
}};

[[noreturn]] void refuseMemory() {
  throw ConfigError{
      "each connection would get an in-memory SQLite database of its own: name a file, with "
      "?mode=rwc to create it"};
}

int wholeNumber(std::string_view name, std::string_view text) {
  int number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc{} || end != text.data() + text.size()) {
    throw ConfigError{fmt::format("the URL parameter {} must be a whole number", name)};
  }
  return number;
}

OpenOptions::Mode modeNamed(std::string_view text) {
  if (text == "ro") return OpenOptions::Mode::readOnly;
  if (text == "rw") return OpenOptions::Mode::readWrite;
  if (text == "rwc") return OpenOptions::Mode::create;
  if (text == "memory") refuseMemory();
  throw ConfigError{"the URL parameter mode must be one of: ro rw rwc"};
}

std::string pragmaFor(const PragmaParameter& parameter, std::string_view value) {
  const auto values = ascii::words(parameter.values);
  if (values.empty()) {
    wholeNumber(parameter.name, value);
  } else if (std::ranges::find(values, value) == values.end()) {
    throw ConfigError{
        fmt::format("the URL parameter {} must be one of: {}", parameter.name, parameter.values)};
  }
  return fmt::format("PRAGMA {} = {};", parameter.name, value);
}

void applyParameter(OpenOptions& options, const std::string& name, const std::string& value) {
  const auto* const pragma = std::ranges::find(kPragmaParameters, name, &PragmaParameter::name);
  if (pragma != kPragmaParameters.end()) {
    options.pragmas += pragmaFor(*pragma, value);
  } else if (name == "mode") {
    options.mode = modeNamed(value);
  } else if (name == "busy_timeout") {
    options.busyTimeout = std::chrono::milliseconds{wholeNumber(name, value)};
    if (options.busyTimeout < Duration{}) {
      throw ConfigError{"the URL parameter busy_timeout cannot be negative"};
    }
  } else {
    options.skipped.push_back(name);
  }
}

}  // namespace

OpenOptions readOptions(const Endpoint& endpoint) {
  if (endpoint.remote) throw ConfigError{"a URL from the network may not name an SQLite file"};
  if (endpoint.database.empty()) throw ConfigError{"the URL names no SQLite file"};
  if (endpoint.database == ":memory:") refuseMemory();

  OpenOptions options;
  // An absolute path is never taken for one of SQLite's own URIs.
  std::error_code error;
  options.path = std::filesystem::absolute(
      std::filesystem::path{endpoint.directory} / endpoint.database, error);
  if (error) throw ConfigError{"the working directory cannot be read: " + error.message()};
  for (const auto& [name, value] : endpoint.parameters) {
    applyParameter(options, name, ascii::lower(value));
  }
  return options;
}

}  // namespace hads::detail::sqlite
