#include "base/wording.hpp"

#include <algorithm>
#include <array>

#include "base/ascii.hpp"

namespace hads::detail {

std::size_t editDistance(std::string_view a, std::string_view b) {
  constexpr std::size_t kLongest = 63;
  if (a.size() > kLongest || b.size() > kLongest) return kLongest + 1;
  const auto same = [&](std::size_t i, std::size_t j) {
    return ascii::lower(a[i - 1]) == ascii::lower(b[j - 1]);
  };
  std::array<std::array<std::size_t, kLongest + 1>, 3> rows{};
  for (std::size_t i = 0; i <= a.size(); ++i) {
    auto& row = rows[i % 3];
    const auto& above = rows[(i + 2) % 3];
    for (std::size_t j = 0; j <= b.size(); ++j) {
      if (i == 0 || j == 0) {
        row[j] = i + j;
        continue;
      }
      row[j] = std::min({above[j] + 1, row[j - 1] + 1, above[j - 1] + (same(i, j) ? 0 : 1)});
      if (i > 1 && j > 1 && same(i, j - 1) && same(i - 1, j))
        row[j] = std::min(row[j], rows[(i + 1) % 3][j - 2] + 1);
    }
  }
  return rows[a.size() % 3][b.size()];
}

std::string_view nearest(std::string_view name, std::span<const std::string_view> names) {
  const auto distance = [name](std::string_view known) {
    const std::string_view lastPart = name.substr(name.rfind('.') + 1);
    return std::min(editDistance(name, known), editDistance(lastPart, known) + 2);
  };
  return *std::ranges::min_element(names,
                                   [&](auto a, auto b) { return distance(a) < distance(b); });
}

bool isMisspellingOf(std::string_view name, std::string_view known) {
  const std::size_t allowed = known.size() < 7 ? 1 : 2;
  if (name.size() > known.size() + allowed || known.size() > name.size() + allowed) return false;
  return editDistance(name, known) <= allowed;
}

std::string quoteValue(std::string_view value) {
  const std::string_view word =
      value.substr(std::min(value.size(), value.find_first_not_of("-0123456789., ")));
  const bool plain = value.size() <= 16 && (word.size() == value.size() || word.size() <= 3) &&
                     std::ranges::all_of(word, ascii::isLetter);
  return plain ? "'" + std::string{value} + "'" : "the value";
}

std::string quoteKey(std::string_view key, std::string_view value) {
  constexpr std::string_view kPassword = "password";
  const std::string lower = ascii::lower(key);
  const auto at = lower.find(kPassword);
  const bool joined = at != std::string::npos && at + kPassword.size() + 1 < key.size();
  if (value.empty() || joined || key.size() > 100 || !ascii::isWord(key, "._-[]")) return "the key";
  return "'" + std::string{key} + "'";
}

}  // namespace hads::detail
