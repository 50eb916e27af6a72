#include "drivers/sqlite/native.hpp"

namespace hads::detail::sqlite {

int NativeSupport::runPragma(std::string_view sql, Waiter& waiter) {
  const StatementHandle statement = nativeDatabase_.compile(sql, false, waiter);
  return nativeDatabase_.step(statement.get(), waiter) ? sqlite3_column_int(statement.get(), 0) : 0;
}

void NativeSupport::prepareHandle(Waiter& waiter) { nativeDatabase_.examine(waiter); }

void NativeSupport::lendHandle(const std::function<void(void*)>& use, Waiter& waiter) {
  Database& database = nativeDatabase_;
  // The driver refuses a write as it starts the statement, and it does not start these.
  const bool readOnly =
      database.refusesWrites || (database.transactionOnlyReads && database.inTransaction());
  const bool switches = readOnly && runPragma("PRAGMA query_only", waiter) == 0;
  if (switches) runPragma("PRAGMA query_only = ON", waiter);
  database.lend(use, waiter);
  if (switches) runPragma("PRAGMA query_only = OFF", waiter);
}

bool NativeSupport::takeHandleBack(Waiter& waiter) {
  sqlite3* const handle = nativeDatabase_.handle();
  // A statement that was left with rows to give would keep its lock. One without SQL is SQLite's
  // own, for a blob.
  for (sqlite3_stmt* statement = sqlite3_next_stmt(handle, nullptr); statement != nullptr;
       statement = sqlite3_next_stmt(handle, statement)) {
    if (sqlite3_sql(statement) != nullptr) sqlite3_reset(statement);
  }
  nativeDatabase_.examine(waiter);
  return true;
}

}  // namespace hads::detail::sqlite
