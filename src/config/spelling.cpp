#include "config/spelling.hpp"

#include <algorithm>
#include <optional>

#include "base/ascii.hpp"
#include "config/config_file.hpp"

namespace hads::detail {
namespace {

std::string camelCase(std::string_view key) {
  std::string out;
  for (std::size_t i = 0; i < key.size(); ++i) {
    const bool joins =
        key[i] == '-' && i + 1 < key.size() && key[i + 1] >= 'a' && key[i + 1] <= 'z';
    out += joins ? static_cast<char>(key[++i] - 'a' + 'A') : key[i];
  }
  return out;
}

/// Nothing unless every part is `name=value`: a part without a name may be half of a password.
std::optional<std::vector<Entry>> splitOptions(const Entry& list) {
  constexpr std::size_t kMostOptions = 100;
  std::vector<Entry> options;
  for (std::string_view rest = list.value; !rest.empty();) {
    std::string_view part = ascii::trim(ascii::takeUntil(rest, ';'));
    if (part.empty()) continue;
    if (!ascii::contains(part, "=") || options.size() == kMostOptions) return std::nullopt;
    const std::string_view name = ascii::trim(ascii::takeUntil(part, '='));
    options.push_back({std::string{name}, std::string{ascii::trim(part)}, list.line});
  }
  return options;
}

/// Spring names the pool's class as its `type`.
std::string_view typeOfClass(std::string_view name) {
  if (ascii::contains(name, "HighAvailable")) return "highAvailable";
  return ascii::contains(name, "Unpooled") ? "unpooled" : "pooled";
}

class Speller {
 public:
  Speller(const Dialect& dialect, const std::vector<std::string_view>& known)
      : dialect_{dialect}, known_{known} {}

  void add(Entry entry) {
    if (entries_.size() > kMaxEntries) throw ConfigError{"too many keys and driver options"};
    const std::string_view key = withoutDialectPrefix(entry.key);
    std::string_view option = key;
    if (holdsDriverOptions(camelCase(ascii::takeUntil(option, '.')))) {
      if (!option.empty()) {
        addOption({std::string{option}, entry.value, entry.line, entry.looseBlanks});
        return;
      }
      if (auto options = splitOptions(entry)) {
        for (Entry& each : *options) addOption(std::move(each));
        return;
      }
    }
    if (const std::string plain = camelCase(key); !isSettingKey(entry.key) && isKnown(plain))
      entry.key = plain;
    if (entry.key == "type" && ascii::trim(entry.value).ends_with("DataSource"))
      entry = {entry.key, std::string{typeOfClass(entry.value)}, entry.line};
    entries_.push_back(std::move(entry));
  }

  std::vector<Entry> take() { return std::move(entries_); }

 private:
  /// Druid keeps some of its own keys among the driver's.
  void addOption(Entry option) {
    const std::string_view key = withoutDialectPrefix(option.key);
    const bool poolsOwn = key.size() < option.key.size() || key.starts_with("config.decrypt");
    if (ascii::sameIgnoringCase(key, "url"))
      option.key = "url";
    else if (!poolsOwn)
      option.key.insert(0, kDriverOptionPrefix);
    else if (!isSettingKey(option.key))
      option.key = std::string{key};
    entries_.push_back(std::move(option));
  }

  std::string_view withoutDialectPrefix(std::string_view key) const {
    for (const std::string_view prefix : ascii::words(dialect_.keyPrefixes))
      if (key.starts_with(prefix)) return key.substr(prefix.size());
    return key;
  }

  bool holdsDriverOptions(std::string_view key) const {
    return std::ranges::count(ascii::words(dialect_.driverKeys), key) > 0;
  }

  bool isKnown(std::string_view key) const {
    return std::ranges::count(known_, withoutIndex(key)) > 0 || isSettingKey(key) ||
           holdsDriverOptions(key) || findIdleKey(dialect_, key) != nullptr;
  }

  const Dialect& dialect_;
  const std::vector<std::string_view>& known_;
  std::vector<Entry> entries_;
};

}  // namespace

std::vector<Entry> respell(std::vector<Entry> entries, std::string_view keyPrefix,
                           const Dialect& dialect, const std::vector<std::string_view>& known) {
  std::string prefix{keyPrefix};
  if (!prefix.empty() && !prefix.ends_with('.')) prefix += '.';
  Speller speller{dialect, known};
  for (Entry& entry : entries) {
    if (!entry.key.starts_with(prefix)) continue;
    entry.key.erase(0, prefix.size());
    speller.add(std::move(entry));
  }
  return speller.take();
}

}  // namespace hads::detail
