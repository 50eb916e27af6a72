#include "config/settings.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <span>
#include <type_traits>

#include "base/ascii.hpp"
#include "config/duration.hpp"
#include "hads/error.hpp"

namespace hads::detail {
namespace {

using Range = Setting::Range;
using Choices = std::span<const std::string_view>;

// The names of each type's values, in order.
constexpr std::array<std::string_view, 2> kBooleans{"false", "true"};
constexpr std::array<std::string_view, 5> kIsolations{"default", "readUncommitted", "readCommitted",
                                                      "repeatableRead", "serializable"};
constexpr std::array<std::string_view, 3> kResets{"auto", "always", "never"};
constexpr std::array<std::string_view, 3> kRoles{"auto", "primary", "replica"};
constexpr std::array<std::string_view, 4> kSelectors{"random", "stickyRandom", "byName",
                                                     "leastBusy"};
constexpr std::array<std::string_view, 3> kSourceKinds{"unpooled", "pooled", "highAvailable"};

constexpr std::array<std::string_view, 3> kConsistencies{"ownWrites", "latest", "eventual"};
constexpr std::array<std::string_view, 4> kBorrowSources{"preferPrimary", "primary",
                                                         "preferReplica", "any"};

Choices choicesOf(Consistency) { return kConsistencies; }
Choices choicesOf(BorrowFrom) { return kBorrowSources; }
Choices choicesOf(bool) { return kBooleans; }
Choices choicesOf(Isolation) { return kIsolations; }
Choices choicesOf(ResetOnReturn) { return kResets; }
Choices choicesOf(Role) { return kRoles; }
Choices choicesOf(SelectorKind) { return kSelectors; }
Choices choicesOf(SourceKind) { return kSourceKinds; }

template <class T>
concept Choice = std::is_enum_v<T> || std::is_same_v<T, bool>;

std::string listOf(Choices choices) {
  std::string list;
  for (const std::string_view& choice : choices) {
    if (!list.empty()) list += &choice == &choices.back() ? " or " : ", ";
    list += choice;
  }
  return list;
}

/// `READ_COMMITTED` and `read committed` are both `readCommitted`.
std::size_t indexOfChoice(Choices choices, std::string_view text) {
  std::string word{text};
  std::erase_if(word, [](char c) { return c == '_' || c == '-' || c == ' '; });
  for (std::size_t i = 0; i < choices.size(); ++i)
    if (ascii::sameIgnoringCase(choices[i], word)) return i;
  throw ConfigError{"is not " + listOf(choices)};
}

/// Also reads the names and numbers of `java.sql.Connection`'s constants.
std::string_view withoutJdbcSpelling(std::string_view isolation) {
  constexpr std::array<std::string_view, 5> kNumbers{"-1", "1", "2", "4", "8"};
  constexpr std::string_view kPrefix = "TRANSACTION_";
  for (std::size_t i = 0; i < kNumbers.size(); ++i)
    if (isolation == kNumbers.at(i)) return kIsolations.at(i);
  if (isolation.starts_with(kPrefix)) isolation.remove_prefix(kPrefix.size());
  return isolation;
}

/// Programs that write JSON often give 8 as 8.0.
std::string_view withoutEmptyFraction(std::string_view number) {
  const bool whole = number.ends_with(".0") && number.find('.') == number.size() - 2;
  return whole ? number.substr(0, number.size() - 2) : number;
}

struct FieldReader {
  std::string_view text;
  Duration bareUnit;

