#include "drivers/mariadb/leftovers.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cstdint>
#include <span>

namespace hads::detail::mariadb {
namespace {

/// Whether the statement, once it has ended, has left nothing that a renewal would take away.
bool outlastsRenewal(const SqlEffects& text, const Mentions& mentions) noexcept {
  const auto isRoutine = [](const auto& object) { return object.first.routine; };
  return text.isPlainQuery && text.sessionChange == SessionChange::none &&
         !mentions.drawsFromSequence && !mentions.recalls.key &&
         std::ranges::none_of(mentions.objects, isRoutine);
}

}  // namespace

void Leftovers::startLoan() noexcept {
  loanEnded_ = ranInLoan_ = false;
  stale_ = {.key = true,
            .rowCount = true,
            .foundRows = true,
            .warnings = true,
            .sequences = used_ && channel_.flavour() == Flavour::mariadb};
  channel_.answers() = {};
}

void Leftovers::starts(const SqlEffects& text, const Mentions& mentions) noexcept {
  used_ = ranInLoan_ = true;
  channel_.answers().hadRows = false;
  stale_.rowCount = false;
  // A renewal must not undo the borrower's own work.
  stale_.sequences = stale_.sequences && outlastsRenewal(text, mentions);
  if (mentions.selects || mentions.lists || text.runsProcedure) stale_.foundRows = false;
  // MariaDB keeps its warnings until a statement uses a table or has some of its own.
  const auto isTable = [](const auto& object) { return !object.first.routine; };
  if (stale_.warnings && std::ranges::any_of(mentions.objects, isTable)) stale_.warnings = false;
}

void Leftovers::ended(const SqlEffects& text, const Mentions& mentions, bool withCount) noexcept {
  const std::uint64_t count = mysql_affected_rows(channel_.handle());
  changedNothing_ = withCount && count == 0;
  if (channel_.inTransaction()) stale_.sequences = false;
  Answers& answers = channel_.answers();
  // An upsert counts two for a row that it updates, and reports its key without having made it.
  if (withCount && mentions.upserts && text.statements == 1 && count == 2 &&
      mysql_info(channel_.handle()) == nullptr && answers.keyCount > 0 &&
      mysql_insert_id(channel_.handle()) != 0) {
    --answers.keyCount;
  }
  // Behind the rows of RETURNING, the server reports no key.
  if (mentions.returnsInserted && answers.hadRows) stale_.key = false;
}

/// The server reports the key of an INSERT that gave its own, too. So only the server knows whether
/// the borrower has made one.
std::string Leftovers::ownKey() const {
  const Answers& answers = channel_.answers();
  if (answers.keyCount > answers.keys.size()) return "LAST_INSERT_ID()";
  if (answers.keyCount == 0) return "0";
  return fmt::format("IF(LAST_INSERT_ID() IN ({}), LAST_INSERT_ID(), 0)",
                     fmt::join(std::span{answers.keys}.first(answers.keyCount), ","));
}

void Leftovers::clearAsked(const Recall& asked) {
  // A count or a warning that it asks for too may be the borrower's own.
  const bool asksOwn = ranInLoan_ && (asked.rowCount || asked.foundRows || asked.warnings);
  const bool mayRenew = renew_ && !asksOwn && !channel_.sessionChanged();
  if (asked.sequences && std::exchange(stale_.sequences, false) && mayRenew) {
    renew_();
    startLoan();
    stale_.sequences = false;
  }
  // A command would wipe the borrower's own count and, on MySQL, its warnings.
  const bool warned = channel_.answers().warned;
  if ((asked.rowCount && !stale_.rowCount && !changedNothing_) || (asked.warnings && warned)) {
    // The statement may set the key itself, which no later one must undo.
    stale_.key &= !asked.key;
    return;
  }

  std::string sql;
  if (asked.warnings && stale_.warnings) sql += "DO (SELECT 1 FROM (SELECT 1) AS t); ";
  if (asked.foundRows && stale_.foundRows) sql += "SELECT 1 FROM DUAL WHERE 0; ";
  const bool clearsKey = asked.key && stale_.key;
  if (sql.empty() && !clearsKey && !(asked.rowCount && stale_.rowCount)) return;
  // A SET also leaves a count of zero. Unlike MySQL's DO, it does not touch FOUND_ROWS().
  channel_.command(fmt::format("{}SET last_insert_id = CAST({} AS UNSIGNED)", sql,
                               clearsKey ? ownKey() : "LAST_INSERT_ID()"));
  stale_.key &= !asked.key;
  stale_.foundRows &= !asked.foundRows;
  stale_.warnings &= !asked.warnings;
}

}  // namespace hads::detail::mariadb
