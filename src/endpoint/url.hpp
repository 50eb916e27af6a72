#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "hads/driver.hpp"

namespace hads::detail {

/// Fills only `url`, `jdbc` and `scheme`, which is empty if the URL has none.
Endpoint parseScheme(std::string_view url);

/// Takes apart a URL of one host. `user` and `password` parameters go into the credentials. Throws
/// `ConfigError`, whose message quotes nothing of the URL.
Endpoint parseUrl(std::string_view url);

/// Adds a parameter, or sets the credential that it names.
void addParameter(Endpoint& endpoint, std::string name, std::string value);

/// The URL without credentials or parameters.
std::string displayUrl(const Endpoint& endpoint);

/// A URL of a server that `parseUrl` reads back as this endpoint. It holds the password.
std::string formatUrl(const Endpoint& endpoint);

/// These three throw `ConfigError` like `parseUrl`.
std::string percentDecode(std::string_view text, bool plusIsSpace = false);
std::uint16_t parsePort(std::string_view text);
/// For a part that messages may show: throws if a `password=` has run into it.
void refuseStrayPassword(std::string_view text);

/// `::1` for `[::1]`. Any other text stays as it is.
std::string_view withoutBrackets(std::string_view host);

/// libpq takes a name that starts with `@` for a socket in Linux's abstract namespace.
bool isSocketPath(std::string_view host);

/// Escapes all but letters, digits and `-._~`, so that the text has no meaning in a URL.
std::string percentEncode(std::string_view text);

}  // namespace hads::detail
