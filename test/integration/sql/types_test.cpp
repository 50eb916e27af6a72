#include <fmt/format.h>

#include <bit>
#include <cmath>
#include <limits>
#include <random>

#include "test_database.hpp"

namespace hads::test {
namespace {

struct Cents {
  std::int64_t amount = 0;
};

}  // namespace
}  // namespace hads::test

template <>
struct hads::Converter<hads::test::Cents> {
  using Stored = std::string;
  static Stored toSql(const test::Cents& cents) { return std::to_string(cents.amount) + " cents"; }
  static test::Cents fromSql(const Stored& text) { return {std::stoll(text)}; }
};

namespace hads::test {
namespace {

/// A value of every type, any of which may be NULL.
struct Sample {
  int id = 0;
  std::optional<bool> flag{};
  std::optional<std::int16_t> narrow{};
  std::optional<std::int64_t> wide{};
  std::optional<std::uint64_t> huge{};
  std::optional<float> single{};
  std::optional<double> real{};
  std::optional<Decimal> exact{};
  std::optional<std::string> text{};
  std::optional<Bytes> bytes{};
  std::optional<Date> date{};
  std::optional<Time> time{};
  std::optional<Timestamp> moment{};
};

constexpr const char* kInsertSample =
    "INSERT INTO t VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)";
constexpr Date kFirstDate{std::chrono::year{1000} / 1 / 1};
constexpr Date kLastDate{std::chrono::year{9999} / 12 / 31};

void createSamples(const TestDatabase& db) {
  // SQLite would round a long number in any column but a text one.
  db.createTable(
      "id INTEGER PRIMARY KEY, flag BOOLEAN, narrow SMALLINT, wide BIGINT, " +
      db.pick(
          "huge TEXT, f REAL, d REAL, x TEXT, s TEXT, b BLOB, day DATE, clock TIME, at DATETIME",
          "huge NUMERIC(20), f REAL, d DOUBLE PRECISION, x NUMERIC(40, 12), s TEXT, b BYTEA, "
          "day DATE, clock TIME, at TIMESTAMPTZ",
          "huge BIGINT UNSIGNED, f FLOAT, d DOUBLE, x DECIMAL(40, 12), "
          "s MEDIUMTEXT CHARACTER SET utf8mb4, b MEDIUMBLOB, day DATE, clock TIME(6), "
          "at DATETIME(6)"));
}

class SampleMaker {
 public:
  Sample next(int id) {
    return {id,
            maybe(below(2) == 1),
            maybe(static_cast<std::int16_t>(random_())),
            maybe(static_cast<std::int64_t>(random_()) >> below(64)),
            maybe<std::uint64_t>(random_()),
            maybe(normal<float, std::uint32_t>()),
            maybe(normal<double, std::uint64_t>()),
            maybe(Decimal{(below(2) == 0 ? "-" : "") + digits(1 + below(28)) + "." + digits(12)}),
            maybe(text()),
            maybe(bytes()),
            maybe(date()),
            maybe(time()),
            maybe(Timestamp{date()} + time())};
  }

  /// Rich in what SQL and client libraries treat specially.
  std::string text() {
    constexpr std::array kPieces{"a", " ",  "'",  "\"", "\\", "?",  "$1", "%",
                                 ";", "--", "\n", "\t", "é",  "語", "🐘", "NULL"};
    std::string text;
    for (auto count = below(20); count > 0; --count) text += kPieces[below(kPieces.size())];
    return text;
  }

 private:
  std::uint64_t below(std::uint64_t limit) { return random_() % limit; }
  template <class T>
  std::optional<T> maybe(T value) {
    return below(8) == 0 ? std::nullopt : std::optional{std::move(value)};
  }
  template <class Real, class Bits>
  Real normal() {
    const auto real = std::bit_cast<Real>(static_cast<Bits>(random_()));
    return std::isnormal(real) ? real : Real{};
  }
  std::string digits(std::uint64_t count) {
    std::string digits;
    while (digits.size() < count) digits += static_cast<char>('0' + below(10));
    return digits;
  }
  Bytes bytes() {
    Bytes bytes(below(40));
    for (std::byte& byte : bytes) byte = static_cast<std::byte>(below(4) == 0 ? 0 : random_());
    return bytes;
  }
  Date date() { return kFirstDate + std::chrono::days{below((kLastDate - kFirstDate).count())}; }
  Time time() { return Time{below(Time{24h}.count())}; }

