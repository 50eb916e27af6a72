#include <algorithm>
#include <numeric>
#include <set>

#include "hads/statement_filters.hpp"
#include "random_values.hpp"
#include "test_database.hpp"

namespace hads::test {
namespace {

std::vector<int> firstNumbers(std::size_t count) {
  std::vector<int> numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0);
  return numbers;
}

/// Compares IN and NOT IN with the rules of SQL, on a column that also holds a NULL.
template <class Make>
void checkListsOf(TestDatabase& db, const std::string& type, RandomItems& random, Make make) {
  CAPTURE(type);
  std::vector<std::tuple<int, std::optional<decltype(make())>>> rows{{0, std::nullopt}};
  for (int id = 1; id < 12; ++id) rows.emplace_back(id, make());
  db.createTable("id INTEGER, v " + type);
  Connection c = db.connect();
  c.executeBatch("INSERT INTO t VALUES (?, ?)", rows);

  for (int round = 0; round < 30; ++round) {
    const auto items = random.several(round == 0 ? 0 : 9, [&] {
      return random.below(2) == 0 ? make() : std::get<1>(rows[1 + random.below(11)]).value();
    });
    const auto has = [&](const auto& item) { return std::ranges::count(items, item) > 0; };
    const bool hasNull = std::ranges::any_of(items, [](const auto& item) { return !item; });
    std::vector<int> inside;
    std::vector<int> outside;
    for (const auto& [id, value] : rows) {
      if (value && has(value)) inside.push_back(id);
      if (items.empty() || (value && !has(value) && !hasNull)) outside.push_back(id);
    }
    const auto idsWhere = [&](const std::string& test) {
      const std::string sql =
          "SELECT id FROM t WHERE id > ? AND " + test + " AND id < ? ORDER BY id";
      return c.query(sql, -1, List{items}, 99).template as<int>();
    };
    CAPTURE(round);
    CHECK((idsWhere("v IN (?)") == inside));
    CHECK((idsWhere("v NOT IN (?)") == outside));
    CHECK((idsWhere("NOT (v in(?))") == outside));
  }
}

DATABASE_TEST(anyDatabase, "random lists match the rows that SQL says") {
  RandomItems r;
  checkListsOf(db, "BIGINT", r, [&] { return r.integer(); });
  checkListsOf(db, "DOUBLE PRECISION", r, [&] { return r.real<double, std::uint64_t>(); });
  // The last letter keeps MySQL from ignoring spaces at the end.
  checkListsOf(db, db.pick("TEXT", "TEXT", "VARCHAR(40) CHARACTER SET utf8mb4 COLLATE utf8mb4_bin"),
               r, [&] { return r.text() + "z"; });
  checkListsOf(db, db.pick("BLOB", "BYTEA", "VARBINARY(9)"), r, [&] { return r.bytes(); });
  checkListsOf(db, "DATE", r, [&] { return Date{std::chrono::days{r.below(20'000)}}; });
  checkListsOf(db, db.pick("TIMESTAMP", "TIMESTAMPTZ", "DATETIME(6)"), r,
               [&] { return Timestamp{r.time() * 9'000}; });
}

DATABASE_TEST(anyDatabase, "a list works wherever arguments do") {
  db.createTable(db.pick("id INTEGER PRIMARY KEY", "id SERIAL", "id SERIAL") + ", n INTEGER");
  Connection c = db.connect();
  const std::string sql = "SELECT n FROM thousand WHERE n IN (?) AND n NOT /* ? */ IN ( ? )";
  const List some{std::set{3, 4, 5}};
  const List others{std::array{3, 5}};
  CHECK(c.queryOne<int>(sql, some, others) == 4);

  Statement statement = c.prepare(sql);
  CHECK(statement.queryOne<int>(some, others) == 4);
  CHECK(statement.query(some, List{firstNumbers(0)}).size() == 3);

  int sum = 0;
  for (const Row& row : c.stream(sql, List{firstNumbers(1000)}, some)) sum += row.get<int>(0);
  CHECK(sum == 999 * 1000 / 2 - 12);

  CHECK(c.insert(GeneratedKey{"id"}, "INSERT INTO t (n) " + sql, some, others) == 1);
  CHECK(c.execute("DELETE FROM t WHERE n IN (?)", some) == 1);
}

DATABASE_TEST(anyDatabase, "lists of every length share a few statements") {
  const auto statistics = std::make_shared<StatementStatistics>();
  Hooks hooks = quiet();
  hooks.filters = {statistics};
  Connection c = db.pool(single(), hooks).getConnection();
  const char* const sql = "SELECT count(*) FROM thousand WHERE n IN (?)";
  for (std::size_t length = 0; length <= 128; ++length) {
    CHECK(c.queryOne<std::size_t>(sql, List{firstNumbers(length)}) == length);
  }
  CHECK(statistics->snapshot().size() == (db.isPostgres() ? 2 : 9));
  CHECK(c.queryOne<int>(sql, List{firstNumbers(db.isPostgres() ? 70'000 : 20'000)}) == 1000);
}

DATABASE_TEST(anyDatabase, "a list that is out of place is refused before anything runs") {
  Connection c = db.connect();
  const List ids{firstNumbers(3)};
  for (const char* sql :
       {"SELECT ?", "SELECT abs(?)", "SELECT 1 IN (0, ?)", "SELECT 1 IN (?, 0)"}) {
    CHECK_THROWS_WITH_AS(c.query(sql, ids), doctest::Contains{"alone in IN (?)"}, UsageError);
  }
  CHECK_THROWS_WITH_AS(c.query("SELECT ? IN (?)", ids),
                       "the number of ? placeholders is 2, and that of arguments is 1", UsageError);
  CHECK_THROWS_AS(c.executeBatch("DELETE FROM thousand WHERE n IN (?)", std::vector(2, ids)),
                  UsageError);
  CHECK_THROWS_AS(List{std::vector(2, ids)}, ConversionError);
  if (db.isSqlite()) CHECK_THROWS_AS(c.query("SELECT 1 IN (?) AND ?2", ids, 1), UsageError);
}

DATABASE_TEST(postgres, "a list on PostgreSQL has the types that its items would have") {
  Connection c = db.connect();
  const std::vector mixed{Value::integer(1), Value::integer(5'000'000'000), Value::real(2.5)};
  CHECK(c.queryOne<int>("SELECT count(*) FROM thousand WHERE n IN ($2) OR n - $1 IN ($2)", 7,
                        List{mixed}) == 2);
  const std::vector keys{"a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"};
  CHECK(c.queryOne<bool>("SELECT upper($1)::uuid IN ($2)", keys[0], List{keys}));
}

}  // namespace
}  // namespace hads::test
