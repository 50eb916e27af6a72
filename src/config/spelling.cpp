#include "config/spelling.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <optional>
#include <set>

#include "base/ascii.hpp"
#include "config/config_file.hpp"
#include "config/spring_boot.hpp"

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
    const bool unexpanded = ascii::contains(part, "${");
    options.push_back({std::string{name}, std::string{ascii::trim(part)}, list.line, 0,
                       unexpanded ? list.placeholderNote : "",
                       unexpanded && list.placeholderIsFault});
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
  Speller(std::string_view prefix, const Dialect& dialect,
          const std::vector<std::string_view>& known)
      : prefix_{prefix}, dialect_{dialect}, known_{known.begin(), known.end()} {
    if (!isSpringPrefix(prefix)) return;
    for (const std::string_view key : known) relaxed_.emplace(relaxedKey(key), key);
  }

  Respelled run(std::vector<Entry> entries) && {
    std::erase_if(entries, [this](const Entry& entry) { return !entry.key.starts_with(prefix_); });
    for (Entry& entry : entries) {
      entry.key.erase(0, prefix_.size());
      const std::string_view key = withoutDialectPrefix(entry.key);
      if (key.size() < entry.key.size()) inPoolSection_.insert(spelt(key));
    }
    for (Entry& entry : entries) {
      if (std::string notice = noticeOf(entry); notice.empty())
        add(std::move(entry));
      else
        notices_.emplace_back(entry.line, std::move(notice));
    }
    return {std::move(entries_), std::move(notices_)};
  }

 private:
  /// Why the entry is left out. Empty if it is not.
  std::string noticeOf(const Entry& entry) const {
    if (std::string notice = noticeOfSpringKey(entry, prefix_, dialect_); !notice.empty())
      return notice;
    if (!isSpringPrefix(prefix_) || withoutDialectPrefix(entry.key) != entry.key) return {};
    const std::string key = spelt(entry.key);
    if (known_.contains(key) && inPoolSection_.contains(key))
      return fmt::format("{} has no effect: the same key in the pool's own section wins", key);
    const std::string_view head = std::string_view{key}.substr(0, key.find_first_of(".["));
    if (isKnown(key) || holdsDriverOptions(head) || !isKeyOfAnyPool(withoutIndex(key))) return {};
    return fmt::format("{} has no effect: {}", head, kForOtherPool);
  }

  void add(Entry entry) {
    if (entries_.size() > kMaxEntries) throw ConfigError{"too many keys and driver options"};
    const std::string_view key = withoutDialectPrefix(entry.key);
    std::string_view option = key;
    if (holdsDriverOptions(ascii::takeUntil(option, '.'))) {
      if (!option.empty()) {
        entry.key = std::string{option};
        addOption(std::move(entry));
        return;
      }
      if (auto options = splitOptions(entry)) {
        for (Entry& each : *options) addOption(std::move(each));
        return;
      }
    }
    if (const std::string plain = spelt(key); !isSettingKey(entry.key) && isKnown(plain))
      entry.key = plain;
    if (entry.key == "type" && ascii::trim(entry.value).ends_with("DataSource"))
      entry = {entry.key, std::string{typeOfClass(entry.value)}, entry.line};
    entries_.push_back(std::move(entry));
  }

  /// `maxActive` for `max-active`, and in a Spring file also for `max_active` and `MAXACTIVE`.
  std::string spelt(std::string_view key) const {
    const std::string_view name = withoutIndex(key);
    const auto found = relaxed_.find(relaxedKey(name));
    if (found == relaxed_.end()) return camelCase(key);
    return std::string{found->second}.append(key.substr(name.size()));
  }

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

  bool holdsDriverOptions(std::string_view key) const { return listsKey(dialect_.driverKeys, key); }

  bool isKnown(std::string_view key) const {
    return known_.contains(withoutIndex(key)) || isSettingKey(key) || holdsDriverOptions(key) ||
           findSkippedKey(dialect_, withoutIndex(key)) != nullptr;
  }

  std::string_view prefix_;
  const Dialect& dialect_;
  std::set<std::string_view> known_;
  std::map<std::string, std::string_view> relaxed_;
  /// The keys that are given behind the dialect's own prefix, such as `hikari.`.
  std::set<std::string> inPoolSection_;
  std::vector<Entry> entries_;
  std::vector<std::pair<int, std::string>> notices_;
};

}  // namespace

Respelled respell(std::vector<Entry> entries, std::string_view keyPrefix, const Dialect& dialect,
                  const std::vector<std::string_view>& known) {
  return Speller{keyPrefix, dialect, known}.run(std::move(entries));
}

}  // namespace hads::detail
