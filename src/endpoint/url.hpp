#pragma once

#include <string>
#include <string_view>

#include "hads/driver.hpp"

namespace hads::detail {

/// Fills only `url`, `jdbc` and `scheme`, which is empty if the URL has none.
Endpoint parseScheme(std::string_view url);

/// Takes a URL apart. `user` and `password` parameters go into the credentials. Throws
/// `ConfigError`, whose message quotes nothing of the URL.
Endpoint parseUrl(std::string_view url);

/// Adds a parameter, or sets the credential that it names.
void addParameter(Endpoint& endpoint, std::string name, std::string value);

/// The URL without credentials or parameters.
std::string displayUrl(const Endpoint& endpoint);

/// Escapes all but letters, digits and `-._~`, so that the text has no meaning in a URL.
std::string percentEncode(std::string_view text);

}  // namespace hads::detail