  void operator()(int* field) const {
    const std::string_view number = withoutEmptyFraction(text);
    const char* const end = number.end();
    const auto [stop, error] = std::from_chars(number.begin(), end, *field);
    if (error == std::errc::result_out_of_range) throw ConfigError{"is out of range"};
    if (error != std::errc{} || stop != end) throw ConfigError{"is no whole number"};
  }
  void operator()(Duration* field) const {
    *field = parseDuration(withoutEmptyFraction(text), bareUnit);
  }
  void operator()(std::string* field) const { *field = text; }
  void operator()(Script field) const {
    field.statements->assign(text.empty() ? 0 : 1, std::string{text});
  }
  void operator()(Words field) const {
    field.words->clear();
    for (std::string_view rest = text; !rest.empty();)
      for (const std::string_view word : ascii::words(ascii::takeUntil(rest, ',')))
        field.words->emplace_back(word);
  }
  template <Choice T>
  void operator()(T* field) const {
    const auto name = std::is_same_v<T, Isolation> ? withoutJdbcSpelling(text) : text;
    *field = static_cast<T>(indexOfChoice(choicesOf(T{}), name));
  }
  template <class T>
  void operator()(std::optional<T>* field) const {
    field->reset();
    if (!text.empty() && text != "-1" && text != "none") (*this)(&field->emplace());
  }
};

std::string joined(const std::vector<std::string>& parts, std::string_view separator) {
  std::string text;
  for (const std::string& part : parts) text.append(text.empty() ? "" : separator).append(part);
  return text;
}

struct FieldWriter {
  std::string_view separator;

  std::string operator()(const int* field) const { return std::to_string(*field); }
  std::string operator()(const Duration* field) const { return formatDuration(*field); }
  std::string operator()(const std::string* field) const { return *field; }
  std::string operator()(Script field) const { return joined(*field.statements, separator); }
  std::string operator()(Words field) const { return joined(*field.words, separator); }
  template <Choice T>
  std::string operator()(T* field) const {
    return std::string{choicesOf(T{})[static_cast<std::size_t>(*field)]};
  }
  template <class T>
  std::string operator()(std::optional<T>* field) const {
    return *field ? (*this)(&**field) : std::string{};
  }
};

std::string describeNumbers(Range range) {
  return range.max == Range{}.max ? fmt::format("{} or more", range.min)
                                  : fmt::format("{} to {}", range.min, range.max);
}

struct FieldChecker {
  Range range;

  // NOLINTNEXTLINE(readability-non-const-parameter): with const, the catch-all below would win.
  std::string operator()(int* field) const {
    if (*field >= range.min && *field <= range.max) return {};
    return "must be " + describeNumbers(range);
  }
  std::string operator()(Duration* field) const {
    if (field->count() >= range.min && *field <= kLongestDuration) return {};
    return fmt::format("must be {} to {}", formatDuration(Duration{range.min}),
                       formatDuration(kLongestDuration));
  }
  template <class T>
  std::string operator()(std::optional<T>* field) const {
    return *field ? (*this)(&**field) : std::string{};
  }
  template <class Other>
  std::string operator()(Other) const {
    return {};
  }
};

struct FieldDescriber {
  Range range;

