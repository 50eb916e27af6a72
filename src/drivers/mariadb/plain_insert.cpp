#include "drivers/mariadb/plain_insert.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "base/ascii.hpp"
#include "drivers/mariadb/server_facts.hpp"
#include "sqltext/lexer.hpp"

namespace hads::detail::mariadb {
namespace {

class PlainInsertParser {
 public:
  explicit PlainInsertParser(std::string_view sql) noexcept
      : sql_{sql}, lexer_{sql, SqlDialect::mysql, true} {
    advance();
  }

  std::optional<PlainInsert> parse() && {
    if (!take("insert")) return std::nullopt;
    take("into");
    if (!takeTarget() || !(take("values") || take("value"))) return std::nullopt;
    const std::size_t rowStart = position();
    if (!takeRow()) return std::nullopt;
    insert_.head = sql_.substr(0, rowStart);
    insert_.row = sql_.substr(rowStart, taken_ - rowStart);
    take(";");
    if (token_.kind != SqlToken::Kind::end) return std::nullopt;
    return std::move(insert_);
  }

 private:
  std::size_t position() const noexcept {
    if (token_.kind == SqlToken::Kind::end) return sql_.size();
    return static_cast<std::size_t>(token_.text.data() - sql_.data());
  }

  void advance() noexcept {
    taken_ = position() + token_.text.size();
    token_ = lexer_.next();
    while (token_.kind == SqlToken::Kind::comment) token_ = lexer_.next();
  }

  bool take(std::string_view text) noexcept {
    if (!ascii::sameIgnoringCase(token_.text, text)) return false;
    advance();
    return true;
  }

  template <class TakeItem>
  bool takeRestOfList(TakeItem takeItem) {
    while (takeItem()) {
      if (!take(",")) return take(")");
    }
    return false;
  }

  bool takeName(std::string& name) {
    const std::string_view text = token_.text;
    const bool quoted = text.size() > 2 && (text.front() == '`' || text.front() == '"');
    if (!quoted && token_.kind != SqlToken::Kind::word) return false;
    name = quoted ? text.substr(1, text.size() - 2) : text;
    advance();
    return name.find_first_of("`\"") == std::string::npos;
  }

  bool takeTarget() {
    if (!takeName(insert_.table)) return false;
    if (take(".")) {
      insert_.database = std::exchange(insert_.table, {});
      if (!takeName(insert_.table)) return false;
    }
    const auto takeColumn = [this] { return takeName(insert_.columns.emplace_back()); };
    return !take("(") || takeRestOfList(takeColumn);
  }

  bool takeRow() {
    std::size_t place = 0;
    const auto takeNext = [&] {
      if (token_.text == "?") insert_.placeholders.push_back(place);
      ++place;
      return takeValue();
    };
    return take("(") && takeRestOfList(takeNext);
  }

  bool takeDigits() noexcept {
    if (token_.text.empty() || !std::ranges::all_of(token_.text, ascii::isDigit)) return false;
    advance();
    return true;
  }

  bool takeValue() noexcept {
    if (take("?") || take("null") || take("true") || take("false")) return true;
    if (take("now") || take("current_timestamp")) {
      if (!take("(")) return true;
      takeDigits();
      return take(")");
    }
    if (token_.text.starts_with('\'')) return take(token_.text);
    take("-");
    return takeDigits() && (!take(".") || takeDigits());
  }

  std::string_view sql_;
  SqlLexer lexer_;
  SqlToken token_;
  /// Where the token before `token_` ends.
  std::size_t taken_ = 0;
  PlainInsert insert_;
};

}  // namespace

std::string PlainInsert::quotedTable() const {
  return (database.empty() ? "" : quoteName(database) + ".") + quoteName(table);
}

std::string PlainInsert::withRows(std::size_t rows) const {
  std::string sql = head + row;
  for (std::size_t more = 1; more < rows; ++more) sql.append(",").append(row);
  return sql;
}

std::optional<PlainInsert> parsePlainInsert(std::string_view sql) {
  // What a backslash or an executable comment means depends on the server, and a hint can change
  // `sql_mode`.
  const auto has = [sql](std::string_view sign) { return ascii::contains(sql, sign); };
  if (std::ranges::any_of(std::array{"\\", "/*!", "/*M!", "/*+"}, has)) return std::nullopt;
  return PlainInsertParser{sql}.parse();
}

}  // namespace hads::detail::mariadb
