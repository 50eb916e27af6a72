#pragma once

#include <cstddef>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "config/properties.hpp"
#include "config/settings.hpp"

namespace hads::detail {

inline constexpr std::size_t kMaxFileBytes = std::size_t{4} << 20;

/// Takes the text of a file apart: as JSON if it or its name says so, else as `.properties`.
/// Throws `ConfigError`.
std::vector<Entry> parseEntries(std::string_view text, std::string_view path);
std::vector<Entry> entriesOf(const Properties& properties);

/// The entries of one file, and what has been found wrong with them. Only entries that are asked
/// for are judged, so other applications' keys may hold anything.
class Document {
 public:
  /// The line on which each setting was given, by its name.
  using Lines = std::map<std::string_view, int>;

  /// `path` is as the user wrote it, and empty for properties from code.
  Document(std::vector<Entry> entries, std::string path, std::string directory);
  Document(const Document&) = delete;
  Document& operator=(const Document&) = delete;

  const std::vector<Entry>& entries() const { return entries_; }
  const std::string& directory() const { return directory_; }
  Origin origin() const { return path_.empty() ? Origin::code : Origin::file; }

  /// The last entry with that key. Null if there is none.
  const Entry* find(std::string_view key) const;

  /// Whether an entry of ours counts. If not, it says why: a later one wins, or it is garbled.
  bool accept(const Entry& entry);
  /// Its value, without blanks that were left at the end by accident.
  std::string valueOf(const Entry& entry);
  /// Gives an accepted entry to a setting; `name` is the part of its key that found the setting.
  /// False after a fault.
  bool assign(const Entry& entry, std::string_view name, const Setting& setting, Lines& lines);

  void fault(int line, std::string_view message);
  void warn(int line, std::string_view message);
  /// `cause` is worded as `Setting::assign` does.
  void badValue(const Entry& entry, std::string_view cause);
  void unknownKey(const Entry& entry, std::string_view suggestion);

  bool faulty() const { return faults_.count > 0; }
  /// Whether there are more faults than are shown, so that there is no need to look for others.
  bool full() const;
  /// Throws a `ConfigError` with a line for each fault.
  void throwIfFaulty() const;
  std::vector<std::string> warnings() const { return render(warnings_); }

 private:
  struct Remarks {
    std::set<std::pair<int, std::string>> first;
    std::size_t count = 0;

    void add(int line, std::string_view message);
  };

  void notePlaceholder(const Entry& entry);
  std::string expanded(const Entry& entry, std::string_view name);
  std::vector<std::string> render(const Remarks& remarks) const;

  std::vector<Entry> entries_;
  std::string path_;
  std::string directory_;
  std::map<std::string_view, const Entry*> last_;
  std::set<std::string_view> secrets_;
  Remarks faults_;
  Remarks warnings_;
  /// Warnings that are also shown with the faults, which they may explain.
  Remarks likelyCauses_;
};

/// The key without the `[0]` of a list's element.
std::string_view withoutIndex(std::string_view key);

/// Whether it holds a no-break space, a zero-width one or a stray byte order mark.
bool hasInvisible(std::string_view text);

}  // namespace hads::detail
