#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "sqltext/tokens.hpp"

// A statement's placeholders are question marks, or its database's own. In a statement that has
// PostgreSQL's `$1`, a question mark is an operator, as it is to the server.

namespace hads::detail {

std::size_t countQuestionMarks(const SqlTokens& sql) noexcept;

/// The text with `?` for each `??` and, if `numbers`, with `$1`, `$2` for the single ones.
std::string rewriteQuestionMarks(std::string_view text, const SqlTokens& sql, bool numbers);

/// Whether it may have placeholders that are not a plain `?`: SQLite's `?1`, `:a`, `@a` and `$a`,
/// or the `:a` that MariaDB takes with `sql_mode=ORACLE`.
bool mayNamePlaceholders(const SqlTokens& sql, SqlDialect dialect) noexcept;

// The rest is for PostgreSQL.

/// The `n` of a token `$n`. Zero for any other token.
std::size_t placeholderNumber(const SqlToken& token) noexcept;
bool hasNumberedPlaceholders(const SqlTokens& sql) noexcept;
/// How many arguments its `$n` ask for.
std::size_t countNumberedArguments(const SqlTokens& sql) noexcept;

/// Whether some `?` surely stands where a value belongs. In doubt it says no, and the server will.
bool hasQuestionMarkAsOperand(const SqlTokens& sql) noexcept;
/// Whether it has question marks, and each is a `?`, `?|`, `?&` or `@?` between a value and a
/// literal, where a placeholder would be a syntax error.
bool hasOnlyJsonOperators(const SqlTokens& sql) noexcept;

}  // namespace hads::detail
