#include "endpoint/expansion.hpp"

#include <fmt/format.h>

#include <cstdlib>

#include "base/ascii.hpp"
#include "base/local_file.hpp"
#include "base/plain_text.hpp"
#include "base/text.hpp"
#include "endpoint/host_syntax.hpp"
#include "endpoint/url.hpp"
#include "hads/error.hpp"

namespace hads::detail {
namespace {

constexpr std::size_t kMaxExpansion = std::size_t{64} << 10;
constexpr std::string_view kEnvReference = "${env:";
constexpr std::string_view kFileReference = "${file:";

std::string valueOfVariable(const std::string& name) {
  const char* const value = secure_getenv(name.c_str());
  if (value != nullptr) return value;
  if (name.empty() || !ascii::isWord(name, "_."))
    throw ConfigError{"${env:..} takes the name of a variable, and no default"};
  throw ConfigError{fmt::format("the environment variable {} is not set", name)};
}

std::string valueOfFile(const std::string& path) {
  const std::string bytes = readFile(path, kMaxExpansion);
  try {
    const std::string_view text = plainText(bytes);
    // Blank lines at the end are dropped. Blanks on the last line of text may be part of a
    // password.
    const std::size_t afterText = text.find_last_not_of(" \t\r\n") + 1;
    return std::string{text.substr(0, text.find_first_of("\r\n", afterText))};
  } catch (const SyntaxError& error) {
    throw ConfigError{fmt::format("cannot read {}: {}", printable(path), error.cause())};
  }
}

/// Takes the reference at the start of `text`.
std::string takeReference(std::string_view& text, std::string_view directory) {
  if (!ascii::contains(text, "}")) throw ConfigError{"a ${env: or ${file: lacks its closing }"};
  const bool variable = ascii::takeUntil(text, ':') == "${env";
  const std::string name{ascii::trim(ascii::takeUntil(text, '}'))};
  return variable ? valueOfVariable(name) : valueOfFile(absolutePath(name, directory));
}

bool isUrlValue(std::string_view before, std::string_view after) {
  if (ascii::contains(before, "?")) return before.back() != '?' && before.back() != '&';
  return ascii::contains(before, "://") && !ascii::contains(before, "@") &&
         ascii::contains(after.substr(0, after.find('?')), "@");
}

/// The value as it may stand between `before` and `after` in a URL or a `key=value` string.
std::string escapedBetween(const std::string& value, std::string_view before,
                           std::string_view after) {
  if (!isKeywordString(before)) return isUrlValue(before, after) ? percentEncode(value) : value;
  const bool whole = ascii::trim(before).ends_with('=') && after.find_first_of(" \t") == 0;
  if (value.empty() && whole) return "''";
  std::string out;
  for (const char c : value) {
    if (c == '\\' || c == '\'' || c == ' ' || ascii::isControl(c)) out += '\\';
    out += c;
  }
  return out;
}

std::string maskOf(std::size_t index) { return fmt::format("hadsreference{}x", index); }

std::string expandText(std::string_view text, std::string_view directory, bool url) {
  constexpr int kMaxReferences = 32;
  int references = 0;
  std::string out;
  while (!text.empty()) {
    if (startsWithReference(text)) {
      if (++references > kMaxReferences)
        throw ConfigError{
            fmt::format("more than the limit of {} references in one value", kMaxReferences)};
      const std::string value = takeReference(text, directory);
      out += url ? escapedBetween(value, out, text) : value;
    } else {
      out += text.front();
      text.remove_prefix(text.front() == '$' && startsWithReference(text.substr(1)) ? 2 : 1);
    }
  }
  return out;
}

}  // namespace

bool startsWithReference(std::string_view text) {
  return text.starts_with(kEnvReference) || text.starts_with(kFileReference);
}

std::string escapeReferences(std::string_view text) {
  std::string out;
  for (; !text.empty(); text.remove_prefix(1)) {
    if (startsWithReference(text)) out += '$';
    out += text.front();
  }
  return out;
}

std::string expand(std::string_view text, std::string_view directory) {
  return expandText(text, directory, false);
}

std::string expandUrl(std::string_view url, std::string_view directory) {
  return expandText(url, directory, true);
}

MaskedReferences::MaskedReferences(std::string_view url) {
  while (!url.empty()) {
    if (startsWithReference(url)) {
      text_ += maskOf(references_.size());
      references_.push_back(std::string{ascii::takeUntil(url, '}')} + '}');
    } else {
      text_ += url.front();
      url.remove_prefix(url.front() == '$' && startsWithReference(url.substr(1)) ? 2 : 1);
    }
  }
}

std::string MaskedReferences::restore(std::string url) const {
  for (std::size_t i = 0; i < references_.size(); ++i) {
    const std::string mask = maskOf(i);
    if (const std::size_t at = url.find(mask); at != std::string::npos)
      url.replace(at, mask.size(), references_[i]);
  }
  return url;
}

}  // namespace hads::detail
