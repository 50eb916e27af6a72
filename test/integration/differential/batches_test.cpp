// Batches and copies that are long enough to go together, beside a loop, on MySQL and MariaDB.

#include <doctest/doctest.h>

#include <array>
#include <cmath>
#include <optional>
#include <string>
#include <vector>

#include "generator.hpp"
#include "samples.hpp"
#include "subject.hpp"

namespace hads::test {
namespace {

using BatchRows = std::vector<std::vector<Value>>;
enum class Loading { loop, batch, copy };

std::vector<const Subject*> mysqlSubjects() {
  std::vector<const Subject*> subjects;
  for (const Subject& subject : Subject::all()) {
    if (subject.family() == Family::mysql) subjects.push_back(&subject);
  }
  return subjects;
}

int insertsRunBy(Connection& connection) {
  return connection.executeScript("SHOW SESSION STATUS LIKE 'Com_insert'").sets[0][0].get<int>(1);
}

/// The count, or the error with its row. Only the copy lists the columns if they are `all`.
std::string loadRows(Connection& connection, Loading way, const std::vector<std::string>& columns,
                     bool all, const BatchRows& rows) {
  std::string names;
  std::string marks;
  for (const std::string& column : columns) {
    names += (names.empty() ? "" : ", ") + column;
    marks += marks.empty() ? "?" : ", ?";
  }
  const std::string sql =
      "INSERT INTO loaded " + (all ? "" : "(" + names + ")") + " VALUES (" + marks + ") -- one";
  std::uint64_t done = 0;
  try {
    if (way == Loading::copy) return std::to_string(connection.copyIn("loaded", columns, rows));
    if (way == Loading::batch) return std::to_string(connection.executeBatch(sql, rows));
    for (const auto& row : rows) done += connection.execute(sql, row);
    return std::to_string(done);
  } catch (const SqlError& error) {
    return "error " + std::to_string(error.vendorCode()) + " in row " +
           std::to_string(error.details().row.value_or(done));
  } catch (const ConversionError& error) {
    return std::string{"error: "} + error.what();
  }
}

struct LoadCase {
  /// What follows the name of a table with the columns `id`, `v` and `n`.
  std::string table;
  /// For each row in turn, a letter as in `loadValue` for each of those columns.
  std::array<std::string_view, 3> patterns;
  /// Whether MySQL gets several rows in one statement, under a strict `sql_mode`.
  bool together = true;
  std::string shown = "*";
};

Value loadValue(char letter, std::int64_t row) {
  switch (letter) {
    case 'k':
      return Value::integer(row + 1);
    case 'K':  // Far above the keys before it.
      return Value::integer(1000 * (row + 1));
    case 'p':  // The key of the row before.
      return Value::integer(row);
    case 'f':  // That of the next row.
      return Value::integer(row + 2);
    case '0':
      return Value::integer(0);
    case 'z':
      return Value::text("0");
    case 't':
      return Value::text("cat");
    case 'T':
      return Value::text("much too long");
    case 'x':
      return Value::real(NAN);
    default:
      return {};
  }
}

std::vector<LoadCase> loadCases() {
  const std::string given = "(id INT PRIMARY KEY, v VARCHAR(5), n INT";
  const std::string made = "(id INT AUTO_INCREMENT PRIMARY KEY, v VARCHAR(5), n INT";
  const std::string parent = ", FOREIGN KEY (n) REFERENCES loaded (id))";
  const std::string logged =
      "); CREATE TRIGGER chains BEFORE INSERT ON loaded FOR EACH ROW "
      "SET NEW.n = IF(NEW.n = 1, 0, LAST_INSERT_ID())";
  return {
      {given + ")", {"k", "-tk", "k-"}},
      {given + ")", {"k", "tttttttttttttT", "k"}},
      {given + ")", {"kkkkkkkkkp", "t", "k"}},
      {given + ")", {"k", "t", "kkkkkkkx"}},
      {given + " NOT NULL)", {"k", "t", "kkkkkkkkkkk-"}},
      {given + " CHECK (n < 17))", {"k", "t", "k"}},
      {given + ") ENGINE=MyISAM", {"k", "tttttT", "k"}, false},
      {given + parent, {"k", "t", "-pppppp"}},
      {given + parent, {"k", "t", "-pppppf"}},
      {made + ")", {"-", "-t", "k"}},
      {made + ")", {"KKK----K-0--z--", "t", "k"}},
      {"(hidden INT INVISIBLE, id SERIAL, v VARCHAR(5), n INT)", {"---KKK", "t", "k"}},
      {made + parent, {"-", "t", "-pppp"}},
      {made + logged, {"-", "t", "k"}, false},
      {made + ", twice INT AS (2 * n) STORED INVISIBLE, u CHAR(36) DEFAULT (UUID()) INVISIBLE, "
              "r DOUBLE DEFAULT (RAND()) INVISIBLE, at DATETIME DEFAULT NOW() INVISIBLE)",
       {"-", "t", "k-"},
       true,
       "sum(twice), count(DISTINCT u), count(DISTINCT r), count(at)"},
      {made + ", r DOUBLE DEFAULT (RAND(3)) INVISIBLE)", {"-", "t", "k"}, false, "r"},
  };
}

BatchRows rowsFor(const LoadCase& item, Generator& generator) {
  BatchRows rows(generator.oneOf(std::array<std::size_t, 4>{18, 25, 32, 41}));
  for (std::size_t row = 0; row < rows.size(); ++row) {
    for (const std::string_view pattern : item.patterns)
      rows[row].push_back(loadValue(pattern[row % pattern.size()], static_cast<std::int64_t>(row)));
  }
  return rows;
}

struct Loaded {
  std::string result;
  std::string rows;
  /// With the next id and LAST_INSERT_ID().
  std::string keyedRows;
  int inserts = 0;
};

Loaded loadOnce(Connection& connection, const LoadCase& item, const BatchRows& rows, Loading way) {
  connection.executeScript("TRUNCATE loaded; DO LAST_INSERT_ID(0)");
  Loaded loaded;
  const int before = insertsRunBy(connection);
  const Transaction transaction = connection.begin();
  // Without a list of columns, MySQL does not work out the defaults of invisible ones.
  loaded.result = loadRows(connection, way, {"id", "v", "n"}, item.shown == "*", rows);
  loaded.inserts = insertsRunBy(connection) - before;
  loaded.rows = textOf(connection.query("SELECT v, n FROM loaded ORDER BY id"));
  if (loaded.result.starts_with("error")) return loaded;
  loaded.keyedRows = textOf(connection.query("SELECT LAST_INSERT_ID()"));
  connection.execute("INSERT IGNORE INTO loaded (v) VALUES ('next')");
  const std::string order = item.shown.find('(') == std::string::npos ? " ORDER BY id" : "";
  loaded.keyedRows += textOf(connection.query("SELECT " + item.shown + " FROM loaded" + order));
  return loaded;
}

void compareLoads(Connection& connection, const LoadCase& item, const BatchRows& rows,
                  std::optional<bool> together) {
  const Loaded looped = loadOnce(connection, item, rows, Loading::loop);
  const bool failed = looped.result.starts_with("error");
  for (const Loading way : {Loading::batch, Loading::copy}) {
    CAPTURE(way);
    const Loaded loaded = loadOnce(connection, item, rows, way);
    CHECK(loaded.result == looped.result);
    CHECK(loaded.keyedRows == looped.keyedRows);
    // A copy that fails is undone, if the table can be.
    const bool undone = failed && way == Loading::copy && !item.table.ends_with("MyISAM");
    CHECK(loaded.rows == (undone ? "" : looped.rows));
    if (together && !failed) CHECK((loaded.inserts < std::ssize(rows)) == *together);
  }
}

TEST_CASE("a long batch and a copy store, count and throw what a loop does") {
  for (const Subject* subject : mysqlSubjects()) {
    const bool onMysql = subject->name() == "mysql";
    Generator generator{Family::mysql, seed()};
    Connection connection = subject->fresh();
    for (const LoadCase& item : loadCases()) {
      // MariaDB's bulk command may leave gaps in ids.
      const bool makesKeys = item.patterns[0].find('-') != std::string_view::npos;
      if (makesKeys && !onMysql) continue;
      const BatchRows rows = rowsFor(item, generator);
      subject->administer("DROP TABLE IF EXISTS loaded; CREATE TABLE loaded " + item.table);
      for (const bool strict : {true, false}) {
        if (makesKeys && !strict) continue;
        INFO(subject->name(), " with seed ", seed(), ", strict ", strict, ": ", item.table);
        connection.execute(strict ? "SET sql_mode = DEFAULT" : "SET sql_mode = ''");
        compareLoads(connection, item, rows,
                     onMysql ? std::optional{strict && item.together} : std::nullopt);
      }
    }
  }
}

/// Those of the samples that the column takes, as statements that hold them.
std::vector<Sql> samplesTakenBy(Connection& connection, const std::string& column) {
  const Transaction undone = connection.begin();
  std::vector<Sql> taken;
  for (const Sample& sample : allSamples()) {
    if (sample.meaning == Meaning::array) continue;
    const Sql sql = sample.in("?");
    const BatchRows row{{Value::integer(std::ssize(taken)), sql.arguments().front()}};
    if (loadRows(connection, Loading::loop, {"id", column}, false, row) == "1")
      taken.push_back(sql);
  }
  return taken;
}

TEST_CASE("a long batch and a copy convert a mix of types as a loop does") {
  std::vector<std::string_view> types{"json", "bit(40)", "year", "enum('dog', 'fox')",
                                      "bigint unsigned"};
  for (const ColumnType& type : columnTypesOf(Family::mysql)) types.push_back(type.name);
  std::string columns;
  for (std::size_t i = 0; i < types.size(); ++i)
    columns.append(", c" + std::to_string(i) + " ").append(types[i]).append(" NULL");

  for (const Subject* subject : mysqlSubjects()) {
    Generator generator{Family::mysql, seed()};
    subject->administer("DROP TABLE IF EXISTS loaded; CREATE TABLE loaded (id INT" + columns + ")");
    Connection connection = subject->fresh();
    for (std::size_t i = 0; i < types.size(); ++i) {
      INFO(subject->name(), " with seed ", seed(), ": ", types[i]);
      const std::string column = "c" + std::to_string(i);
      std::vector<Sql> taken = samplesTakenBy(connection, column);
      taken.emplace_back("?", Value{});
      if (types[i] == "json") taken.emplace_back("?", "[7]");
      std::vector<Value> choices;
      choices.reserve(taken.size());
      for (const Sql& sql : taken) choices.push_back(sql.arguments().front());
      BatchRows rows{{Value::integer(0), Value{}}};
      while (rows.size() < 60)
        rows.push_back({Value::integer(std::ssize(rows)), generator.oneOf(choices)});

      const auto storedBy = [&](Loading way) {
        const Transaction undone = connection.begin();
        const int before = insertsRunBy(connection);
        CHECK(loadRows(connection, way, {"id", column}, false, rows) == "60");
        if (way != Loading::loop && subject->name() == "mysql")
          CHECK(insertsRunBy(connection) == before + 1);
        return textOf(
            connection.query("SELECT HEX(CONCAT(" + column + ")) FROM loaded ORDER BY id"));
      };
      const std::string looped = storedBy(Loading::loop);
      CHECK(storedBy(Loading::batch) == looped);
      CHECK(storedBy(Loading::copy) == looped);
    }
  }
}

}  // namespace
}  // namespace hads::test
