#include "calls/work.hpp"

#include <algorithm>

#include "runtime/latency_table.hpp"
#include "session/session_host.hpp"

namespace hads::detail {
namespace {

void runStatements(void* callable, Connection& connection) {
  const auto& statements = *static_cast<const Statements*>(callable);
  if (statements.isList) {
    std::ranges::move(connection.pipeline(statements.list), statements.results);
  } else {
    *statements.results = connection.query(statements.list.front());
  }
}

}  // namespace

Work workOf(Statements& statements) noexcept { return {&statements, runStatements}; }

const Statements* statementsOf(const Work& work) noexcept {
  return work.run == runStatements ? static_cast<const Statements*>(work.callable) : nullptr;
}

std::uint64_t workKeyOf(const Work& work, std::source_location where) noexcept {
  const auto file = reinterpret_cast<std::uintptr_t>(where.file_name());
  auto key = LatencyTable::combine(file + where.line(), reinterpret_cast<std::uintptr_t>(work.run));
  if (const Statements* const statements = statementsOf(work)) {
    for (const Sql& sql : statements->list)
      key = LatencyTable::combine(key, statementKeyOf(sql.text()));
  }
  return key;
}

}  // namespace hads::detail
