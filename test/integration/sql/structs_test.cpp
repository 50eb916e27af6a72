#include <bit>
#include <numeric>

#include "test_database.hpp"

namespace hads::test {
namespace {

struct Invoice {
  int net;
  int tax;
  bool operator==(const Invoice&) const = default;
};

constexpr Invoice kInvoice{.net = 100, .tax = 19};

DATABASE_TEST(anyDatabase, "a struct takes the columns of its members' names, however it is read") {
  Connection connection = db.connect();
  for (const char* sql : {"SELECT 19 AS tax, 100 AS net", "SELECT 100 AS net, 19 AS tax"}) {
    CHECK(connection.queryOne<Invoice>(sql) == kInvoice);
    CHECK(connection.queryOptional<Invoice>(sql) == kInvoice);
    CHECK(connection.prepare(sql).queryOne<Invoice>() == kInvoice);
    CHECK(connection.query(sql).as<Invoice>() == std::vector{kInvoice});
    CHECK(connection.query(sql)[0].as<Invoice>() == kInvoice);
    CHECK(connection.executeScript(sql).sets.at(0)[0].as<Invoice>() == kInvoice);
  }
  int rows = 0;
  for (const Row& row : connection.stream("SELECT 19 AS tax, 100 AS net FROM thousand")) {
    rows += row.as<Invoice>() == kInvoice ? 1 : 0;
  }
  CHECK(rows == 1000);
}

DATABASE_TEST(anyDatabase, "the names of members and columns may differ in case and underscores") {
  struct Person {
    std::optional<std::string> nickName;
    const int userId;
    std::string city;
  };
  const auto person =
      db.connect().queryOne<Person>("SELECT 'Oslo' AS \"CITY\", 7 AS user_id, 'Ada' AS nickname");
  CHECK(person.nickName == "Ada");
  CHECK(person.userId == 7);
  CHECK(person.city == "Oslo");
}

DATABASE_TEST(anyDatabase,
              "without all the names a struct goes by position, but never against one") {
  Connection connection = db.connect();
  for (const char* sql : {"SELECT 100, 19", "SELECT 100 AS net, 19 AS vat", "SELECT 100, 19 AS tax",
                          "SELECT 100 AS tax, 19 AS tax", "SELECT 100 AS net, 19 AS net"}) {
    CHECK(connection.queryOne<Invoice>(sql) == kInvoice);
  }
  for (const char* sql : {"SELECT 19 AS tax, 100", "SELECT 19 AS vat, 100 AS net"}) {
    CHECK_THROWS_WITH_AS(connection.queryOne<Invoice>(sql), doctest::Contains("nor by name"),
                         ConversionError);
    CHECK_THROWS_AS(connection.query(sql).as<Invoice>(), ConversionError);
    CHECK(connection.queryOne<std::pair<int, int>>(sql).first == 19);
  }
}

DATABASE_TEST(anyDatabase, "one result can be read as several structs, and one struct from many") {
  struct Reversed {
    int tax;
    int net;
  };
  Connection connection = db.connect();
  const Row first = connection.query("SELECT 19 AS tax, 100 AS net")[0];
  for (int i = 0; i < 40; ++i) {
    const Row other = connection.query("SELECT 100 AS net, 19 AS tax -- " + std::to_string(i))[0];
    CHECK(other.as<Invoice>() == kInvoice);
    CHECK(first.as<Invoice>() == kInvoice);
    CHECK(first.as<Reversed>().tax == 19);
  }
}

DATABASE_TEST(anyDatabase, "copyIn stores a struct's members in the columns of their names") {
  struct Line {
    int tax;
    std::uint64_t price;
    std::string note;
  };
  Connection connection = db.connect();
  connection.execute("CREATE TEMPORARY TABLE bills (net INT, tax INT, price BIGINT, note TEXT)");
  CHECK(connection.copyIn("bills", {"tax", "net"}, std::vector{kInvoice, kInvoice}) == 2);
  CHECK_THROWS_AS(connection.copyIn("bills", {"tax", "price"}, std::vector{kInvoice}),
                  ConversionError);
  CHECK(connection.query("SELECT net, tax FROM bills").as<Invoice>() ==
        std::vector{kInvoice, kInvoice});
  for (const Row& row : connection.copyOut("bills", {"tax", "net"})) {
    CHECK(row.as<Invoice>() == kInvoice);
  }

  connection.copyIn("bills", {"note", "tax", "price"}, std::vector{Line{1, 2, "three"}});
  CHECK(connection.queryOne<int>("SELECT price FROM bills WHERE tax = 1 AND note = 'three'") == 2);
}

DATABASE_TEST(anyDatabase, "a struct or a tuple is all the arguments of a statement") {
  db.createTable(db.pick("id INTEGER PRIMARY KEY", "id SERIAL", "id SERIAL") +
                 ", net INT, tax INT");
  Connection connection = db.connect();
  const char* const insert = "INSERT INTO t (net, tax) VALUES (?, ?)";
  CHECK(connection.insert(GeneratedKey{"id"}, insert, kInvoice) == 1);
  CHECK(connection.execute(insert, Invoice{1, 2}) == 1);
  CHECK(connection.prepare(insert).execute(std::tuple{3, 4}) == 1);

  const char* const find = "SELECT id FROM t WHERE net = ? AND tax = ?";
  CHECK(connection.query(find, kInvoice).as<int>() == std::vector{1});
  CHECK(connection.queryOne<int>(find, std::pair{1, 2}) == 2);
  CHECK(connection.queryOptional<int>(find, Invoice{3, 4}) == 3);
  CHECK(connection.prepare(find).queryOne<int>(kInvoice) == 1);
  CHECK(connection.query(Sql{find, kInvoice}).as<int>() == std::vector{1});
  CHECK(connection.stream(find, kInvoice).begin()->get<int>(0) == 1);
  CHECK_THROWS_AS(connection.query("SELECT ?", kInvoice), UsageError);

  struct Filter {
    unsigned leastTax : 4;
    List ids;
  };
  CHECK(connection.queryOne<int>("SELECT id FROM t WHERE tax >= ? AND id IN (?)",
                                 Filter{3, List{std::array{2, 3}}}) == 3);
}

DATABASE_TEST(server, "a struct is the arguments of a procedure") {
  struct Doubling {
    int given;
    std::optional<int> doubled;
  };
  Connection connection = db.connect();
  connection.executeScript(std::string{"CREATE PROCEDURE doubled(IN a INT, OUT b INT) "} +
                           (db.isPostgres() ? "LANGUAGE sql AS 'SELECT 2 * a'" : "SET b = 2 * a"));
  CHECK(connection.call("CALL doubled(?, ?)", Doubling{21, kOut}).outputs.get<int>(0) == 42);
  connection.executeScript("DROP PROCEDURE doubled");
}

TEST_CASE("an array of bytes is one argument, and an array of values is all of them") {
  CHECK(Sql{"", std::array<std::byte, 3>{}}.arguments().size() == 1);
  CHECK(Sql{"", std::array<unsigned char, 3>{}}.arguments().size() == 1);
  CHECK(Sql{"", std::array<Value, 3>{}}.arguments().size() == 3);
}

#define HADS_EIGHT_MEMBERS(x) x##0, x##1, x##2, x##3, x##4, x##5, x##6, x##7

DATABASE_TEST(anyDatabase, "a struct of 64 members is an argument, a row to store and a result") {
  // NOLINTBEGIN(readability-isolate-declaration)
  struct Wide {
    int HADS_EIGHT_MEMBERS(a), HADS_EIGHT_MEMBERS(b), HADS_EIGHT_MEMBERS(c), HADS_EIGHT_MEMBERS(d),
        HADS_EIGHT_MEMBERS(e), HADS_EIGHT_MEMBERS(f), HADS_EIGHT_MEMBERS(g), HADS_EIGHT_MEMBERS(h);
    bool operator==(const Wide&) const = default;
  };
  // NOLINTEND(readability-isolate-declaration)
  std::array<int, 64> numbers{};
  std::iota(numbers.begin(), numbers.end(), 0);
  const auto wide = std::bit_cast<Wide>(numbers);
  std::vector<std::string> reversed;
  std::string columns;
  std::string marks;
  std::string selected;
  for (const int n : numbers) {
    const std::string name{static_cast<char>('a' + n / 8), static_cast<char>('0' + n % 8)};
    const char* const comma = n == 0 ? "" : ", ";
    columns.append(comma).append(name).append(" INT");
    marks.append(comma).append("?");
    selected.insert(0, name + comma);
    reversed.insert(reversed.begin(), name);
  }
  db.createTable(columns);
  Connection connection = db.connect();
  connection.execute("INSERT INTO t VALUES (" + marks + ")", wide);
  connection.executeBatch("INSERT INTO t VALUES (" + marks + ")", std::vector{wide});
  connection.copyIn("t", reversed, std::vector{wide});
  CHECK(connection.queryOne<int>("SELECT count(*) FROM t WHERE a1 = 1 AND h7 = 63") == 3);
  CHECK(connection.query("SELECT " + selected + " FROM t").as<Wide>() == std::vector(3, wide));
}

#undef HADS_EIGHT_MEMBERS

}  // namespace
}  // namespace hads::test
