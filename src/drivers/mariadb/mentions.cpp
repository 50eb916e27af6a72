#include "drivers/mariadb/mentions.hpp"

#include <utility>
#include <vector>

#include "base/ascii.hpp"
#include "sqltext/lexer.hpp"

namespace hads::detail::mariadb {
namespace {

/// Common words before a parenthesis that never name a stored function. Any other is looked up.
constexpr std::string_view kBuiltIn =
    "in values value and or not on as from where select exists join using over by any all when "
    "then else having distinct union like if index key match against partition return count sum "
    "min max avg now coalesce ifnull nullif cast convert concat concat_ws lower upper length "
    "repeat left right substring replace insert char varchar decimal binary int round abs hex "
    "sleep database connection_id last_insert_id row_count found_rows current_timestamp";

constexpr std::string_view kTableModifiers =
    "into low_priority high_priority delayed ignore quick lateral table";

/// Follows a text just far enough to know where a table's name can stand.
class MentionFinder {
 public:
  MentionFinder(std::string_view sql, bool backslashEscapes)
      : lexer_{sql, SqlDialect::mysql, backslashEscapes} {
    advance();
  }

  Mentions find() && {
    if (isOneOf(next_, "show")) {
      advance();
      found_.readsDiagnostics = isOneOf(next_, "warnings errors count");
      found_.recalls.warnings = found_.readsDiagnostics;
      found_.lists = !found_.readsDiagnostics;
      while (next_.kind != SqlToken::Kind::end && token_.text != ";") advance();
    }
    while (next_.kind != SqlToken::Kind::end) {
      advance();
      noteWord();
      if (!takeSymbol() && !takeKeyword()) takeName();
    }
    return std::move(found_);
  }

 private:
  enum class Expect { nothing, table, procedure };

  void advance() noexcept {
    previous_ = std::exchange(token_, next_);
    next_ = lexer_.next();
    while (next_.kind == SqlToken::Kind::comment) next_ = lexer_.next();
  }

  void noteWord() noexcept {
    if (token_.kind != SqlToken::Kind::word) return;
    found_.selects |= isOneOf(token_, "select");
    found_.defines |= isOneOf(token_, "create alter drop rename");
    noteRecall();
    inserts_ |= isOneOf(token_, "insert replace") && next_.text != "(";
    found_.upserts |= isOneOf(token_, "key") && isOneOf(previous_, "duplicate");
    found_.returnsInserted |= inserts_ && isOneOf(token_, "returning");
    found_.drawsFromSequence |=
        (isOneOf(token_, "nextval") && (next_.text == "(" || previous_.text == ".")) ||
        (isOneOf(token_, "next") && isOneOf(next_, "value"));
    found_.setsNextTransaction |= isOneOf(token_, "transaction") && isOneOf(previous_, "set");
    if (isOneOf(token_, "set") && !isOneOf(previous_, "character") && !isOneOf(next_, "new"))
      found_.assigns |= !std::exchange(awaitsColumns_, false);
  }

  void noteRecall() noexcept {
    Recall& recalls = found_.recalls;
    const bool diagnoses = isOneOf(token_, "diagnostics");
    recalls.key |=
        isOneOf(token_, "last_insert_id") ||
        (isOneOf(token_, "identity") && (previous_.text == "@" || previous_.text == "."));
    // LOAD makes keys and reports none, so an earlier key must go before it runs.
    recalls.key |= isOneOf(token_, "load");
    recalls.rowCount |= diagnoses || isOneOf(token_, "row_count");
    recalls.foundRows |= isOneOf(token_, "found_rows");
    recalls.warnings |= diagnoses || isOneOf(token_, "warning_count error_count");
    recalls.sequences |= (isOneOf(token_, "lastval") && next_.text == "(") ||
                         (isOneOf(token_, "currval") && previous_.text == ".") ||
                         (isOneOf(token_, "previous") && isOneOf(next_, "value"));
    found_.readsDiagnostics |= recalls.rowCount || recalls.foundRows || recalls.warnings;
  }

