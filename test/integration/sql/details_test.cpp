#include "test_database.hpp"

namespace hads::test {
namespace {

/// As `constraint|table|column`.
std::string namesRefusedBy(Connection& c, const std::string& sql) {
  try {
    c.execute(sql);
  } catch (const SqlError& error) {
    return error.constraint() + "|" + error.table() + "|" + error.column();
  }
  return "nothing was thrown";
}

DATABASE_TEST(anyDatabase, "an error names what the server says was violated") {
  db.createTable(
      "id INTEGER PRIMARY KEY, name VARCHAR(40) NOT NULL, boss INTEGER, age INTEGER, "
      "CONSTRAINT one_name UNIQUE (name), CONSTRAINT adult CHECK (age >= 18), "
      "CONSTRAINT has_boss FOREIGN KEY (boss) REFERENCES t (id)");
  Connection c = db.connect();
  const bool mariadb = db.isMysql() && db.server().kind() == ServerKind::mariadb;
  const auto insert = [&](const std::string& row) {
    return namesRefusedBy(c, "INSERT INTO t VALUES (" + row + ")");
  };
  // The name imitates the message that will quote it.
  c.execute("INSERT INTO t VALUES (1, 'a'' for key ''x', NULL, 40), (2, 'b', 1, 30)");
  CHECK(insert("3, 'a'' for key ''x', NULL, 20") ==
        db.pick("|t|name", "one_name|t|", mariadb ? "one_name||" : "one_name|t|"));
  CHECK(insert("3, NULL, NULL, 20") == db.pick("|t|name", "|t|name", "||name"));
  CHECK(namesRefusedBy(c, "INSERT INTO t (id) VALUES (3)") ==
        db.pick("|t|name", "|t|name", "||name"));
  CHECK(insert("3, 'c', NULL, 2") ==
        db.pick("adult||", "adult|t|", mariadb ? "adult|t|" : "adult||"));
  const std::string foreignKey = db.pick("||", "has_boss|t|", "has_boss|t|boss");
  CHECK(insert("3, 'c', 9, 20") == foreignKey);
  CHECK(namesRefusedBy(c, "DELETE FROM t WHERE id = 1") == foreignKey);
  CHECK(namesRefusedBy(c, "SELECT FROM WHERE") == "||");
  if (!db.isMysql()) return;
  CHECK(insert("3, repeat('c', 41), NULL, 20") == "||name");
  CHECK(insert("3, 'c', NULL, 'old'") == (mariadb ? "|t|age" : "||age"));
}

DATABASE_TEST(postgres, "the detail of an error survives a commit") {
  db.createTable("n INTEGER UNIQUE DEFERRABLE INITIALLY DEFERRED");
  Connection c = db.connect();
  Transaction transaction = c.begin();
  c.execute("INSERT INTO t VALUES (1), (1)");
  std::string detail;
  try {
    transaction.commit();
  } catch (const SqlError& error) {
    detail = error.detail();
  }
  CHECK(detail == "Key (n)=(1) already exists.");
}

DATABASE_TEST(anyDatabase, "a key of several columns names none, and odd names stay whole") {
  db.createTable("a INTEGER, b INTEGER, UNIQUE (a, b)");
  Connection c = db.connect();
  CHECK(namesRefusedBy(c, "INSERT INTO t VALUES (1, 1), (1, 1)").ends_with('|'));
  if (db.isSqlite()) {
    c.execute("CREATE UNIQUE INDEX by_sum ON t (a + b)");
    CHECK(namesRefusedBy(c, "INSERT INTO t VALUES (1, 2), (2, 1)") == "by_sum||");
    return;
  }
  const std::string name = db.isMysql() ? "`a ``b, 'c'`" : "\"a `b, 'c'\"";
  db.createTable("a INTEGER PRIMARY KEY, b INTEGER, CONSTRAINT " + name +
                 " FOREIGN KEY (b) REFERENCES t (a)");
  CHECK(namesRefusedBy(c, "INSERT INTO t VALUES (1, 2)").starts_with("a `b, 'c'|t|"));
}

}  // namespace
}  // namespace hads::test
