#include "sqltext/effects.hpp"

#include <algorithm>

#include "base/ascii.hpp"

namespace hads::detail {
namespace {

/// What may stand before a parenthesis without writing: keywords, types and built-in functions.
constexpr std::string_view kHarmlessCalls =
    "in count values and or not on as from where select exists join using over filter by any all "
    "some when then else case having limit offset distinct union intersect except lateral row "
    "array between like ilike is group within materialized partition index key against match "
    "rollup cube sets explain analyze first next set sum min max avg total coalesce nullif ifnull "
    "isnull if iif greatest least cast convert extract abs ceil ceiling floor round trunc truncate "
    "mod power pow sqrt exp ln log sign random rand length char_length character_length "
    "octet_length lower upper trim ltrim rtrim btrim lpad rpad left right substr substring "
    "substring_index split_part position strpos instr locate replace reverse repeat concat "
    "concat_ws format printf hex unhex encode decode md5 sha1 sha2 sha256 ascii chr char varchar "
    "decimal numeric binary typeof pg_typeof regexp_replace regexp_like regexp_match now date time "
    "datetime timestamp interval year month day hour minute second strftime julianday unixepoch "
    "date_trunc date_part date_format date_add date_sub datediff timestampdiff age to_char to_date "
    "to_timestamp to_number from_unixtime unix_timestamp curdate utc_timestamp current_timestamp "
    "clock_timestamp string_agg group_concat array_agg array_length array_to_string cardinality "
    "bool_and bool_or stddev variance percentile_cont row_number rank dense_rank ntile lag lead "
    "first_value last_value unnest generate_series json json_extract json_unquote json_object "
    "json_array json_each json_agg jsonb_agg json_arrayagg json_build_object jsonb_build_object "
    "to_json to_jsonb row_to_json to_tsvector to_tsquery uuid gen_random_uuid version "
    "sqlite_version database current_database current_schema current_setting user current_user "
    "connection_id pg_backend_pid pg_is_in_recovery inet_server_port sleep pg_sleep zeroblob "
    "randomblob";

constexpr std::string_view kSessionCalls =
    "set_config setseed get_lock pg_advisory_lock pg_advisory_lock_shared pg_try_advisory_lock "
    "pg_try_advisory_lock_shared dblink_connect";

constexpr std::string_view kSessionCommands =
    "reset use listen pragma attach detach prepare deallocate execute discard handler flush xa "
    "backup";

constexpr std::string_view kMysqlCommitters =
    "create alter drop rename truncate grant revoke lock unlock analyze check optimize repair "
    "flush reset cache install uninstall change start stop backup execute";

constexpr std::string_view kReadOnlySettings =
    "transaction_read_only default_transaction_read_only tx_read_only query_only";

std::string_view unquoted(const SqlToken& token) noexcept {
  const bool quoted = token.kind != SqlToken::Kind::word && token.text.size() >= 2;
  return quoted ? token.text.substr(1, token.text.size() - 2) : token.text;
}

/// Like `isOneOf`, for a name that may be in quotes.
bool names(const SqlToken& token, std::string_view words) noexcept {
  return isOneOf({SqlToken::Kind::word, unquoted(token)}, words);
}

/// The questions that are asked of one statement.
class StatementReader {
 public:
  StatementReader(std::span<const SqlToken> tokens, SqlDialect dialect) noexcept
      : tokens_{tokens}, mysql_{dialect == SqlDialect::mysql} {
    while (isSymbol(0, '(')) tokens_ = tokens_.subspan(1);
  }

  TransactionControl control() const noexcept {
    using enum TransactionControl;
    if (is(0, "begin")) return is(1, "not") ? none : begin;
    if (is(0, "start") && is(1, "transaction")) return begin;
    if (is(0, "xa") && is(1, "start begin")) return begin;
    if (is(0, "commit end") || (is(0, "xa") && is(1, "commit prepare"))) return commit;
    if (is(0, "prepare") && is(1, "transaction") && !mysql_) return commit;
    if (is(0, "rollback abort")) return is(1, "to") || is(2, "to") ? rollbackToSavepoint : rollback;
    return is(0, "savepoint release") ? savepoint : none;
  }

  bool runsProcedure() const noexcept {
    if (mysql_)
      return is(0, "call if case loop while repeat for") || (is(0, "begin") && is(1, "not"));
    return is(0, "call do");
  }

  bool mayWrite() const noexcept {
    if (control() != TransactionControl::none) return control() == TransactionControl::commit;
    if (is(0, "show use")) return false;
    const bool reads = is(0, "select with values table explain describe desc") ||
                       (is(0, "set") && !setsBeyondSession());
    if (!reads) return true;
    return any([this](std::size_t at) { return writesAt(at) || callsUnknownAt(at); });
  }

  bool mayCommitImplicitly() const noexcept {
    if (!mysql_) return false;
    if (is(0, "set")) return setsBeyondSession() || has("autocommit");
    if (is(0, "create drop") && (is(1, "temporary") || is(3, "temporary"))) return false;
    if (control() != TransactionControl::none) return control() == TransactionControl::begin;
    return is(0, kMysqlCommitters) || runsProcedure();
  }

