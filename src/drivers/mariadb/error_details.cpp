// Reads the names of constraints, tables and columns out of the servers' messages.

#include <vector>

#include "drivers/mariadb/errors.hpp"
#include "sqltext/tokens.hpp"

namespace hads::detail::mariadb {
namespace {

using Details = SqlError::Details;

/// What follows the last `lead`. A message quotes the data first, so an earlier one may be data.
std::string_view afterLast(std::string_view message, std::string_view lead) noexcept {
  const std::size_t at = message.rfind(lead);
  return at == std::string_view::npos ? std::string_view{} : message.substr(at + lead.size());
}

/// The name in `'name' and so on`. The server does not escape a quote inside it.
std::string inApostrophes(std::string_view text, std::string_view following = {}) {
  const std::size_t end = text.rfind("'" + std::string{following});
  if (!text.starts_with('\'') || end == 0 || end == std::string_view::npos) return {};
  return std::string{text.substr(1, end - 1)};
}

/// Reads the parts of a message that are written as SQL.
class NameReader {
 public:
  explicit NameReader(std::string_view text)
      : tokens_{tokensOf({text, SqlDialect::mysql, false, {.ansiQuotes = true}})} {}

  bool take(std::string_view text) noexcept {
    if (SqlTokens{tokens_}.token(at_).text != text) return false;
    ++at_;
    return true;
  }

  /// Empty if there is none, or the server has cut the message short in the middle of it.
  std::string name() {
    const auto [kind, text] = SqlTokens{tokens_}.token(at_++);
    if (kind == SqlToken::Kind::word) return std::string{text};
    if (kind != SqlToken::Kind::quotedName) return {};
    std::string name;
    for (std::size_t at = 1; at < text.size(); ++at) {
      // A quote either closes the name or is doubled.
      if (text[at] == text.front()) ++at;
      if (at == text.size()) return name;
      name += text[at];
    }
    return {};
  }

  /// The parts of a name with dots.
  std::vector<std::string> path() {
    std::vector<std::string> parts{name()};
    while (take(".")) parts.push_back(name());
    return parts;
  }

 private:
  TokenList tokens_;
  std::size_t at_ = 0;
};

/// `Duplicate entry '1' for key 'name'`. MySQL puts the table before the name, with a dot.
Details ofDuplicate(std::string_view message, Flavour flavour) {
  const std::string key = inApostrophes(afterLast(message, "' for key "));
  const std::size_t dot = flavour == Flavour::mysql ? key.find('.') : std::string::npos;
  if (dot == std::string::npos) return {.constraint = key};
  return {.constraint = key.substr(dot + 1), .table = key.substr(0, dot)};
}

/// `... constraint fails (db.child, CONSTRAINT name FOREIGN KEY (column) REFERENCES ...`
Details ofForeignKey(std::string_view message) {
  NameReader reader{afterLast(message, "constraint fails (")};
  Details details{.table = reader.path().back()};
  if (!reader.take(",") || !reader.take("CONSTRAINT")) return {};
  details.constraint = reader.name();
  if (reader.take("FOREIGN") && reader.take("KEY") && reader.take("(")) {
    std::string column = reader.name();
    if (reader.take(")")) details.column = std::move(column);
  }
  return details;
}

/// MariaDB's `CONSTRAINT name failed for db.table`.
Details ofMariadbCheck(std::string_view message) {
  NameReader reader{message};
  if (!reader.take("CONSTRAINT")) return {};
  Details details{.constraint = reader.name()};
  if (reader.take("failed") && reader.take("for")) details.table = reader.path().back();
  return details;
}

/// `... column 'name' at row 1`, or MariaDB's `... column db.table.name at row 1`.
Details ofBadValue(std::string_view message) {
  const std::string_view rest = afterLast(message, " column ");
  if (rest.starts_with('\'')) return {.column = inApostrophes(rest, " at row ")};
  NameReader reader{rest};
  const std::vector<std::string> path = reader.path();
  if (path.size() != 3 || !reader.take("at")) return {};
  return {.table = path[1], .column = path[2]};
}

}  // namespace

SqlError::Details detailsOf(const ServerError& error, Flavour flavour) {
  const std::string_view message = error.message;
  switch (error.code) {
    case 1062:
    case 1586:
      return ofDuplicate(message, flavour);
    case 1451:
    case 1452:
      return ofForeignKey(message);
    case 1048:
      return {.column = inApostrophes(afterLast(message, "Column "), " cannot be null")};
    case 1364:
      return {.column = inApostrophes(afterLast(message, "Field "), " doesn't have")};
    case 1263:
    case 1264:
    case 1265:
    case 1292:
    case 1366:
    case 1406:
      return ofBadValue(message);
    case 3819:
      return {.constraint = inApostrophes(afterLast(message, "Check constraint "), " is violated")};
    case 4025:
      return ofMariadbCheck(message);
    default:
      return {};
  }
}

}  // namespace hads::detail::mariadb
