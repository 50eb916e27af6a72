// SQL that was written for PostgreSQL's own client library.

#include "test_database.hpp"

namespace hads::test {
namespace {

DATABASE_TEST(postgres, "numbered placeholders may repeat, in any order, outside quotes") {
  Connection c = db.connect();
  CHECK(c.queryOne<std::string>("SELECT $2 || $1 || $2 || '$3?' || $a$ $4 ? $a$ -- $5 ?", "a",
                                "b") == "bab$3? $4 ? ");
  CHECK_THROWS_AS(c.query("SELECT $1, $2", 1), UsageError);
  CHECK_THROWS_AS(c.query("SELECT $1, $1", 1, 2), UsageError);
  Transaction transaction = c.begin();
  c.execute("CREATE TABLE numbered AS SELECT $1::int AS n", 7);
  CHECK(c.queryOne<int>("SELECT n FROM numbered") == 7);
}

DATABASE_TEST(postgres, "beside numbered placeholders, a question mark is an operator") {
  Connection c = db.connect();
  for (const std::string test :
       {"doc ? $1", "doc?$1", "doc ?? $1", "doc ?| ARRAY[$1, 'z']", "NOT doc ?& ARRAY[$1, 'z']",
        "doc -> $1 ? 'b'", "doc @? ('$.' || $1)::jsonpath", "(doc) OPERATOR(pg_catalog.?) $1",
        "t.end ? $1", "?- lseg '(0,0),(1,0)' AND $1 = 'a'"}) {
    CAPTURE(test);
    CHECK(c.queryOne<bool>("SELECT " + test + R"( FROM (SELECT d AS doc, d AS end
                           FROM CAST('{"a": {"b": 1}}' AS jsonb) d) t)",
                           "a"));
  }
}

DATABASE_TEST(postgres, "a statement without arguments can use the operators before a literal") {
  Connection c = db.connect();
  const char* const sql = R"(SELECT d ? 'a' AND d ?| ARRAY['a'] AND d ?& '{a}' AND d @? '$.a'
                             FROM CAST('{"a": 1}' AS jsonb) d)";
  CHECK(c.prepare(sql).queryOne<bool>());
  CHECK(c.queryOne<bool>(sql));
  CHECK_THROWS_AS(c.query("SELECT ?|'1'"), UsageError);
  CHECK(c.queryOne<int>("SELECT ?|'1'", 2) == 3);
}

DATABASE_TEST(postgres, "in the body of a function, numbers name its arguments") {
  Connection c = db.connect();
  Transaction transaction = c.begin();
  c.execute("CREATE FUNCTION quoted(jsonb, text) RETURNS bool AS $$SELECT $1 ? $2$$ LANGUAGE sql");
  c.execute("CREATE OR REPLACE FUNCTION bare(jsonb, text) RETURNS bool RETURN $1 ? $2");
  CHECK(c.queryOne<bool>("SELECT quoted($1, $2) AND bare($1, $2)", R"({"a": 1})", "a"));
}

DATABASE_TEST(postgres, "mixing the two kinds of placeholder is refused") {
  Connection c = db.connect();
  for (const char* sql : {"SELECT $1, ?", "SELECT ? + $1", "SELECT 1 WHERE $1 = ? AND true",
                          "SELECT $1 BETWEEN ? AND 3", "SELECT $1 LIMIT ?", "SELECT $1 + ?::int"}) {
    CAPTURE(sql);
    CHECK_THROWS_WITH_AS(c.query(sql, 1), doctest::Contains{"mixes $1 and ?"}, UsageError);
    CHECK_THROWS_WITH_AS(c.query(sql, 1, 2), doctest::Contains{"mixes $1 and ?"}, UsageError);
  }
}

}  // namespace
}  // namespace hads::test
