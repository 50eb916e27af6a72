#include <limits>

#include "random_values.hpp"
#include "test_database.hpp"

namespace hads::test {
namespace {

struct Tag {
  std::string name;
  bool operator==(const Tag&) const = default;
};
struct Tags {
  std::vector<std::string> names;
};
struct Step {
  char letter;
  bool operator==(const Step&) const = default;
};

}  // namespace
}  // namespace hads::test

template <>
struct hads::Converter<hads::test::Tag> {
  using Stored = std::string;
  static Stored toSql(const test::Tag& tag) { return tag.name; }
  static test::Tag fromSql(const Stored& name) { return {name}; }
};

template <>
struct hads::Converter<hads::test::Tags> {
  using Stored = std::vector<std::string>;
  static Stored toSql(const test::Tags& tags) { return tags.names; }
  static test::Tags fromSql(const Stored& names) { return {names}; }
};

template <>
struct hads::Converter<std::vector<hads::test::Step>> {
  using Stored = std::string;
  static Stored toSql(const std::vector<test::Step>& steps) {
    std::string letters;
    for (const test::Step step : steps) letters += step.letter;
    return letters;
  }
  static std::vector<test::Step> fromSql(const Stored& letters) {
    std::vector<test::Step> steps;
    for (const char letter : letters) steps.push_back({letter});
    return steps;
  }
};

