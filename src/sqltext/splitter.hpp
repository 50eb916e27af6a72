#pragma once

#include <vector>

#include "sqltext/lexer.hpp"
#include "sqltext/tokens.hpp"

namespace hads::detail {

/// A statement, or the text between two semicolons where it is unknown which statement that is of.
struct SqlPiece {
  SqlTokens tokens;
  /// Whether it begins a statement. With `maybeInBody` this is a guess.
  bool beginsStatement = true;
  /// It may belong to the body of a routine or a compound statement that an earlier piece began.
  bool maybeInBody = false;
};

/// Splits tokens, without comments, at the semicolons that end statements.
///
/// On PostgreSQL and SQLite the end of a body is certain. On MySQL, BEGIN and END are also valid
/// names, and only the server's parser can tell which they are.
std::vector<SqlPiece> splitStatements(const SqlTokens& tokens, SqlDialect dialect);

/// Whether the statement is one of MariaDB's compound statements, such as BEGIN NOT ATOMIC or IF.
bool isCompoundStatement(const SqlTokens& statement) noexcept;

}  // namespace hads::detail
