#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>

#include "hads/driver.hpp"

namespace hads::detail::pg {

/// An `Endpoint` in libpq's terms.
struct Target {
  /// libpq's connection keywords, the password among them.
  std::map<std::string, std::string, std::less<>> keywords;
  /// A `search_path`, as the server reads it.
  std::string searchPath;
  bool readOnly = false;
  bool keepsState = true;
  EndpointReport report;
  /// As in `Endpoint`.
  std::function<Credentials()> currentCredentials;

  /// Empty if it is not set.
  std::string_view operator[](std::string_view keyword) const;
  bool demandsTls() const;
};

/// Does no I/O. Throws `ConfigError`, whose message quotes no value.
Target translate(const Endpoint& endpoint);

}  // namespace hads::detail::pg