  bool changesSession() const noexcept {
    if (is(0, "set")) return mysql_ || !is(1, "local transaction constraints");
    if (is(0, kSessionCommands) || runsProcedure()) return true;
    if (mysql_ ? is(0, "lock") : is(0, "load") || (is(0, "declare") && has("hold"))) return true;
    return any([this](std::size_t at) {
      return (names(token(at), kSessionCalls) && isSymbol(at + 1, '(')) || makesTemporaryAt(at) ||
             setsVariableAt(at);
    });
  }

  bool changesDatabase() const noexcept { return is(0, "use"); }

  bool asksReadOnly() const noexcept { return setsAccess("only") || touchesReadOnlySetting(); }

  bool liftsReadOnly() const noexcept {
    return setsAccess("write") || touchesReadOnlySetting() ||
           (is(0, "reset discard") && is(1, "all"));
  }

 private:
  /// An index past either end gives an empty token.
  SqlToken token(std::size_t at) const noexcept {
    return at < tokens_.size() ? tokens_[at] : SqlToken{};
  }
  bool is(std::size_t at, std::string_view words) const noexcept {
    return isOneOf(token(at), words);
  }
  bool isSymbol(std::size_t at, char symbol) const noexcept {
    return token(at).kind == SqlToken::Kind::symbol && token(at).text.front() == symbol;
  }
  template <class Test>
  bool any(Test test) const noexcept {
    for (std::size_t at = 0; at < tokens_.size(); ++at) {
      if (test(at)) return true;
    }
    return false;
  }
  bool has(std::string_view words) const noexcept {
    return any([&](std::size_t at) { return names(token(at), words); });
  }

  bool setsBeyondSession() const noexcept {
    return is(1, "password statement default") || has("global persist persist_only");
  }

  bool writesAt(std::size_t at) const noexcept {
    if (is(at, "update")) return !is(at - 1, "for key");
    if (is(at, "into")) return !isSymbol(at + 1, '@');
    return is(at, "insert delete merge nextval create execute refresh") ||
           (is(at, "next") && is(at + 1, "value"));
  }

  bool callsUnknownAt(std::size_t at) const noexcept {
    const SqlToken::Kind kind = token(at).kind;
    if (kind != SqlToken::Kind::word && kind != SqlToken::Kind::quotedName) return false;
    // After these comes a name with a list of columns.
    if (!isSymbol(at + 1, '(') || is(at - 1, "as with recursive")) return false;
    return isSymbol(at - 1, '.') || !is(at, kHarmlessCalls);
  }

  bool makesTemporaryAt(std::size_t at) const noexcept {
    if (is(at, "temp temporary") && is(at - 1, "create replace local global into")) return true;
    return is(0, "create") && names(token(at), "temp pg_temp") && isSymbol(at + 1, '.');
  }

  bool setsVariableAt(std::size_t at) const noexcept {
    if (!mysql_) return false;
    if (isSymbol(at, '@')) return is(at - 1, "into") || is(0, "load get");
    return isSymbol(at, ':') && isSymbol(at + 1, '=');
  }

  bool setsAccess(std::string_view mode) const noexcept {
    return is(0, "set begin start") &&
           any([&](std::size_t at) { return is(at, "read") && is(at + 1, mode); });
  }

  bool touchesReadOnlySetting() const noexcept {
    const bool assigns = is(0, "set reset") || (is(0, "pragma") && tokens_.size() > 2) ||
                         (is(0, "update") && has("pg_settings"));
    if (assigns && has(kReadOnlySettings)) return true;
    // A setting whose name is not spelled out may be any.
    return any([this](std::size_t at) {
      if (!names(token(at), "set_config") || !isSymbol(at + 1, '(')) return false;
      const bool literal = token(at + 2).text.starts_with('\'') && isSymbol(at + 3, ',');
      return !literal || names(token(at + 2), kReadOnlySettings);
    });
  }

  std::span<const SqlToken> tokens_;
  bool mysql_;
};

}  // namespace

bool isOneOf(const SqlToken& token, std::string_view words) noexcept {
  if (token.kind != SqlToken::Kind::word) return false;
  while (words.size() >= token.text.size() && !words.empty()) {
    const std::size_t length = std::min(words.find(' '), words.size());
    if (ascii::sameIgnoringCase(words.substr(0, length), token.text)) return true;
    words.remove_prefix(std::min(length + 1, words.size()));
  }
  return false;
}

void addEffects(SqlEffects& effects, std::span<const SqlToken> statement, SqlDialect dialect) {
  using enum TransactionControl;
  const StatementReader reader{statement, dialect};
  const TransactionControl control = reader.control();
  if (effects.statements++ == 0) effects.control = control;
  effects.beginsOrEnds |= control == begin || control == commit || control == rollback;
  effects.commits |= control == commit;
  effects.mayWrite |= reader.mayWrite();
  effects.mayCommitImplicitly |= reader.mayCommitImplicitly();
  effects.runsProcedure |= reader.runsProcedure();
  effects.changesSession |= reader.changesSession();
  effects.changesDatabase |= reader.changesDatabase();
  effects.asksReadOnly |= reader.asksReadOnly();
  effects.liftsReadOnly |= reader.liftsReadOnly();
}

}  // namespace hads::detail
