#include "drivers/postgresql/user_code.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "base/ascii.hpp"
#include "base/utf8.hpp"
#include "drivers/postgresql/baseline.hpp"
#include "sqltext/lexer.hpp"

namespace hads::detail::pg {
namespace {

constexpr std::size_t kMostNames = 2048;
constexpr std::size_t kMostStatements = 1024;
constexpr std::size_t kLongestKeptText = std::size_t{16} << 10;
constexpr std::size_t kLongestName = 63;

/// The built-in functions that change the session, or that run SQL which is given to them as text.
constexpr std::string_view kOpaqueFunctions =
    "set_config setseed pg_advisory_lock pg_advisory_lock_shared pg_try_advisory_lock "
    "pg_try_advisory_lock_shared query_to_xml query_to_xml_and_xmlschema cursor_to_xml "
    "table_to_xml table_to_xml_and_xmlschema schema_to_xml schema_to_xml_and_xmlschema "
    "database_to_xml database_to_xml_and_xmlschema ts_stat ts_rewrite";

/// Ends both questions. It gives the number 0 if some sequence has a cache.
constexpr std::string_view kCacheQuestion =
    " UNION ALL (SELECT 0, true FROM pg_catalog.pg_sequence WHERE seqcache > 1 LIMIT 1)";

/// Gives the number of each name that stands for an object, and whether reading that may run code.
constexpr std::string_view kQuickQuestion = R"(
  SELECT number, complex FROM pg_catalog.unnest(ARRAY[{}]::name[]) WITH ORDINALITY AS n(name, number),
  LATERAL (SELECT relhasrules OR relrowsecurity, oid FROM pg_catalog.pg_class WHERE relname = name
    UNION ALL SELECT true, oid FROM pg_catalog.pg_proc WHERE proname = name
    UNION ALL SELECT true, oid FROM pg_catalog.pg_type WHERE typname = name AND typtype = 'd'
    UNION ALL SELECT true, pg_catalog.max(oid) FROM pg_catalog.pg_operator HAVING name = ''
    UNION ALL SELECT true, pg_catalog.max(oid) FROM pg_catalog.pg_cast HAVING name = ''
    OFFSET 0) AS object(complex, id) WHERE id >= 16384)";

/// Follows each name through `pg_depend`, once for a read and once for a write, and gives the
/// number of each name that leads to user code. It takes no lock on the application's tables.
/// Objects below 16384 are built in, and `pg_depend` omits them, so expression trees are searched
/// for the opaque functions. A name that leads to more than 300 objects is not followed to the end.
/// A rule for writes counts as user code, since it may insert where the text shows no INSERT. So
/// does a view or a policy that draws from a sequence.
constexpr std::string_view kDeepQuestion = R"(
  WITH opaque(pattern, in_default) AS (
    SELECT ':funcid (' || string_agg(oid::text, '|') || ') ',
      ':funcid (' || string_agg(oid::text, '|') FILTER (WHERE proname <> 'nextval') || ') '
    FROM pg_proc WHERE proname = ANY (string_to_array('{1} nextval setval', ' ')::name[])
  ), named(number, class, id) AS (
    SELECT number, class, id FROM unnest(ARRAY[{0}]::name[]) WITH ORDINALITY AS n(name, number),
    LATERAL (SELECT tableoid, oid FROM pg_class WHERE relname = name
      UNION ALL SELECT tableoid, oid FROM pg_proc WHERE proname = name
      UNION ALL SELECT tableoid, oid FROM pg_type WHERE typname = name AND typtype = 'd'
      UNION ALL SELECT p.tableoid, p.oid FROM pg_proc p WHERE name = '' AND provolatile = 'v'
        AND p.oid = ANY (ARRAY(SELECT oprcode::oid FROM pg_operator WHERE oid >= 16384
                               UNION SELECT castfunc FROM pg_cast WHERE oid >= 16384))
    ) AS object(class, id) WHERE id >= 16384)
  SELECT number, writes FROM named, (VALUES (false), (true)) AS way(writes) WHERE EXISTS (
    WITH RECURSIVE reached(class, id) AS (
      SELECT named.class, named.id
      UNION SELECT next.class, next.id FROM reached r, LATERAL (
        SELECT refclassid, refobjid FROM pg_depend
        WHERE classid = r.class AND objid = r.id AND deptype = 'n' AND (
          refclassid IN ('pg_proc'::regclass, 'pg_type'::regclass, 'pg_operator'::regclass)
          OR refclassid = 'pg_class'::regclass
             AND r.class IN ('pg_rewrite'::regclass, 'pg_policy'::regclass))
        UNION ALL SELECT classid, objid FROM pg_depend
        WHERE refclassid = r.class AND refobjid = r.id AND deptype IN ('a', 'i') AND (
          classid IN ('pg_rewrite'::regclass, 'pg_policy'::regclass)
          OR classid = 'pg_constraint'::regclass AND r.class = 'pg_type'::regclass
          OR writes AND r.class = 'pg_class'::regclass AND classid IN ('pg_trigger'::regclass,
               'pg_attrdef'::regclass, 'pg_constraint'::regclass, 'pg_class'::regclass))
        UNION ALL SELECT r.class, inhrelid FROM pg_inherits
        WHERE writes AND r.class = 'pg_class'::regclass AND inhparent = r.id
        UNION ALL SELECT r.class, conrelid FROM pg_trigger t, pg_constraint c
        WHERE writes AND r.class = 'pg_class'::regclass AND tgrelid = r.id AND c.oid = tgconstraint
          AND confrelid = r.id AND NOT (confupdtype IN ('a', 'r') AND confdeltype IN ('a', 'r'))
      ) AS next(class, id))
    SELECT FROM (SELECT *, row_number() OVER () AS place FROM reached) AS r
    WHERE place > 300 OR writes AND r.class = 'pg_rewrite'::regclass
      AND (SELECT ev_type <> '1' FROM pg_rewrite WHERE oid = r.id) OR CASE r.class::regclass::text
      WHEN 'pg_proc' THEN (SELECT prolang NOT IN (12, 13) OR provolatile = 'v' AND proparallel <> 's'
                           FROM pg_proc WHERE oid = r.id)
      ELSE CASE r.class::regclass::text
        WHEN 'pg_rewrite' THEN (SELECT concat(ev_qual, ev_action) FROM pg_rewrite WHERE oid = r.id)
        WHEN 'pg_policy' THEN (SELECT concat(polqual, polwithcheck) FROM pg_policy WHERE oid = r.id)
        WHEN 'pg_attrdef' THEN (SELECT adbin::text FROM pg_attrdef WHERE oid = r.id)
        WHEN 'pg_constraint' THEN (SELECT conbin::text FROM pg_constraint WHERE oid = r.id)
      END ~ CASE WHEN r.class = 'pg_attrdef'::regclass THEN (SELECT in_default FROM opaque)
                 ELSE (SELECT pattern FROM opaque) END END))";

