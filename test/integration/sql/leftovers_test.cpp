// What a session remembers of earlier statements does not reach the next borrower.

#include <future>
#include <optional>

#include "hads/high_available_data_source.hpp"
#include "support/contains.hpp"
#include "test_database.hpp"

namespace hads::test {
namespace {

void createKeyedTable(const TestDatabase& db) {
  db.createTable(db.pick("id INTEGER PRIMARY KEY", "id SERIAL PRIMARY KEY",
                         "id INT AUTO_INCREMENT PRIMARY KEY") +
                 ", n INTEGER UNIQUE");
}

DATABASE_TEST(anyDatabase, "the last key is the borrower's own, or zero") {
  if (db.isPostgres()) return;
  createKeyedTable(db);
  PooledDataSource pool = db.pool();
  const std::string ask = db.pick("SELECT last_insert_rowid()", "", "SELECT LAST_INSERT_ID()");
  std::vector<std::string> makingNoKey{
      "SELECT 1", "UPDATE t SET n = n",
      db.pick("INSERT OR IGNORE", "", "INSERT IGNORE") + " INTO t (n) VALUES (1)",
      "INSERT INTO t (n) VALUES (1) " +
          db.pick("ON CONFLICT DO UPDATE SET", "", "ON DUPLICATE KEY UPDATE") + " n = 2"};
  if (db.isMysql()) makingNoKey.emplace_back("INSERT INTO t VALUES (1000, 3)");
  for (const std::string& own : makingNoKey) {
    CAPTURE(own);
    pool.getConnection().executeScript("DELETE FROM t; INSERT INTO t (n) VALUES (1)");
    Connection next = pool.getConnection();
    next.execute(own);
    CHECK(next.queryOne<int>(ask) == 0);
    next.execute("INSERT INTO t (n) VALUES (4)");
    CHECK(next.queryOne<int>(ask) == next.queryOne<int>("SELECT id FROM t WHERE n = 4"));
  }

  const auto checkOwnKey = [&](const std::function<void(Connection&)>& insertFive) {
    pool.getConnection().execute("DELETE FROM t WHERE n = 5");
    Connection next = pool.getConnection();
    insertFive(next);
    next.execute("UPDATE t SET n = n");
    CHECK(next.queryOne<int>(ask) == next.queryOne<int>("SELECT id FROM t WHERE n = 5"));
  };
  checkOwnKey([](Connection& own) { own.execute("INSERT INTO t (n) VALUES (?)", 5); });
  checkOwnKey([](Connection& own) { own.executeScript("INSERT INTO t (n) VALUES (5); SELECT 1"); });
  checkOwnKey(
      [](Connection& own) { own.insert(GeneratedKey{"id"}, "INSERT INTO t (n) VALUES (5)"); });
  CHECK(pool.getConnection().queryOne<int>(ask) == 0);
  CHECK(pool.stats().created == 1);
}

DATABASE_TEST(mysql, "the last key is the borrower's own in a variable, a view and a batch") {
  createKeyedTable(db);
  db.connect().execute("CREATE OR REPLACE VIEW last_key AS SELECT LAST_INSERT_ID() AS id");
  PooledDataSource pool = db.pool();
  int number = 0;
  for (const char* ask : {"SELECT @@last_insert_id", "SELECT @@identity", "SELECT * FROM last_key",
                          "SELECT LAST_INSERT_ID() + ROW_COUNT()"}) {
    CAPTURE(ask);
    pool.getConnection().execute("INSERT INTO t (n) VALUES (?)", ++number);
    Connection next = pool.getConnection();
    next.execute("INSERT IGNORE INTO t (n) VALUES (1)");
    CHECK(next.queryOne<int>(ask) == 0);
  }
  Connection next = pool.getConnection();
  next.executeBatch("INSERT INTO t (n) VALUES (?)", std::vector{11, 12, 13, 14});
  CHECK(next.queryOne<int>("SELECT n FROM t WHERE id = LAST_INSERT_ID()") > 10);
}

DATABASE_TEST(anyDatabase, "counts of rows are the borrower's own, or zero") {
  if (db.isPostgres()) return;
  db.createNumbers();
  PooledDataSource pool = db.pool();
  const std::string changed = db.pick("SELECT changes()", "", "SELECT ROW_COUNT()");
  const std::string other = db.pick("SELECT total_changes()", "", "SELECT FOUND_ROWS()");
  for (const std::string& ask : {changed, other, changed, other}) {
    CAPTURE(ask);
    {
      Connection first = pool.getConnection();
      first.query("SELECT n FROM thousand");
      first.executeScript("DELETE FROM t; INSERT INTO t VALUES (1), (2), (3)");
    }
    CHECK(pool.getConnection().queryOne<int>(ask) == 0);
  }
  Connection next = pool.getConnection();
  next.execute("DELETE FROM t WHERE n < 3");
  CHECK(next.queryOne<int>(changed) == 2);
  next.query("SELECT n FROM thousand WHERE n < 2");
  CHECK(next.queryOne<int>(other) == 2);
}

DATABASE_TEST(mysql, "reads that wait for one connection find no count of each other's") {
  HighAvailableDataSource source{{.nodes = {db.node()}, .pool = single(), .hooks = quiet()}};
  const Sql rows{"SELECT n FROM thousand WHERE n < 5"};
  const Sql ask{"SELECT FOUND_ROWS()"};
  std::vector<std::promise<int>> counts(20);
  std::vector<std::future<int>> answers;
  for (std::size_t round = 0; round < counts.size(); ++round) {
    source.read(rows);
    source.read(ask);
  }
  {
    const Connection held = source.getConnection();
    for (std::promise<int>& count : counts) {
      answers.push_back(count.get_future());
      source.startRead(rows, {}, [](const auto&, const auto&) {});
      source.startRead(ask, {}, [count = std::move(count)](const auto&, auto found) mutable {
        count.set_value(found ? (*found)[0].template get<int>(0) : -1);
      });
    }
  }
  for (std::future<int>& answer : answers) CHECK(answer.get() == 0);
}

DATABASE_TEST(mysql, "warnings are the borrower's own") {
  PooledDataSource pool = db.pool();
  const char* const warn = "SELECT CAST('secret' AS SIGNED)";
  for (const bool runsFirst : {false, true}) {
    pool.getConnection().query(warn);
    {
      Connection next = pool.getConnection();
      if (runsFirst) next.query("SELECT 1");
      CHECK(next.query("SHOW WARNINGS").empty());
    }
    pool.getConnection().query(warn);
    CHECK(pool.getConnection().queryOne<int>("SELECT @@warning_count") == 0);
  }
  PooledDataSource unused = db.pool();
  Connection own = unused.getConnection();
  own.query(warn);
  const ResultSet warnings = own.query("SHOW WARNINGS");
  REQUIRE(warnings.size() == 1);
  CHECK(warnings[0].get<int>("Code") == 1292);
}

DATABASE_TEST(mysql, "a sequence has no last value for the next borrower") {
  if (db.server().kind() != ServerKind::mariadb) return;
  db.createNumbers();
  db.connect().execute("CREATE OR REPLACE SEQUENCE tickets");
  Config config{.nodes = {db.node()}};
  config.hooks = quiet();
  config.pool = single();
  config.pool.initSql = {"SET @mark = 7"};
  HighAvailableDataSource source{config};
  const auto draw = [&] {
    Connection connection = source.getConnection();
    const int drawn = connection.queryOne<int>("SELECT NEXTVAL(tickets)");
    CHECK(connection.queryOne<int>("SELECT LASTVAL(tickets)") == drawn);
  };
  const char* const ask = "SELECT IFNULL(PREVIOUS VALUE FOR tickets, -@mark)";
  draw();
  CHECK(source.getConnection().queryOne<int>(ask) == -7);
  draw();
  source.read([&](Connection& connection) {
    CHECK(connection.queryOne<int>(ask) == -7);
    CHECK(refusalOf([&] { connection.execute("DELETE FROM t"); }) == SqlErrorKind::readOnly);
  });
  draw();
  source.write([&](Connection& connection) {
    CHECK(connection.queryOne<int>(ask) == -7);
    connection.execute("INSERT INTO t VALUES (1)");
    CHECK(db.numbers().empty());
  });
  draw();
  {
    Connection connection = source.getConnection();
    const Transaction undone = connection.begin();
    CHECK(connection.queryOne<int>(ask) == -7);
    connection.execute("INSERT INTO t VALUES (2)");
  }
  CHECK(db.numbers() == std::vector{1});
}

DATABASE_TEST(mysql, "a sequence has no last value after queries, or after another's routine") {
  if (db.server().kind() != ServerKind::mariadb) return;
  db.createNumbers();
  db.server().sql(
      "CREATE OR REPLACE SEQUENCE tickets; CREATE OR REPLACE VIEW drawn AS SELECT NEXTVAL(tickets);"
      "CREATE OR REPLACE FUNCTION draw() RETURNS INT NO SQL RETURN NEXT VALUE FOR tickets");
  PooledDataSource pool = db.pool();
  const char* const ask = "SELECT IFNULL(LASTVAL(tickets), 0)";
  const auto askedAfter = [&](const char* earlier, const char* own) {
    pool.getConnection().query(earlier);
    Connection next = pool.getConnection();
    next.query(own);
    return next.queryOne<int>(ask);
  };
  const char* const draw = "SELECT NEXTVAL(tickets)";
  CHECK(askedAfter(draw, "SELECT n FROM t") == 0);
  CHECK(askedAfter("SELECT draw()", "DELETE FROM t") == 0);
  CHECK(askedAfter(draw, draw) == 4);
  CHECK(askedAfter(draw, "SELECT draw()") == 6);
  CHECK(askedAfter(draw, "SELECT * FROM drawn") == 8);

  Connection next = pool.getConnection();
  const Transaction transaction = next.begin();
  next.query("SELECT n FROM t");
  db.connect().execute("INSERT INTO t VALUES (1)");
  next.query(ask);
  CHECK(next.query("SELECT n FROM t").empty());
}

DATABASE_TEST(postgres, "a sequence has no last value after a write that cannot draw one") {
  createKeyedTable(db);
  db.connect().execute(
      "CREATE OR REPLACE FUNCTION last_drawn() RETURNS bigint LANGUAGE plpgsql "
      "AS 'BEGIN RETURN lastval(); END'");
  PooledDataSource pool = db.pool();
  int number = 0;
  const char* const insert = "INSERT INTO t (n) VALUES (?)";
  // The first runs come before the catalog has shown the statements to be harmless.
  for (int round = 0; round < 3; ++round) {
    for (const char* ask :
         {"SELECT lastval()", "SELECT currval('t_id_seq')", "SELECT last_drawn()"}) {
      CAPTURE(ask);
      pool.getConnection().execute(insert, ++number);
      Connection next = pool.getConnection();
      next.execute("UPDATE t SET n = n");
      next.execute("DELETE FROM t WHERE n < 0");
      CHECK(contains(messageOf([&] { next.query(ask); }), "not yet defined"));
      next.execute(insert, ++number);
      next.execute("UPDATE t SET n = n");
      CHECK(next.queryOne<int>(ask) == number);
    }
  }
}

DATABASE_TEST(postgres, "a sequence has no last value after an insert that drew none") {
  createKeyedTable(db);
  PooledDataSource pool = db.pool();
  for (int number = 1; number <= 6; ++number) {
    pool.getConnection().execute("INSERT INTO t (n) VALUES (?)", number);
    Connection next = pool.getConnection();
    std::optional<Transaction> transaction;
    if (number % 2 == 0) transaction.emplace(next.begin());
    next.execute("INSERT INTO t (n) SELECT n FROM t WHERE n < 0");
    CHECK(contains(messageOf([&] { next.query("SELECT lastval()"); }), "not yet defined"));
  }
}

DATABASE_TEST(postgres, "a batch has its own last value, and no other") {
  createKeyedTable(db);
  PooledDataSource pool = db.pool();
  const char* const insert = "INSERT INTO t (n) SELECT n FROM (VALUES (?::int)) v(n) WHERE n > 0";
  for (int drawn = 2; drawn <= 8; drawn += 2) {
    {
      Connection own = pool.getConnection();
      own.executeBatch(insert, std::vector{drawn - 1, drawn});
      CHECK(own.queryOne<int>("SELECT lastval()") == drawn);
    }
    Connection next = pool.getConnection();
    next.executeBatch(insert, std::vector{-1, -2});
    CHECK(contains(messageOf([&] { next.query("SELECT lastval()"); }), "not yet defined"));
  }
}

DATABASE_TEST(postgres, "an insert that fails or is never sent spoils no later command") {
  createKeyedTable(db);
  PooledDataSource pool = db.pool();
  const char* const insert = "INSERT INTO t (n) VALUES (?)";
  pool.getConnection().execute(insert, 1);
  {
    Connection next = pool.getConnection();
    Transaction outer = next.begin();
    {
      const Transaction inner = next.begin();
      CHECK_THROWS_AS(next.executeBatch(insert, std::vector{2, 2}), SqlError);
    }
    next.execute(insert, 3);
    outer.commit();
  }
  for (const char* later : {"VACUUM t", "BEGIN ISOLATION LEVEL SERIALIZABLE; SELECT 1; COMMIT"}) {
    CAPTURE(later);
    pool.getConnection().execute("INSERT INTO t (n) VALUES (NULL)");
    Connection next = pool.getConnection();
    CHECK_THROWS_AS(next.execute(insert, std::string(1, '\0')), Error);
    CHECK_NOTHROW(next.executeScript(later));
  }
  CHECK(pool.getConnection().queryOne<int>("SELECT sum(n) FROM t") == 4);
}

DATABASE_TEST(postgres, "a value that a view draws stays the borrower's own") {
  createKeyedTable(db);
  db.connect().executeScript(
      "CREATE SEQUENCE tickets; CREATE VIEW ticket AS SELECT nextval('tickets') AS number");
  PooledDataSource pool = db.pool();
  for (int drawn = 1; drawn <= 4; ++drawn) {
    Connection next = pool.getConnection();
    next.query("SELECT number FROM ticket");
    next.execute("INSERT INTO t (n) VALUES (NULL)");
    CHECK(next.queryOne<int>("SELECT currval('tickets')") == drawn);
  }
  db.connect().execute("DROP SEQUENCE tickets CASCADE");
}

DATABASE_TEST(postgres, "a value that a rule draws stays the borrower's own") {
  createKeyedTable(db);
  db.connect().executeScript(
      "CREATE TABLE ruled (n integer); INSERT INTO ruled VALUES (0);"
      "CREATE RULE logs AS ON UPDATE TO ruled DO ALSO INSERT INTO t (n) VALUES (NULL)");
  PooledDataSource pool = db.pool();
  for (int drawn = 1; drawn <= 4; ++drawn) {
    Connection next = pool.getConnection();
    next.execute("UPDATE ruled SET n = n");
    CHECK(next.queryOne<int>("SELECT lastval()") == drawn);
  }
  db.connect().execute("DROP TABLE ruled");
}

DATABASE_TEST(postgres, "borrowers do not use up the cache of a sequence") {
  db.connect().executeScript(
      "CREATE SEQUENCE cached CACHE 100; CREATE OR REPLACE FUNCTION draw() RETURNS bigint "
      "LANGUAGE plpgsql AS $$BEGIN RETURN nextval('cached'); END$$");
  PooledDataSource pool = db.pool();
  for (int drawn = 1; drawn <= 4; ++drawn)
    CHECK(pool.getConnection().queryOne<int>("SELECT draw()") == drawn);
  PooledDataSource direct = db.pool();
  for (int drawn = 101; drawn <= 104; ++drawn)
    CHECK(direct.getConnection().queryOne<int>("SELECT nextval('cached')") == drawn);
  db.connect().execute("DROP SEQUENCE cached");
}

DATABASE_TEST(postgres, "a write chooses its level although its sequences are discarded first") {
  createKeyedTable(db);
  HighAvailableDataSource source{{.nodes = {db.node()}, .pool = single(), .hooks = quiet()}};
  const Sql insert{
      "INSERT INTO t (n) VALUES (NULL) RETURNING set_config('app.level', "
      "current_setting('transaction_isolation'), true)"};
  for (int round = 0; round < 3; ++round) {
    const auto level = source.write(
        [&](Connection& connection) { return connection.query(insert)[0].get<std::string>(0); },
        {.isolation = Isolation::serializable});
    CHECK(level == "serializable");
  }
}

DATABASE_TEST(mysql, "statements that ask for no earlier result have none cleared") {
  createKeyedTable(db);
  PooledDataSource pool = db.pool();
  const auto clearings = [&] {
    const ResultSet counters = pool.getConnection().query(
        "SHOW SESSION STATUS WHERE Variable_name IN ('Com_do', 'Com_set_option')");
    return counters[0].get<int>(1) + counters[1].get<int>(1);
  };
  const int before = clearings();
  for (int number = 0; number < 3; ++number) {
    pool.getConnection().execute("INSERT INTO t (n) VALUES (?)", number);
    pool.getConnection().query("SELECT n FROM t");
  }
  CHECK(clearings() == before);
}

DATABASE_TEST(anyDatabase, "a temporary table of the init SQL has only its first rows") {
  PoolConfig settings = single();
  settings.initSql = {"CREATE TEMPORARY TABLE IF NOT EXISTS basket (n INTEGER)",
                      "INSERT INTO basket VALUES (7)"};
  PooledDataSource pool = db.pool(settings);
  for (const char* sql : {"INSERT INTO basket VALUES (1)", "UPDATE basket SET n = 2",
                          "DELETE FROM basket", "DROP TABLE basket"}) {
    CAPTURE(sql);
    pool.getConnection().execute(sql);
    CHECK(pool.getConnection().query("SELECT n FROM basket").as<int>() == std::vector{7});
  }
}

DATABASE_TEST(anyDatabase, "a trigger or a function leaves no row in a table of the init SQL") {
  db.createTable("n INTEGER");
  PoolConfig settings = single();
  settings.initSql = {"CREATE TEMPORARY TABLE basket (n INTEGER)", "INSERT INTO basket VALUES (7)"};
  const std::string change = "UPDATE basket SET n = n + 1;";
  std::vector<std::string> statements(3, "INSERT INTO t SELECT count(*) FROM t");
  if (db.isSqlite()) {
    settings.initSql.push_back("CREATE TEMP TRIGGER fills AFTER INSERT ON t BEGIN " + change +
                               " END");
  } else {
    statements.insert(statements.end(), 2, "SELECT fill()");
    // On MySQL, the catalog then shows a harmless table of that name.
    if (db.isMysql()) db.server().sql("CREATE TABLE basket (n INTEGER)");
    db.server().sql(db.pick(
        "",
        "CREATE FUNCTION fill() RETURNS int LANGUAGE plpgsql AS 'BEGIN " + change +
            " RETURN 1; END'; CREATE FUNCTION fills() RETURNS trigger LANGUAGE plpgsql AS "
            "'BEGIN PERFORM fill(); RETURN NULL; END'; "
            "CREATE TRIGGER fills AFTER INSERT ON t EXECUTE FUNCTION fills()",
        "CREATE FUNCTION fill() RETURNS INT DETERMINISTIC BEGIN " + change +
            " RETURN 1; END; CREATE TRIGGER fills AFTER INSERT ON t FOR EACH ROW " + change));
  }
  PooledDataSource pool = db.pool(settings);
  for (const std::string& sql : statements) {
    CAPTURE(sql);
    {
      Connection first = pool.getConnection();
      first.query(sql);
      CHECK(first.queryOne<int>("SELECT n FROM basket") == 8);
    }
    CHECK(pool.getConnection().queryOne<int>("SELECT n FROM basket") == 7);
  }
  if (db.isMysql()) db.server().sql("DROP TABLE basket");
}

DATABASE_TEST(postgres,
              "a table that a function of the init SQL makes is made anew if it changed") {
  db.createNumbers();
  db.connect().execute(
      "CREATE FUNCTION make_basket() RETURNS void LANGUAGE plpgsql "
      "AS 'BEGIN CREATE TEMP TABLE basket AS SELECT random() AS n; END'");
  PoolConfig settings = single();
  settings.initSql = {"SELECT make_basket()"};
  PooledDataSource pool = db.pool(settings);
  const auto content = [&] {
    return pool.getConnection().query("SELECT n FROM basket").as<double>();
  };
  const std::vector<double> first = content();
  for (int number = 0; number < 3; ++number)
    pool.getConnection().execute("INSERT INTO t VALUES (?)", number);
  CHECK(content() == first);
  for (int round = 0; round < 3; ++round) {
    pool.getConnection().execute("INSERT INTO basket VALUES (2)");
    CHECK(content().size() == 1);
  }
}

}  // namespace
}  // namespace hads::test
