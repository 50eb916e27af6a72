// What the next borrower finds, and what is left of the last one's handles.

#include <sys/wait.h>
#include <unistd.h>

#include "test_database.hpp"

namespace hads::test {
namespace {

DATABASE_TEST(anyDatabase, "an open or failed transaction does not reach the next borrower") {
  db.createNumbers();
  PooledDataSource pool = db.pool();
  for (const bool failing : {false, true}) {
    {
      Connection connection = pool.getConnection();
      connection.execute("BEGIN");
      connection.execute("INSERT INTO t VALUES (1)");
      if (failing) CHECK_THROWS_AS(connection.execute("INSERT INTO t VALUES (1)"), SqlError);
    }
    Connection next = pool.getConnection();
    CHECK_FALSE(next.inTransaction());
    CHECK(next.queryOne<int>("SELECT count(*) FROM t") == 0);
    CHECK(db.connect().executeScript("INSERT INTO t VALUES (1); DELETE FROM t").affected == 2);
  }
  CHECK(pool.stats().created == 1);
}

DATABASE_TEST(anyDatabase, "handles of a returned connection throw, and touch nothing") {
  db.createNumbers();
  PooledDataSource pool = db.pool();
  Connection first = pool.getConnection();
  Statement statement = first.prepare("INSERT INTO t VALUES (?)");
  std::optional<Transaction> transaction = first.begin();
  statement.execute(1);
  std::optional<Stream> stream = first.stream("SELECT n FROM thousand");
  REQUIRE(stream->next() != nullptr);
  {
    const Connection returned = std::move(first);
  }

  Connection second = pool.getConnection();
  Transaction own = second.begin();
  second.execute("INSERT INTO t VALUES (2)");
  CHECK_THROWS_AS(statement.execute(3), UsageError);
  CHECK_THROWS_AS(stream->next(), UsageError);
  CHECK_THROWS_AS(transaction->rollback(), UsageError);
  stream.reset();
  transaction.reset();
  own.commit();
  CHECK(db.numbers() == std::vector{2});
}

DATABASE_TEST(anyDatabase, "handles follow a connection that is moved") {
  Connection connection = db.connect();
  Statement statement = connection.prepare("SELECT 1");
  Connection moved = std::move(connection);
  CHECK(statement.queryOne<int>() == 1);
  moved.close();
  moved.close();
  CHECK_THROWS_AS(moved.query("SELECT 1"), UsageError);
  CHECK_THROWS_AS(statement.query(), UsageError);
}

DATABASE_TEST(anyDatabase,
              "an endless stream does not keep its connection from the next borrower") {
  PooledDataSource pool = db.pool();
  const Stream orphan = pool.getConnection().stream(TestDatabase::endlessQuery());
  CHECK(pool.getConnection().queryOne<int>("SELECT 1") == 1);
}

/// Something that a borrower can leave behind, and a query whose answer it changes.
struct Trace {
  std::string change;
  std::string query;
};

std::vector<Trace> tracesOn(const TestDatabase& db) {
  if (db.isSqlite()) {
    return {{"PRAGMA foreign_keys = off", "SELECT * FROM pragma_foreign_keys"},
            {"ATTACH ':memory:' AS side",
             "SELECT count(*) FROM pragma_database_list "
             "WHERE name = 'side'"},
            {"CREATE TEMP TABLE thousand (n INTEGER)", "SELECT count(*) FROM thousand"}};
  }
  const Trace temporary{"CREATE TEMPORARY TABLE thousand (n INTEGER)",
                        "SELECT count(*) FROM thousand"};
  if (db.isPostgres()) {
    db.server().sql("CREATE ROLE clerk; GRANT clerk TO app");
    return {
        temporary,
        {"SET search_path = pg_catalog", "SELECT current_schema()"},
        {"SET ROLE clerk", "SELECT current_user"},
        {"SET local.tenant = 'x'", "SELECT coalesce(current_setting('local.tenant', true), '')"},
        {"EXPLAIN ANALYZE CREATE TABLE pg_temp.thousand AS SELECT 1", temporary.query},
        {"SELECT 1 INTO TABLE pg_temp.thousand", temporary.query},
        {"UPDATE pg_settings SET setting = '77' WHERE name = 'work_mem'", "SHOW work_mem"},
        {"SELECT set_config('timezone', 'Asia/Tokyo', false)", "SHOW timezone"},
        {"SET default_transaction_isolation = serializable", "SHOW transaction_isolation"},
        {"SELECT pg_advisory_lock(1)",
         "SELECT count(*) FROM pg_locks WHERE locktype = 'advisory'"}};
  }
  db.server().sql("CREATE ROLE clerk; GRANT clerk TO app");
  const bool mariadb = db.server().kind() == ServerKind::mariadb;
  return {temporary,
          {"USE information_schema", "SELECT DATABASE()"},
          {"SET ROLE clerk", "SELECT coalesce(CURRENT_ROLE(), 'none')"},
          {"SET time_zone = '+09:00'", "SELECT @@time_zone"},
          {"SET SESSION TRANSACTION ISOLATION LEVEL SERIALIZABLE",
           mariadb ? "SELECT @@tx_isolation" : "SELECT @@transaction_isolation"},
          {"/*!40101 */ SET @mark = 1", "SELECT @mark IS NULL"},
          {"/*!99999 SELECT */ SET @mark = 1", "SELECT @mark IS NULL"},
          {"/*!50001 create*/ /*!50001 temporary*/ table thousand (n INTEGER)", temporary.query},
          {"SET autocommit = 0", "SELECT @@autocommit"},
          {"SELECT @mark := 1", "SELECT @mark IS NULL"},
          {"SELECT GET_LOCK('mine', 0)", "SELECT IS_FREE_LOCK('mine')"}};
}

DATABASE_TEST(anyDatabase, "session state does not reach the next borrower") {
  PooledDataSource pool = db.pool();
  for (const Trace& trace : tracesOn(db)) {
    CAPTURE(trace.change);
    const auto baseline = pool.getConnection().queryOne<std::string>(trace.query);
    {
      Connection connection = pool.getConnection();
      connection.execute(trace.change);
      CHECK(connection.queryOne<std::string>(trace.query + " ") != baseline);
    }
    Connection next = pool.getConnection();
    CHECK(next.queryOne<std::string>(trace.query) == baseline);
    CHECK(next.queryOne<std::string>(trace.query + " ") == baseline);
  }
  if (db.isPostgres()) CHECK(pool.stats().created == 1);
}

DATABASE_TEST(anyDatabase, "ordinary statements cause no reset") {
  db.createTable("n INTEGER");
  PoolConfig settings = single();
  // It runs again with each reset, and it changes the session itself.
  settings.initSql = {
      "INSERT INTO t VALUES (1)",
      db.pick("PRAGMA cache_size = 77", "SET timezone = 'Asia/Tokyo'", "SET @a = 1")};
  PooledDataSource pool = db.pool(settings);
  for (const char* sql : {"SELECT 1", "UPDATE t SET n = 1", "WITH c AS (SELECT 1) SELECT * FROM c",
                          "EXPLAIN SELECT 1", "BEGIN", "CREATE INDEX t_n ON t (n)", "SELECT 1"}) {
    pool.getConnection().execute(sql);
  }
  if (db.isSqlite()) CHECK_THROWS_AS(pool.getConnection().execute("SELEKT 1"), SqlError);
  CHECK(pool.getConnection().queryOne<int>("SELECT count(*) FROM t") == 1);
}

DATABASE_TEST(anyDatabase, "a reset keeps the pool's own set-up") {
  db.createTable(db.isMysql() ? "word VARCHAR(10) CHARACTER SET utf8mb4" : "word TEXT");
  PoolConfig settings = single();
  settings.resetOnReturn = ResetOnReturn::always;
  settings.initSql = {db.pick("PRAGMA cache_size = 77", "SET app.mark = 77", "SET @mark = 77")};
  PooledDataSource pool = db.pool(settings);
  for (int borrow = 0; borrow < 3; ++borrow) {
    Connection connection = pool.getConnection();
    CHECK(connection.queryOne<int>(db.pick("PRAGMA cache_size", "SHOW app.mark", "SELECT @mark")) ==
          77);
    connection.execute("INSERT INTO t VALUES (?)", "🐘");
    if (borrow == 1) {
      connection.execute(db.pick("PRAGMA cache_size = 5", "DISCARD ALL", "SET NAMES latin1"));
    }
  }
  CHECK(db.connect().query("SELECT word FROM t").as<std::string>() ==
        std::vector<std::string>(3, "🐘"));
}

DATABASE_TEST(anyDatabase, "with resetOnReturn=never, session state stays") {
  PoolConfig settings = single();
  settings.resetOnReturn = ResetOnReturn::never;
  PooledDataSource pool = db.pool(settings);
  pool.getConnection().execute("CREATE TEMPORARY TABLE kept (n INTEGER)");
  CHECK(pool.getConnection().queryOne<int>("SELECT count(*) FROM kept") == 0);
}

DATABASE_TEST(anyDatabase, "a pool that is read-only by default stays so after each kind of use") {
  db.createNumbers();
  PoolConfig settings = single();
  settings.readOnly = true;
  PooledDataSource pool = db.pool(settings);
  for (const Access access : {Access::any, Access::read, Access::any}) {
    Connection connection = pool.getConnection({.access = access});
    const auto write = [&] { connection.execute("INSERT INTO t VALUES (1)"); };
    CHECK(refusalOf(write) == SqlErrorKind::readOnly);
    const Transaction transaction = connection.begin();
    CHECK(refusalOf(write) == SqlErrorKind::readOnly);
  }
}

DATABASE_TEST(anyDatabase, "an unpooled connection rolls back when it is dropped") {
  db.createNumbers();
  UnpooledDataSource source{db.node(), single(), quiet()};
  source.getConnection().executeScript("BEGIN; INSERT INTO t VALUES (1), (2)");
  source.getConnection().execute("INSERT INTO t VALUES (1)");
  CHECK(db.numbers() == std::vector{1});
}

DATABASE_TEST(anyDatabase, "a reclaimed connection loses its work, and throws from then on") {
  db.createNumbers();
  PoolConfig settings = single();
  settings.reclaimAfter = 20ms;
  settings.reclaimOnlyWhenFull = true;
  PooledDataSource pool = db.pool(settings);
  Connection overdue = pool.getConnection();
  Transaction transaction = overdue.begin();
  overdue.execute("INSERT INTO t VALUES (1), (2)");
  pool.getConnection().execute("INSERT INTO t VALUES (1)");
  CHECK_THROWS_AS(overdue.query("SELECT 1"), ConnectionLost);
  CHECK_THROWS_AS(transaction.commit(), ConnectionLost);
  CHECK(db.numbers() == std::vector{1});
}

DATABASE_TEST(anyDatabase, "a forked child cannot use or end its parent's transaction") {
  db.createNumbers();
  Connection connection = db.connect();
  Transaction transaction = connection.begin();
  connection.execute("INSERT INTO t VALUES (1)");
  const pid_t child = fork();
  if (child == 0) {
    int exitCode = 1;
    try {
      Connection inherited = std::move(connection);
      const Transaction dropped = std::move(transaction);
      inherited.query("SELECT 1");
    } catch (const UsageError&) {
      exitCode = 0;
    }
    _exit(exitCode);
  }
  int status = -1;
  REQUIRE(waitpid(child, &status, 0) == child);
  CHECK(status == 0);
  transaction.commit();
  CHECK(db.numbers() == std::vector{1});
}

}  // namespace
}  // namespace hads::test
