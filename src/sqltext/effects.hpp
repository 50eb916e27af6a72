#pragma once

#include <span>

#include "sqltext/lexer.hpp"
#include "sqltext/scanner.hpp"

namespace hads::detail {

/// Adds to `effects` those of one statement, given as its tokens without comments.
void addEffects(SqlEffects& effects, std::span<const SqlToken> statement, SqlDialect dialect);

/// Whether the token is a word, in any case, of a list in lower case with spaces between.
bool isOneOf(const SqlToken& token, std::string_view words) noexcept;

}  // namespace hads::detail
