#include "drivers/postgresql/session_keeper.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "drivers/postgresql/refusals.hpp"
#include "drivers/postgresql/sql_traits.hpp"
#include "sqltext/lexer.hpp"

namespace hads::detail::pg {
namespace {

/// Asking the catalog costs about as much as this many resets.
constexpr unsigned kResetsForQuestion = 50;

/// A statement past these limits counts as running user code until the catalog has answered.
constexpr std::size_t kMostUnjudged = 128;
constexpr std::size_t kLongestUnjudged = std::size_t{16} << 10;

/// Gives the commands that drop what SQL has prepared, in a function too. The driver's own plans
/// are made by protocol messages.
constexpr const char* kListPrepared = R"(
  SELECT pg_catalog.string_agg(pg_catalog.format('DEALLOCATE %I', name), ';')
  FROM pg_catalog.pg_prepared_statement() WHERE from_sql)";

}  // namespace

Command commandOf(std::string_view sql, const SqlEffects& effects) noexcept {
  if (effects.isDataStatement) return effects.isPlainQuery ? Command::query : Command::write;
  if (effects.statements > 1) return effects.beginsOrEnds ? Command::opening : Command::write;
  if (effects.beginsOrEnds) {
    const bool begins = effects.control == TransactionControl::begin ||
                        (mentions(sql, "chain") && !mentions(sql, "no chain"));
    if (begins) return Command::opening;
    return effects.commits ? Command::commit : Command::rollback;
  }
  SqlLexer lexer{sql, SqlDialect::postgresql, false};
  const auto nextWord = [&lexer] {
    SqlToken token = lexer.next();
    while (token.kind == SqlToken::Kind::comment) token = lexer.next();
    return token;
  };
  const SqlToken first = nextWord();
  if (isOneOf(first, "copy")) {
    return mentions(sql, "stdin") || mentions(sql, "stdout") ? Command::copy : Command::write;
  }
  const bool alone = isOneOf(first, "vacuum cluster reindex call do discard") ||
                     isOneOf(nextWord(), "database tablespace system subscription prepared") ||
                     mentions(sql, "concurrently");
  return alone ? Command::alone : Command::write;
}

void SessionKeeper::configure(Baseline baseline, Waiter& waiter) {
  configured_ = baseline_ = std::move(baseline);
  if (!baseline_.perTransaction) run(baseline_.apply(), waiter);
  watch_.restart();
}

Result SessionKeeper::run(const std::vector<std::string>& commands, Waiter& waiter) {
  const char* const end = endHold();
  return wire_.run(
      fmt::format("{};{}{}", end != nullptr ? end : "", kReadCommitted, fmt::join(commands, ";")),
      waiter);
}

const char* SessionKeeper::endHold() noexcept {
  const TransactionState state = wire_.transactionState();
  if (!std::exchange(held, false) || state == TransactionState::idle) return nullptr;
  return state == TransactionState::failed ? "ROLLBACK" : "COMMIT";
}

void SessionKeeper::willRun(std::string_view sql, const SqlEffects& effects) {
  expected = commandOf(sql, effects);
  const UserCode::Verdict verdict =
      code_.judge(sql, !effects.isPlainQuery, wire_.backslashEscapes());
  if (verdict.mayRun && expected == Command::query) expected = Command::write;
  // A shared session cannot be renewed later, since another client may have it by then.
  const bool awaitsAnswer = baseline_.perTransaction
                                ? verdict.isOpen || (!verdict.mayRun && !trusts())
                                : verdict.needsOnlyQuickAnswer;
  if (awaitsAnswer && sql.size() <= kLongestUnjudged && unjudged_.size() < kMostUnjudged) {
    unjudged_.emplace_back(sql, !effects.isPlainQuery);
  } else {
    ranUserCode_ |= verdict.mayRun || awaitsAnswer;
  }
  ranUserCode_ |= effects.sessionChange != SessionChange::none;
  ranUserCode_ |= effects.mayWrite && baseline_.hasTables();
  // Such a command can have its settings only from the session.
  ranUserCode_ |= baseline_.perTransaction && expected == Command::alone && !baseline_.isEmpty();
  used_ = true;
  planSequenceDiscard(verdict, effects);
  ranUtility_ |= !effects.isDataStatement;
}

