#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "base/plain_text.hpp"
#include "hads/config.hpp"

namespace hads::detail {

inline constexpr std::size_t kMaxEntries = 250'000;

/// One key with its value, in UTF-8 if the text was.
struct Entry {
  std::string key{};
  std::string value{};
  /// Where it starts, from 1. Zero if it came from no text.
  int line = 0;
  /// How many blanks at the end of `value` were not escaped, and so may be an accident.
  std::size_t looseBlanks = 0;
  /// Why a `${NAME}` in the value was not replaced. Reported only if the value is used.
  std::string placeholderNote{};
  /// Whether that is a fault. Otherwise it is a warning, and the value counts as it is written.
  bool placeholderIsFault = false;
};

/// Reads the grammar of `java.util.Properties`, after a byte order mark if there is one. Entries
/// come in order, repeated keys included. Other bytes than ASCII pass through unchecked: see
/// `isUtf8`. Throws `SyntaxError`.
std::vector<Entry> parseProperties(std::string_view text);

/// ASCII text that Java reads back exactly, whatever encoding it assumes. Throws `ConfigError` if
/// a key or value is not UTF-8.
std::string writeProperties(const Properties& properties);

}  // namespace hads::detail
