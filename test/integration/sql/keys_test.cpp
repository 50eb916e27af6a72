// The keys that `insert` returns.

#include "test_database.hpp"

namespace hads::test {
namespace {

constexpr const char* kKeyedColumns =
    "code VARCHAR(10) DEFAULT 'fresh', id BIGINT AUTO_INCREMENT PRIMARY KEY, word VARCHAR(10)";

DATABASE_TEST(anyDatabase, "insert gives the key of its first row") {
  db.createTable(db.pick("id INTEGER PRIMARY KEY", "id BIGSERIAL PRIMARY KEY",
                         "id BIGINT AUTO_INCREMENT PRIMARY KEY") +
                 ", word VARCHAR(10)");
  Connection connection = db.connect();
  const GeneratedKey key{"id"};
  CHECK(connection.insert(key, "INSERT INTO t (word) VALUES (?); -- one", "a") == 1);
  CHECK(connection.insert(key, "INSERT INTO t (word) VALUES (?), (?)", "b", "c") == 2);
  CHECK(connection.insert(key, "INSERT INTO t (word) SELECT word FROM t WHERE id < 0") ==
        std::nullopt);
  const auto misnamed = [&] {
    connection.insert({"id\" , `id"}, "INSERT INTO t (word) VALUES ('d')");
  };
  if (db.isMysql()) {
    CHECK_THROWS_AS(misnamed(), UsageError);
  } else {
    CHECK_THROWS_AS(misnamed(), SqlError);
  }
  CHECK(connection.queryOne<int>("SELECT count(*) FROM t") == 3);
}

DATABASE_TEST(mysql, "insert gives the named column of the first row, or refuses to run") {
  db.createTable(kKeyedColumns);
  Connection connection = db.pool().getConnection();
  const auto code = [&] {
    return connection.insert<std::string>({"code"}, "INSERT INTO t (word) VALUES ('a')");
  };
  const auto given = [&] { return connection.insert({"id"}, "INSERT t (id) VALUE (20), (10)"); };
  const auto mixed = [&] {
    return connection.insert({"id"}, "INSERT INTO t VALUES ('', ?, ''), ('', NULL, '')", 30);
  };
  if (db.server().kind() == ServerKind::mariadb) {
    CHECK(code() == "fresh");
    CHECK(given() == 20);
    CHECK(mixed() == 30);
    return;
  }
  CHECK_THROWS_WITH_AS(code(), doctest::Contains("only an AUTO_INCREMENT column"), UsageError);
  CHECK_THROWS_WITH_AS(given(), doctest::Contains("give their own keys"), UsageError);
  CHECK_THROWS_AS(mixed(), UsageError);
  CHECK(connection.queryOne<int>("SELECT count(*) FROM t") == 0);
}

DATABASE_TEST(mysql, "each form of INSERT gives its AUTO_INCREMENT key") {
  db.createTable(kKeyedColumns);
  Connection connection = db.pool().getConnection();
  const auto firstOf = [&](const char* word) {
    return connection.queryOne<std::int64_t>("SELECT min(id) FROM t WHERE word = ?", word);
  };
  const std::vector<std::pair<const char*, const char*>> forms{
      {"a", "INSERT INTO shop.`t` SET word = ?"},
      {"b", "INSERT INTO t VALUES (concat('x', 'y'), NULL, ?), ('', NULL, 'b')"},
      {"c", "INSERT INTO t (word, `ID`) VALUES (?, DEFAULT), ('c', 900)"},
      {"d", "REPLACE t (id, word) VALUES (1000, ?)"},
      {"e", "INSERT INTO t SELECT 'x', NULL, ? FROM thousand WHERE n < 3"},
      {"f", "INSERT INTO t (word) VALUES (?) /*! ON DUPLICATE KEY UPDATE code = '' */"}};
  for (const auto& form : forms) {
    CAPTURE(form.second);
    const auto key = connection.insert({"id"}, form.second, form.first);
    CHECK(key == firstOf(form.first));
  }
  const auto key = connection.insert({"id"}, "INSERT INTO t (word, id) VALUES (?, ?), ('g', NULL)",
                                     "g", std::nullopt);
  CHECK(key == firstOf("g"));
  CHECK(connection.insert({"id"}, "INSERT IGNORE INTO t (id) VALUES (1000)") == std::nullopt);
}

DATABASE_TEST(mysql, "only a connection's first insert asks about the table") {
  db.createTable(kKeyedColumns);
  PooledDataSource pool = db.pool();
  for (int n = 1; n <= 5; ++n) {
    CHECK(pool.getConnection().insert({"id"}, "INSERT INTO t (word) VALUES (?)", "a") == n);
  }
  const ResultSet asked = pool.getConnection().query("SHOW SESSION STATUS LIKE 'Com_show_fields'");
  CHECK(asked[0].get<int>(1) == 1);
}

DATABASE_TEST(mysql, "a user who may insert but not read still gets the key") {
  db.createTable(kKeyedColumns);
  db.server().sql("CREATE USER feeder IDENTIFIED BY 'feed'; GRANT INSERT ON shop.t TO feeder");
  NodeConfig node = db.node();
  node.username = "feeder";
  node.password = "feed";
  Connection connection = PooledDataSource{node, single(), quiet()}.getConnection();
  CHECK(connection.insert({"id"}, "INSERT INTO t (word) VALUES ('a'), ('b')") == 1);
  CHECK_THROWS_AS(connection.insert({"code"}, "INSERT INTO t (word) VALUES ('c')"), UsageError);
}

}  // namespace
}  // namespace hads::test
