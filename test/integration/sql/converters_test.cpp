#include "hads/boost_uuid.hpp"
#include "hads/enum.hpp"
#include "hads/high_available_data_source.hpp"
#include "hads/nlohmann_json.hpp"
#include "test_database.hpp"

namespace hads::test {
namespace {

enum class Stage : std::uint8_t { open, onHold, unlisted };
enum Rank : std::int8_t { low = -1, high = 70, unranked = 71 };

}  // namespace
}  // namespace hads::test

template <>
struct hads::Converter<hads::test::Stage>
    : EnumAsText<test::Stage::open, EnumName{test::Stage::onHold, "on hold"}> {};
template <>
struct hads::Converter<hads::test::Rank> : EnumAsNumber<test::low, test::high> {};

template <>
struct hads::Converter<nlohmann::ordered_json> {
  using Stored = std::string;
  static Stored toSql(const nlohmann::ordered_json&) { return "the application's"; }
};

namespace hads::test {
namespace {

using boost::uuids::uuid;
using nlohmann::json;

constexpr uuid kTicketId{
    {0x01, 0x23, 0x45, 0x67, 0x89, 0xab, 0x4d, 0xef, 0x80, 0, 1, 2, 3, 4, 5, 0xff}};
constexpr const char* kTicketText = "01234567-89ab-4def-8000-0102030405ff";

struct Ticket {
  uuid id;
  json body;
  std::optional<uuid> parent;
  std::optional<json> extra;
  Stage stage;
  Rank level;
  bool operator==(const Ticket&) const = default;
};

std::string uuidColumnOf(const TestDatabase& db) {
  return db.isPostgres() || (db.isMysql() && db.server().kind() == ServerKind::mariadb)
             ? "UUID"
             : "CHAR(36)";
}

DATABASE_TEST(anyDatabase, "JSON, uuids and enums come back as they were stored") {
  const json nested = json::parse(R"({"a": [1, 2.5, null], "b": "é \"q\" \\ ?"})");
  const std::vector<std::string> tables{"id " + uuidColumnOf(db) + ", body " +
                                            db.pick("JSON", "JSONB", "JSON") +
                                            ", parent CHAR(36), extra JSON",
                                        "id TEXT, body TEXT, parent TEXT, extra TEXT"};
  for (const std::string& columns : tables) {
    db.createTable(columns + ", stage TEXT, level INT");
    Connection connection = db.connect();
    const char* const insert = "INSERT INTO t VALUES (?, ?, ?, ?, ?, ?)";
    for (const json& body : {nested, json::array(), json("text"), json(7), json(true), json()}) {
      const Ticket bare{kTicketId, body, std::nullopt, std::nullopt, Stage::open, low};
      const Ticket full{uuid{}, body, kTicketId, std::make_optional(body), Stage::onHold, high};
      connection.execute("DELETE FROM t");
      connection.execute(insert, bare);
      connection.executeBatch(insert, std::vector{full, full});
      CHECK((connection.query("SELECT * FROM t ORDER BY level").as<Ticket>() ==
             std::vector{bare, full, full}));
      CHECK((connection.queryOne<json>("SELECT body FROM t WHERE id = ?", kTicketId) == body));
    }
    CHECK(connection.queryOne<std::string>(
              "SELECT id FROM t WHERE stage = 'open' AND level = -1") == kTicketText);
    CHECK(connection.queryOne<int>("SELECT count(*) FROM t WHERE id IN (?) AND stage IN (?)",
                                   List{std::vector{uuid{}, kTicketId}},
                                   List{std::array{Stage::onHold}}) == 2);
  }
  CHECK(db.connect().queryOne<int>("SELECT count(*) FROM t WHERE body IN (?)",
                                   List{std::vector{nested, json()}}) == 3);
}

DATABASE_TEST(postgres, "JSON, uuids and enums are elements of arrays") {
  Connection connection = db.connect();
  const std::vector<std::optional<uuid>> ids{kTicketId, std::nullopt};
  CHECK((connection.queryOne<std::vector<std::optional<uuid>>>("SELECT ?::uuid[]", ids) == ids));
  const std::vector<json> bodies{json::parse(R"({"a": "\"}"})"), json(), json::array({1, 2})};
  CHECK((connection.queryOne<std::vector<json>>("SELECT ?::jsonb[]", bodies) == bodies));
  const std::vector stages{Stage::onHold, Stage::open};
  CHECK((connection.queryOne<std::vector<Stage>>("SELECT ?::text[]", stages) == stages));
}

DATABASE_TEST(anyDatabase, "a uuid is read from 16 bytes, and from capitals") {
  db.createTable(db.pick("id BLOB", "id BYTEA", "id BINARY(16)"));
  Connection connection = db.connect();
  connection.execute("INSERT INTO t VALUES (?)", std::span{kTicketId.begin(), kTicketId.end()});
  CHECK((connection.queryOne<uuid>("SELECT id FROM t") == kTicketId));
  CHECK((connection.queryOne<uuid>("SELECT upper(?)", kTicketText) == kTicketId));
}

DATABASE_TEST(anyDatabase, "what is no JSON, uuid or listed enumerator is a ConversionError") {
  Connection connection = db.connect();
  const Row row = connection.query(
      "SELECT 'sixteen letters!' AS word, NULL, 0, 'Open', '01234567-89ab-4def-8000-0102030405fg', "
      "'01234567089ab-4def-8000-0102030405ff', '{} x'")[0];
  for (std::size_t column = 0; column < row.size(); ++column) {
    CHECK_THROWS_AS(row.get<uuid>(column), ConversionError);
    CHECK_THROWS_AS(row.get<Stage>(column), ConversionError);
    CHECK_THROWS_AS(row.get<Rank>(column), ConversionError);
    if (column != 2) CHECK_THROWS_AS(row.get<json>(column), ConversionError);
  }
  CHECK_THROWS_WITH(row.get<Stage>(0), doctest::Contains("\"word\""));
  CHECK_THROWS_AS(Sql("", Stage::unlisted), ConversionError);
  CHECK_THROWS_AS(Sql("", unranked), ConversionError);
  CHECK_THROWS_AS(Sql("", json("\xff")), ConversionError);
  CHECK_THROWS_AS(Sql("", json::parse("{", nullptr, false)), ConversionError);
}

TEST_CASE("JSON is one argument and may be the result of work, whatever it holds") {
  HighAvailableDataSource source{Config{.nodes = {TestDatabase::at(0).node()}, .hooks = quiet()}};
  const json list = json::array({1, 2});
  CHECK((source.read([&](Connection& c) { return c.queryOne<json>("SELECT ?", list); }) == list));
}

TEST_CASE("the application's converter wins over that of hads") {
  CHECK(Sql{"", nlohmann::ordered_json{}}.arguments()[0].asText() == "the application's");
}

}  // namespace
}  // namespace hads::test
