#include <doctest/doctest.h>
#include <fmt/format.h>

#include <chrono>
#include <cstdint>
#include <string>
#include <vector>

#include "integration/postgresql/client.hpp"

// A cached plan must give what the statement's text would give on a new connection.

namespace hads::test {
namespace {

SessionDefaults withoutPlans() { return {.catalog = "", .schema = "", .keepsState = false}; }

/// The first cell with its type, or the SQLSTATE of the refusal.
std::string answerOf(Client& client, const std::string& sql, const Values& values = {}) {
  try {
    const Row row = client.query(sql, values)[0];
    const auto cell = row.get<Value>(0);
    return fmt::format("{} {} {}", row.columns()[0].typeName, toString(cell.type()),
                       toString(cell));
  } catch (const SqlError& error) {
    return error.sqlState();
  }
}

TEST_CASE("a parameter's type does not depend on the values that came before") {
  const Values samples{Value::integer(1),
                       Value::integer(5'000'000'000),
                       Value::integer(1),
                       Value{},
                       Value::text("2"),
                       Value::real(1.5),
                       Value{},
                       Value::time(std::chrono::hours{25}),
                       Value::boolean(true),
                       Value{}};
  onEachPostgres([&](DatabaseServer& server) {
    Client used{server.url()};
    Client fresh{server.url(), withoutPlans()};
    used.script("CREATE TABLE targets AS SELECT 0::int8 AS n, ''::text AS t");
    for (const char* sql :
         {"SELECT $1 << 40", "SELECT $1", "SELECT substr('abc', $1)", "SELECT coalesce($1, 7) / 2",
          "SELECT $1 IS NULL", "INSERT INTO targets (n) VALUES ($1) RETURNING n",
          "INSERT INTO targets (t) VALUES (($1 << 40)) RETURNING t",
          "INSERT INTO targets (t) VALUES ($1) UNION ALL SELECT 1 RETURNING t",
          "UPDATE targets SET t = $1 RETURNING t", "UPDATE targets SET n = $1 << 40 RETURNING n"}) {
      for (const Value& value : samples) {
        INFO(std::string{sql}, " with ", toString(value));
        fresh.forgetStatements();
        CHECK(answerOf(used, sql, {value}) == answerOf(fresh, sql, {value}));
      }
    }
  });
}

TEST_CASE("each row of a batch has the types that it would have alone") {
  onEachPostgres([](DatabaseServer& server) {
    Client client{server.url()};
    client.script("CREATE TABLE shifted (id serial, n int8)");
    const Values rows{Value::integer(1), Value::integer(std::int64_t{1} << 32), Value::integer(1)};
    const std::string sql = "INSERT INTO shifted (n) VALUES (abs($1 << 40) % 1000)";
    client.statement(sql).executeBatch(rows, rows.size(), client.waiter());
    CHECK(client.value("SELECT array_agg(n ORDER BY id) FROM shifted") == "{256,0,256}");
  });
}

TEST_CASE("values for columns share one plan, whichever of them are NULL") {
  onEachPostgres([](DatabaseServer& server) {
    Client client{server.url()};
    client.script("CREATE TABLE sparse (a int8, b int8)");
    const Value one = Value::integer(1);
    const std::string newest = "SELECT max(prepare_time) FROM pg_prepared_statements";
    for (const char* sql :
         {"INSERT INTO sparse VALUES ($1, $2)", "UPDATE sparse SET a = $1, b = $2"}) {
      client.query(sql, {Value::integer(5'000'000'000), one});
      const std::string before = client.value(newest);
      for (const Values& row : {Values{{}, one}, {one, {}}, {Value{}, Value{}}})
        client.query(sql, row);
      CHECK(client.value(newest) == before);
    }
  });
}

TEST_CASE("NULL and text work where the server can infer no type") {
  onEachPostgres([](DatabaseServer& server) {
    Client client{server.url()};
    client.script("CREATE TABLE optionals AS SELECT 1 AS n, false AS b");
    for (const std::string test :
         {"($1 IS NULL OR n = 2)", "(($1)) is null", "NOT $1 /* */ IS NOT NULL", "$1 ISNULL",
          "CASE WHEN $1 NOTNULL THEN false ELSE true END", "concat('a', $1) = 'a'",
          "num_nulls(n, $1) = 1", "n + $1 IS NULL AND '$1 IS NULL' > ''", "abs($1) IS NULL",
          "jsonb_build_object('k', $1) = '{\"k\": null}'"}) {
      INFO(test);
      const std::string sql = "SELECT count(*) FROM optionals WHERE " + test;
      client->begin({}, client.waiter());
      CHECK(client.value(sql, {Value{}}) == "1");
      CHECK(client.value(sql, {Value::text("5")}) == "0");
      CHECK(client.value(sql, {Value::integer(5)}) == "0");
      client->rollback(client.waiter());
    }
    CHECK(client.value("UPDATE optionals SET b = $1 IS NULL RETURNING b", {Value{}}) == "true");
    CHECK(client.value("SELECT $1 IS NULL OR n = $1 FROM optionals", {Value::integer(1)}) ==
          "true");
  });
}

TEST_CASE("a literal that names the present is read afresh each time") {
  onEachPostgres([](DatabaseServer& server) {
    Client client{server.url()};
    for (int round = 0; round < 3; ++round) {
      CHECK(client.value("SELECT 'Now'::timestamptz = now()") == "true");
      CHECK(client.value("SELECT ($${now}$$::timestamptz[])[1] = now()") == "true");
      client.query("SELECT 'today'::date, timestamp 'tomorrow 10:00'");
    }
    client.query("SELECT 'known snow', now()");
    CHECK(client.value("SELECT count(*) FROM pg_prepared_statements") == "2");
  });
}

struct SettingCase {
  const char* name;
  const char* value;
  const char* sql;
};

TEST_CASE("a cached statement follows the settings by which literals and results are spelled") {
  const std::vector<SettingCase> cases{
      {"TimeZone", "Asia/Tokyo", "SELECT '2024-01-01 00:00'::timestamptz"},
      {"TimeZone", "Asia/Tokyo", "SELECT '294276-01-01 00:00+00'::timestamptz"},
      {"DateStyle", "ISO, DMY", "SELECT '01/02/2024'::date"},
      {"DateStyle", "German", "SELECT make_date(2024, 1, 2)"},
      {"IntervalStyle", "sql_standard", "SELECT extract(epoch FROM interval '-1 2:00:00')"},
      {"standard_conforming_strings", "off", R"(SELECT 'a\nb')"},
      {"timezone_abbreviations", "Australia", "SELECT '2024-01-01 00:00 EST'::timestamptz"},
      {"array_nulls", "off", "SELECT ('{NULL}'::text[])[1] IS NULL"},
      {"transform_null_equals", "on", "SELECT 1 = NULL"},
      {"extra_float_digits", "-3", "SELECT pi()"}};
  onEachPostgres([&](DatabaseServer& server) {
    Client cached{server.url()};
    Client uncached{server.url(), withoutPlans()};
    for (const SettingCase& each : cases) {
      const std::string local = fmt::format("SET LOCAL {} = '{}'", each.name, each.value);
      const std::string lasting =
          fmt::format("SELECT set_config('{}', '{}', false)", each.name, each.value);
      for (const std::string& step :
           std::vector<std::string>{"SELECT", "BEGIN; SAVEPOINT s; " + local, "ROLLBACK TO s",
                                    local, "COMMIT", lasting, "RESET ALL", lasting, ""}) {
        INFO(std::string{each.sql}, " after ", step);
        for (Client* client : {&cached, &uncached}) {
          if (step.empty()) (*client)->reset(client->waiter());
          client->script(step);
        }
        const std::string expected = answerOf(uncached, each.sql);
        for (int round = 0; round < 2; ++round) CHECK(answerOf(cached, each.sql) == expected);
      }
    }
  });
}

TEST_CASE("a cached statement follows its own session's search path and new tables") {
  onEachPostgres([](DatabaseServer& server) {
    Client client{server.url()};
    client.script(R"(
      CREATE SCHEMA near; CREATE SCHEMA far;
      CREATE TABLE far.codes AS SELECT 7 AS code; CREATE TABLE public.codes AS SELECT '07' AS code)");
    const auto found = [&] {
      return client.value("SELECT count(*) FROM codes WHERE code = $1", {Value::text("07")});
    };
    client->begin({}, client.waiter());
    CHECK(found() == "1");
    client.query("SET LOCAL search_path = near, far");
    CHECK(found() == "1");
    client.script("SAVEPOINT s; CREATE TABLE near.codes (code text)");
    CHECK(found() == "0");
    client.script("ROLLBACK TO s");
    CHECK(found() == "1");
    client->commit(client.waiter());
    client->begin({}, client.waiter());
    CHECK(found() == "1");
  });
}

}  // namespace
}  // namespace hads::test