namespace hads::test {
namespace {

/// `unnest` and `array_agg` check each direction against the scalars, apart from the other one.
template <class Make>
void checkArraysOf(Connection& c, const std::string& type, RandomItems& random, Make make) {
  CAPTURE(type);
  for (int round = 0; round < 20; ++round) {
    const auto array = random.several(8, make);
    using Array = std::remove_const_t<decltype(array)>;
    using Element = typename Array::value_type;
    CHECK((c.queryOne<Array>("SELECT $1::" + type + "[]", array) == array));
    CHECK((c.query("SELECT unnest($1::" + type + "[])", array).template as<Element>() == array));
    if (array.empty()) continue;
    CHECK((c.queryOne<Array>("SELECT array_agg($1::" + type + ")", array[0]) == Array{array[0]}));
  }
}

DATABASE_TEST(postgres, "random arrays of every type go to the server and come back") {
  Connection c = db.pool().getConnection();
  c.execute("SET timezone = 'Europe/Amsterdam'");
  RandomItems r;
  checkArraysOf(c, "bool", r, [&] { return r.below(2) == 0; });
  checkArraysOf(c, "int8", r, [&] { return r.integer(); });
  checkArraysOf(c, "float4", r, [&] { return r.real<float, std::uint32_t>(); });
  checkArraysOf(c, "float8", r, [&] { return r.real<double, std::uint64_t>(); });
  checkArraysOf(c, "numeric", r, [&] { return Decimal{std::to_string(r.integer()) + ".250"}; });
  checkArraysOf(c, "text", r, [&] { return r.text(); });
  checkArraysOf(c, "date", r, [&] { return r.date(); });
  checkArraysOf(c, "time", r, [&] { return r.time(); });
  for (const char* type : {"timestamp", "timestamptz"}) {
    checkArraysOf(c, type, r, [&] {
      const Timestamp midnight = r.date();
      return midnight + r.time();
    });
  }
  for (const std::string format : {"hex", "escape"}) {
    c.execute("SET bytea_output = " + format);
    checkArraysOf(c, "bytea", r, [&] { return r.bytes(); });
  }
}

DATABASE_TEST(postgres, "arrays keep their extremes") {
  Connection c = db.connect();
  const std::vector moments{Timestamp::min(), Timestamp::max()};
  CHECK((c.queryOne<std::vector<Timestamp>>("SELECT ?::timestamptz[]", moments) == moments));
  const std::vector reals{-std::numeric_limits<double>::infinity(), 5e-324};
  CHECK((c.queryOne<std::vector<double>>("SELECT ?::float8[]", reals) == reals));
  const std::vector huge{std::numeric_limits<std::uint64_t>::max()};
  CHECK((c.queryOne<std::vector<std::uint64_t>>("SELECT ?::numeric[]", huge) == huge));
  const std::vector<Time> spans{49h, -1us};
  CHECK((c.queryOne<std::vector<Time>>("SELECT ?::interval[]", spans) == spans));
  CHECK((c.queryOne<std::vector<int>>("SELECT '[-1:0]={7,8}'::int[]") == std::vector{7, 8}));
}

DATABASE_TEST(postgres, "an array takes its type from where it stands, in rows and in batches") {
  struct Post {
    int id;
    std::vector<Tag> tags;
    std::optional<std::vector<bool>> flags;
    bool operator==(const Post&) const = default;
  };
  db.createTable("id int8, tags varchar[], flags bool[]");
  Connection c = db.connect();
  const std::vector<Post> posts{{1, {{"a,b"}, {""}}, std::vector{true, false}}, {2, {}, {}}};
  c.executeBatch("INSERT INTO t VALUES (?, ?, ?)", posts);
  const char* const some = "SELECT * FROM t WHERE id = ANY($1) AND id > $2 ORDER BY id";
  CHECK((c.query(some, std::vector{1, 2, 3}, 0).as<Post>() == posts));
  CHECK(c.query(some, std::vector<int>{}, 0).empty());
  CHECK(c.queryOne<Tags>("SELECT tags FROM t WHERE tags @> ?", Tags{{"a,b"}}).names.size() == 2);
}

DATABASE_TEST(postgres, "an array that does not fit is refused") {
  Connection c = db.connect();
  for (const std::string array : {"ARRAY[1, NULL]", "ARRAY[[1], [2]]", "ARRAY[1.5]", "ARRAY['a']",
                                  "ARRAY[5000000000]", "NULL::int[]", "1", "'[1]'::json"}) {
    CAPTURE(array);
    CHECK_THROWS_AS(c.queryOne<std::vector<int>>("SELECT " + array), ConversionError);
  }
  CHECK_THROWS_AS(c.query("SELECT ?::text[]", std::vector{std::string(1, '\0')}), ConversionError);
  CHECK_THROWS_AS(c.query("SELECT ?::int[]", std::vector(2, std::vector{1})), ConversionError);
}

DATABASE_TEST(anyDatabase, "only PostgreSQL takes an array") {
  if (db.isPostgres()) return;
  db.createTable("s TEXT");
  Connection c = db.connect();
  const char* const insert = "INSERT INTO t VALUES (?)";
  const std::vector ids{1, 2};
  const auto refusal = doctest::Contains{"only PostgreSQL has arrays"};
  CHECK_THROWS_WITH_AS(c.execute(insert, ids), refusal, ConversionError);
  CHECK_THROWS_WITH_AS(c.execute(insert, Tags{{"a"}}), refusal, ConversionError);
  CHECK_THROWS_WITH_AS(c.executeBatch(insert, std::vector(3, ids)), refusal, ConversionError);
  CHECK_THROWS_WITH_AS(c.stream("SELECT ?", ids).close(), refusal, ConversionError);
  CHECK(c.queryOne<int>("SELECT count(*) FROM t") == 0);
}

DATABASE_TEST(anyDatabase, "vectors that have another meaning are no arrays") {
  Connection c = db.connect();
  const std::vector<Step> steps{{'u'}, {'d'}};
  CHECK(c.queryOne<std::string>("SELECT ?", steps) == "ud");
  CHECK((c.queryOne<std::vector<Step>>("SELECT 'ud'") == steps));
  const std::vector<unsigned char> bytes{0, 200};
  CHECK((c.queryOne<std::vector<unsigned char>>("SELECT ?", bytes) == bytes));
  const std::vector arguments{Value::integer(1), Value::integer(2)};
  CHECK(c.queryOne<int>("SELECT ? + ?", arguments) == 3);
  db.createNumbers();
  c.executeBatch("INSERT INTO t VALUES (? + ?)", std::vector(1, arguments));
  CHECK((db.numbers() == std::vector{3}));
}

}  // namespace
}  // namespace hads::test
