#include "fixture.hpp"
#include "support/relay.hpp"

namespace hads::test {
namespace {

TEST_CASE("a cached statement follows its table's columns, and runs once each time") {
  onEach(oddServer, [](DatabaseServer& server) {
    server.sql("CREATE TABLE shifting (a INT); INSERT INTO shifting VALUES (1)");
    Connection connection = borrowAt(server.url());
    const auto shown = [&] {
      const Row row = connection.query("SELECT * FROM shifting WHERE 1 = ? LIMIT 1", 1)[0];
      std::string text;
      for (const Column& column : row.columns())
        text += column.name + "=" + toString(row.get<Value>(column.name)) + " ";
      return text;
    };
    const std::vector<std::pair<std::string, std::string>> steps{
        {"COMMENT 'same'", "a=1 "},
        {"ADD b CHAR(3) DEFAULT 'new'", "a=1 b=new "},
        {"CHANGE a z INT", "z=1 b=new "},
        {"MODIFY z DECIMAL(4,1)", "z=1.0 b=new "},
        {"DROP b", "z=1.0 "}};
    for (const auto& [change, expected] : steps) {
      server.sql("ALTER TABLE shifting " + change);
      CHECK(shown() == expected);
      CHECK(shown() == expected);
    }
    if (server.kind() != ServerKind::mariadb) return;

    const std::string insert = "INSERT INTO shifting (z) VALUES (?) RETURNING *";
    CHECK(connection.query(insert, 2).affected() == 1);
    server.sql("ALTER TABLE shifting ADD c INT DEFAULT 5");
    CHECK(connection.query(insert, 3)[0].get<int>("c") == 5);
    CHECK(server.value("SELECT count(*) FROM shifting") == "3");
  });
}

TEST_CASE("the steady paths take one round trip for each statement") {
  onEach(oddServer, [](DatabaseServer& server) {
    const Relay relay{server.port()};
    Direct link{server.url(relay.port())};
    Waiter& waiter = link.waiter();
    link.run("CREATE TABLE steady (n INT)");
    const auto select = link->prepare("SELECT count(*) FROM steady WHERE n = ?", 1, true, waiter);
    const auto insert = link->prepare("INSERT INTO steady VALUES (?)", 1, true, waiter);
    const auto trips = [&](bool readOnly) {
      const int before = relay.roundTrips();
      ResultWriter out;
      link->refuseWrites(readOnly, waiter);
      if (!readOnly) link->begin({.isolation = Isolation::readCommitted}, waiter);
      (readOnly ? select : insert)->execute(std::array{Value::integer(1)}, out, waiter);
      if (!readOnly) link->commit(waiter);
      if (!readOnly) CHECK_FALSE(link->commitPosition(waiter).empty());
      return relay.roundTrips() - before;
    };
    trips(false);
    trips(true);
    CHECK(trips(true) == 1);
    CHECK(trips(false) == 3);
    CHECK(trips(false) == 3);
  });
}

TEST_CASE("statements leave the server when they leave the cache, or when it is full") {
  onEach(oddServer, [](DatabaseServer& server) {
    for (const int size : {0, 3}) {
      Connection connection = borrowAt(server.url(), {.statementCacheSize = size});
      for (int n = 0; n < 10; ++n) connection.query("SELECT " + std::to_string(n));
      CHECK_THROWS_AS(connection.query("SELECT (SELECT 1 UNION SELECT 2)"), SqlError);
      CHECK(counterOf(connection, "Com_stmt_prepare") - counterOf(connection, "Com_stmt_close") ==
            size);
    }
    REQUIRE(eventually([&] { return server.userConnections() == 0; }));
    server.sql("SET GLOBAL max_prepared_stmt_count = 4");
    Connection connection = borrowAt(server.url());
    for (int n = 0; n < 20; ++n)
      CHECK(connection.queryOne<int>("SELECT " + std::to_string(n % 10)) == n % 10);
    server.sql("SET GLOBAL max_prepared_stmt_count = DEFAULT");
  });
}

TEST_CASE("what the server cannot prepare still runs") {
  onEach(oddServer, [](DatabaseServer& server) {
    Connection connection = borrowAt(server.url());
    connection.execute("PREPARE mine FROM 'SELECT 7'");
    CHECK(connection.queryOne<int>("EXECUTE mine") == 7);
    CHECK(connection.stream("EXECUTE mine").next()->get<int>(0) == 7);
    connection.execute("BEGIN");
    CHECK(connection.inTransaction());
  });
}

TEST_CASE("a request over the server's limit is refused without losing the link") {
  onEach(oddServer, [](DatabaseServer& server) {
    Connection connection = borrowAt(server.url());
    const std::string big(std::size_t{2} << 20U, 'x');
    CHECK(mentions(refusalOf([&] { connection.query("SELECT LENGTH(?)", big); }),
                   "max_allowed_packet"));
    CHECK_THROWS_AS(connection.query("SELECT LENGTH('" + big + "')"), SqlError);
    CHECK(connection.queryOne<std::size_t>("SELECT LENGTH(?)", big.substr(64)) == big.size() - 64);
  });
}

TEST_CASE("a procedure gives its result sets and outputs, or its error") {
  onEach(oddServer, [](DatabaseServer& server) {
    server.sqlAsUser(
        "CREATE PROCEDURE report(n INT, INOUT twice INT, OUT word TEXT) BEGIN "
        "  IF n > 0 THEN SELECT n AS first; SELECT 'a', 'b' FROM DUAL WHERE n > 1; END IF;"
        "  IF n > 2 THEN SIGNAL SQLSTATE '45000' SET MESSAGE_TEXT = 'too many'; END IF;"
        "  SET twice = twice * 2, word = 'done'; END");
    Connection connection = borrowAt(server.url());
    for (const int n : {2, 0, 0, 1, 2}) {
      const Results results = connection.call("CALL report(?, ?, ?)", n, 21, kOut);
      CHECK(results.outputs.as<std::pair<int, std::string>>() ==
            std::pair{42, std::string{"done"}});
      REQUIRE(results.sets.size() == (n > 0 ? 2 : 0));
      if (n > 0) CHECK(results.sets[1].size() == static_cast<std::size_t>(n - 1));
      CHECK(refusalOf([&] { connection.call("CALL report(?, ?, ?)", 3, 1, kOut); }).sqlState() ==
            "45000");
      CHECK(connection.stream("CALL report(?, ?, ?)", 2, 1, kOut).next()->get<int>("first") == 2);
    }
  });
}

TEST_CASE("an error among the rows of a stream leaves the connection in step") {
  onEach(oddServer, [](DatabaseServer& server) {
    Connection connection = borrowAt(server.url());
    connection.executeScript(
        "CREATE TABLE streamed (n INT PRIMARY KEY); INSERT INTO streamed "
        "WITH RECURSIVE s (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM s WHERE n < 500) SELECT n "
        "FROM s");
    int seen = 0;
    const SqlError error = refusalOf([&] {
      for (const Row& row : connection.stream(
               "SELECT n, REPEAT('x', 1000), EXP(IF(n = 400, 1000, 1)) FROM streamed ORDER BY n"))
        seen = row.get<int>(0);
    });
    CHECK(error.sqlState() == "22003");
    CHECK((seen > 0 && seen < 400));
    CHECK(connection.queryOne<int>("SELECT 1") == 1);
  });
}

TEST_CASE("the server counts placeholders, and a wrong count leaves the connection usable") {
  onEach(oddServer, [](DatabaseServer& server) {
    Direct link{server.url()};
    const std::size_t right = server.kind() == ServerKind::mysql ? 2 : 1;
    const std::string sql = "SELECT /*!80000 ? AS newer, */ ?";
    const auto kept = link->prepare(sql, right, true, link.waiter());
    for (const std::size_t count : {0, 1, 2, 3, 2, 1, 0}) {
      const std::vector values(count, Value::integer(7));
      ResultWriter out;
      if (count == right) {
        CHECK(link.execute(sql, values)[0].get<int>(0) == 7);
        CHECK_NOTHROW(kept->execute(values, out, link.waiter()));
        continue;
      }
      CHECK(mentions(thrownBy<UsageError>([&] { link.execute(sql, values); }),
                     "placeholders is " + std::to_string(right)));
      CHECK_THROWS_AS(kept->execute(values, out, link.waiter()), UsageError);
    }
  });
}

TEST_CASE("several statements in one text are refused, and none of them runs") {
  onEach(oddServer, [](DatabaseServer& server) {
    Direct link{server.url()};
    link.run("CREATE TABLE unrun (n INT)");
    for (const std::string first :
         {"INSERT INTO unrun VALUES (1)", "BEGIN", "PREPARE p FROM 'DO 1'", "EXECUTE p", "USE shop",
          "LOCK TABLES unrun WRITE", "SIGNAL SQLSTATE '01000'", "/*!40101 DO 1 */", "HELP 'x'",
          "CREATE PROCEDURE unmade() BEGIN DO 1; END", "BEGIN NOT ATOMIC DO 1; END",
          "LOAD DATA INFILE 'x' INTO TABLE unrun", "SHOW WARNINGS",
          "GET DIAGNOSTICS @n = NUMBER"}) {
      CAPTURE(first);
      CHECK(refusalOf([&] { link.execute(first + "; INSERT INTO unrun VALUES (2)"); }).kind() ==
            SqlErrorKind::syntax);
    }
    CHECK(link.value("SELECT count(*) FROM unrun") == "0");
  });
}

TEST_CASE("a connection reports the memory that its largest row left behind") {
  onEach(tlsServer, [](DatabaseServer& server) {
    constexpr std::size_t kSmall = 256 << 10;
    Direct link{server.url() + "?sslMode=DISABLED"};
    link.execute(
        "WITH RECURSIVE s (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM s WHERE n < 500) "
        "SELECT REPEAT('x', 10000) FROM s");
    CHECK(link->retainedBytes() < kSmall);
    link.execute("SELECT LENGTH(?)", {Value::text(std::string(5'000'000, 'x'))});
    CHECK(link->retainedBytes() < kSmall);
    link.execute("SELECT REPEAT('x', 5000000)");
    link.execute("SELECT 1");
    CHECK(link->retainedBytes() >= 5'000'000);
  });
}

}  // namespace
}  // namespace hads::test
