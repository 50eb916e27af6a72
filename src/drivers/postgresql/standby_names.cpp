#include "drivers/postgresql/standby_names.hpp"

#include <algorithm>
#include <charconv>

#include "base/ascii.hpp"

namespace hads::detail::pg {
namespace {

constexpr std::string_view kBetweenStandbys = " \t\n\r\f\v,()";

/// Takes a word, or a name in double quotes, from the start of `text`.
std::string takeStandbyName(std::string_view& text) {
  if (!text.starts_with('"')) {
    const std::string_view word = text.substr(0, text.find_first_of(kBetweenStandbys));
    text.remove_prefix(word.size());
    return std::string{word};
  }
  std::string name;
  while (text.starts_with('"')) {
    text.remove_prefix(1);
    name += ascii::takeUntil(text, '"');
    if (text.starts_with('"')) name += '"';
  }
  return name;
}

}  // namespace

bool StandbyNames::includes(std::string_view name) const {
  return std::ranges::any_of(names, [name](const std::string& listed) {
    return listed == "*" || ascii::sameIgnoringCase(listed, name);
  });
}

StandbyNames parseStandbyNames(std::string_view setting) {
  StandbyNames parsed;
  while (!setting.empty()) {
    if (setting.front() == '(' && !parsed.names.empty()) {
      const std::string& count = parsed.names.back();
      std::from_chars(count.data(), count.data() + count.size(), parsed.needed);
      parsed.names.clear();
    }
    if (ascii::contains(kBetweenStandbys, setting.substr(0, 1))) {
      setting.remove_prefix(1);
    } else {
      parsed.names.push_back(takeStandbyName(setting));
    }
  }
  if (!parsed.names.empty()) parsed.needed = std::max(parsed.needed, 1);
  return parsed;
}

}  // namespace hads::detail::pg
