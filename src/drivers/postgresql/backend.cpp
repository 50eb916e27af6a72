#include "drivers/postgresql/backend.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <random>

namespace hads::detail::pg {
namespace {

/// DISCARD ALL, but for the prepared statements.
constexpr std::string_view kUndoBorrower =
    "CLOSE ALL; SET SESSION AUTHORIZATION DEFAULT; RESET ALL; UNLISTEN *; "
    "SELECT pg_catalog.pg_advisory_unlock_all(); DISCARD TEMP; DISCARD SEQUENCES; "
    "SET client_encoding = 'UTF8';";

/// Gives the commands that drop what SQL has prepared, in a function too. The driver's own plans
/// are made by protocol messages.
constexpr std::string_view kListPrepared = R"(
  SELECT pg_catalog.string_agg(pg_catalog.format('DEALLOCATE %I', name), ';')
  FROM pg_catalog.pg_prepared_statement() WHERE from_sql)";

/// Inside a transaction, retired plans are left alone until there are this many.
constexpr std::size_t kRetiredInTransaction = 32;

std::uint64_t randomSalt() {
  std::random_device source;
  return std::uniform_int_distribution<std::uint64_t>{}(source);
}

/// It reads the same whatever `standard_conforming_strings` says.
std::string escapedLiteral(std::string_view text) {
  std::string literal = "E'";
  for (const char c : text) literal.append(c == '\'' || c == '\\' ? 2 : 1, c);
  return literal + '\'';
}

}  // namespace

const char* isolationName(Isolation isolation) noexcept {
  switch (isolation) {
    case Isolation::readUncommitted:
      return "read uncommitted";
    case Isolation::repeatableRead:
      return "repeatable read";
    case Isolation::serializable:
      return "serializable";
    default:
      return "read committed";
  }
}

Backend::Backend(Handle handle) : wire{std::move(handle)}, planSalt_{randomSalt()} {}

std::vector<std::string> Backend::settingCommands(bool local) const {
  std::vector<std::string> commands;
  const Isolation isolation = local && wanted.isolation != Isolation::serverDefault
                                  ? wanted.isolation
                                  : baseline_.isolation;
  // First, because a level cannot be chosen after a query.
  if (isolation != Isolation::serverDefault) {
    commands.push_back(fmt::format("SET {}transaction_isolation = '{}'", local ? "" : "default_",
                                   isolationName(isolation)));
  }
  for (const auto& [name, value] : baseline_.settings) {
    commands.push_back(fmt::format("SELECT pg_catalog.set_config('{}', {}, {})", name,
                                   escapedLiteral(value), local));
  }
  return commands;
}

std::string Backend::sessionSetUp() const {
  if (baseline_.perTransaction) return {};
  return fmt::to_string(fmt::join(settingCommands(false), ";"));
}

void Backend::configure(Baseline baseline, Waiter& waiter) {
  baseline_ = std::move(baseline);
  if (const std::string sql = sessionSetUp(); !sql.empty()) {
    wire.run(fmt::format("{}{}", kReadCommitted, sql), waiter);
  }
  watch_.restart();
}

void Backend::reset(Waiter& waiter) {
  const Result prepared = wire.run(
      fmt::format("{}{}{};{}", kReadCommitted, kUndoBorrower, sessionSetUp(), kListPrepared),
      waiter);
  refusing_ = false;
  if (const std::string_view drop = textAt(prepared, 0); !drop.empty()) {
    wire.run(fmt::format("{}{}", kReadCommitted, drop), waiter);
  }
  watch_.restart();
}

void Backend::planReadOnly(Prelude& prelude) const {
  if (!wanted.readOnly) {
    if (!refusing_) return;
    // Not `off`: the server's own setting may be on, as it is on a primary that has been demoted.
    prelude.lasting.emplace_back("RESET default_transaction_read_only");
    prelude.refusing = false;
    return;
  }
  const std::string_view current = wire.reported("default_transaction_read_only");
  if (baseline_.perTransaction || (!refusing_ && current == "on")) {
    // The session's setting is someone else's, who may change it or want it back.
    prelude.local.emplace_back("SET transaction_read_only = on");
  } else if (!refusing_ || current == "off") {
    prelude.lasting.emplace_back("SET default_transaction_read_only = on");
    prelude.refusing = true;
  }
}

bool Backend::deallocatesNow() const noexcept {
  const TransactionState state = wire.transactionState();
  const std::size_t enough = state == TransactionState::idle ? 1 : kRetiredInTransaction;
  return state != TransactionState::failed && retired_.size() >= enough;
}

bool Backend::hasLastingChanges() const {
  Prelude prelude;
  if (wire.transactionState() == TransactionState::idle) planReadOnly(prelude);
  return deallocatesNow() || !prelude.lasting.empty();
}

Prelude Backend::takePrelude() {
  Prelude prelude;
  if (deallocatesNow()) {
    for (const PlanId plan : retired_) prelude.lasting.push_back("DEALLOCATE " + nameOf(plan));
    retired_.clear();
  }
  if (wire.transactionState() != TransactionState::idle) return prelude;

  if (baseline_.perTransaction) {
    prelude.local = settingCommands(true);
  } else if (wanted.isolation != Isolation::serverDefault) {
    prelude.local.push_back(
        fmt::format("SET transaction_isolation = '{}'", isolationName(wanted.isolation)));
  }
  planReadOnly(prelude);
  if (!prelude.lasting.empty()) {
    prelude.lasting.insert(prelude.lasting.begin(), "BEGIN ISOLATION LEVEL READ COMMITTED");
    prelude.lasting.emplace_back("COMMIT");
  }
  return prelude;
}

void Backend::applied(const Prelude& prelude) noexcept {
  refusing_ = prelude.refusing.value_or(refusing_);
}

void Backend::observe(PGresult* result, std::string_view sql) noexcept {
  if (PQresultStatus(result) != PGRES_COMMAND_OK) return;
  const std::string_view tag = PQcmdStatus(result);
  if (tag == "DEALLOCATE ALL" || tag == "DISCARD ALL") forgetPlans();
  if (tag.starts_with("ALTER ") || tag.starts_with("DROP ")) distrustPlans();
  watch_.observe(tag, sql);
}

std::string Backend::nameOf(PlanId plan) const {
  return fmt::format("{}{:x}_{}", kPlanPrefix, planSalt_, plan);
}

void Backend::retire(PlanId plan) noexcept {
  if (plan < firstExisting_) return;
  try {
    retired_.push_back(plan);
  } catch (const std::bad_alloc&) {
    // It goes with the session.
    return;
  }
}

void Backend::forgetPlans() noexcept {
  firstFresh_ = firstExisting_ = nextPlan_;
  retired_.clear();
}

}  // namespace hads::detail::pg