/// The name as the catalog has it.
std::string catalogName(const SqlToken& token) {
  if (token.kind == SqlToken::Kind::word) return ascii::lower(token.text);
  std::string name;
  for (std::size_t at = 1; at + 1 < token.text.size(); at += token.text[at] == '"' ? 2 : 1) {
    name += token.text[at];
  }
  return name;
}

}  // namespace

UserCode::Verdict UserCode::judge(std::string_view sql, bool writes, bool backslashEscapes) {
  if (const auto found = statements_.find(sql); found != statements_.end()) [[likely]] {
    return judge(found->second, writes);
  }
  if (names_.size() >= kMostNames) forget();
  if (statements_.size() >= kMostStatements) statements_.clear();
  Statement statement = read(sql, backslashEscapes);
  const Verdict verdict = judge(statement, writes);
  if (sql.size() <= kLongestKeptText && !backslashEscapes) {
    statements_.emplace(sql, std::move(statement));
  }
  return verdict;
}

UserCode::Verdict UserCode::judge(Statement& statement, bool writes) noexcept {
  if (std::exchange(statement.judgedBy, answers_) == answers_) return statement.verdict;
  const auto has = [&](Answer answer) {
    return std::ranges::any_of(statement.names, [&](const Name* name) {
      return (writes ? name->onWrite : name->onRead) == answer;
    });
  };
  const bool runs = statement.opaque || has(Answer::runs);
  const bool open = !runs && (has(Answer::notAsked) || has(Answer::needsDeep));
  const bool needsDeep = open && (writes || has(Answer::needsDeep));
  wantsDeep_ |= needsDeep;
  wantsQuick_ |= open && !needsDeep;
  statement.verdict.isOpen = open;
  statement.verdict.needsOnlyQuickAnswer = open && !needsDeep;
  statement.verdict.mayRun = runs || open;
  return statement.verdict;
}