  std::mt19937_64 random_{20240229};
};

template <class T>
using Limits = std::numeric_limits<T>;

std::vector<Sample> extremesAndRandomSamples() {
  std::vector<Sample> samples{
      {0},
      {1, false, 0, 0, 0, 0.0F, 0.0, Decimal{"0"}, "", Bytes{}, Date{}, 0us, Timestamp{}},
      {2, false, Limits<std::int16_t>::min(), Limits<std::int64_t>::min(), 0, Limits<float>::min(),
       Limits<double>::lowest(), Decimal{"-0.000000000001"}, " ", Bytes(1), kFirstDate, 1us,
       Timestamp{-1us}},
      {3, true, Limits<std::int16_t>::max(), Limits<std::int64_t>::max(),
       Limits<std::uint64_t>::max(), Limits<float>::max(), Limits<double>::max(),
       Decimal{"9999999999999999999999999999.999999999999"}, std::string(300'000, 'x'),
       Bytes(300'000, std::byte{0xff}), kLastDate, 24h - 1us, Timestamp{kLastDate} + 24h - 1us}};
  SampleMaker maker;
  while (samples.size() < 150) samples.push_back(maker.next(static_cast<int>(samples.size())));
  return samples;
}

void checkSame(const Sample& read, const Sample& written) {
  CAPTURE(written.id);
  CHECK(read.id == written.id);
  CHECK(read.flag == written.flag);
  CHECK(read.narrow == written.narrow);
  CHECK(read.wide == written.wide);
  CHECK(read.huge == written.huge);
  CHECK(read.single == written.single);
  CHECK(read.real == written.real);
  CHECK(read.exact == written.exact);
  CHECK(read.text == written.text);
  CHECK(read.bytes == written.bytes);
  CHECK((read.date == written.date));
  CHECK((read.time == written.time));
  CHECK((read.moment == written.moment));
}

DATABASE_TEST(anyDatabase, "every type comes back as it went in, however it is sent and read") {
  createSamples(db);
  const std::vector<Sample> samples = extremesAndRandomSamples();
  for (const int cacheSize : {256, 0}) {
    CAPTURE(cacheSize);
    PoolConfig settings = single();
    settings.statementCacheSize = cacheSize;
    Connection connection = db.pool(settings).getConnection();
    Transaction transaction = connection.begin();
    for (const Sample& s : std::span{samples}.first(50)) {
      connection.execute(kInsertSample, s.id, s.flag, s.narrow, s.wide, s.huge, s.single, s.real,
                         s.exact, s.text, s.bytes, s.date, s.time, s.moment);
    }
    CHECK(connection.executeBatch(kInsertSample, std::span{samples}.subspan(50)) == 100);

    // The second run of a statement may use another format on the wire.
    for (int run = 0; run < 2; ++run) {
      const auto read = connection.query("SELECT * FROM t ORDER BY id").as<Sample>();
      REQUIRE(read.size() == samples.size());
      for (std::size_t i = 0; i < read.size(); ++i) checkSame(read[i], samples[i]);
    }
    std::size_t streamed = 0;
    for (const Row& row : connection.stream("SELECT * FROM t ORDER BY id")) {
      checkSame(row.as<Sample>(), samples.at(streamed++));
    }
    CHECK(streamed == samples.size());
    transaction.rollback();
  }
}

DATABASE_TEST(server, "a single-precision number keeps its short digits") {
  const std::string sql = db.isPostgres() ? "SELECT 19.99::real" : "SELECT CAST(19.99 AS FLOAT)";
  Connection connection = db.connect();
  // A later run may get the number in binary.
  for (int run = 0; run < 3; ++run) {
    CHECK(connection.queryOne<std::string>(sql) == "19.99");
    CHECK(connection.queryOne<Decimal>(sql).text() == "19.99");
  }
}

DATABASE_TEST(anyDatabase, "columns have their names and types, also without a row") {
  createSamples(db);
  const ResultSet rows =
      db.connect().query("SELECT wide, d, s, b, day, clock, at AS Moment FROM t");
  std::vector<Type> types;
  for (const Column& column : rows.columns()) {
    types.push_back(column.type);
    CHECK_FALSE(column.typeName.empty());
  }
  CHECK(types == std::vector{Type::integer, Type::real, Type::text, Type::bytes, Type::date,
                             Type::time, Type::timestamp});
  CHECK(rows.empty());
  CHECK(rows.columns()[1].name == "d");
  CHECK(rows.columns().indexOf("MOMENT") == 6);
}

DATABASE_TEST(anyDatabase, "a value that does not fit throws and names its column") {
  const Row row =
      db.connect().query("SELECT 300 AS big, -1 AS low, NULL AS absent, 'x' AS word")[0];
  CHECK(row.get<std::int16_t>("big") == 300);
  CHECK(row.get<std::optional<int>>("absent") == std::nullopt);
  CHECK_THROWS_WITH_AS(row.get<std::int8_t>(0), doctest::Contains("big"), ConversionError);
  CHECK_THROWS_WITH_AS(row.get<unsigned>(1), doctest::Contains("low"), ConversionError);
  CHECK_THROWS_WITH_AS(row.get<int>(2), doctest::Contains("absent"), ConversionError);
  CHECK_THROWS_WITH_AS(row.get<double>(3), doctest::Contains("word"), ConversionError);
  CHECK_THROWS_AS(row.get<int>(4), UsageError);
  CHECK_THROWS_AS(row.get<int>("other"), UsageError);
}

DATABASE_TEST(anyDatabase, "a type of the user's own is bound and read through its converter") {
  db.createTable("price VARCHAR(30)");
  Connection connection = db.connect();
  connection.execute("INSERT INTO t VALUES (?)", Cents{1999});
  const auto [text, cents] =
      connection.queryOne<std::tuple<std::string, Cents>>("SELECT price, price FROM t");
  CHECK(text == "1999 cents");
  CHECK(cents.amount == 1999);
}

DATABASE_TEST(anyDatabase, "one statement takes parameters of changing types") {
  Connection connection = db.connect();
  Statement count = connection.prepare("SELECT count(*) FROM thousand WHERE n < ?");
  CHECK(count.queryOne<int>(10) == 10);
  CHECK(count.queryOne<int>(10.5) == 11);
  CHECK(count.queryOne<int>(std::nullopt) == 0);
  CHECK(count.queryOne<int>(std::int64_t{1} << 40) == 1000);
  CHECK(count.queryOne<int>(Decimal{"2.5"}) == 3);
  CHECK(connection.query("SELECT n FROM thousand ORDER BY n LIMIT ?", 3).size() == 3);
}

std::string replaceAll(std::string text, const std::string& from, const std::string& to) {
  for (auto at = text.find(from); at != std::string::npos; at = text.find(from, at + to.size())) {
    text.replace(at, from.size(), to);
  }
  return text;
}

DATABASE_TEST(anyDatabase, "the database and hads agree on where the placeholders are") {
  Connection connection = db.connect();
  SampleMaker maker;
  for (int round = 0; round < 60; ++round) {
    const std::string literal = maker.text();
    const std::string escaped = replaceAll(replaceAll(literal, "\\", "\\\\"), "'", "\\'");
    const std::string quoted = replaceAll(literal, "'", "''");
    const std::string name = "c?'--";
    const std::string second = db.pick(
        "'" + quoted + "'", round % 2 == 0 ? "$tag$" + literal + " $tag$" : "E'" + escaped + " '",
        "\"" + replaceAll(escaped, "\"", "\"\"") + "\"");
    const std::string blockComment = maker.text();
    const std::string lineComment = replaceAll(maker.text(), "\n", "");
    const std::string sql =
        fmt::format("SELECT ? + 1, /* {} */ '{}' AS {}{}{}, -- {}\n{},?+2", blockComment,
                    db.isMysql() ? escaped : quoted, db.pick("[", "\"", "`"), name,
                    db.pick("]", "\"", "`"), lineComment, second);
    CAPTURE(sql);
    const Row row = connection.query(sql, round, -round)[0];
    CHECK(row.get<int>(0) == round + 1);
    CHECK(row.get<std::string>(name) == literal);
    CHECK(row.get<std::string>(2) == (db.isPostgres() ? literal + " " : literal));
    CHECK(row.get<int>(3) == 2 - round);
  }
}

DATABASE_TEST(postgres, "a doubled question mark is an operator's own") {
  CHECK(db.connect().queryOne<bool>(R"(SELECT '{"a": 1}'::jsonb ?? ?)", "a"));
}

DATABASE_TEST(server, "placeholders follow the session's rule for backslashes") {
  Connection connection = db.connect();
  const std::string sql = R"(SELECT 'a\' AS one, ? AS two -- ' AS one)";
  const auto checkEscapes = [&](bool escapes) {
    if (escapes) {
      CHECK(connection.queryOne<std::string>(sql) == "a' AS one, ? AS two -- ");
    } else {
      CHECK(connection.query(sql, 7)[0].get<int>("two") == 7);
    }
  };
  checkEscapes(db.isMysql());
  connection.execute(db.isPostgres() ? "SET standard_conforming_strings = off"
                                     : "SET sql_mode = 'NO_BACKSLASH_ESCAPES'");
  checkEscapes(!db.isMysql());
}

}  // namespace
}  // namespace hads::test
