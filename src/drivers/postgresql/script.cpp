#include "drivers/postgresql/script.hpp"

#include <string>
#include <utility>
#include <vector>

#include "drivers/postgresql/statement.hpp"
#include "sqltext/effects.hpp"

namespace hads::detail::pg {
namespace {

/// A part of a script, and whether a transaction of the borrower's is open once it has succeeded.
struct ScriptPart {
  std::string_view sql;
  bool staysOpen = false;
};

/// Cuts a script where a transaction ends, so that the next one can be set up, and the session
/// held in between.
std::vector<ScriptPart> partsOf(std::string_view sql, bool open, bool backslashEscapes) {
  std::vector<ScriptPart> parts;
  const char* partStart = sql.data();
  const auto cutAt = [&](const char* end) {
    parts.push_back({{std::exchange(partStart, end), end}, open});
  };
  const TokenList tokens = tokensOf({sql, SqlDialect::postgresql, backslashEscapes});
  for (const SqlPiece& piece : splitStatements(SqlTokens{tokens}, SqlDialect::postgresql)) {
    SqlEffects effects;
    addEffects(effects, piece, SqlDialect::postgresql);
    if (!effects.beginsOrEnds) continue;
    const std::string_view text{piece.tokens.token(0).text.begin(),
                                piece.tokens.token(piece.tokens.size() - 1).text.end()};
    const bool begins = effects.control == TransactionControl::begin;
    // Outside a block, a BEGIN or a ROLLBACK also covers the statements ahead of it.
    if (effects.commits || (open && !begins)) cutAt(text.begin());
    open = commandOf(text, effects) == Command::opening;
    if (!begins || piece.tokens.has("isolation")) cutAt(text.end());
  }
  cutAt(sql.end());
  return parts;
}

/// Sends the script between `prelude` and `last`, which gives no rows.
void sendScript(Backend& backend, const Prelude& prelude, std::string_view sql,
                std::string_view last, ResultWriter& out, Waiter& waiter) {
  std::string text;
  for (const std::string& command : prelude.local) text.append(command).append(";");
  Wire& wire = backend.wire;
  wire.start(false);
  // The line break ends a comment.
  wire.queue(text.append(sql).append(last.empty() ? "" : "\n;").append(last));
  wire.send(waiter);
  RowReader reader;
  for (std::size_t index = 0; const Result result = wire.next(waiter); ++index) {
    if (index < prelude.local.size()) continue;
    backend.observe(result.get(), sql);
    reader.write(result.get(), out);
  }
  wire.noteReceived(reader.largestRow());
  wire.finishOrThrow(waiter);
}

void runPlainly(Backend& backend, std::string_view sql, ResultWriter& out, Waiter& waiter) {
  // A script cannot be pipelined, and one such as VACUUM must be alone in its message. So changes
  // to the session go ahead in a round trip of their own.
  if (backend.hasLastingChanges()) Query{backend, "", false}.run({}, waiter);
  const bool commits = std::exchange(backend.keeper.expected, Command::query) == Command::write &&
                       backend.transactionState() == TransactionState::idle;
  const bool mayMissWarning = commits && !backend.beforeCommit().empty();
  sendScript(backend, backend.takePrelude(), sql,
             mayMissWarning ? "SET LOCAL client_min_messages = warning" : "", out, waiter);
}

void runPart(Backend& backend, const ScriptPart& part, ResultWriter& out, Waiter& waiter) {
  const auto [sql, staysOpen] = part;
  const bool wasOpen = backend.transactionState() != TransactionState::idle;
  const SqlEffects effects =
      scanSql(sql, SqlDialect::postgresql, backend.wire.backslashEscapes()).effects;
  if (effects.statements == 0) return;
  const bool holds = backend.keeper.mustHold();
  backend.keeper.expected = commandOf(sql, effects);
  const bool needsCare = (holds || !backend.settings.empty()) && !wasOpen;
  if (effects.statements == 1 && (needsCare || effects.beginsOrEnds)) {
    Query{backend, std::string{sql}, false}.execute({}, out, waiter);
    return;
  }
  if (!holds) {
    runPlainly(backend, sql, out, waiter);
    return;
  }
  sendScript(backend, backend.takePrelude(), sql, effects.beginsOrEnds && !staysOpen ? "BEGIN" : "",
             out, waiter);
  if (staysOpen) return;
  // The script's last statements are still in the transaction that holds the session.
  backend.keeper.held = true;
  const Prelude ending = backend.takePreludeOfCommit();
  backend.wire.start(true);
  backend.queue(ending);
  backend.wire.queue("COMMIT");
  backend.send(ending, waiter);
  backend.wire.finishOrThrow(waiter);
}

}  // namespace

void runScript(Backend& backend, std::string_view sql, ResultWriter& out, Waiter& waiter) {
  const bool setsEachUp = !backend.settings.empty() ||
                          (backend.baseline().perTransaction &&
                           (backend.keeper.mustHold() || !backend.localSettings().empty()));
  if (!setsEachUp) {
    runPlainly(backend, sql, out, waiter);
    return;
  }
  const bool open = backend.transactionState() != TransactionState::idle;
  for (const ScriptPart& part : partsOf(sql, open, backend.wire.backslashEscapes())) {
    runPart(backend, part, out, waiter);
  }
}

}  // namespace hads::detail::pg
