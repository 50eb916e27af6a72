// Texts whose statements or placeholders only the server can count.

#include "test_database.hpp"

namespace hads::test {
namespace {

std::vector<std::string> bodiesOn(const TestDatabase& db) {
  if (db.isSqlite()) {
    return {"CREATE TRIGGER body1 AFTER INSERT ON t BEGIN SELECT 1 AS end; SELECT 2 AS begin; END",
            "EXPLAIN CREATE TRIGGER begin AFTER INSERT ON t BEGIN SELECT 1; END"};
  }
  if (db.isPostgres()) {
    return {
        "CREATE OR REPLACE FUNCTION body1() RETURNS int BEGIN ATOMIC SELECT 1 AS end; "
        "SELECT 2 AS case; END",
        "CREATE OR REPLACE RULE body2 AS ON UPDATE TO t DO (SELECT 1 AS end; SELECT 2)"};
  }
  std::vector<std::string> bodies{
      "CREATE PROCEDURE body1() BEGIN SELECT start, end FROM span; SELECT 2; COMMIT; END",
      "CREATE TRIGGER body2 BEFORE UPDATE ON t FOR EACH ROW IF 1 THEN DO 1; DO 2; END IF",
      "CREATE EVENT body3 ON SCHEDULE EVERY 1 DAY DISABLE DO a: LOOP DO 1; LEAVE a; END LOOP a",
      "ALTER EVENT body3 DO BEGIN DO 1; ROLLBACK; END",
      "/*!50003 CREATE*/ /*!50003 PROCEDURE body4() REPEAT DO 1; UNTIL 1 END REPEAT */"};
  if (db.server().kind() == ServerKind::mariadb) {
    bodies.insert(bodies.end(), {"IF 1 THEN DO 1; DO 2; END IF",
                                 "BEGIN NOT ATOMIC DECLARE end INT; SELECT end; DO 2; END"});
  }
  return bodies;
}

DATABASE_TEST(anyDatabase, "a body with semicolons is one statement, whatever its names are") {
  db.createTable("n INTEGER PRIMARY KEY");
  if (db.isMysql()) db.server().sql("SET GLOBAL log_bin_trust_function_creators = 1");
  Connection connection = db.pool().getConnection();
  Transaction transaction = connection.begin();
  for (const std::string& sql : bodiesOn(db)) {
    CAPTURE(sql);
    CHECK_NOTHROW(connection.execute(sql));
  }
  transaction.rollback();
  if (db.isMysql()) db.server().sql("SET GLOBAL log_bin_trust_function_creators = DEFAULT");
}

DATABASE_TEST(anyDatabase, "a statement or a COMMIT cannot hide behind a body") {
  db.createNumbers();
  const std::string body =
      db.pick("CREATE TRIGGER hider AFTER UPDATE ON t BEGIN SELECT 1 AS begin; END",
              "CREATE FUNCTION begin() RETURNS int BEGIN ATOMIC SELECT 1 AS begin; END",
              "CREATE PROCEDURE hider() BEGIN SELECT 1 AS begin; END");
  Connection connection = db.connect();
  CHECK_THROWS_AS(connection.execute(body + "; INSERT INTO t VALUES (CASE WHEN true THEN 1 END)"),
                  Error);
  const Transaction transaction = connection.begin();
  connection.execute("INSERT INTO t VALUES (2)");
  CHECK_THROWS_AS(connection.executeScript(body + "; COMMIT"), UsageError);
  CHECK(db.numbers().empty());
}

DATABASE_TEST(mysql, "the server counts the placeholders in executable comments") {
  Connection connection = db.connect();
  const std::string sql = "SELECT /*!80000 ? AS newer, */ /*!99999 ?, */ ?";
  const std::size_t wanted = db.server().kind() == ServerKind::mysql ? 2 : 1;
  for (const std::size_t given : {1, 2, 3, 1, 2}) {
    const std::vector<Value> values(given, Value::integer(7));
    if (given == wanted) {
      CHECK(connection.query(sql, values)[0].get<int>(wanted - 1) == 7);
    } else {
      CHECK_THROWS_AS(connection.query(sql, values), UsageError);
    }
  }
  CHECK(connection.prepare(sql).query(std::vector(wanted, Value::integer(7))).size() == 1);
  CHECK(connection.queryOne<int>("SELECT ? /*!99999 ; it's */", 7) == 7);
}

DATABASE_TEST(mysql, "quotes and placeholders follow the session's sql_mode") {
  Connection connection = db.pool().getConnection();
  connection.execute("SET sql_mode = 'ANSI_QUOTES'");
  CHECK(connection.query(R"(SELECT 1 AS "a\", ? AS "b;")", 7)[0].get<int>("b;") == 7);
  if (db.server().kind() != ServerKind::mariadb) return;
  connection.execute("SET sql_mode = 'MSSQL'");
  CHECK(connection.query("SELECT ? AS [it's; ?]", 7)[0].get<int>(0) == 7);
  connection.execute("SET sql_mode = 'ORACLE'");
  CHECK(connection.queryOne<int>("SELECT :a + :2", 3, 4) == 7);
  CHECK_NOTHROW(connection.execute("DECLARE n INT; BEGIN n := 1; n := 2; END"));
  const Transaction transaction = connection.begin({.readOnly = true});
  CHECK_NOTHROW(connection.execute("BEGIN NULL; NULL; END"));
}

DATABASE_TEST(anyDatabase, "a database's own placeholders take the arguments in order") {
  Connection connection = db.connect();
  const std::vector<std::string> own =
      db.isSqlite() ? std::vector<std::string>{"SELECT ?2 - ?1 + 0 * ?1", "SELECT 0 - :a + @b",
                                               "SELECT 0 * $a - $a + ?"}
                    : std::vector{db.pick("", "SELECT $2 - $1 + 0 * $1", "SELECT 0 - ? + ?")};
  for (const std::string& sql : own) {
    CAPTURE(sql);
    CHECK(connection.queryOne<int>(sql, 3, 10) == 7);
    CHECK_THROWS_AS(connection.query(sql, 3), UsageError);
    CHECK_THROWS_AS(connection.query(sql, 3, 10, 0), UsageError);
    CHECK(connection.queryOne<int>(sql, 1, 10) == 9);
  }
}

DATABASE_TEST(anyDatabase, "a text of more than 64 MiB is refused by every call") {
  std::string sql = "SELECT 1 WHERE 1 IN (?)";
  sql.resize((std::size_t{64} << 20) + 1, ' ');
  Connection c = db.connect();
  const auto refusal = doctest::Contains{"the limit is 64 MiB"};
  CHECK_THROWS_WITH_AS(c.query(sql, 1), refusal, UsageError);
  CHECK_THROWS_WITH_AS(c.query(sql, List{std::vector{1}}), refusal, UsageError);
  CHECK_THROWS_WITH_AS(c.stream(sql, 1).close(), refusal, UsageError);
  CHECK_THROWS_WITH_AS(c.prepare(sql).execute(1), refusal, UsageError);
  CHECK_THROWS_WITH_AS(c.insert(GeneratedKey{"id"}, sql, 1), refusal, UsageError);
  CHECK_THROWS_WITH_AS(c.executeBatch(sql, std::vector{1}), refusal, UsageError);
  CHECK_THROWS_WITH_AS(c.executeScript(sql), refusal, UsageError);
  CHECK(c.queryOne<int>("SELECT 1") == 1);
}

}  // namespace
}  // namespace hads::test
