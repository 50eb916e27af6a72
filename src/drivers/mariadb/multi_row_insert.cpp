#include "drivers/mariadb/multi_row_insert.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>
#include <vector>

#include "base/ascii.hpp"
#include "drivers/mariadb/bindings.hpp"
#include "drivers/mariadb/catalog_query.hpp"
#include "drivers/mariadb/server_facts.hpp"
#include "drivers/mariadb/trigger_grants.hpp"

namespace hads::detail::mariadb {
namespace {

constexpr std::size_t kMostPlaceholders = 65'535;

struct InsertFacts {
  std::string database;
  /// Without a strict `sql_mode`, several rows turn a NULL into the column's implicit default,
  /// where one row is refused.
  bool strict = false;
  TableDefinition table;
  bool listsTriggers = false;
  /// No storage engine has joined the transaction.
  bool unusedTransaction = false;
};

/// None of these commands takes a snapshot. The counter shows how many engines set the savepoint.
std::optional<InsertFacts> askInsertFacts(Channel& channel, const PlainInsert& insert) {
  const std::vector<ResultSet> sets = channel.command(
      fmt::format("SELECT DATABASE(), @@sql_mode LIMIT 1; SHOW CREATE TABLE {0}; SHOW GRANTS; "
                  "{1}; SAVEPOINT hads_look; {1}; RELEASE SAVEPOINT hads_look",
                  insert.quotedTable(), "SHOW SESSION STATUS LIKE 'Handler_savepoint'"));
  if (sets.size() != 5) return std::nullopt;
  const std::vector<std::string> session = firstRow(sets[0]);
  const std::vector<std::string> shown = firstRow(sets[1]);
  if (session.size() != 2 || shown.size() != 2) return std::nullopt;
  const std::string& database = insert.database.empty() ? session[0] : insert.database;
  return InsertFacts{database, ascii::contains(session[1], "STRICT_"),
                     parseTableDefinition(shown[1]),
                     mayListTriggers(sets[2], database, insert.table),
                     !sets[3].empty() && firstRow(sets[3]) == firstRow(sets[4])};
}

/// The query takes the transaction's snapshot. A rollback to a savepoint from before the engine
/// joined gives that up again, so this is only for an unused transaction.
bool askIfTriggered(Channel& channel, std::string_view database, std::string_view table) {
  const std::vector<ResultSet> sets = channel.command(fmt::format(
      "SAVEPOINT hads_look; SELECT COUNT(*) FROM information_schema.triggers WHERE "
      "event_object_schema = {} AND event_object_table = {} AND event_manipulation = 'INSERT' "
      "LIMIT 1; ROLLBACK TO hads_look; RELEASE SAVEPOINT hads_look",
      hexLiteral(database), hexLiteral(table)));
  return sets.size() != 1 || firstRow(sets[0]) != std::vector<std::string>{"0"};
}

/// The server ignores the case of other letters too, so such a column might not be recognised.
bool hasOnlyAscii(std::string_view name) noexcept {
  return std::ranges::all_of(name, [](char c) { return static_cast<unsigned char>(c) < 0x80; });
}

}  // namespace

std::optional<MultiRowInsert> MultiRowInsert::ifSameAsLoop(Channel& channel, PlainInsert insert,
                                                           const HiddenEffects& hidden) {
  const std::optional<InsertFacts> facts = askInsertFacts(channel, insert);
  if (!facts || !facts->strict) return std::nullopt;
  const TableDefinition& table = facts->table;
  if (!table.innodb || table.hasUnsureDefault || !hasOnlyAscii(table.key)) return std::nullopt;
  // A temporary table has no triggers.
  if (!table.temporary) {
    if (!facts->listsTriggers) return std::nullopt;
    const bool triggered = facts->unusedTransaction
                               ? askIfTriggered(channel, facts->database, insert.table)
                               : hidden.mayRunTrigger;
    if (triggered) return std::nullopt;
  }
  return MultiRowInsert{std::move(insert), table};
}

MultiRowInsert::MultiRowInsert(PlainInsert insert, const TableDefinition& table)
    : insert_{std::move(insert)}, hasKey_{!table.key.empty()} {
  const std::vector<std::string>& columns = insert_.columns;
  for (std::size_t parameter = 0; parameter < insert_.placeholders.size(); ++parameter) {
    const std::size_t place = insert_.placeholders[parameter];
    const bool isKey = columns.empty() ? table.keyPlace == place
                                       : place < columns.size() &&
                                             ascii::sameIgnoringCase(columns[place], table.key);
    if (isKey) keyParameter_ = parameter;
  }
}

MultiRowInsert::Key MultiRowInsert::keyOf(std::span<const Value> row) const {
  if (!keyParameter_) return hasKey_ ? Key::generated : Key::given;
  const Value& key = row[*keyParameter_];
  if (key.isNull()) return Key::generated;
  // Whatever becomes zero is generated or not, depending on `sql_mode`.
  if (key.type() == Type::integer) return key.asInteger() != 0 ? Key::given : Key::unsure;
  const std::string_view text = key.hasText() ? key.asText() : "";
  const bool positive =
      !text.empty() && text.front() != '0' && std::ranges::all_of(text, ascii::isDigit);
  return positive ? Key::given : Key::unsure;
}

std::size_t MultiRowInsert::rowsTogether(std::span<const Value> values, std::size_t width,
                                         std::size_t bytes) const {
  if (width != insert_.placeholders.size()) return 1;
  const Key key = keyOf(values.first(width));
  if (key == Key::unsure) return 1;
  std::size_t rows = 0;
  std::size_t size = insert_.head.size();
  // The server reserves an id for every row, so a mix of keys would leave a gap.
  for (; !values.empty() && keyOf(values.first(width)) == key; values = values.subspan(width)) {
    size += std::max(requestSize(values.first(width)), insert_.row.size() + 1);
    const bool full = size > bytes || (rows + 1) * width > kMostPlaceholders;
    if (full) return std::max<std::size_t>(rows, 1);
    ++rows;
  }
  // LAST_INSERT_ID() is the first id of a statement, so the last row that makes one goes alone.
  return key == Key::generated && rows > 1 ? rows - 1 : rows;
}

}  // namespace hads::detail::mariadb
