#include <cmath>
#include <numeric>
#include <tuple>

#include "fixture.hpp"
#include "support/relay.hpp"

namespace hads::test {
namespace {

struct BatchCase {
  /// Makes the table `pet`, after dropping it.
  std::string setUp;
  std::string sql;
  std::vector<Value> rows;
  bool inBulk = false;
};

/// What a batch or a loop returned or threw, and what the table then holds.
std::string outcomeOf(Connection& connection, const BatchCase& item, bool batch) {
  connection.executeScript("DROP TABLE IF EXISTS pet; DELETE FROM pet_log; " + item.setUp);
  Transaction transaction = connection.begin();
  std::string outcome;
  try {
    std::uint64_t affected = batch ? connection.executeBatch(item.sql, item.rows) : 0;
    for (const Value& row : batch ? std::vector<Value>{} : item.rows)
      affected += connection.execute(item.sql, row);
    outcome = std::to_string(affected);
  } catch (const SqlError& error) {
    outcome = "error " + std::to_string(error.vendorCode());
  } catch (const ConversionError& error) {
    outcome = error.what();
  }
  transaction.commit();
  for (const ResultSet& set :
       connection.executeScript("SELECT * FROM pet; SELECT * FROM pet_log").sets) {
    for (const Row& row : set) {
      for (std::size_t column = 0; column < row.size(); ++column)
        outcome += (column == 0 ? " | " : " ") + toString(row.get<Value>(column));
    }
  }
  return outcome;
}

std::vector<BatchCase> batchCases() {
  const auto text = Value::text;
  const std::vector names{text("cat"), text("dog"), Value{}, text(""), text("emu"), text("dog")};
  const std::vector numbers{Value::integer(1), Value::integer(2), Value{},
                            Value::integer(3), Value::integer(2), Value::integer(4),
                            Value::integer(5)};
  const std::string table =
      "CREATE TABLE pet (id INT AUTO_INCREMENT PRIMARY KEY, v VARCHAR(5), n INT DEFAULT 7)";
  const std::string filled = table + "; INSERT INTO pet (v) VALUES ('cat'), ('dog'), ('emu')";
  const std::string unique = table + "; ALTER TABLE pet ADD UNIQUE (v)";
  const std::string insert = "INSERT INTO pet (v) VALUES (?)";
  const std::vector tooLong{text("a"), text("b"), text("c"), text("much too long"), text("d")};
  return {
      {table, insert, names, true},
      {table, "/* c */ insert `shop`.`pet` (`v`, n, id) value (?, -1.5, NULL);", names, true},
      {table, "INSERT INTO pet (v, n) VALUES ('it''s', ?)", numbers, true},
      {table, insert, {Value{}, Value{}, Value{}, Value::integer(1), Value::real(0.5), text("x")}},
      {table, insert, {Value::real(1), Value::real(2), Value::real(NAN), Value::real(3)}},
      {"CREATE TABLE pet (v VARCHAR(5))", insert, tooLong},
      {table + " ENGINE=MyISAM", insert, tooLong},
      {"CREATE TEMPORARY TABLE pet (v VARCHAR(5)) ENGINE=MyISAM", insert, tooLong},
      {"CREATE TEMPORARY TABLE pet (v VARCHAR(5))", insert, names, true},
      {"CREATE TABLE pet (v VARCHAR(5) NOT NULL)", insert, names},
      {"CREATE TABLE pet (v VARCHAR(5) UNIQUE)", insert, names},
      {table + "; CREATE TRIGGER logs AFTER INSERT ON pet FOR EACH ROW "
               "INSERT INTO pet_log VALUES (IF(NEW.id = 1, 0, LAST_INSERT_ID()))",
       insert, names},
      {table, "INSERT INTO pet (n) VALUES ((SELECT id FROM kind WHERE name = ?))", names},
      {table, "INSERT INTO pet (n) VALUES ('dog' REGEXP ?)", {text("c"), text("d"), text("e")}},
      {table, "INSERT INTO pet (n) VALUES (? IN ('dog', 'emu'))", names},
      {table, "INSERT INTO pet (n) VALUES (/*!50000 'dog' LIKE */ ?)", names},
      {table, "INSERT INTO pet (n) SELECT id FROM kind WHERE name = ?", names},
      {unique, "INSERT IGNORE INTO pet (v) VALUES (?)", names},
      {unique, "REPLACE INTO pet (v) VALUES (?)", names},
      {unique, insert + " ON DUPLICATE KEY UPDATE n = n + 1", names},
      {filled, "UPDATE pet SET n = n + 1 WHERE v = ?", names},
      {filled, "UPDATE pet SET n = n + (SELECT count(*) FROM kind WHERE name = ?)", names},
      {filled, "DELETE FROM pet WHERE id = (SELECT id FROM kind WHERE name = ?)", names},
  };
}

TEST_CASE("a batch stores, returns and throws what a loop does") {
  onEach(oddServer, [](DatabaseServer& server) {
    server.sql(
        "CREATE TABLE kind (id INT, name VARCHAR(5)); CREATE TABLE pet_log (id INT);"
        "INSERT INTO kind VALUES (1, 'cat'), (2, 'dog'); SET GLOBAL "
        "log_bin_trust_function_creators = 1");
    const bool mariadb = server.kind() == ServerKind::mariadb;
    Connection connection = borrowAt(server.url());
    for (const std::string mode : {"DEFAULT", "'EMPTY_STRING_IS_NULL'"}) {
      if (mode != "DEFAULT" && !mariadb) continue;
      connection.execute("SET sql_mode = " + mode);
      for (const BatchCase& item : batchCases()) {
        INFO(mode, "; ", item.setUp, "; ", item.sql);
        const std::string looped = outcomeOf(connection, item, false);
        const auto before = counterOf(connection, "Com_stmt_execute");
        CHECK(outcomeOf(connection, item, true) == looped);
        // The server counts once more when it prepares the statement again for the new table.
        if (item.inBulk && mariadb && mode == "DEFAULT")
          CHECK(counterOf(connection, "Com_stmt_execute") <= before + 2);
      }
    }
  });
}

TEST_CASE("a plain insert of 10000 rows takes a few round trips on MariaDB") {
  const DatabaseServer& server = oddServer(ServerKind::mariadb);
  const Relay relay{server.port()};
  Connection connection = borrowAt(server.url(relay.port()));
  connection.execute("CREATE TABLE many (id SERIAL, n INT, at DATETIME(3))");
  std::vector<int> rows(10'000);
  std::iota(rows.begin(), rows.end(), 1);
  const int before = relay.roundTrips();
  CHECK(connection.executeBatch("INSERT INTO many (n, at) VALUES (?, NOW(3))", rows) ==
        rows.size());
  // Begin, look at the table, prepare, send the rows, commit.
  CHECK(relay.roundTrips() - before == 5);
  CHECK(server.value("SELECT count(*) FROM many WHERE n = id") == "10000");
}

TEST_CASE("a batch goes in parts that fit a packet") {
  onEach(oddServer, [](DatabaseServer& server) {
    const Relay relay{server.port()};
    Connection connection = borrowAt(server.url(relay.port()));
    connection.execute(
        "CREATE TABLE bulk (id INT PRIMARY KEY, body TEXT, at DATETIME(6), r DOUBLE)");
    std::vector<std::tuple<int, std::optional<std::string>, std::optional<Timestamp>, double>> rows;
    rows.reserve(300);
    for (int id = 0; id < 300; ++id) {
      rows.emplace_back(id,
                        id % 3 == 0 ? std::nullopt : std::optional{std::string(id * 100UL, 'b')},
                        id % 5 == 0 ? std::nullopt : std::optional{Timestamp{Time{id}}}, id / 4.0);
    }
    const int before = relay.roundTrips();
    CHECK(connection.executeBatch("INSERT INTO bulk VALUES (?, ?, ?, ?)", rows) == rows.size());
    // MySQL prepares a statement for each part.
    CHECK(relay.roundTrips() - before < (server.kind() == ServerKind::mariadb ? 10 : 20));
    const bool same =
        connection.query("SELECT * FROM bulk ORDER BY id").as<decltype(rows)::value_type>() == rows;
    CHECK(same);

    const std::vector ids{1, 2, 1000, 2};
    CHECK(connection.executeBatch("UPDATE bulk SET r = 0.25 WHERE id = ?", ids) == 3);
    CHECK(connection.executeBatch("DELETE FROM bulk WHERE id = ?", ids) == 2);
    CHECK(connection.executeBatch("INSERT INTO bulk (id) SELECT -id FROM bulk WHERE id = ?",
                                  std::vector{3, 4, 2}) == 2);
    CHECK(connection.execute("UPDATE bulk SET r = 0.25 WHERE id = ?", 3) == 1);
    CHECK_THROWS_AS(connection.executeBatch("INSERT INTO bulk (id) VALUES (?)", ids), SqlError);
    CHECK(connection.queryOne<int>("SELECT count(*) FROM bulk") == 300);
  });
}

TEST_CASE("the rows of a batch may differ in type") {
  onEach(oddServer, [](DatabaseServer& server) {
    Connection connection = borrowAt(server.url());
    connection.execute("CREATE TABLE mixed (id SERIAL, v VARCHAR(20))");
    const std::vector values{Value{},
                             Value{},
                             Value::integer(1),
                             Value::integer(2),
                             Value::text("x"),
                             Value::text(""),
                             Value::real(0.5),
                             Value::date(Date{}),
                             Value::date(Date{})};
    CHECK(connection.executeBatch("INSERT INTO mixed (v) VALUES (?)", values) == values.size());
    CHECK(server.value("SELECT GROUP_CONCAT(IFNULL(v, '-') ORDER BY id) FROM mixed") ==
          "-,-,1,2,x,,0.5,1970-01-01,1970-01-01");
  });
}

}  // namespace
}  // namespace hads::test
