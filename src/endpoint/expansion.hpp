#pragma once

#include <string>
#include <string_view>

namespace hads::detail {

/// Whether the text starts with `${env:` or `${file:`.
bool startsWithReference(std::string_view text);

/// Text that `expand` turns back into the given one.
std::string escapeReferences(std::string_view text);

/// Replaces `${env:NAME}` and `${file:PATH}`, once; `$${env:` stands for `${env:` itself. Any other
/// `${` is plain text. Throws `ConfigError`.
std::string expand(std::string_view text, std::string_view directory);

/// Like `expand`, but a value that stands for a user, a password or a parameter's value is
/// percent-encoded, so that it cannot change the rest of the URL.
std::string expandUrl(std::string_view url, std::string_view directory);

}  // namespace hads::detail
