#include "drivers/mariadb/inspector.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <utility>

#include "base/ascii.hpp"

namespace hads::detail::mariadb {
namespace {

std::string spelledCell(const Row& row, std::size_t column) {
  const auto cell = row.get<Value>(column);
  if (cell.isNull()) return {};
  return cell.hasText() ? std::string{cell.asText()} : toString(cell);
}

}  // namespace

void NamedCells::set(std::string_view name, std::string value) {
  using Words = std::pair<std::string_view, std::string_view>;
  std::string key = ascii::lower(name);
  for (const auto& [old, present] : {Words{"master", "source"}, Words{"slave", "replica"}}) {
    if (const std::size_t at = key.find(old); at != std::string::npos) {
      key.replace(at, old.size(), present);
    }
  }
  cells_[key] = std::move(value);
}

std::string_view NamedCells::operator[](std::string_view name) const {
  const auto found = cells_.find(name);
  return found == cells_.end() ? std::string_view{} : found->second;
}

std::int64_t NamedCells::number(std::string_view name) const {
  const std::string_view text = (*this)[name];
  std::uint64_t number = 0;
  std::from_chars(text.begin(), text.end(), number);
  return static_cast<std::int64_t>(std::min<std::uint64_t>(number, INT64_MAX));
}

Inspector::Rows Inspector::ask(std::string_view sql) {
  Rows rows;
  for (const ResultSet& set : channel_.command(sql)) {
    for (const Row& row : set) {
      NamedCells& cells = rows.emplace_back();
      for (std::size_t i = 0; i < row.size(); ++i) {
        cells.set(set.columns()[i].name, spelledCell(row, i));
      }
    }
  }
  return rows;
}

std::optional<Inspector::Rows> Inspector::askIfAllowed(std::string_view sql) {
  try {
    return ask(sql);
  } catch (const SqlError& error) {
    if (!error.sqlState().starts_with("42")) throw;
    return std::nullopt;
  }
}

NamedCells Inspector::askVariables(std::string_view sql) {
  NamedCells variables;
  for (const NamedCells& row : ask(sql)) {
    variables.set(row["variable_name"], std::string{row["value"]});
  }
  return variables;
}

std::string Inspector::grantOf(std::string_view privilege) {
  const Rows rows = ask("SELECT CURRENT_USER() AS account LIMIT 1");
  const std::string_view account = rows.empty() ? "" : rows.front()["account"];
  const std::size_t at = std::min(account.rfind('@'), account.size());
  return fmt::format("GRANT {} TO {}@{}", privilege, quoteName(account.substr(0, at)),
                     quoteName(account.substr(std::min(at + 1, account.size()))));
}

}  // namespace hads::detail::mariadb