  bool takeSymbol() {
    if (token_.kind != SqlToken::Kind::symbol) return false;
    const bool expected = expect_ == Expect::table;
    expect_ = Expect::nothing;
    if (token_.text == "(") {
      inTables_.push_back(expected);
      if (isOneOf(previous_, "extract trim substring substr convert char"))
        callDepth_ = inTables_.size();
    } else if (token_.text == ")" && inTables_.size() > 1) {
      if (callDepth_ == inTables_.size()) callDepth_ = 0;
      inTables_.pop_back();
    } else if (token_.text == ";") {
      inTables_.assign(1, false);
      callDepth_ = 0;
      awaitsColumns_ = false;
    }
    if ((token_.text == "(" || token_.text == ",") && inTables_.back()) expect_ = Expect::table;
    return true;
  }

  bool takeKeyword() {
    if (token_.kind != SqlToken::Kind::word) return false;
    if (expect_ == Expect::table && isOneOf(token_, kTableModifiers)) return true;
    if (callDepth_ == inTables_.size() && isOneOf(token_, "from using")) return true;
    // FOR UPDATE, ON DUPLICATE KEY UPDATE, and an index hint FOR JOIN or FOR ORDER BY.
    if (isOneOf(previous_, "for key") && isOneOf(token_, "update join order group")) {
      if (isOneOf(token_, "update")) inTables_.back() = false;
      return true;
    }
    const bool changes = isOneOf(token_, "update delete load") ||
                         (isOneOf(token_, "insert replace") && next_.text != "(");
    found_.changesRows |= changes;
    awaitsColumns_ |= changes;
    if (changes || isOneOf(token_, "from join straight_join table") ||
        (isOneOf(token_, "using") && next_.text != "(")) {
      inTables_.back() = true;
      expect_ = Expect::table;
    } else if (isOneOf(token_, "select with where set group order having limit values into")) {
      inTables_.back() = false;
      expect_ = Expect::nothing;
    } else if (isOneOf(token_, "call")) {
      expect_ = Expect::procedure;
    } else {
      return false;
    }
    return true;
  }

  /// Under ANSI_QUOTES, a name may be in double quotes.
  static bool isName(const SqlToken& token) noexcept {
    return token.kind == SqlToken::Kind::word || token.kind == SqlToken::Kind::quotedName ||
           token.text.starts_with('"');
  }

  static std::string nameOf(const SqlToken& token) {
    if (token.kind == SqlToken::Kind::word) return std::string{token.text};
    std::string name;
    for (std::size_t at = 1; at + 1 < token.text.size(); ++at) {
      name += token.text[at];
      if (token.text[at] == token.text.front()) ++at;
    }
    return name;
  }

  void takeName() {
    const Expect expected = std::exchange(expect_, Expect::nothing);
    if (!isName(token_)) return;
    SqlToken schema;
    while (next_.text == ".") {
      schema = token_;
      advance();
      if (!isName(next_)) return;
      advance();
    }
    const bool plain = schema.text.empty() && token_.kind == SqlToken::Kind::word;
    if (expected == Expect::table) {
      if (!plain || !isOneOf(token_, "dual json_table"))
        found_.objects[{nameOf(schema), false, nameOf(token_)}] = true;
    } else if (expected == Expect::procedure ||
               (next_.text == "(" && !(plain && isOneOf(token_, kBuiltIn)))) {
      found_.objects[{nameOf(schema), true, ascii::lower(nameOf(token_))}] |=
          !plain || expected == Expect::procedure;
    }
  }

  SqlLexer lexer_;
  SqlToken previous_;
  SqlToken token_;
  SqlToken next_;
  Expect expect_ = Expect::nothing;
  /// For each open parenthesis, whether a comma is followed by a table.
  std::vector<bool> inTables_{false};
  /// The depth of the last call in whose arguments FROM or USING is followed by no table.
  std::size_t callDepth_ = 0;
  /// The next SET is that of an UPDATE or an INSERT.
  bool awaitsColumns_ = false;
  bool inserts_ = false;
  Mentions found_;
};

}  // namespace

Mentions findMentions(std::string_view sql, bool backslashEscapes) {
  return MentionFinder{sql, backslashEscapes}.find();
}

}  // namespace hads::detail::mariadb
