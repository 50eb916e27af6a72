#pragma once

#include <string>
#include <string_view>

#include "config/dialects.hpp"
#include "config/properties.hpp"

// The keys that Spring Boot 1 to 3 defines under `spring.datasource`, beside those of the pool.

namespace hads::detail {

/// Whether the prefix is one under which Spring Boot reads a data source: `spring.datasource.`,
/// or an application's own, such as `app.datasource.`.
bool isSpringPrefix(std::string_view prefix);

/// The notice for a key that Spring Boot reads itself, or passes to another pool than the
/// dialect's. Empty for any other key. The entry's key no longer has the prefix.
std::string noticeOfSpringKey(const Entry& entry, std::string_view prefix, const Dialect& dialect);

/// Whether any pool that Spring Boot supports has the key. Up to version 1.3, they all stood
/// directly under the prefix.
bool isKeyOfAnyPool(std::string_view key);

inline constexpr std::string_view kForOtherPool =
    "it is for another pool than the one that FactoryOptions::dialect names";

}  // namespace hads::detail
