#include "session/generated_keys.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <optional>

#include "base/ascii.hpp"

namespace hads::detail {
namespace {

/// Another session can alter a table unseen, so what is known of it is asked again after a while.
constexpr Duration kTableFactsLifetime = std::chrono::minutes{1};
constexpr std::size_t kMostKnownTables = 256;

/// Whether the first row leaves its key to the server. `position` is the key's place in the row.
bool generatesFirstKey(const InsertShape& insert, std::size_t position,
                       std::span<const Value> values) {
  if (position >= insert.firstRow.size()) return false;
  const auto [asksForKey, placeholder] = insert.firstRow[position];
  if (!placeholder || *placeholder >= values.size()) return asksForKey;
  const Value& given = values[*placeholder];
  return given.isNull() || (given.type() == Type::integer && given.asInteger() == 0);
}

}  // namespace

const GeneratedKeys::TableColumn* GeneratedKeys::TableFacts::find(
    std::string_view name) const noexcept {
  const auto found = std::ranges::find_if(columns, [name](const TableColumn& each) {
    return ascii::sameIgnoringCase(each.name, name);
  });
  return found != columns.end() ? &*found : nullptr;
}

GeneratedKeys::Source GeneratedKeys::sourceFor(std::string_view sql, std::span<const Value> values,
                                               std::string_view column) {
  const auto insert = readInsertShape(sql, link_.driver().backslashEscapes());
  if (!insert) return Source::reportedKey;
  const auto known = tables_.find(insert->table);
  if (known != tables_.end() && coarseNow() < known->second.expires) {
    if (const auto source = choose(known->second, *insert, values, column)) return *source;
  }

  if (tables_.size() >= kMostKnownTables) forget();
  const TableFacts& table =
      tables_.insert_or_assign(insert->table, describe(insert->table)).first->second;
  if (const auto source = choose(table, *insert, values, column)) return *source;
  const TableColumn* const wanted = table.find(column);
  throw UsageError{fmt::format(
      "the server cannot return the column {} of {}: {}", column, insert->table,
      wanted != nullptr && wanted->autoIncrement
          ? "when several rows give their own keys, it does not report the first row's"
          : "it reports only an AUTO_INCREMENT column, and the table has none of that name")};
}

std::optional<GeneratedKeys::Source> GeneratedKeys::choose(const TableFacts& table,
                                                           const InsertShape& insert,
                                                           std::span<const Value> values,
                                                           std::string_view name) {
  const TableColumn* const column = table.find(name);
  if (column == nullptr) return std::nullopt;
  if (column->returnable) return Source::returningClause;
  if (!column->autoIncrement) return std::nullopt;

  const auto listed = std::ranges::find_if(
      insert.columns, [name](const auto& each) { return ascii::sameIgnoringCase(each, name); });
  const bool listsColumns = !insert.columns.empty();
  const bool leftOut = listsColumns ? listed == insert.columns.end() : !column->visible;
  const auto position = static_cast<std::size_t>(
      listsColumns ? listed - insert.columns.begin()
                   : std::ranges::count(table.columns.data(), column, true, &TableColumn::visible));
  if (insert.oneRow || leftOut || generatesFirstKey(insert, position, values)) {
    return Source::reportedKey;
  }
  return std::nullopt;
}

GeneratedKeys::TableFacts GeneratedKeys::describe(const std::string& table) {
  // MariaDB has had RETURNING since 10.5, and only those versions run the comment.
  const std::string sql = "SHOW FULL COLUMNS FROM " + table + "; SELECT 0 /*M!100500 + 1 */";
  ResultWriter out;
  link_.startClock();
  link_.call({}, [&](Waiter& waiter) {
    link_.driver().refuseWrites(link_.limits().readOnly, waiter);
    link_.driver().executeScript(sql, out, waiter);
  });
  const Results results = out.takeAll();
  const bool hasReturning = results.sets.at(1)[0].get<int>(0) == 1;

  TableFacts facts{{}, coarseNow() + kTableFactsLifetime};
  for (const Row& row : results.sets.front()) {
    const auto mentions = [&row](const char* field, std::string_view word) {
      return ascii::contains(ascii::lower(row.get<std::optional<std::string>>(field).value_or("")),
                             word);
    };
    facts.columns.push_back({.name = row.get<std::string>("Field"),
                             .autoIncrement = mentions("Extra", "auto_increment"),
                             .returnable = hasReturning && mentions("Privileges", "select"),
                             .visible = !mentions("Extra", "invisible")});
  }
  return facts;
}

}  // namespace hads::detail