UserCode::Statement UserCode::read(std::string_view sql, bool backslashEscapes) {
  using enum SqlToken::Kind;
  Statement statement;
  const auto add = [&](std::string_view text) {
    const auto entry = names_.try_emplace(std::string{text}).first;
    if (std::ranges::find(statement.names, &entry->second) == statement.names.end()) {
      statement.names.push_back(&entry->second);
    }
  };
  add("");
  SqlLexer lexer{sql, SqlDialect::postgresql, backslashEscapes};
  for (SqlToken token = lexer.next(), previous; token.kind != end;
       previous = std::exchange(token, lexer.next())) {
    // U&"…" spells a name with escapes.
    statement.opaque |= token.text == "&" && isOneOf(previous, "u");
    if (token.kind != word && token.kind != quotedName) continue;
    if (ascii::isDigit(token.text.front()) || token.text.front() == '$') continue;
    const std::string name = catalogName(token);
    statement.verdict.readsSequenceState |= name == "currval" || name == "lastval";
    statement.verdict.mayDraw |= isOneOf({word, name}, "insert default nextval setval");
    statement.opaque |=
        isOneOf({word, name}, kOpaqueFunctions) || !isUtf8(name) || names_.size() >= 2 * kMostNames;
    if (!statement.opaque) add(truncateUtf8(name, kLongestName));
  }
  return statement;
}

std::vector<std::string> UserCode::question(bool deep, bool aboutAll) {
  std::vector<std::string> literals;
  asked_.clear();
  askedDeeply_ = deep;
  for (auto& [text, name] : names_) {
    const bool open =
        name.onWrite == Answer::notAsked || (deep && name.onWrite == Answer::needsDeep);
    if (!open && !aboutAll) continue;
    asked_.push_back(&name);
    literals.push_back(escapedLiteral(text));
  }
  if (!deep) return {fmt::format(kQuickQuestion, fmt::join(literals, ",")).append(kCacheQuestion)};
  // The planner overrates a recursive query so far that it would compile it first.
  return {
      "SELECT pg_catalog.set_config('search_path', 'pg_catalog, pg_temp', true), "
      "pg_catalog.set_config('jit', 'off', true), "
      "pg_catalog.set_config('enable_seqscan', 'off', true)",
      fmt::format(kDeepQuestion, fmt::join(literals, ","), kOpaqueFunctions)
          .append(kCacheQuestion)};
}

bool UserCode::learn(const PGresult* answer) {
  using enum Answer;
  std::vector<Name> told(asked_.size(), {safe, safe});
  cachesSequences_ = false;
  for (int row = 0; row < PQntuples(answer); ++row) {
    const std::size_t number = std::strtoul(PQgetvalue(answer, row, 0), nullptr, 10);
    cachesSequences_ |= number == 0;
    if (number == 0 || number > told.size()) continue;
    Name& name = told[number - 1];
    const bool flag = *PQgetvalue(answer, row, 1) == 't';
    if (askedDeeply_) {
      (flag ? name.onWrite : name.onRead) = runs;
    } else {
      name = {flag ? needsDeep : name.onRead, needsDeep};
    }
  }
  bool worsened = false;
  for (std::size_t i = 0; i < told.size(); ++i) {
    const Name before = std::exchange(*asked_[i], told[i]);
    worsened |= (before.onRead == safe && told[i].onRead != safe) ||
                (before.onWrite == safe && told[i].onWrite != safe);
  }
  asked_.clear();
  wantsQuick_ = false;
  wantsDeep_ &= !askedDeeply_;
  knowsDeeply_ |= askedDeeply_;
  ++answers_;
  return worsened;
}

void UserCode::forget() noexcept {
  statements_.clear();
  asked_.clear();
  names_.clear();
  wantsQuick_ = wantsDeep_ = knowsDeeply_ = false;
}

}  // namespace hads::detail::pg
