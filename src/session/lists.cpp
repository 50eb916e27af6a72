#include "session/lists.hpp"

#include <array>
#include <bit>
#include <cstring>
#include <optional>
#include <utility>

#include "hads/list.hpp"
#include "sqltext/in_lists.hpp"
#include "sqltext/scanner.hpp"

namespace hads {

// An item is packed as its type, its number or the size of its text, and that text.
void List::add(const Value& item) {
  if (detail::ValueAccess::shapeOf(item) != detail::Shape::single) {
    detail::failToBind("an array or a list inside a list");
  }
  const auto number = std::bit_cast<std::array<char, sizeof(std::int64_t)>>(item.asInteger());
  items_ += static_cast<char>(item.type());
  items_.append(number.data(), number.size());
  if (item.hasText()) items_ += item.asText();
}

namespace detail {
namespace {

/// SQLite's default limit, the lowest of any database. Padding takes no statement beyond it.
constexpr std::size_t kMostPaddedParameters = 32766;

std::vector<Value> itemsOfList(const Value& list) {
  std::vector<Value> items;
  for (std::string_view rest = list.asText(); !rest.empty();) {
    const auto type = static_cast<Type>(rest.front());
    std::int64_t number = 0;
    std::memcpy(&number, rest.data() + 1, sizeof number);
    rest.remove_prefix(1 + sizeof number);
    Value& item = items.emplace_back(ValueAccess::withNumber(type, number));
    if (!item.hasText()) continue;
    const std::string_view text = rest.substr(0, static_cast<std::size_t>(number));
    item = ValueAccess::withText(type, Shape::single, text);
    rest.remove_prefix(text.size());
  }
  return items;
}

/// The type that PostgreSQL would give the item as a parameter. Empty where it is inferred.
std::string_view postgresTypeOf(const Value& item) noexcept {
  switch (item.type()) {
    case Type::boolean:
      return "bool";
    case Type::integer:
      return std::in_range<std::int32_t>(item.asInteger()) ? "int4" : "int8";
    case Type::decimal:
      return "numeric";
    case Type::real:
      return "float8";
    case Type::bytes:
      return "bytea";
    case Type::date:
      return "date";
    default:
      return {};
  }
}

/// The type that all the items have, or the widest if they are numbers. Otherwise empty.
std::string_view commonPostgresType(std::span<const Value> items) noexcept {
  constexpr std::array<std::string_view, 4> kNumbers{"int4", "int8", "numeric", "float8"};
  const auto width = [&](std::string_view type) {
    return static_cast<std::size_t>(std::ranges::find(kNumbers, type) - kNumbers.begin());
  };
  std::optional<std::string_view> common;
  for (const Value& item : items) {
    if (item.isNull()) continue;
    const std::string_view type = postgresTypeOf(item);
    if (common && type != *common) {
      const std::size_t widest = std::max(width(type), width(*common));
      if (widest == kNumbers.size()) return {};
      common = kNumbers[widest];
    } else {
      common = type;
    }
  }
  return common.value_or("");
}

/// One array has the same SQL for every length, and no limit to its length.
ListForm addAsArray(ExpandedStatement& statement, std::span<const Value> items) {
  std::string& literal = statement.arrays.emplace_front("{");
  for (const Value& item : items) appendElement(literal, item);
  statement.values.push_back(ValueAccess::withText(Type::text, Shape::array, literal += '}'));
  return {.elementType = commonPostgresType(items)};
}

/// Repeats the last item up to a power of two, so that few texts serve all lengths. `spare` is how
/// many parameters may still be added in this way.
ListForm addAsParameters(ExpandedStatement& statement, std::span<const Value> items,
                         std::size_t& spare) {
  if (items.empty()) return {};
  const std::size_t padding = std::min(std::bit_ceil(items.size()) - items.size(), spare);
  spare -= padding;
  statement.values.insert(statement.values.end(), items.begin(), items.end());
  statement.values.insert(statement.values.end(), padding, items.back());
  return {.placeholders = items.size() + padding};
}

bool isListValue(const Value& value) noexcept { return ValueAccess::shapeOf(value) == Shape::list; }

void refuseForeignArrays(std::span<const Value> values, SqlDialect dialect) {
  if (dialect == SqlDialect::postgresql) return;
  if (std::ranges::find(values, Shape::array, ValueAccess::shapeOf) == values.end()) return;
  failToBind("a std::vector: only PostgreSQL has arrays. For IN (?), pass a hads::List");
}

}  // namespace

ExpandedStatement expandLists(std::string_view sql, std::span<const Value> values,
                              SqlDialect dialect, bool backslashEscapes) {
  refuseLongSql(sql);
  refuseForeignArrays(values, dialect);
  std::vector<std::vector<Value>> items(values.size());
  std::size_t total = 0;
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (isListValue(values[i])) items[i] = itemsOfList(values[i]);
    total += isListValue(values[i]) ? items[i].size() : 1;
  }

  ExpandedStatement statement;
  std::vector<std::optional<ListForm>> forms(values.size());
  std::size_t spare = kMostPaddedParameters - std::min(total, kMostPaddedParameters);
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (!isListValue(values[i])) {
      statement.values.push_back(values[i]);
    } else if (dialect == SqlDialect::postgresql) {
      forms[i] = addAsArray(statement, items[i]);
    } else {
      forms[i] = addAsParameters(statement, items[i], spare);
    }
  }
  statement.sql = rewriteInLists(sql, forms, dialect, backslashEscapes);
  return statement;
}

void refuseExpansion(std::span<const Value> values, SqlDialect dialect) {
  if (!needExpansion(values, dialect)) return;
  refuseForeignArrays(values, dialect);
  throw UsageError{"a row cannot hold a List: run the statement once for each row"};
}

}  // namespace detail
}  // namespace hads
