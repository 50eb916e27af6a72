#include "drivers/postgresql/errors.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <span>
#include <system_error>
#include <utility>

#include "base/ascii.hpp"

namespace hads::detail::pg {
namespace {

using Reason = ConnectError::Reason;

constexpr auto kKinds = std::to_array<std::pair<std::string_view, SqlErrorKind>>({
    {"23001", SqlErrorKind::foreignKeyViolation},
    {"23502", SqlErrorKind::notNullViolation},
    {"23503", SqlErrorKind::foreignKeyViolation},
    {"23505", SqlErrorKind::uniqueViolation},
    {"23514", SqlErrorKind::checkViolation},
    {"25006", SqlErrorKind::readOnly},
    {"25P02", SqlErrorKind::transactionAborted},
    {"40001", SqlErrorKind::serializationFailure},
    {"40P01", SqlErrorKind::deadlock},
    {"42501", SqlErrorKind::permissionDenied},
    {"42601", SqlErrorKind::syntax},
    {"42P01", SqlErrorKind::undefinedTable},
    {"55P03", SqlErrorKind::lockTimeout},
    {"57014", SqlErrorKind::interrupted},
});

/// The source files that report an application's own errors, or pass on another server's.
constexpr auto kApplicationSources = std::to_array<std::string_view>(
    {"plpy_elog.c", "plpy_plpymodule.c", "plperl.c", "pltcl.c", "dblink.c", "connection.c"});

/// These open files that a statement names, so a missing file is the statement's fault.
constexpr auto kUserFileSources = std::to_array<std::string_view>(
    {"copyfrom.c", "copyto.c", "copy.c", "genfile.c", "be-fsstubs.c", "file_fdw.c"});

bool comesFrom(const PGresult* report, std::span<const std::string_view> files) noexcept {
  return std::ranges::find(files, fieldOf(report, PG_DIAG_SOURCE_FILE)) != files.end();
}

/// Internal errors and corruption (XX), system and I/O errors (58), and a lack of disk or memory.
/// A function or a foreign server may pass such an error on, and another node may still not give
/// it.
bool isServerFault(const PGresult* report, std::string_view code) noexcept {
  // The storage manager reports an unreadable data file as a missing privilege, for example.
  if (fieldOf(report, PG_DIAG_SOURCE_FILE) == "md.c") return !code.starts_with("54");
  if (code.starts_with("58P")) return !comesFrom(report, kUserFileSources);
  return code.starts_with("XX") || code.starts_with("58") || code == "53000" || code == "53100" ||
         code == "53200";
}

/// Why a login failed, by how its SQLSTATE starts. With any other code, waiting will not help.
constexpr auto kReasonsByCode = std::to_array<std::pair<std::string_view, Reason>>({
    {"28", Reason::credentials},
    {"53", Reason::full},
    {"57", Reason::refused},
    {"08", Reason::refused},
    {"58", Reason::refused},
    {"XX", Reason::refused},
});

/// libpq's own failures have no code, and all of PgBouncer's have 08P01, so their text decides. The
/// first match wins.
constexpr auto kReasonsByText = std::to_array<std::pair<std::string_view, Reason>>({
    {"authentication failed", Reason::credentials},
    {"no more connections allowed", Reason::full},
    {"could not fork", Reason::full},
    {"no such database", Reason::rejected},
    {"unsupported startup parameter", Reason::rejected},
    {"unexpected eof", Reason::unreachable},
    {"SSL error", Reason::rejected},
    {"SSL required", Reason::rejected},
    {"was required", Reason::rejected},
    {"certificate", Reason::rejected},
    {"private key", Reason::rejected},
    {"channel binding", Reason::rejected},
    {"GSSAPI encryption required", Reason::rejected},
    {"invalid ", Reason::rejected},
});

/// libpq may have made several attempts, each reported as `SEVERITY:  CODE: text`.
std::string_view lastSqlState(std::string_view message) {
  constexpr std::string_view kBefore = ":  ";
  std::string_view last;
  for (std::size_t at = 0; (at = message.find(kBefore, at)) != std::string_view::npos;) {
    at += kBefore.size();
    const std::string_view code = message.substr(at, 5);
    const bool upperCase = code.find_first_not_of("0123456789ABCDFLPX") == std::string_view::npos;
    if (upperCase && message.substr(at + code.size()).starts_with(": ")) last = code;
  }
  return last;
}

Reason reasonFor(std::string_view message) {
  const std::string_view code = lastSqlState(message);
  if (code.empty() || code == "08P01") {
    for (const auto& [text, reason] : kReasonsByText) {
      if (ascii::contains(message, text)) return reason;
    }
  }
  for (const auto& [start, reason] : kReasonsByCode) {
    if (code.starts_with(start)) return reason;
  }
  if (!code.empty()) return Reason::rejected;
  for (const int closed : {ECONNREFUSED, ENOENT}) {
    if (ascii::contains(message, std::generic_category().message(closed))) return Reason::refused;
  }
  return Reason::unreachable;
}

}  // namespace

std::string_view fieldOf(const PGresult* report, int field) noexcept {
  const char* const text = PQresultErrorField(report, field);
  return text != nullptr ? text : "";
}

bool isApplications(const PGresult* report) noexcept {
  return fieldOf(report, PG_DIAG_SOURCE_FUNCTION) == "exec_stmt_raise" ||
         comesFrom(report, kApplicationSources);
}

bool leavesCommitUnknown(const PGresult* report) noexcept {
  const std::string_view code = fieldOf(report, PG_DIAG_SQLSTATE);
  if (code == "40003" || code == "08007") return true;
  // A proxy that has lost its server may say so and keep the client's connection open.
  return (code.starts_with("08") || code.starts_with("57P")) && !isApplications(report);
}

std::string tidyMessage(std::string_view message) {
  std::string tidy;
  while (!message.empty()) {
    const std::string_view line = ascii::takeUntil(message, '\n');
    // Indented lines are libpq's guesses at the cause.
    if (line.empty() || line.starts_with('\t') || line.starts_with("LOCATION:")) continue;
    if (!ascii::contains(tidy, line)) tidy.append(tidy.empty() ? "" : "; ").append(line);
  }
  return tidy;
}

std::string messageOf(const PGresult* report) {
  std::string message{fieldOf(report, PG_DIAG_MESSAGE_PRIMARY)};
  if (message.empty()) return tidyMessage(PQresultErrorMessage(report));
  for (const char field : {PG_DIAG_MESSAGE_DETAIL, PG_DIAG_MESSAGE_HINT}) {
    const std::string_view more = fieldOf(report, field);
    if (!more.empty()) message.append(message.ends_with('.') ? " " : ". ").append(more);
  }
  return message;
}

SqlError toSqlError(const PGresult* report) {
  const std::string_view code = fieldOf(report, PG_DIAG_SQLSTATE);
  SqlErrorKind kind = SqlErrorKind::other;
  for (const auto& [known, itsKind] : kKinds) {
    if (code == known) kind = itsKind;
  }
  if (isServerFault(report, code)) kind = SqlErrorKind::serverFault;
  const auto field = [report](int name) { return std::string{fieldOf(report, name)}; };
  SqlError::Details details{.constraint = field(PG_DIAG_CONSTRAINT_NAME),
                            .table = field(PG_DIAG_TABLE_NAME),
                            .column = field(PG_DIAG_COLUMN_NAME),
                            .detail = field(PG_DIAG_MESSAGE_DETAIL)};
  return SqlError{messageOf(report), kind, std::string{code}, 0, {}, std::move(details)};
}

OutcomeUnknown toOutcomeUnknown(const PGresult* report) {
  return OutcomeUnknown{fmt::format("{} (SQLSTATE {}); it may have been committed",
                                    messageOf(report), fieldOf(report, PG_DIAG_SQLSTATE))};
}

ConnectError toConnectError(std::string_view message, bool needsPassword) {
  return ConnectError{tidyMessage(message),
                      needsPassword ? Reason::credentials : reasonFor(message)};
}

}  // namespace hads::detail::pg
