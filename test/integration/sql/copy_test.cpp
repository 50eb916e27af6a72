// `copyIn` and `copyOut`.

#include <random>
#include <ranges>
#include <sstream>
#include <stdexcept>

#include "hads/high_available_data_source.hpp"
#include "support/counting_driver.hpp"
#include "support/postgres_server.hpp"
#include "test_database.hpp"

namespace hads::test {
namespace {

/// The numbers below `count`, made one at a time. `before` hears of each.
auto numbersWith(int count, std::function<void(int)> before) {
  return std::views::iota(0, count) | std::views::transform([before = std::move(before)](int n) {
           before(n);
           return n;
         });
}

/// Rows of 100 kB, so that a few of them fill several parts.
auto wideRowsWith(int count, std::function<void(int)> before) {
  return numbersWith(count, std::move(before)) |
         std::views::transform([](int n) { return std::pair{n, std::string(100'000, 'w')}; });
}

void createWideTable(const TestDatabase& db) {
  db.createTable("n INTEGER PRIMARY KEY, word " + db.pick("TEXT", "TEXT", "LONGTEXT"));
}

template <class T>
std::vector<T> sortedRowsOf(Stream stream) {
  std::vector<T> rows;
  for (const Row& row : stream) rows.push_back(row.as<T>());
  std::ranges::sort(rows, {}, [](const T& row) { return std::get<0>(row); });
  return rows;
}

SqlError copyErrorOf(const std::function<void()>& work) {
  try {
    work();
  } catch (const SqlError& error) {
    return error;
  }
  return {"nothing was thrown", SqlErrorKind::other};
}

class CopyRowMaker {
 public:
  using Made = std::tuple<int, std::optional<std::string>, std::optional<Bytes>, std::int64_t,
                          double, bool, Date, Timestamp>;

  Made make(int n) {
    return {
        n,
        orNull(text()),
        orNull(bytes()),
        static_cast<std::int64_t>(random_()),
        std::ldexp(static_cast<double>(below(2'000'001)) - 1e6, below(400) - 200),
        below(2) == 0,
        Date{std::chrono::days{below(3'000'000) - 300'000}},
        Timestamp{std::chrono::seconds{below(2'000'000'000)} + Time{below(2) * below(1'000'000)}}};
  }

 private:
  int below(int limit) { return static_cast<int>(random_() % static_cast<unsigned>(limit)); }

  template <class T>
  std::optional<T> orNull(T value) {
    return below(8) == 0 ? std::nullopt : std::optional{std::move(value)};
  }

  std::string text() {
    static constexpr std::array kPieces{"\\", "\t", "\n", "\r",  "\\N", "\\.", "N",
                                        ".",  "\b", "\f", "\v",  "'",   "\"",  ",",
                                        " ",  "é",  "😀", "\\x", "NULL"};
    std::string made;
    for (int left = below(6); left > 0; --left) made += kPieces.at(below(kPieces.size()));
    return made;
  }

  Bytes bytes() {
    Bytes made(below(12));
    for (std::byte& byte : made) byte = static_cast<std::byte>(random_());
    return made;
  }

  std::mt19937_64 random_{15};
};

DATABASE_TEST(anyDatabase, "random rows come back from a copy as they went in") {
  db.createTable("n INTEGER, word TEXT, data " + db.pick("BLOB", "BYTEA", "BLOB") +
                 ", big BIGINT, ratio DOUBLE PRECISION, flag BOOLEAN, day DATE, moment " +
                 db.pick("TEXT", "TIMESTAMPTZ", "DATETIME(6)"));
  const std::vector<std::string> columns{"n",     "word", "data", "big",
                                         "ratio", "flag", "day",  "moment"};
  CopyRowMaker maker;
  std::vector<CopyRowMaker::Made> rows(db.isPostgres() ? 3000 : 300);
  for (int n = 0; auto& row : rows) row = maker.make(n++);
  Connection connection = db.connect();
  CHECK(connection.copyIn("t", columns, rows) == rows.size());
  CHECK_FALSE(connection.inTransaction());
  CHECK((db.connect().query("SELECT * FROM t ORDER BY n").as<CopyRowMaker::Made>() == rows));
  CHECK((sortedRowsOf<CopyRowMaker::Made>(connection.copyOut("t", columns)) == rows));
}

DATABASE_TEST(postgres, "a copy stores rare values as a statement does") {
  using namespace std::chrono;
  db.createTable("n INT, day DATE, moment TIMESTAMP, span INTERVAL, exact NUMERIC, ratio FLOAT8");
  const std::vector<std::tuple<int, Date, Timestamp, Time, Decimal, double>> rows{
      {0, Date::min(), Timestamp::max(), -90min, Decimal{"-0.50"}, -HUGE_VAL},
      {1, year{-43} / 3 / 15, Date{year{0} / 12 / 31} + 1us, 50h, Decimal{"1e30"}, 5e-324},
      {2, year{10'000} / 1 / 1, Date{year{1969} / 12 / 31} + 250ms, 1us, Decimal{}, -0.0}};
  const std::vector<std::string> columns{"n", "day", "moment", "span", "exact", "ratio"};
  Connection connection = db.connect();
  connection.copyIn("t", columns, rows);
  connection.executeBatch("INSERT INTO t VALUES (?, ?, ?, ?, ?, ?)", rows);
  CHECK(connection.queryOne<int>("SELECT count(DISTINCT t::text) FROM t") == 3);
  using Text = std::string;
  using Spelled = std::tuple<int, Text, Text, Text, Text, Text>;
  CHECK((sortedRowsOf<Spelled>(connection.copyOut("t", columns)) ==
         connection.query("SELECT * FROM t ORDER BY n").as<Spelled>()));

  db.createTable("word TEXT");
  const std::vector<std::string> words{"", "\\.", "\\N"};
  connection.copyIn("t", {"word"}, words);
  CHECK(sortedRowsOf<std::tuple<std::string>>(connection.copyOut("t", {"word"})) ==
        std::vector<std::tuple<std::string>>(words.begin(), words.end()));
  CHECK_THROWS_WITH_AS(connection.copyIn("t", {"word"}, std::vector{std::string{"a\0b", 3}}),
                       doctest::Contains("NUL"), ConversionError);
  CHECK(connection.queryOne<int>("SELECT count(*) FROM t") == 3);
}

DATABASE_TEST(anyDatabase, "a copy takes arrays where the database has them, and never a list") {
  db.createTable("n INTEGER, tags " + db.pick("TEXT", "TEXT[]", "TEXT"));
  using Tagged = std::tuple<int, std::vector<std::optional<std::string>>>;
  const std::vector<Tagged> rows{{1, {"a\tb", std::nullopt, "\\N", "\"{,}\n"}}, {2, {}}};
  Connection connection = db.connect();
  const std::vector lists{std::pair{3, List{std::vector{1, 2}}}};
  CHECK_THROWS_AS(connection.copyIn("t", {"n", "tags"}, lists), UsageError);
  if (!db.isPostgres()) {
    CHECK_THROWS_AS(connection.copyIn("t", {"n", "tags"}, rows), ConversionError);
    return;
  }
  CHECK(connection.copyIn("t", {"n", "tags"}, rows) == 2);
  CHECK((sortedRowsOf<Tagged>(connection.copyOut("t", {"n", "tags"})) == rows));
}

DATABASE_TEST(anyDatabase, "a copy reads single-pass ranges, streams and empty ranges") {
  db.createNumbers();
  Connection connection = db.connect();
  std::istringstream text{"3 1 2"};
  CHECK(connection.copyIn("t", {"n"}, std::views::istream<int>(text)) == 3);
  CHECK(connection.copyIn("t", {"n"}, std::vector<int>{}) == 0);
  // SQLite's commit would wait for a reader that is still open.
  CHECK(connection.copyIn("t", {"n"}, db.connect().stream("SELECT n FROM thousand WHERE n = 9")) ==
        1);
  CHECK(db.numbers() == std::vector{1, 2, 3, 9});
}

DATABASE_TEST(anyDatabase, "a copy that is refused stores nothing, and names the row") {
  createWideTable(db);
  Connection connection = db.connect();
  const auto rows = wideRowsWith(16, [](int) {}) | std::views::transform([](auto row) {
                      if (row.first == 13) row.first = 2;
                      return row;
                    });
  const SqlError error = copyErrorOf([&] { connection.copyIn("t", {"n", "word"}, rows); });
  CHECK(error.kind() == SqlErrorKind::uniqueViolation);
  CHECK(error.details().row == 13U);
  CHECK(std::string{error.what()}.starts_with("node db: row 13, counted from 0: "));
  CHECK(refusalOf([&] { connection.copyIn("missing", {"n"}, std::vector{1}); }) ==
        SqlErrorKind::undefinedTable);
  CHECK(refusalOf([&] { std::ignore = connection.copyOut("missing", {"n"}); }) ==
        SqlErrorKind::undefinedTable);
  CHECK_THROWS_AS(connection.copyIn("t", {"n", "word"}, std::vector{1}), UsageError);
  CHECK_FALSE(connection.inTransaction());
  CHECK(connection.queryOne<int>("SELECT count(*) FROM t") == 0);
}

DATABASE_TEST(postgres, "a copy names the column of a value that the server cannot read") {
  db.createNumbers();
  const SqlError error =
      copyErrorOf([&] { db.connect().copyIn("public.t", {"n"}, std::vector{"1\n", "two"}); });
  CHECK(error.details().row == 1U);
  CHECK(error.column() == "n");
}

DATABASE_TEST(anyDatabase, "an exception from the rows of a copy undoes that copy alone") {
  createWideTable(db);
  PoolConfig settings = single();
  settings.autoCommit = false;
  for (const int mode : {0, 1, 2}) {
    CAPTURE(mode);
    PooledDataSource pool = db.pool(mode == 2 ? settings : single());
    Connection connection = pool.getConnection();
    std::optional<Transaction> transaction;
    if (mode == 1) transaction = connection.begin();
    connection.execute("INSERT INTO t (n) VALUES (?)", 100 + mode);
    // An error of hads's, as from a stream on another connection, says nothing of this link.
    const auto rows = wideRowsWith(16, [](int n) {
      if (n == 13) throw ConnectionLost{"the source"};
    });
    CHECK(messageOf([&] { connection.copyIn("t", {"n", "word"}, rows); }) == "the source");
    CHECK_THROWS_AS(connection.copyIn("t", {"n"}, std::vector{1, 2, 1}), SqlError);
    transaction ? transaction->commit() : connection.commit();
  }
  CHECK(db.numbers() == std::vector{100, 101, 102});
}

DATABASE_TEST(anyDatabase, "the rows of a copy cannot use its connection") {
  db.createNumbers();
  Connection connection = db.connect();
  const auto rows = numbersWith(3, [&](int) { connection.query("SELECT 1"); });
  CHECK_THROWS_AS(connection.copyIn("t", {"n"}, rows), UsageError);
  CHECK(connection.copyIn("t", {"n"}, std::vector{7}) == 1);
}

DATABASE_TEST(anyDatabase, "the names given to a copy stay names") {
  const std::string table = "a.b\"`; DROP TABLE t; --?";
  const std::string column = "N) ?'\"`\\$1";
  const std::string quote = db.isPostgres() ? "\"" : "`";
  const auto quoted = [&](const std::string& name) {
    std::string text = quote;
    for (const char c : name) text.append(c == quote[0] ? 2 : 1, c);
    return text + quote;
  };
  db.createNumbers();
  Connection connection = db.connect();
  connection.executeScript("CREATE TABLE " + quoted(table) + " (" + quoted(column) + " INTEGER)");
  const std::string schema = db.pick("main", "public", DatabaseServer::kDatabase);
  CHECK(connection.copyIn({"", table}, {column}, std::vector{1}) == 1);
  CHECK(connection.copyIn(schema + "." + table, {column}, std::vector{2}) == 1);
  CHECK(sortedRowsOf<std::tuple<int>>(connection.copyOut({schema, table}, {column})).size() == 2);
  connection.executeScript("DROP TABLE " + quoted(table));

  CHECK_THROWS_AS(std::ignore = connection.copyOut("t", {"1"}), SqlError);
  CHECK_THROWS_AS(connection.copyIn("t", {}, std::vector{1}), UsageError);
  CHECK_THROWS_AS(connection.copyIn("", {"n"}, std::vector{1}), UsageError);
  CHECK_THROWS_AS(connection.copyIn("t", {std::string{"n\0", 2}}, std::vector{1}), UsageError);
  CHECK(db.numbers().empty());
}

DATABASE_TEST(anyDatabase, "an endless copy obeys a timeout and a stop token") {
  db.createNumbers();
  Connection connection = db.connect();
  connection.setTimeout(50ms);
  CHECK_THROWS_AS(connection.copyIn("t", {"n"}, std::views::iota(0)), Timeout);

  connection = db.connect();
  const std::stop_source stop;
  connection.setStopToken(stop.get_token());
  const auto rows = numbersWith(INT32_MAX, [&](int n) {
    if (n == 100) stop.request_stop();
  });
  CHECK_THROWS_AS(connection.copyIn("t", {"n"}, rows), Cancelled);
  CHECK(db.numbers().empty());
}

DATABASE_TEST(server, "a copy that waits for a lock is stopped on the server") {
  createWideTable(db);
  Connection holder = db.connect();
  const Transaction holding = holder.begin();
  holder.execute("INSERT INTO t (n) VALUES (0)");
  Connection connection = db.connect();
  const std::int64_t session = db.sessionOf(connection);
  connection.setTimeout(200ms);
  CHECK_THROWS_AS(connection.copyIn("t", {"n", "word"}, wideRowsWith(INT32_MAX, [](int) {})),
                  Timeout);
  CHECK(eventually([&] { return !db.isBusy(session); }));
}

DATABASE_TEST(server, "a copy whose link is lost has an unknown outcome only at its commit") {
  createWideTable(db);
  Relay relay{db.server().port()};
  PooledDataSource pool{db.node(relay), single(), quiet()};
  const auto rows = wideRowsWith(16, [&](int n) {
    if (n == 8) relay.cutAll();
  });
  CHECK_THROWS_AS(pool.getConnection().copyIn("t", {"n", "word"}, rows), ConnectionLost);
  CHECK(db.numbers().empty());

  const auto two = numbersWith(2, [&](int) {
    relay.onClientSends("COMMIT", Relay::Fault::cut, Relay::Moment::beforeReply);
  });
  CHECK_THROWS_AS(pool.getConnection().copyIn("t", {"n"}, two), OutcomeUnknown);
  CHECK(db.numbers() == std::vector{0, 1});
}

DATABASE_TEST(server, "a write repeats a copy of a forward range, and never of a single-pass one") {
  Relay relay{db.server().port()};
  Config config{.nodes = {db.node(relay)}};
  config.hooks = quiet();
  config.health.suspectAfter = config.health.downAfter = kPatience;
  config.commitTable = "copy_commits";
  HighAvailableDataSource source{config};
  // On PostgreSQL, what ends an earlier session says READ COMMITTED, and must not spring the fault.
  const std::string commit =
      isPostgres(db.server().kind()) ? std::string{"COMMIT"} + '\0' : "COMMIT";
  for (const bool atCommit : {false, true}) {
    CAPTURE(atCommit);
    int runs = 0;
    const auto store = [&](auto&& rows) {
      db.createNumbers();
      runs = 0;
      return source.write([&](Connection& connection) {
        const std::uint64_t stored = connection.copyIn("t", {"n"}, rows);
        if (++runs > 1) return stored;
        relay.onClientSends(atCommit ? commit : "the final step", Relay::Fault::cut,
                            Relay::Moment::beforeForwarding);
        connection.executeScript("SELECT 'the final step'");
        return stored;
      });
    };
    CHECK(store(std::views::iota(0, 3)) == 3);
    CHECK(runs == 2);
    CHECK(db.numbers() == std::vector{0, 1, 2});

    std::istringstream text{"0 1 2"};
    CHECK_THROWS_AS(store(std::views::istream<int>(text)), ConnectionLost);
    CHECK(runs == 1);
    CHECK(db.numbers().empty());
  }
}

DATABASE_TEST(anyDatabase, "a read can copy out, and cannot copy in") {
  db.createNumbers();
  Config config{.nodes = {db.node()}};
  config.hooks = quiet();
  config.health.suspectAfter = config.health.downAfter = kPatience;
  HighAvailableDataSource source{config};
  CHECK(source.read([](Connection& connection) {
    return sortedRowsOf<std::tuple<int>>(connection.copyOut("thousand", {"n"})).size();
  }) == 1000);
  CHECK(refusalOf([&] {
          source.read([](Connection& c) { c.copyIn("t", {"n"}, std::vector{1}); });
        }) == SqlErrorKind::readOnly);
}

DATABASE_TEST(anyDatabase, "a copy out can be left early, and its transaction goes on") {
  db.createNumbers();
  Connection connection = db.connect();
  connection.execute("CREATE VIEW endless AS " +
                     (db.isMysql() ? "SELECT n FROM thousand" : TestDatabase::endlessQuery()));
  Transaction transaction = connection.begin();
  connection.execute("INSERT INTO t VALUES (1)");
  Stream stream = connection.copyOut("endless", {"n"});
  CHECK(stream.columns()[0].name == "n");
  CHECK(stream.next() != nullptr);
  CHECK_THROWS_AS(connection.query("SELECT 1"), UsageError);
  stream.close();
  transaction.commit();
  connection.execute("DROP VIEW endless");
  CHECK(db.numbers() == std::vector{1});
}

DATABASE_TEST(postgres, "a copy out gives the rows before an error, and works behind a pooler") {
  const PgBouncer bouncer{db.server(), 2};
  NodeConfig node = db.node();
  node.url = bouncer.url();
  PoolConfig settings = single();
  settings.statementCacheSize = 0;
  settings.schema = "public";
  PooledDataSource pool{node, settings, quiet()};
  Connection connection = pool.getConnection();
  db.createNumbers();
  CHECK(connection.copyIn("t", {"n"}, std::vector{2, 1, 0}) == 3);
  connection.execute("CREATE VIEW inverse AS SELECT 2 / n AS n FROM t");
  std::vector<int> read;
  CHECK_THROWS_AS(
      [&] {
        for (const Row& row : connection.copyOut("inverse", {"n"})) read.push_back(row.as<int>());
      }(),
      SqlError);
  CHECK(read == std::vector{1, 2});
  connection.execute("DROP VIEW inverse");
}

DATABASE_TEST(anyDatabase, "an application's driver copies by batches and streams") {
  createWideTable(db);
  const auto driver = CountingDriver::around(db.pick("sqlite", "postgresql", "mysql"));
  PooledDataSource pool{driver->counted(db.node()), single(), quiet()};
  Connection connection = pool.getConnection();
  CHECK(connection.copyIn("t", {"n", "word"}, wideRowsWith(12, [](int) {})) == 12);
  CHECK(sortedRowsOf<std::tuple<int>>(connection.copyOut("t", {"n"})).size() == 12);
  CHECK_THROWS_AS(connection.withNativeHandle<sqlite3>([](sqlite3*) {}), UsageError);
}

}  // namespace
}  // namespace hads::test
