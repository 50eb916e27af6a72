#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>

// How messages speak of keys and values that may be misspelt, or be a password on the wrong line.

namespace hads::detail {

/// How many letters must be added, dropped, changed or swapped to turn one text into the other,
/// ignoring case. It is 64 if either has more than 63 bytes.
std::size_t editDistance(std::string_view a, std::string_view b);

/// The closest of `names`, which must not be empty.
std::string_view nearest(std::string_view name, std::span<const std::string_view> names);

/// Whether `name` is so close to `known` that it must be a misspelling of it.
bool isMisspellingOf(std::string_view name, std::string_view known);

/// The value in quotes if it is a short plain word or number, else "the value".
std::string quoteValue(std::string_view value);

/// The key in quotes, unless a missing `=` may have joined a secret to it: then "the key".
std::string quoteKey(std::string_view key, std::string_view value);

}  // namespace hads::detail
