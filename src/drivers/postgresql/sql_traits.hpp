#pragma once

#include <algorithm>
#include <string_view>

#include "base/ascii.hpp"

// What the driver reads from the text of a statement.

namespace hads::detail::pg {

/// Whether `word`, given in lower case, is anywhere in the text, in any case.
inline bool mentions(std::string_view sql, std::string_view word) noexcept {
  const auto same = [](char a, char b) { return ascii::lower(a) == b; };
  return !std::ranges::search(sql, word, same).empty();
}

}  // namespace hads::detail::pg