void SessionKeeper::planSequenceDiscard(const UserCode::Verdict& verdict,
                                        const SqlEffects& effects) {
  // One may be left from a statement that was never sent, and these allow nothing ahead of them.
  if (expected == Command::alone || expected == Command::opening)
    wroteEarlier_ |= std::exchange(discardsSequences_, false);
  // Once the borrower may have drawn a value, a discard could take its own. So it goes first.
  const bool mayDraw = verdict.mayRun || verdict.mayDraw;
  const bool isLastChance =
      mayDraw && effects.isDataStatement && !baseline_.perTransaction && !code_.cachesSequences();
  if ((verdict.readsSequenceState || isLastChance) && !wroteInLoan_) {
    // On a shared session, any other client may have drawn a value.
    discardsSequences_ |= std::exchange(wroteEarlier_, false) || baseline_.perTransaction;
  }
  wroteInLoan_ |= mayDraw || (effects.mayWrite && !effects.isDataStatement);
}

bool SessionKeeper::runsNoUserCode(std::string_view sql, const SqlEffects& effects) {
  const auto verdict = code_.judge(sql, !effects.isPlainQuery, wire_.backslashEscapes());
  return !verdict.mayRun && !verdict.readsSequenceState;
}

bool SessionKeeper::mayLeaveState(std::string_view sql, bool writes) {
  if (trusts()) [[likely]]
    return code_.judge(sql, writes, wire_.backslashEscapes()).mayRun;
  // It costs about what a reset does. A write keeps the rest of its group from running.
  resetsSinceAnswer_ += writes ? kResetsForQuestion : 1;
  return true;
}

void SessionKeeper::observe(std::string_view tag, std::string_view sql) noexcept {
  watch_.observe(tag, sql);
  if (tag.starts_with("CREATE ") || tag.starts_with("ALTER ")) code_.forget();
}

void SessionKeeper::endLoan() noexcept {
  if (used_ && renewal_ == Renewal::none) renewal_ = Renewal::undecided;
  wroteEarlier_ |= std::exchange(wroteInLoan_, false);
  wroteEarlier_ |= std::exchange(discardsSequences_, false);
  ranUtility_ = false;
}

bool SessionKeeper::renewalIsDue() noexcept {
  if (renewal_ == Renewal::undecided) {
    const bool due = !trusts() && !baseline_.perTransaction && !baseline_.incomplete;
    renewal_ = due ? Renewal::due : Renewal::none;
  }
  return renewal_ == Renewal::due;
}

void SessionKeeper::renewed() noexcept {
  renewal_ = Renewal::none;
  ++resetsSinceAnswer_;
}

bool SessionKeeper::refreshIsDue() const noexcept {
  const bool worthIt = baseline_.perTransaction || resetsSinceAnswer_ >= kResetsForQuestion;
  return worthIt && !trusts() && coarseNow() >= mayAskAt_;
}

bool SessionKeeper::quickQuestionIsDue() const noexcept {
  return (code_.wantsQuickAnswer() && coarseNow() >= mayAskAt_) ||
         (!code_.knowsDeeply() && refreshIsDue());
}

std::vector<std::string> SessionKeeper::question(bool deep) {
  const bool aboutAll = !trusts() && (deep || !code_.knowsDeeply());
  asking_ = aboutAll ? coarseNow() + kTrustFor : trustUntil_;
  return code_.question(deep, aboutAll);
}

void SessionKeeper::learn(const PGresult* answer) {
  ranUserCode_ |= code_.learn(answer) && used_;
  std::erase_if(unjudged_, [this](const auto& statement) {
    const auto verdict = code_.judge(statement.first, statement.second, wire_.backslashEscapes());
    ranUserCode_ |= verdict.mayRun && !verdict.isOpen;
    return !verdict.isOpen;
  });
  trustUntil_ = std::exchange(asking_, std::nullopt).value_or(trustUntil_);
  resetsSinceAnswer_ = 0;
}

