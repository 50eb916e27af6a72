#include <doctest/doctest.h>

#include <limits>
#include <random>

#include "integration/postgresql/client.hpp"

namespace hads::test {
namespace {

using namespace std::chrono_literals;

TEST_CASE("timestamps come back as they went in, in any zone and era") {
  onEachPostgres([](DatabaseServer& server) {
    Client client{server.url()};
    std::mt19937_64 random{7};
    const Timestamp first = Date{std::chrono::year{-4000} / 1 / 1};
    const Timestamp last = Date{std::chrono::year{32000} / 1 / 1};
    std::uniform_int_distribution<std::int64_t> offset{0, (last - first).count()};
    for (const std::string zone : {"UTC", "Asia/Kathmandu", "America/St_Johns"}) {
      client.script("SET TIME ZONE '" + zone + "'");
      for (int round = 0; round < 100; ++round) {
        // Every other one falls around the year 1, where there is no year 0.
        const Time step{offset(random)};
        const Timestamp sent = round % 2 == 0
                                   ? first + step
                                   : Date{std::chrono::year{-1} / 1 / 1} + step % (24h * 1200);
        const Date day = std::chrono::floor<std::chrono::days>(sent);
        const Row row = client.query("SELECT $1::timestamp, $2::timestamptz, $3, $4",
                                     {Value::timestamp(sent), Value::timestamp(sent),
                                      Value::date(day), Value::time(sent - day)})[0];
        INFO(zone, " ", toString(Value::timestamp(sent)));
        CHECK((row.get<Value>(1).type() == Type::timestamp));
        CHECK((row.as<std::tuple<Timestamp, Timestamp, Date, Time>>() ==
               std::tuple{sent, sent, day, sent - day}));
      }
    }
    CHECK(client.value("SELECT $1 = '0044-03-15 BC'",
                       {Value::date(std::chrono::year{-43} / 3 / 15)}) == "true");
  });
}

TEST_CASE("the ends of each range survive") {
  onEachPostgres([](DatabaseServer& server) {
    Client client{server.url()};
    using Reals = std::numeric_limits<double>;
    for (const Value& sent :
         {Value::real(Reals::infinity()), Value::real(-Reals::infinity()),
          Value::real(Reals::quiet_NaN()), Value::real(Reals::denorm_min()), Value::real(-0.0),
          Value::real(Reals::max()), Value::integer(std::numeric_limits<std::int64_t>::min()),
          Value::decimal("-0.000000000000000000000000000010"), Value::text(""), Value::bytes({}),
          Value::time(24h), Value::date(Date::max()), Value::boolean(false), Value{}}) {
      const ResultSet rows = client.query("SELECT $1", {sent});
      CHECK((rows[0].get<Value>(0).type() == sent.type()));
      CHECK(toString(rows[0].get<Value>(0)) == toString(sent));
    }
    for (const Timestamp sent : {Timestamp::min(), Timestamp::max()}) {
      CHECK(client.query("SELECT $1::timestamptz", {Value::timestamp(sent)})[0].as<Timestamp>() ==
            sent);
    }
    CHECK(client.query("SELECT $1::interval", {Value::time(-30h)})[0].as<Time>() == -30h);
    CHECK(client.refusal("SELECT $1::time", {Value::time(30h)}) == "22008");
    CHECK(client.value("SELECT '40000-01-01'::date") == "40000-01-01");
  });
}

TEST_CASE("a result reads the same in text, at first, and in binary, from then on") {
  onEachPostgres([](DatabaseServer& server) {
    Client client{server.url()};
    client.script("SET TIME ZONE UTC");
    const std::string sql = R"(
      SELECT true, false, (-32768)::int2, -7, -9223372036854775807, 0.1::float4, '-0'::float8,
        'NaN'::float8, 'é'::text, 'a'::char(3), ''::varchar, 'n'::name, '\x00ff'::bytea, NULL::int,
        '24:00'::time, '4713-01-01 BC'::date, '5874897-12-31'::date, '-infinity'::date,
        'infinity'::date, '32767-12-31'::date, '32768-01-01'::date, '-infinity'::timestamp,
        '1969-12-31 23:59:59.9'::timestamp, '32767-12-31 23:59:59.999999'::timestamp,
        '294276-12-31 23:59:59.999999'::timestamptz, 'infinity'::timestamptz)";
    const Row text = client.query(sql)[0];
    const Row binary = client.query(sql)[0];
    for (std::size_t column = 0; column < text.size(); ++column) {
      INFO(column);
      CHECK((text.get<Value>(column).type() == binary.get<Value>(column).type()));
      CHECK(toString(text.get<Value>(column)) == toString(binary.get<Value>(column)));
    }

    for (const std::string value : {"1", "1", "1.50"}) {
      client.script("CLOSE ALL; DECLARE c CURSOR WITH HOLD FOR SELECT " + value);
      client.script("PREPARE p AS SELECT " + value);
      CHECK(client.value("FETCH c") == value);
      CHECK(client.value("EXECUTE p") == value);
      client.script("DEALLOCATE p");
    }
  });
}

TEST_CASE("a span of any length is an interval, both ways and in every style") {
  onEachPostgres([](DatabaseServer& server) {
    Client client{server.url()};
    client.script("SET TIME ZONE UTC; CREATE TEMP TABLE spans (t time, i interval)");
    for (const std::string style : {"postgres", "sql_standard", "postgres_verbose", "iso_8601"}) {
      client.script("SET IntervalStyle = " + style);
      for (const Time span : std::initializer_list<Time>{0h, 1us, 23h, 24h, 25h, 48h, -1500ms,
                                                         -25h - 61s - 1us, 24h * 700'000 + 1min}) {
        INFO(style, " ", span.count());
        const Values bound{Value::time(span)};
        CHECK(client.query("SELECT now() - (now() - $1)", bound)[0].as<Time>() == span);
        CHECK(client.query("SELECT $1 * 1", bound)[0].as<Time>() == span);
        CHECK(client.query("INSERT INTO spans (i) VALUES ($1) RETURNING i", bound)[0].as<Time>() ==
              span);
      }
      const Row row = client.query(R"(
        SELECT make_interval(days => -1, hours => 1), make_interval(days => 1, secs => -0.5),
          make_interval(months => 1), make_interval(days => 2000000000),
          $1::interval)",
                                   {Value::time(Time::max())})[0];
      CHECK(row.get<Time>(0) == -23h);
      CHECK(row.get<Time>(1) == 24h - 500ms);
      CHECK_THROWS_AS(row.get<Time>(2), ConversionError);
      CHECK_THROWS_AS(row.get<Time>(3), ConversionError);
      CHECK(row.get<Time>(4) == Time::max());
    }
    CHECK(client.refusal("INSERT INTO spans (t) VALUES ($1)", {Value::time(25h)}) == "22008");
    CHECK(client.refusal("UPDATE spans SET t = $1", {Value::time(25h)}) == "22008");
  });
}

TEST_CASE("a real keeps its own digits") {
  onEachPostgres([](DatabaseServer& server) {
    Client client{server.url()};
    for (int round = 0; round < 2; ++round) {
      const Row row = client.query(R"(
        SELECT 19.99::real, 7.038531e-26::real, 3.4028235e38::real, '1e-45'::real,
          123456792::real, 'Infinity'::float8 * 0)")[0];
      CHECK(row.get<std::string>(0) == "19.99");
      CHECK(row.get<Decimal>(0).text() == "19.99");
      CHECK(row.get<float>(0) == 19.99F);
      CHECK(row.get<float>(1) == 7.038531e-26F);
      CHECK(row.get<float>(2) == std::numeric_limits<float>::max());
      CHECK(row.get<std::string>(3) == "1e-45");
      CHECK(row.get<float>(4) == 123456792.0F);
      CHECK(row.get<std::string>(5) == "nan");
    }
  });
}

TEST_CASE("a value that PostgreSQL cannot hold is refused before anything is sent") {
  Client client{sharedServer(ServerKind::postgres).url()};
  CHECK_THROWS_AS(client.query("SELECT $1", {Value::text({"a\0b", 3})}), ConversionError);
  CHECK_THROWS_AS(client.query("SELECT $1", {Value::timestamp(Timestamp::max() - 1us)}),
                  ConversionError);
  CHECK_THROWS_AS(client->prepare("SELECT 1", 70'000, true, client.waiter()), UsageError);
  CHECK(client.value("SELECT $1", {Value::text("a")}) == "a");
}

TEST_CASE("a parameter has the type that a literal would have") {
  onEachPostgres([](DatabaseServer& server) {
    Client client{server.url()};
    CHECK(client.value("SELECT substr('abc', $1)", {Value::integer(2)}) == "bc");
    CHECK(client.value("SELECT 7 = $1", {Value::integer(std::int64_t{1} << 40)}) == "false");
    CHECK(client.value("SELECT '{\"a\": 1}'::jsonb @> $1", {Value::text("{}")}) == "true");

    const Columns columns =
        client.query("SELECT 1::int2 AS n, gen_random_uuid(), 1.5, '{1}'::int[]").columns();
    CHECK(columns[0].name == "n");
    CHECK((columns[0].type == Type::integer));
    CHECK(columns[1].typeName == "uuid");
    CHECK((columns[2].type == Type::decimal));
    CHECK((columns[3].type == Type::text));
  });
}

TEST_CASE("values do not depend on how the server is set to print them") {
  onEachPostgres([](DatabaseServer& server) {
    Client client{server.url() +
                  "?options=-cDateStyle%3DGerman%20-cextra_float_digits%3D-3%20"
                  "-cbytea_output%3Descape%20-cclient_encoding%3DLATIN1"};
    for (int round = 0; round < 2; ++round) {
      CHECK((client.query("SELECT '2024-02-01'::date")[0].get<Value>(0).type() == Type::date));
      CHECK(client.value("SELECT 0.1::float8 + 0.2") == "0.30000000000000004");
      CHECK(client.value(R"(SELECT '\x005c41ff'::bytea)") == R"(\x005c41ff)");
      CHECK(client.value("SELECT chr(8364)") == "€");
      CHECK(client->reset(client.waiter()));
    }
    client.script("SET DateStyle = 'SQL, DMY'");
    CHECK(client.value("SELECT '2024-02-01'::date AS day") == "01/02/2024");
  });
}

}  // namespace
}  // namespace hads::test
