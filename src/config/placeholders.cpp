#include "config/placeholders.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <map>
#include <string_view>
#include <utility>

#include "base/ascii.hpp"
#include "endpoint/expansion.hpp"

namespace hads::detail {
namespace {

constexpr int kDeepestPlaceholder = 16;
/// Keys that name each other could grow without end, so all the text that is read counts.
constexpr std::size_t kMostPlaceholderBytes = std::size_t{32} << 20;
constexpr std::size_t kLongestPlaceholder = std::size_t{8} << 10;

struct Placeholder {
  /// From `${` to `}`.
  std::string_view text;
  std::string_view name;
  std::optional<std::string_view> fallback;
};

/// The placeholder that `text` starts with, if it does.
std::optional<Placeholder> placeholderAt(std::string_view text) {
  if (!text.starts_with("${") || startsWithReference(text)) return std::nullopt;
  text = text.substr(0, kLongestPlaceholder);
  const auto* const nameEnd = std::find_if(text.begin() + 2, text.end(),
                                           [](char c) { return !ascii::isWord({&c, 1}, "_.-"); });
  const std::string_view name{text.begin() + 2, nameEnd};
  if (name.empty() || nameEnd == text.end()) return std::nullopt;
  if (*nameEnd == '}') return Placeholder{{text.begin(), nameEnd + 1}, name, std::nullopt};
  int depth = 1;
  for (const auto* at = nameEnd + 1; *nameEnd == ':' && at != text.end(); ++at) {
    depth += int{*at == '{'} - int{*at == '}'};
    if (depth == 0) return Placeholder{{text.begin(), at + 1}, name, {{nameEnd + 1, at}}};
  }
  return std::nullopt;
}

/// In a URL template, `${host}`, `${port}` and `${database}` are for the listener to fill. The
/// control channel fills `${pid}` in its endpoint.
bool isTemplateField(const Entry& entry, const Placeholder& found) {
  const std::string key = ascii::lower(entry.key);
  if (found.text == "${pid}") return key.ends_with("control") || key.ends_with("control.endpoint");
  return key.ends_with("template") && !found.fallback &&
         (found.name == "host" || found.name == "port" || found.name == "database");
}

bool holdsPlaceholder(const Entry& entry) {
  // Anything longer is refused as a setting anyway.
  const std::string_view value = std::string_view{entry.value}.substr(0, std::size_t{64} << 10);
  for (auto at = value.find("${"); at != std::string_view::npos; at = value.find("${", at + 1)) {
    const std::optional<Placeholder> found = placeholderAt(value.substr(at));
    if (found && !isTemplateField(entry, *found)) return true;
  }
  return false;
}

bool isForLogin(const Entry& entry) {
  const std::string key = ascii::lower(entry.key);
  return key.ends_with("url") || key.ends_with("username") || key.ends_with("password");
}

/// As in Spring, `shop.db-url` also finds `SHOP_DB_URL`.
const char* findVariable(std::string name) {
  if (const char* const value = secure_getenv(name.c_str())) return value;
  for (char& c : name) {
    if (c == '.' || c == '-') c = '_';
    if (c >= 'a' && c <= 'z') c = static_cast<char>(c - 'a' + 'A');
  }
  return secure_getenv(name.c_str());
}

class PlaceholderReplacer {
 public:
  PlaceholderReplacer(std::vector<Entry> entries, Origin origin) : origin_{origin} {
    for (Entry& entry : entries) values_[std::move(entry.key)] = std::move(entry.value);
  }

  void replaceIn(Entry& entry) {
    try {
      entry.value = replaced(entry, entry.value, 0);
    } catch (const ConfigError& error) {
      entry.placeholderNote = error.what();
      entry.placeholderIsFault = true;
    }
  }

 private:
  std::string replaced(const Entry& entry, std::string_view text, int depth) {
    charge(text);
    if (depth > kDeepestPlaceholder) throw ConfigError{"has placeholders that name each other"};
    std::string out;
    while (!text.empty()) {
      const bool escaped = text.starts_with("\\${");
      if (escaped) text.remove_prefix(1);
      const std::optional<Placeholder> found = escaped ? std::nullopt : placeholderAt(text);
      const bool replaces = found && !isTemplateField(entry, *found);
      out += replaces ? valueFor(entry, *found, depth) : text.substr(0, 1);
      text.remove_prefix(replaces ? found->text.size() : 1);
    }
    return out;
  }

  std::string valueFor(const Entry& entry, const Placeholder& found, int depth) {
    if (const char* const value = findVariable(std::string{found.name})) {
      charge(value);
      return origin_ == Origin::file ? escapeReferences(value) : value;
    }
    if (const auto key = values_.find(found.name); key != values_.end())
      return replaced(entry, key->second, depth + 1);
    if (found.fallback) return replaced(entry, *found.fallback, depth + 1);
    // Inside a longer password or URL, what looks like a name may be part of a secret.
    const bool mayBeSecret = found.text != ascii::trim(entry.value) &&
                             (ascii::contains(ascii::lower(entry.key), "password") ||
                              ascii::contains(ascii::lower(entry.value), "password") ||
                              ascii::contains(entry.value, "@"));
    throw ConfigError{fmt::format("has a placeholder without a default, and {} is not set",
                                  mayBeSecret ? "its variable" : found.name)};
  }

  void charge(std::string_view text) {
    bytesRead_ += text.size() + 1;
    if (bytesRead_ > kMostPlaceholderBytes)
      throw ConfigError{"cannot be expanded: the placeholders pass the limit of 32 MiB"};
  }

  Origin origin_;
  std::map<std::string, std::string, std::less<>> values_;
  std::size_t bytesRead_ = 0;
};

std::optional<bool> placeholdersWanted(const std::vector<Entry>& entries,
                                       const PlaceholderRules& rules) {
  std::optional<bool> wanted = rules.inherited;
  for (const Entry& entry : entries) {
    if (std::ranges::count(rules.switchKeys, entry.key) == 0) continue;
    const std::string value = ascii::lower(ascii::trim(entry.value));
    wanted = value == "true" || value == "false" ? std::optional{value == "true"} : std::nullopt;
  }
  return wanted;
}

}  // namespace

std::vector<Entry> withPlaceholdersReplaced(std::vector<Entry> entries,
                                            const PlaceholderRules& rules) {
  const std::optional<bool> wanted = placeholdersWanted(entries, rules);
  if (wanted == false) return entries;
  std::optional<PlaceholderReplacer> replacer;
  if (wanted) replacer.emplace(entries, rules.origin);
  for (Entry& entry : entries) {
    if (!holdsPlaceholder(entry)) continue;
    if (replacer) {
      replacer->replaceIn(entry);
      continue;
    }
    entry.placeholderNote = fmt::format(
        "has a ${{..}} placeholder, which is not expanded; set {}=true to fill it from the "
        "environment, or false if it is plain text",
        rules.switchKeys.front());
    entry.placeholderIsFault = rules.springFile && isForLogin(entry);
  }
  return entries;
}

}  // namespace hads::detail
