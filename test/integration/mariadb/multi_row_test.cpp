// MySQL gets the rows of a batch in INSERTs of many rows. The round trips hold for MariaDB too.

#include <numeric>
#include <ranges>
#include <tuple>

#include "fixture.hpp"
#include "support/relay.hpp"

namespace hads::test {
namespace {

std::vector<int> numbersUpTo(std::size_t count) {
  std::vector<int> numbers(count);
  std::iota(numbers.begin(), numbers.end(), 1);
  return numbers;
}

/// How many statements a copy of 40 rows into the column `n` takes.
std::int64_t insertsOfCopy(Connection& connection, const TableName& table) {
  const auto before = counterOf(connection, "Com_insert");
  CHECK(connection.copyIn(table, {"n"}, numbersUpTo(40)) == 40);
  return counterOf(connection, "Com_insert") - before;
}

TEST_CASE("a copy of 10000 rows takes a few round trips") {
  const auto rowAt = [](int n) {
    const auto unlessEvery = [n](int period, auto value) {
      return n % period == 1 ? std::nullopt : std::optional{value};
    };
    return std::tuple{n, unlessEvery(7, "name " + std::to_string(n)), unlessEvery(5, n / 4.0),
                      unlessEvery(11, Timestamp{std::chrono::hours{n}})};
  };
  const auto rows = std::views::iota(1, 10'001) | std::views::transform(rowAt);
  std::vector<decltype(rowAt(0))> expected;
  for (const auto& row : rows) expected.push_back(row);

  onEach(oddServer, [&](DatabaseServer& server) {
    const Relay relay{server.port()};
    Connection connection = borrowAt(server.url(relay.port()));
    for (const std::string key : {"PRIMARY KEY (n)", "id INT AUTO_INCREMENT PRIMARY KEY"}) {
      CAPTURE(key);
      server.sql(
          "DROP TABLE IF EXISTS copied; CREATE TABLE copied (n INT, name TEXT, r DOUBLE, "
          "at DATETIME(6), made TIMESTAMP DEFAULT CURRENT_TIMESTAMP, " +
          key + ")");
      const int before = relay.roundTrips();
      CHECK(connection.copyIn("copied", {"n", "name", "r", "at"}, rows) == 10'000);
      CHECK(relay.roundTrips() - before <= 25);
      const bool same = connection.query("SELECT n, name, r, at FROM copied ORDER BY n")
                            .as<decltype(rowAt(0))>() == expected;
      CHECK(same);
    }
    if (server.kind() == ServerKind::mysql)
      CHECK(server.value("SELECT count(*) FROM copied WHERE id = n") == "10000");
  });
}

TEST_CASE("a batch keeps within the limits on placeholders, text and prepared statements") {
  onEach(oddServer, [](DatabaseServer& server) {
    server.sql("CREATE TABLE limited (n INT, body TEXT)");
    Connection connection = borrowAt(server.url());
    const std::string insert = "INSERT INTO limited (n) VALUES (?)";
    CHECK(connection.executeBatch(insert, numbersUpTo(70'000)) == 70'000);
    CHECK(connection.executeBatch(
              "INSERT INTO limited VALUES (?, '" + std::string(30'000, 'b') + "')",
              numbersUpTo(80)) == 80);
    // All but the two statements of one row are closed.
    CHECK(counterOf(connection, "Com_stmt_prepare") - counterOf(connection, "Com_stmt_close") <= 2);

    server.sql("SET GLOBAL max_prepared_stmt_count = " +
               server.sql("SHOW GLOBAL STATUS LIKE 'Prepared_stmt_count'").at(0).at(1) + " + 1");
    connection.query("SELECT 1");
    CHECK_NOTHROW(connection.executeBatch(insert, numbersUpTo(40)));
    server.sql("SET GLOBAL max_prepared_stmt_count = DEFAULT");
    CHECK(server.value("SELECT count(*) FROM limited") == "70120");
  });
}

TEST_CASE("a batch does not take the snapshot of its transaction") {
  onEach(oddServer, [](DatabaseServer& server) {
    server.sql("CREATE TABLE early (n INT); CREATE TABLE late (n INT)");
    Connection connection = borrowAt(server.url());
    int others = 0;
    for (const bool writesFirst : {false, true}) {
      const Transaction transaction = connection.begin();
      if (writesFirst) connection.execute("INSERT INTO early VALUES (0)");
      const auto inserts = insertsOfCopy(connection, "early");
      if (server.kind() == ServerKind::mysql) CHECK(inserts == 1);
      server.sql("INSERT INTO late VALUES (1)");
      CHECK(connection.queryOne<int>("SELECT count(*) FROM late") == ++others);
      CHECK(connection.queryOne<int>("SELECT count(*) FROM early") == (writesFirst ? 41 : 40));
    }
  });
}

TEST_CASE("a batch sends its rows one by one to a table that may have a trigger") {
  onEach(oddServer, [](DatabaseServer& server) {
    const bool mysql = server.kind() == ServerKind::mysql;
    server.sql(
        "CREATE DATABASE far_away; CREATE TABLE far_away.plain (n INT);"
        "CREATE TABLE far_away.chained (id SERIAL, n INT);"
        "CREATE TRIGGER far_away.chains BEFORE INSERT ON far_away.chained FOR EACH ROW "
        "SET NEW.n = LAST_INSERT_ID();"
        "CREATE USER loader IDENTIFIED BY 'pw'; GRANT SELECT, INSERT ON `far\\_away`.* TO loader");
    const std::string url = "mysql://" + server.hostAndPort() + "/far_away";
    for (const bool seesTriggers : {false, true}) {
      CAPTURE(seesTriggers);
      if (seesTriggers) server.sql("GRANT TRIGGER ON `far\\_away`.* TO loader");
      PooledDataSource pool{{.url = url, .username = "loader", .password = "pw"},
                            {.connectTimeout = kPatience}};
      Connection connection = pool.getConnection();
      const auto inserts = insertsOfCopy(connection, "far_away.plain");
      if (mysql) CHECK(inserts == (seesTriggers ? 1 : 40));
      for (const bool writesFirst : {false, true}) {
        const Transaction undone = connection.begin();
        if (writesFirst) connection.execute("INSERT INTO plain VALUES (0)");
        insertsOfCopy(connection, "chained");
        CHECK(connection.queryOne<int>("SELECT count(DISTINCT n) FROM chained") == 40);
      }
    }
  });
}

}  // namespace
}  // namespace hads::test
