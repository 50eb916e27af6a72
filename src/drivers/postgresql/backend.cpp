#include "drivers/postgresql/backend.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <iterator>

#include "base/ascii.hpp"
#include "drivers/postgresql/call_settings.hpp"
#include "drivers/postgresql/errors.hpp"
#include "drivers/postgresql/sql_traits.hpp"

namespace hads::detail::pg {
namespace {

/// Inside a transaction, retired plans are left alone until there are this many.
constexpr std::size_t kRetiredInTransaction = 32;

void appendCommands(std::vector<std::string>& commands, std::vector<std::string> more) {
  std::ranges::move(more, std::back_inserter(commands));
}

}  // namespace

Backend::Backend(Handle handle) : wire{std::move(handle)} {}

void Backend::screen(std::string_view sql) {
  if (sql.find('\0') != std::string_view::npos) throw UsageError{"the SQL has a NUL character"};
  mayRoundFloats |= mentions(sql, "extra_float_digits");
}

void Backend::noteSettings(std::span<const CallSetting> made) {
  if (changeParsing(made)) plans.noteSettingChange();
  for (const CallSetting& setting : made) {
    if (ascii::contains(setting.name(), ".")) continue;
    screen(setting.name());
    keeper.noteLocalSetting();
  }
}

std::string Backend::settingsForSession() {
  noteSettings(settings);
  keeper.noteLastingSetting();
  return settingsAsSql(settings, false);
}

void Backend::planSettings(Prelude& prelude, Command command, bool idle, bool canBind) {
  const bool opens = command == Command::opening && canBind;
  if (settings.empty() || !(idle || opens)) [[likely]]
    return;
  noteSettings(settings);
  settingsAreDue = false;
  if (opens) {
    // The statement may name a level, which cannot follow a query.
    prelude.setsBehind = true;
  } else if (!canBind) {
    prelude.local.push_back(settingsAsSql(settings, true));
  } else {
    prelude.setsAhead =
        command != Command::alone && command != Command::commit && command != Command::rollback;
  }
}

void Backend::planReadOnly(Prelude& prelude, bool refusing) const {
  if (!wanted.readOnly) {
    if (!refusing) return;
    // Not `off`: the server's own setting may be on, as it is on a primary that has been demoted.
    prelude.lasting.emplace_back("RESET default_transaction_read_only");
    prelude.refusing = false;
    return;
  }
  if (baseline().perTransaction) return;
  const std::string_view current = wire.reported("default_transaction_read_only");
  if (!keeper.refusing && current == "on") {
    // Someone else has turned the setting on: leave it alone.
    prelude.local.emplace_back("SET transaction_read_only = on");
  } else if (!refusing || current == "off") {
    prelude.lasting.emplace_back("SET default_transaction_read_only = on");
    prelude.refusing = true;
  }
}

bool Backend::deallocatesNow() const noexcept {
  const TransactionState state = wire.transactionState();
  const std::size_t enough = state == TransactionState::idle ? 1 : kRetiredInTransaction;
  return state != TransactionState::failed && plans.retiredCount() >= enough;
}

bool Backend::hasLastingChanges() {
  Prelude prelude;
  if (transactionState() == TransactionState::idle) planReadOnly(prelude, keeper.refusing);
  return deallocatesNow() || keeper.renewalIsDue() || !prelude.lasting.empty();
}

std::vector<std::string> Backend::localSettings() const {
  if (!baseline().perTransaction) {
    if (wanted.isolation == Isolation::serverDefault) return {};
    return {fmt::format("SET transaction_isolation = '{}'", isolationName(wanted.isolation))};
  }
  // The modes come first, because a level cannot be chosen after a query.
  std::vector<std::string> commands = sharedModes();
  appendCommands(commands, sharedSettings());
  return commands;
}

std::vector<std::string> Backend::sharedModes() const {
  std::vector<std::string> commands;
  const Isolation level =
      wanted.isolation != Isolation::serverDefault ? wanted.isolation : baseline().isolation;
  if (level != Isolation::serverDefault) {
    commands.push_back(fmt::format("SET transaction_isolation = '{}'", isolationName(level)));
  }
  if (wantsReadOnly()) commands.emplace_back("SET transaction_read_only = on");
  return commands;
}

std::vector<std::string> Backend::sharedSettings() const {
  // Local settings would hide those that the borrower makes.
  return keeper.holdsToTheEnd() ? baseline().applyOnce(false) : baseline().applyLocally();
}

Prelude Backend::takeChanges(bool mayAsk) {
  Prelude prelude;
  if (deallocatesNow()) {
    for (const PlanId plan : plans.takeRetired()) {
      prelude.lasting.push_back("DEALLOCATE " + plans.nameOf(plan));
    }
  }
  if (transactionState() == TransactionState::idle) {
    prelude.renews = keeper.renewalIsDue();
    if (prelude.renews) {
      plans.noteReset();
      appendCommands(prelude.lasting, baseline().undo());
      prelude.refusing = false;
    }
    prelude.local = localSettings();
    planReadOnly(prelude, keeper.refusing && !prelude.renews);
    // It takes a snapshot, after which the statement's BEGIN could not choose a level.
    if (mayAsk && !baseline().perTransaction && keeper.takeSequenceDiscard())
      prelude.lasting.emplace_back(kDiscardSequences);
    prelude.asks = mayAsk && !baseline().perTransaction && keeper.quickQuestionIsDue();
    if (prelude.asks) appendCommands(prelude.lasting, keeper.question(false));
    if (!prelude.lasting.empty()) {
      prelude.lasting.insert(prelude.lasting.begin(), kBeginOwn);
      prelude.lasting.emplace_back("COMMIT");
    }
  } else if (keeper.holdsToTheEnd() && transactionState() == TransactionState::open) {
    prelude.local = baseline().applyOnce(true);
  }
  if (keeper.takeSequenceDiscard()) prelude.local.emplace_back(kDiscardSequences);
  return prelude;
}

Prelude Backend::takePreludeOfPipeline() {
  Prelude prelude = takeChanges(true);
  if (const char* const end = keeper.endHold())
    prelude.lasting.insert(prelude.lasting.begin(), end);
  return prelude;
}

Prelude Backend::takePreludeOfCommit() {
  Prelude prelude;
  planTrailer(prelude, Command::commit, false);
  return prelude;
}

Prelude Backend::takePrelude(std::string_view sql) {
  const bool idle = transactionState() == TransactionState::idle;
  const bool shared = baseline().perTransaction;
  Command command = keeper.expected;
  // A procedure must not commit the transaction that makes it read-only.
  if (shared && command == Command::alone && wantsReadOnly()) command = Command::write;
  // Such a command may commit by itself, and go on.
  const bool setsSession = !settings.empty() && idle && command == Command::alone && !sql.empty();
  std::string forSession = setsSession ? settingsForSession() : "";
  Prelude prelude = takeChanges(!sql.empty() && command != Command::alone);
  if (shared && command == Command::opening && !sql.empty()) {
    // The statement may name a level.
    prelude.local = idle ? sharedModes() : std::vector<std::string>{};
    prelude.trailer = sharedSettings();
  } else if (idle && command == Command::alone && keeper.holdsToTheEnd()) {
    prelude.local = sharedSettings();
    if (!prelude.local.empty()) {
      prelude.local.insert(prelude.local.begin(), kBeginOwn);
      prelude.local.emplace_back("COMMIT");
    }
  }
  if (setsSession) appendCommands(prelude.local, {kBeginOwn, std::move(forSession), "COMMIT"});
  planSettings(prelude, command, idle, !sql.empty());
  if (idle && keeper.mustHold()) [[unlikely]] {
    // In a block of ours, the session stays held even if the statement fails.
    const bool inBlock =
        command == Command::query || command == Command::write || command == Command::copy;
    if (inBlock) prelude.local.insert(prelude.local.begin(), "BEGIN");
    if (const char* const end = keeper.endHold()) prelude.local.insert(prelude.local.begin(), end);
    keeper.held = inBlock;
  }
  const bool ends = command == Command::commit || command == Command::rollback;
  if (!sql.empty() && (idle || ends)) planTrailer(prelude, command, idle);
  return prelude;
}

void Backend::planTrailer(Prelude& prelude, Command command, bool idle) {
  const bool hold = keeper.mustHold();
  switch (command) {
    case Command::copy:
    case Command::opening:
      return;
    case Command::query:
      if (hold) prelude.trailer = {"COMMIT"};
      break;
    case Command::write:
      prelude.trailer = beforeCommit();
      if (hold) prelude.trailer.emplace_back("COMMIT");
      break;
    case Command::alone:
      if (hold) prelude.trailer = {"BEGIN", hearWarnings(true), "COMMIT"};
      break;
    case Command::rollback:
      break;
    case Command::commit:
      if (!idle && wire.transactionState() == TransactionState::open) {
        appendCommands(prelude.local, beforeCommit());
      }
  }
  if (hold) prelude.trailer.emplace_back(kBeginOwn);
  keeper.held = prelude.holds = hold;
}

std::vector<std::string> Backend::beforeCommit() const {
  if (wanted.readOnly) return {};
  // A COMMIT that fails leaves no transaction by which to hold the session.
  if (keeper.mustHold()) return {"SET CONSTRAINTS ALL IMMEDIATE", hearWarnings(true)};
  if (!keeper.mayHideWarnings()) return {};
  return {hearWarnings(true)};
}

void Backend::queue(const Prelude& prelude) {
  for (const std::string& command : prelude.lasting) wire.queue(command);
  for (const std::string& command : prelude.local) wire.queue(command);
  if (prelude.setsAhead) queueSettings(own, settings);
}

void Backend::send(const Prelude& prelude, Waiter& waiter) {
  for (const std::string& command : prelude.trailer) wire.queue(command);
  if (prelude.setsBehind) queueSettings(own, settings);
  if (prelude.holds) {
    sendAndHold(waiter);
  } else {
    wire.send(waiter);
  }
}

void Backend::sendAndHold(Waiter& waiter) {
  // Pgpool-II leaves a session with its client anyway.
  if (!wire.comment().empty()) {
    wire.send(waiter);
    return;
  }
  // PgBouncer takes no session back while a reply is still to come.
  wire.sendWithSequel({"ROLLBACK", kBeginOwn}, waiter);
  keeper.held = true;
}

bool Backend::passLasting(const Prelude& prelude, Waiter& waiter) {
  if (!wire.skip(prelude.lasting.size() - (prelude.asks ? 2 : 0), waiter)) return false;
  if (prelude.asks) {
    const Result answer = wire.next(waiter);
    if (!answer || !wire.skip(2, waiter)) return false;
    keeper.learn(answer.get());
  }
  if (prelude.renews) keeper.renewed();
  keeper.refusing = prelude.refusing.value_or(keeper.refusing);
  return true;
}

bool Backend::pass(const Prelude& prelude, Waiter& waiter) {
  return passLasting(prelude, waiter) &&
         wire.skip(prelude.local.size() + (prelude.setsAhead ? settings.size() : 0), waiter);
}

void Backend::recoverFromPrelude(const PGresult* refusal, bool inTransaction, Waiter& waiter) {
  if (inTransaction) throw toSqlError(refusal);
  rollback(waiter);
  if (missesOurPlan(refusal)) {
    plans.forgetAll();
  } else if (!keeper.dropQuestion(toSqlError(refusal))) {
    throw toSqlError(refusal);
  }
}

void Backend::rollback(Waiter& waiter) {
  if (transactionState() == TransactionState::idle) return;
  const bool hold = keeper.mustHold();
  wire.run(hold ? fmt::format("ROLLBACK; {}", kBeginOwn) : "ROLLBACK", waiter);
  keeper.held = hold;
}

void Backend::observe(PGresult* result, std::string_view sql) noexcept {
  if (PQresultStatus(result) != PGRES_COMMAND_OK) return;
  const std::string_view tag = PQcmdStatus(result);
  plans.observe(tag);
  keeper.observe(tag, sql);
}

}  // namespace hads::detail::pg
