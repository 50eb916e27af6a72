#include "config/document.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/ascii.hpp"
#include "base/text.hpp"
#include "base/utf8.hpp"
#include "base/wording.hpp"
#include "config/json.hpp"
#include "endpoint/expansion.hpp"

namespace hads::detail {
namespace {

constexpr std::size_t kMaxRemarks = 50;
/// Each node gets a copy of the shared settings.
constexpr std::size_t kMaxValueBytes = std::size_t{64} << 10;
constexpr std::array<std::string_view, 4> kInvisibles{"\u00A0", "\u200B", "\u202F", "\uFEFF"};

std::string located(std::string_view path, int line, std::string_view message) {
  if (path.empty()) return printable(message);
  if (line == 0) return printable(fmt::format("{}: {}", path, message));
  return printable(fmt::format("{}:{}: {}", path, line, message));
}

bool isPasswordKey(std::string_view key) {
  key = withoutIndex(key);
  return key.size() >= 8 && ascii::sameIgnoringCase(key.substr(key.size() - 8), "password");
}

bool isQuoted(std::string_view value) {
  return value.size() > 1 &&
         ((value.front() == value.back() && ascii::contains("\"'", value.substr(0, 1))) ||
          value.starts_with("\u201C") || value.starts_with("\u2018"));
}

/// A habit from other file formats that would explain why a value is wrong. Empty if none does.
std::string_view foreignHabit(std::string_view value) {
  if (isQuoted(value)) return "quotes count as part of a value";
  if (ascii::contains(value, " #") || ascii::contains(value, "\t#"))
    return "a comment needs a line of its own";
  if (hasInvisible(value)) return "it holds an invisible character, such as a no-break space";
  return {};
}

/// Refuses text that no type check catches, and that would fail much later with a vague error.
void checkFreeText(std::string_view name, std::string_view value) {
  if (name == "url" || name.ends_with("username") || name == "group" || name == "prefix")
    if (!foreignHabit(value).empty()) throw ConfigError{"is not valid"};
  if ((name == "group" || name == "prefix") && ascii::trim(value) != value)
    throw ConfigError{"starts or ends with a blank"};
  const bool mayHoldPassword = name == "url" || name.ends_with("urlTemplate") || name == "initSql";
  if (!mayHoldPassword && !isPasswordKey(name) && ascii::contains(value, "password="))
    throw ConfigError{"runs on into a password; look for a stray \\ or a missing line break"};
}

}  // namespace

std::vector<Entry> parseEntries(std::string_view text, std::string_view path) {
  try {
    if (ascii::trim(plainText(text)).empty()) throw SyntaxError{0, "the file is empty"};
    return looksLikeJson(text) || path.ends_with(".json") ? parseJson(text) : parseProperties(text);
  } catch (const SyntaxError& error) {
    throw ConfigError{located(path, error.line(), error.cause())};
  }
}

std::vector<Entry> entriesOf(const Properties& properties) {
  std::vector<Entry> entries;
  entries.reserve(properties.size());
  for (const auto& [key, value] : properties) entries.push_back({key, value});
  return entries;
}

std::string_view withoutIndex(std::string_view key) {
  return key.ends_with(']') ? key.substr(0, key.rfind('[')) : key;
}

bool hasInvisible(std::string_view text) {
  return std::ranges::any_of(kInvisibles,
                             [text](std::string_view each) { return ascii::contains(text, each); });
}

Document::Document(std::vector<Entry> entries, std::string path, std::string directory)
    : entries_{std::move(entries)}, path_{std::move(path)}, directory_{std::move(directory)} {
  for (const Entry& entry : entries_) {
    last_[entry.key] = &entry;
    if (isPasswordKey(entry.key)) secrets_.insert(ascii::trim(entry.value));
  }
}

const Entry* Document::find(std::string_view key) const {
  const auto found = last_.find(key);
  return found == last_.end() ? nullptr : found->second;
}

bool Document::accept(const Entry& entry) {
  if (const Entry* const winner = find(entry.key); winner != &entry) {
    const std::string where =
        entry.line == winner->line
            ? "twice"
            : fmt::format("on line {} and again on line {}", entry.line, winner->line);
    warn(entry.line, fmt::format("{} is set {}; the later one wins",
                                 quoteKey(entry.key, winner->value), where));
    return false;
  }
  if (isUtf8(entry.key) && isUtf8(entry.value)) return true;
  fault(entry.line, "the text is not UTF-8 (Latin-1 or Windows-1252?); save the file as UTF-8");
  return false;
}

void Document::notePlaceholder(const Entry& entry) {
  if (entry.placeholderNote.empty()) return;
  const std::string message = fmt::format("{} {}", entry.key, entry.placeholderNote);
  if (entry.placeholderIsFault) {
    fault(entry.line, message);
  } else {
    warn(entry.line, message);
    likelyCauses_.add(entry.line, message);
  }
}

std::string Document::valueOf(const Entry& entry) {
  notePlaceholder(entry);
  std::string value = entry.value.substr(0, entry.value.size() - entry.looseBlanks);
  const bool reference = value.starts_with("${") && value.ends_with('}');
  if (!isPasswordKey(entry.key) || reference) return value;
  if (origin() == Origin::file && isQuoted(value))
    warn(entry.line, fmt::format("{} is in quotes, which count as part of it", entry.key));
  if (entry.looseBlanks == 0) return value;
  warn(entry.line,
       fmt::format("{} ends in a blank, which counts as in Java; remove it, or write it as '\\ '",
                   entry.key));
  return entry.value;
}

std::string Document::expanded(const Entry& entry, std::string_view name) {
  std::string value = valueOf(entry);
  const bool readPerConnection = name == "url" || name == "username" || name == "password";
  if (origin() != Origin::file || readPerConnection) return value;
  try {
    return name.ends_with("urlTemplate") ? expandUrl(value, directory_) : expand(value, directory_);
  } catch (const ConfigError& error) {
    throw ConfigError{fmt::format("cannot be expanded: {}", error.what())};
  }
}

bool Document::assign(const Entry& entry, std::string_view name, const Setting& setting,
                      Lines& lines) {
  const std::string_view index = std::string_view{entry.key}.substr(withoutIndex(entry.key).size());
  if (entry.placeholderIsFault) {
    notePlaceholder(entry);
    return false;
  }
  const bool continues = !index.empty() && index != "[0]";
  try {
    if (!index.empty() && setting.separator().empty()) throw ConfigError{"cannot be a list"};
    if (index.size() > 4 || (!index.empty() && !ascii::isDigit(index[1])))
      throw ConfigError{"is past the limit of 100 elements"};
    std::string text = expanded(entry, setting.name);
    checkFreeText(setting.name, text);
    if (continues) text = setting.text().append(setting.separator()).append(text);
    if (text.size() > kMaxValueBytes) throw ConfigError{"is longer than the limit of 64 KiB"};
    setting.assignAs(name, text);
  } catch (const ConfigError& error) {
    badValue(entry, error.what());
    return false;
  }
  const auto [earlier, first] = lines.try_emplace(setting.name, entry.line);
  if (!first && !continues)
    warn(entry.line, fmt::format("{} replaces {}, set {}", entry.key, setting.name,
                                 entry.line == 0 ? "by another key"
                                                 : fmt::format("on line {}", earlier->second)));
  earlier->second = entry.line;
  return true;
}

void Document::fault(int line, std::string_view message) { faults_.add(line, message); }
void Document::warn(int line, std::string_view message) { warnings_.add(line, message); }

void Document::badValue(const Entry& entry, std::string_view cause) {
  const std::string_view value = ascii::trim(entry.value);
  const bool secret = !value.empty() && secrets_.contains(value);
  const std::string_view habit = foreignHabit(value);
  fault(entry.line,
        fmt::format("{}: {} {}{}{}", entry.key, secret ? "the value" : quoteValue(value), cause,
                    habit.empty() ? "" : "; ", habit));
}

void Document::unknownKey(const Entry& entry, std::string_view suggestion) {
  fault(entry.line,
        fmt::format("{} is unknown{}; did you mean '{}'?", quoteKey(entry.key, entry.value),
                    entry.value.empty() ? " and has no value" : "", suggestion));
}

bool Document::full() const { return faults_.count > kMaxRemarks; }

void Document::throwIfFaulty() const {
  if (!faulty()) return;
  std::string message;
  for (const Remarks* const remarks : {&likelyCauses_, &faults_})
    for (const std::string& line : render(*remarks))
      message.append(message.empty() ? "" : "\n").append(line);
  throw ConfigError{message};
}

void Document::Remarks::add(int line, std::string_view message) {
  constexpr std::size_t kLongest = 1000;
  if (first.emplace(line, truncateUtf8(message, kLongest)).second) ++count;
  if (first.size() > kMaxRemarks) first.erase(std::prev(first.end()));
}

std::vector<std::string> Document::render(const Remarks& remarks) const {
  std::vector<std::string> lines;
  lines.reserve(remarks.first.size() + 1);
  for (const auto& [line, message] : remarks.first) lines.push_back(located(path_, line, message));
  if (remarks.count > lines.size()) lines.push_back(located(path_, 0, "and more"));
  return lines;
}

}  // namespace hads::detail
