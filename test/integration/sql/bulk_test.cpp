// Batches and streams.

#include <numeric>

#include "hads/high_available_data_source.hpp"
#include "test_database.hpp"

namespace hads::test {
namespace {

DATABASE_TEST(anyDatabase, "a large batch stores every row") {
  db.createTable("n INTEGER PRIMARY KEY, word VARCHAR(200)");
  std::vector<std::pair<int, std::string>> rows;
  rows.reserve(3000);
  for (int n = 0; n < 3000; ++n) rows.emplace_back(n, std::string(n % 200, 'w'));
  Connection connection = db.connect();
  CHECK(connection.executeBatch("INSERT INTO t VALUES (?, ?)", rows) == rows.size());
  CHECK_FALSE(connection.inTransaction());
  CHECK(db.connect().query("SELECT * FROM t ORDER BY n").as<std::pair<int, std::string>>() == rows);
  CHECK(connection.executeBatch("DELETE FROM t WHERE n < ?", std::vector{10, 5, 20}) == 20);
  CHECK(connection.executeBatch("DELETE FROM t WHERE n < ?", std::vector<int>{}) == 0);
}

DATABASE_TEST(anyDatabase, "a batch that fails stores nothing") {
  db.createNumbers();
  Connection connection = db.connect();
  const std::string insert = "INSERT INTO t VALUES (?)";
  CHECK(refusalOf([&] { connection.executeBatch(insert, std::vector{1, 2, 1, 3}); }) ==
        SqlErrorKind::uniqueViolation);
  const std::vector<std::vector<Value>> ragged{{Value::integer(1)}, {Value{}, Value{}}};
  CHECK_THROWS_AS(connection.executeBatch(insert, ragged), UsageError);
  CHECK_FALSE(connection.inTransaction());
  connection.execute(insert, 9);
  CHECK(db.numbers() == std::vector{9});
}

DATABASE_TEST(anyDatabase, "a batch belongs to the transaction around it") {
  db.createNumbers();
  Connection connection = db.connect();
  Transaction transaction = connection.begin();
  connection.executeBatch("INSERT INTO t VALUES (?)", std::vector{1, 2});
  transaction.rollback();
  CHECK(db.numbers().empty());
}

DATABASE_TEST(anyDatabase, "a stream gives every row in order, and copies of rows last") {
  Connection connection = db.connect();
  std::vector<int> expected(900);
  std::iota(expected.begin(), expected.end(), 100);
  // The parameter is gone before the first row is read.
  Stream stream = connection.stream("SELECT n, ? AS word FROM thousand WHERE n >= ? ORDER BY n",
                                    std::string(40, 'p'), 100);
  CHECK(stream.columns()[0].name == "n");
  std::vector<Row> rows;
  for (const Row& row : stream) rows.push_back(row);
  CHECK(stream.next() == nullptr);

  std::vector<int> read;
  read.reserve(rows.size());
  for (const Row& row : rows) read.push_back(row.get<int>("n"));
  CHECK(read == expected);
  CHECK(rows.back().get<std::string>("word") == std::string(40, 'p'));

  Stream empty = connection.stream("SELECT n FROM thousand WHERE n < 0");
  CHECK(empty.columns().size() == 1);
  CHECK(empty.next() == nullptr);
}

DATABASE_TEST(anyDatabase, "a connection runs nothing else while a stream is open") {
  Connection connection = db.connect();
  for (const int rows : {1, 1000}) {
    Stream stream = connection.stream("SELECT n FROM thousand WHERE n < ?", rows);
    REQUIRE(stream.next() != nullptr);
    CHECK_THROWS_AS(connection.query("SELECT 1"), UsageError);
    CHECK_THROWS_AS((void)connection.begin(), UsageError);
    stream.close();
    CHECK(stream.next() == nullptr);
    CHECK(connection.queryOne<int>("SELECT 1") == 1);
  }
}

DATABASE_TEST(anyDatabase, "closing a stream does not read a trillion rows") {
  Connection connection = db.connect();
  Stream stream = connection.stream(TestDatabase::endlessQuery());
  for (int row = 0; row < 2000; ++row) REQUIRE(stream.next() != nullptr);
  stream.close();
  CHECK(connection.queryOne<int>("SELECT 1") == 1);
}

DATABASE_TEST(anyDatabase, "closing a stream early leaves its transaction whole") {
  db.createNumbers();
  Connection connection = db.connect();
  Transaction transaction = connection.begin();
  connection.execute("INSERT INTO t VALUES (1)");
  Stream stream = connection.stream("SELECT a.n FROM thousand a, thousand b WHERE b.n < 5");
  REQUIRE(stream.next() != nullptr);
  transaction.commit();
  CHECK(db.numbers() == std::vector{1});
  const auto readOn = [&] {
    for (const Row& row : stream) REQUIRE(row.size() == 1);
  };
  CHECK_THROWS_AS(readOn(), UsageError);
}

/// Reads a few rows, and leaves the stream to its destructor.
void breakOutOf(Connection& connection, const std::string& sql) {
  int rows = 0;
  for (const Row& row : connection.stream(sql)) {
    if (row.size() == 0 || ++rows == 10) break;
  }
  CHECK(rows == 10);
}

DATABASE_TEST(anyDatabase, "a write that breaks out of an endless stream runs once and commits") {
  db.createNumbers();
  Config config;
  config.nodes = {db.node()};
  config.pool = single();
  config.hooks = quiet();
  HighAvailableDataSource source{config};
  int runs = 0;
  source.write([&](Connection& connection) {
    ++runs;
    connection.execute("INSERT INTO t VALUES (1)");
    breakOutOf(connection, TestDatabase::endlessQuery());
    Transaction savepoint = connection.begin();
    connection.execute("INSERT INTO t VALUES (2)");
    breakOutOf(connection, TestDatabase::endlessQuery());
    savepoint.commit();
    connection.execute("INSERT INTO t VALUES (3)");
  });
  CHECK(runs == 1);
  CHECK(db.numbers() == std::vector{1, 2, 3});
}

DATABASE_TEST(postgres, "a stream that writes or locks is read to its end, and keeps its work") {
  db.createNumbers();
  Connection connection = db.connect();
  Transaction transaction = connection.begin();
  breakOutOf(connection,
             "INSERT INTO t SELECT n FROM thousand ORDER BY n "
             "RETURNING repeat('w', 999), n");
  // Its last row takes longer than the half second that other destructors wait.
  breakOutOf(connection,
             "SELECT repeat('w', 999), pg_sleep(n / 999 * 0.7) FROM thousand FOR UPDATE");
  CHECK_THROWS_AS(db.connect().query("SELECT n FROM thousand WHERE n = 0 FOR UPDATE NOWAIT"),
                  SqlError);
  transaction.commit();
  CHECK(db.numbers().size() == 1000);
}

DATABASE_TEST(postgres, "a time limit ends the reading of a stream that cannot be cancelled") {
  db.createNumbers();
  Connection connection = db.pool().getConnection();
  Transaction transaction = connection.begin();
  connection.execute("INSERT INTO t VALUES (1)");
  {
    const Stream stream = connection.stream(TestDatabase::endlessQuery() + " FOR SHARE");
    connection.setTimeout(50ms);
  }
  CHECK_THROWS_AS(transaction.commit(), Error);
  CHECK(db.numbers().empty());
}

DATABASE_TEST(anyDatabase, "an error halfway through a stream is thrown, not taken for its end") {
  Connection connection = db.connect();
  const std::string failing =
      db.pick("abs(-9223372036854775108 - n)", "1 / (700 - n)", "9223372036854775108 + n");
  const auto readAll = [&] {
    for (const Row& row : connection.stream("SELECT " + failing + " FROM thousand ORDER BY n")) {
      REQUIRE(row.size() == 1);
    }
  };
  CHECK_THROWS_AS(readAll(), SqlError);
  CHECK(connection.queryOne<int>("SELECT 1") == 1);
}

}  // namespace
}  // namespace hads::test