bool SessionKeeper::dropQuestion(const SqlError& refusal) noexcept {
  if (!std::exchange(asking_, std::nullopt)) return false;
  code_.forget();
  mayAskAt_ = coarseNow() + (isWithheld(refusal) ? Refusals::kRetryDelay : kTrustFor);
  return refusal.kind() != SqlErrorKind::interrupted;
}

bool SessionKeeper::askIfDue(Waiter& waiter) {
  const bool deep = (code_.wantsDeepAnswer() && coarseNow() >= mayAskAt_) ||
                    (code_.knowsDeeply() && refreshIsDue());
  if (!deep && !quickQuestionIsDue()) return false;
  const std::vector<std::string> commands = question(deep);
  try {
    // A session that stays held must not be let go.
    if (held) {
      learn(wire_.run(fmt::to_string(fmt::join(commands, ";")), waiter).get());
    } else {
      learn(run(commands, waiter).get());
    }
  } catch (const SqlError& refusal) {
    if (!dropQuestion(refusal)) throw;
  }
  return true;
}

void SessionKeeper::avoidHold(Waiter& waiter) {
  const bool idle = held || wire_.transactionState() == TransactionState::idle;
  if (!baseline_.perTransaction || holdsToTheEnd() || !idle) return;
  // The quick answer may call for the deep one.
  if (askIfDue(waiter)) askIfDue(waiter);
  if (mustHold()) return;
  if (const char* const end = endHold()) wire_.run(end, waiter);
}

/// False if the session's objects are not those of the baseline.
bool SessionKeeper::undo(Waiter& waiter) {
  std::vector<std::string> commands = baseline_.undo();
  const bool keepsObjects = !baseline_.objects.empty();
  if (lentHandle) commands.emplace_back("DEALLOCATE ALL");
  if (baseline_.perTransaction) commands.insert(commands.end(), {kBeginOwn, "COMMIT", kBeginOwn});
  commands.emplace_back(keepsObjects ? kListObjects : kListPrepared);
  const Result listed = run(commands, waiter);
  if (std::exchange(lentHandle, false)) plans_.forgetAll();
  held = baseline_.perTransaction;
  refusing = used_ = ranUserCode_ = hasCallSetting_ = false;
  unjudged_.clear();
  renewed();
  plans_.noteReset();
  const std::string list{textAt(listed, 0)};
  if (!keepsObjects && (held || !list.empty())) run({list}, waiter);
  watch_.restart();
  return !keepsObjects || list == baseline_.objects;
}

void SessionKeeper::reset(Waiter& waiter) {
  baseline_ = configured_;
  undo(waiter);
  askIfDue(waiter);
}

bool SessionKeeper::restore(bool surelyChanged, Waiter& waiter) {
  // The rows of a temporary table may have changed too.
  if (baseline_.incomplete || (surelyChanged && !baseline_.objects.empty())) return false;
  if (!undo(waiter)) return false;
  askIfDue(waiter);
  return true;
}

void SessionKeeper::keepState(std::span<const std::string> initSql, Waiter& waiter) {
  if (initSql.empty()) return;
  try {
    baseline_.addEffectsOf(initSql, wire_, waiter);
    // The driver's own setting is no part of it.
    if (refusing)
      std::erase(baseline_.settings, Settings::value_type{"default_transaction_read_only", "on"});
    // A function with its owner's rights may have made a setting that this user cannot make.
    if (!baseline_.incomplete && baseline_.perTransaction) {
      wire_.run(fmt::to_string(fmt::join(baseline_.applyLocally(), ";")), waiter);
    }
    if (!baseline_.incomplete) undo(waiter);
  } catch (const SqlError&) {
    baseline_.incomplete = true;
  }
  if (baseline_.incomplete) {
    baseline_ = configured_;
    baseline_.incomplete = true;
  }
  used_ = ranUserCode_ = wroteInLoan_ = false;
  watch_.restart();
}

}  // namespace hads::detail::pg
