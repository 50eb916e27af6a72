#include "drivers/postgresql/inspector.hpp"

#include <fmt/format.h>

#include <charconv>

namespace hads::detail::pg {

std::vector<Inspector::TextRow> Inspector::ask(std::string_view sql, Waiter& waiter) {
  // With this path, no function or view of a user's can stand in for the server's.
  const Result result =
      backend_.wire.run(fmt::format("{}{} SET LOCAL search_path = pg_catalog, pg_temp; {}",
                                    kReadCommitted, kAsLoginRole, sql),
                        waiter);
  std::vector<TextRow> rows;
  for (int row = 0; row < PQntuples(result.get()); ++row) {
    TextRow& cells = rows.emplace_back();
    for (int column = 0; column < PQnfields(result.get()); ++column) {
      cells.emplace_back(PQgetvalue(result.get(), row, column));
    }
  }
  return rows;
}

Inspector::TextRow Inspector::askOne(std::string_view sql, Waiter& waiter) {
  std::vector<TextRow> rows = ask(sql, waiter);
  if (rows.empty()) throw SqlError{"the server does not describe itself", SqlErrorKind::other};
  return std::move(rows.front());
}

std::int64_t Inspector::numberIn(std::string_view cell) noexcept {
  std::int64_t number = 0;
  std::from_chars(cell.begin(), cell.end(), number);
  return number;
}

}  // namespace hads::detail::pg