  std::string operator()(const int*) const { return describeNumbers(range); }
  std::string operator()(const Duration*) const {
    return range.min > 0 ? "duration above 0" : "duration";
  }
  std::string operator()(const std::string*) const { return "text"; }
  std::string operator()(Script) const { return "SQL"; }
  std::string operator()(Words) const { return "list"; }
  template <Choice T>
  std::string operator()(T*) const {
    return listOf(choicesOf(T{}));
  }
  template <class T>
  std::string operator()(std::optional<T>*) const {
    return (*this)(static_cast<T*>(nullptr)) + ", or none";
  }
};

void addRangeFaults(const SettingTable& table, std::vector<SettingFault>& faults) {
  for (const Setting& setting : table)
    if (const std::string fault = setting.fault(); !fault.empty())
      faults.push_back(
          {setting.name, {}, fmt::format("{} ({}) {}", setting.name, setting.text(), fault)});
}

void addPoolConflicts(const PoolConfig& pool, std::vector<SettingFault>& faults) {
  const auto atMost = [&](std::string_view name, int value, std::string_view other, int limit) {
    if (value > limit)
      faults.push_back(
          {name, other, fmt::format("{} ({}) is above {} ({})", name, value, other, limit)});
  };
  if (pool.maxActive < 1) return;
  atMost("minIdle", pool.minIdle, "maxActive", pool.maxActive);
  atMost("initialSize", pool.initialSize, "maxActive", pool.maxActive);
  if (pool.maxIdle) atMost("minIdle", pool.minIdle, "maxIdle", *pool.maxIdle);
}

std::string_view specialMeaning(const Setting::Alias& alias, std::string_view text) {
  std::int64_t number = 0;
  const char* const end = text.end();
  const auto [stop, error] = std::from_chars(text.begin(), end, number);
  if (error != std::errc{} || stop != end || number > 0) return {};
  return number < 0 ? alias.ifNegative : alias.ifZero;
}

bool isPlainIdentifier(std::string_view name) {
  constexpr std::size_t kLongest = 63;  // PostgreSQL cuts off longer ones.
  return !name.empty() && name.size() <= kLongest && !ascii::isDigit(name.front()) &&
         ascii::isWord(name, "_");
}

bool isTableName(std::string_view name) {
  const auto dot = name.find('.');
  return isPlainIdentifier(name.substr(0, dot)) &&
         (dot == std::string_view::npos || isPlainIdentifier(name.substr(dot + 1)));
}

}  // namespace

void Setting::assign(std::string_view text, Duration bareUnit) const {
  const FieldReader reader{std::holds_alternative<std::string*>(field) ? text : ascii::trim(text),
                           bareUnit};
  const std::string before = this->text();
  try {
    std::visit(reader, field);
    if (const std::string problem = fault(); !problem.empty()) throw ConfigError{problem};
  } catch (const ConfigError&) {
    std::visit(FieldReader{before, {}}, field);
    throw;
  }
}

void Setting::assignAs(std::string_view key, std::string_view text) const {
  if (key != alias.name) {
    assign(text);
    return;
  }
  const std::string_view meaning = specialMeaning(alias, withoutEmptyFraction(ascii::trim(text)));
  if (meaning != Alias::kKeep) assign(meaning.empty() ? text : meaning, alias.bareUnit);
  if (alias.inverted) *std::get<bool*>(field) = !*std::get<bool*>(field);
}

std::string Setting::text() const { return std::visit(FieldWriter{separator()}, field); }
std::string Setting::fault() const { return std::visit(FieldChecker{range}, field); }
std::string Setting::describeType() const { return std::visit(FieldDescriber{range}, field); }

std::string_view Setting::separator() const {
  if (std::holds_alternative<Script>(field)) return ";\n";
  return std::holds_alternative<Words>(field) ? "," : "";
}

const ListenerSettings* chosenListener(const Settings& settings) {
  for (const ListenerSettings& listener : settings.listeners) {
    std::any values = listener.values;
    if (!listener.rows(values).front().text().empty()) return &listener;
  }
  return nullptr;
}

const Setting* findSetting(const SettingTable& table, std::string_view name) {
  for (const Setting& setting : table)
    if (setting.name == name || (!name.empty() && setting.alias.name == name)) return &setting;
  return nullptr;
}

std::vector<std::string_view> namesOf(const SettingTable& table) {
  std::vector<std::string_view> names;
  for (const Setting& setting : table) {
    names.push_back(setting.name);
    if (!setting.alias.name.empty()) names.push_back(setting.alias.name);
  }
  return names;
}

Properties toProperties(PoolConfig pool) {
  Properties values;
  for (const Setting& setting : poolSettings(pool)) values.emplace(setting.name, setting.text());
  return values;
}

std::vector<SettingFault> findFaults(PoolConfig pool) {
  std::vector<SettingFault> faults;
  addRangeFaults(poolSettings(pool), faults);
  addPoolConflicts(pool, faults);
  return faults;
}

std::vector<SettingFault> findFaults(Settings& settings) {
  std::vector<SettingFault> faults;
  addRangeFaults(allSettings(settings), faults);
  addPoolConflicts(settings.config.pool, faults);
  const std::string& table = settings.config.commitTable;
  if (!table.empty() && !isTableName(table))
    faults.push_back(
        {"commitTable",
         {},
         "commitTable must be NAME or SCHEMA.NAME, each of up to 63 letters, digits and _"});
  return faults;
}

}  // namespace hads::detail
