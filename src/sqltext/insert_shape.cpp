#include "sqltext/insert_shape.hpp"

#include "sqltext/tokens.hpp"

namespace hads::detail {
namespace {

/// Reads the clauses of an INSERT from left to right.
class InsertReader {
 public:
  explicit InsertReader(const SqlTokens& sql) noexcept : sql_{sql} {}

  std::optional<InsertShape> read() {
    // MariaDB's SET STATEMENT ... FOR can stand before it.
    if (sql_.is(0, "set")) at_ = find([this](std::size_t at) { return sql_.is(at, "for"); }) + 1;
    if (!take("insert replace")) return std::nullopt;
    while (sql_.is(at_, "low_priority delayed high_priority ignore into")) ++at_;
    if (!readTable()) return std::nullopt;
    if (take("partition")) skipParentheses();
    if (sql_.isSymbol(at_, '(') && !sql_.is(at_ + 1, "select with")) readColumns();
    readRows();
    return std::move(shape_);
  }

 private:
  bool take(std::string_view words) noexcept {
    if (!sql_.is(at_, words)) return false;
    ++at_;
    return true;
  }
  template <class Test>
  std::size_t find(Test test) const noexcept {
    return sql_.findOutsideParentheses(at_, test);
  }
  void skipParentheses() noexcept {
    ++at_;
    at_ = find([](std::size_t) { return false; }) + 1;
  }

  bool readTable() {
    using enum SqlToken::Kind;
    for (;; at_ += 2) {
      const auto [kind, text] = sql_.token(at_);
      // With `sql_mode=ANSI_QUOTES`, what looks like a string is a name.
      if (kind != word && kind != quotedName && kind != string) return false;
      shape_.table += text;
      if (!sql_.isSymbol(at_ + 1, '.')) break;
      shape_.table += '.';
    }
    ++at_;
    return true;
  }

  void readColumns() {
    const std::size_t first = at_ + 1;
    skipParentheses();
    for (std::size_t at = first; at + 1 < at_; ++at) {
      if (sql_.isSymbol(at + 1, ',') || at + 2 == at_)
        shape_.columns.emplace_back(sql_.unquoted(at));
    }
  }

  void readRows() {
    if (take("set")) {
      shape_.oneRow = true;
    } else if (take("values value")) {
      take("row");
      ++at_;
      readItems();
      shape_.oneRow = !sql_.isSymbol(at_, ',');
    } else if (take("select")) {
      readItems();
    }
  }

  /// Reads a list of expressions, and passes the token that ends it.
  void readItems() {
    std::size_t placeholders = 0;
    std::size_t counted = 0;
    for (bool more = true; more;) {
      const std::size_t end = find(
          [this](std::size_t at) { return sql_.isSymbol(at, ',') || sql_.is(at, "from union"); });
      // A star stands for any number of columns, so the positions after it are unknown.
      if (sql_.isSymbol(end - 1, '*')) return;
      for (; counted < at_; ++counted) placeholders += isPlaceholder(counted) ? 1 : 0;
      InsertShape::Item item;
      if (end == at_ + 1 || sql_.is(at_ + 1, "as")) {
        item.asksForKey = sql_.is(at_, "null default 0");
        if (isPlaceholder(at_)) item.placeholder = placeholders;
      }
      if (end > at_) shape_.firstRow.push_back(item);
      more = sql_.isSymbol(end, ',');
      at_ = end + 1;
    }
  }

  bool isPlaceholder(std::size_t at) const noexcept {
    return sql_.token(at).kind == SqlToken::Kind::placeholder;
  }

  SqlTokens sql_;
  std::size_t at_ = 0;
  InsertShape shape_;
};

}  // namespace

std::optional<InsertShape> readInsertShape(std::string_view sql, bool backslashEscapes) {
  const TokenList tokens = tokensOf({sql, SqlDialect::mysql, backslashEscapes});
  return InsertReader{SqlTokens{tokens}}.read();
}

}  // namespace hads::detail
