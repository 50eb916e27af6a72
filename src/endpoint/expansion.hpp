#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace hads::detail {

/// Whether the text starts with `${env:` or `${file:`.
bool startsWithReference(std::string_view text);

/// Text that `expand` turns back into the given one.
std::string escapeReferences(std::string_view text);

/// Replaces `${env:NAME}` and `${file:PATH}`, once; `$${env:` stands for `${env:` itself. Any other
/// `${` is plain text. Throws `ConfigError`.
std::string expand(std::string_view text, std::string_view directory);

/// Like `expand`, but a value that stands for a user, a password or a parameter's value is
/// escaped, so that it cannot change the rest of the URL or of the `key=value` string.
std::string expandUrl(std::string_view url, std::string_view directory);

/// A URL in which a plain word stands for each reference, so that it can be parsed and rewritten
/// without reading them.
class MaskedReferences {
 public:
  explicit MaskedReferences(std::string_view url);

  const std::string& text() const noexcept { return text_; }
  /// Puts the references back into a URL that was made from `text`.
  std::string restore(std::string url) const;

 private:
  std::string text_;
  std::vector<std::string> references_;
};

}  // namespace hads::detail
