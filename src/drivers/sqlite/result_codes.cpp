#include "drivers/sqlite/result_codes.hpp"

#include <sqlite3.h>

#include <string>

#include "base/ascii.hpp"
#include "sqltext/tokens.hpp"

namespace hads::detail::sqlite {
namespace {

struct Refusal {
  SqlErrorKind kind = SqlErrorKind::other;
  const char* sqlState = "HY000";
};

/// SQLITE_ERROR covers many causes, and only the message tells them apart.
Refusal classifyByText(std::string_view message) {
  if (message.starts_with("no such table")) return {SqlErrorKind::undefinedTable, "42P01"};
  if (ascii::contains(message, "syntax error") || message.starts_with("unrecognized token") ||
      message.starts_with("incomplete input")) {
    return {SqlErrorKind::syntax, "42601"};
  }
  return {};
}

Refusal classify(int code, std::string_view message) {
  using enum SqlErrorKind;
  switch (code) {
    case SQLITE_CONSTRAINT_UNIQUE:
    case SQLITE_CONSTRAINT_PRIMARYKEY:
    case SQLITE_CONSTRAINT_ROWID:
      return {uniqueViolation, "23505"};
    case SQLITE_CONSTRAINT_FOREIGNKEY:
      return {foreignKeyViolation, "23503"};
    case SQLITE_CONSTRAINT_NOTNULL:
      return {notNullViolation, "23502"};
    case SQLITE_CONSTRAINT_CHECK:
      return {checkViolation, "23514"};
    case SQLITE_BUSY_SNAPSHOT:
      return {serializationFailure, "40001"};
    case SQLITE_ABORT_ROLLBACK:
      return {transactionAborted, "40000"};
    // A full-text index reports this when the application has let it disagree with its content.
    case SQLITE_CORRUPT_VTAB:
      return {};
    // These fail reads as well: the file needs a recovery that this process may not carry out.
    case SQLITE_READONLY_RECOVERY:
    case SQLITE_READONLY_ROLLBACK:
    case SQLITE_READONLY_CANTINIT:
      return {serverFault, "58030"};
    default:
      break;
  }
  switch (code & 0xff) {
    case SQLITE_ERROR:
      return classifyByText(message);
    case SQLITE_CONSTRAINT:
      return {other, "23000"};
    case SQLITE_BUSY:
      return {lockTimeout, "55P03"};
    // No cache is shared, so the connection is in its own way, and another try would not help.
    case SQLITE_LOCKED:
      return {other, "55006"};
    case SQLITE_CORRUPT:
      return {serverFault, "XX001"};
    case SQLITE_IOERR:
    case SQLITE_CANTOPEN:
    case SQLITE_PROTOCOL:
    case SQLITE_NOLFS:
    case SQLITE_NOTADB:
      return {serverFault, "58030"};
    case SQLITE_FULL:
      return {serverFault, "53100"};
    case SQLITE_NOMEM:
      return {serverFault, "53200"};
    case SQLITE_READONLY:
      return {readOnly, "25006"};
    case SQLITE_INTERRUPT:
      return {interrupted, "57014"};
    case SQLITE_PERM:
    case SQLITE_AUTH:
      return {permissionDenied, "42501"};
    default:
      return {};
  }
}

/// `t.a`, or `t.a, t.b` for a key of several columns.
SqlError::Details namesIn(std::string_view columns) {
  const std::size_t dot = columns.find('.');
  if (dot == std::string_view::npos) return {};
  const std::string table{columns.substr(0, dot)};
  if (ascii::contains(columns, ", " + table + ".")) return {.table = table};
  return {.table = table, .column = std::string{columns.substr(dot + 1)}};
}

/// SQLite gives names only in its messages, such as `NOT NULL constraint failed: t.a`.
SqlError::Details detailsOf(int code, std::string_view message) {
  const auto after = [message](std::string_view lead) {
    const std::size_t at = message.find(lead);
    return at == std::string_view::npos ? std::string_view{} : message.substr(at + lead.size());
  };
  // A trigger's RAISE can say anything.
  if ((code & 0xff) != SQLITE_CONSTRAINT || code == SQLITE_CONSTRAINT_TRIGGER) return {};
  if (message.starts_with("cannot store ")) return namesIn(after(" column "));
  const std::string_view what = after(" constraint failed: ");
  if (code == SQLITE_CONSTRAINT_CHECK) {
    // For a check without a name, it gives the expression.
    if (ascii::isWord(what, "_")) return {.constraint = std::string{what}};
    return {.detail = std::string{what}};
  }
  constexpr std::string_view kIndex = "index '";
  if (!what.starts_with(kIndex)) return namesIn(what);
  return {.constraint = std::string{what.substr(kIndex.size(), what.size() - kIndex.size() - 1)}};
}

}  // namespace

SqlError errorFor(int code, std::string_view message, std::string_view sql) {
  Refusal refusal = classify(code, message);
  if (refusal.kind == SqlErrorKind::serverFault && opensAnotherFile(sql)) refusal = {};
  return SqlError{std::string{message},    refusal.kind, refusal.sqlState, code, {},
                  detailsOf(code, message)};
}

bool opensAnotherFile(std::string_view sql) {
  const TokenList tokens = tokensOf({sql, SqlDialect::sqlite, false});
  const SqlTokens statement{tokens};
  return statement.is(0, "attach") || (statement.is(0, "vacuum") && statement.has("into"));
}

}  // namespace hads::detail::sqlite
