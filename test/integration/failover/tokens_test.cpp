// Tokens of commits that are visible before they are flushed, and tokens that reads advance.

#include <doctest/doctest.h>

#include "integration/failover/pair.hpp"

namespace hads::test {
namespace {

using namespace std::chrono_literals;

/// Nothing flushes the log but a commit that waits for it.
ServerOptions withLazyLog() {
  return {.settings = {{"wal_writer_delay", "10s"}, {"bgwriter_delay", "10s"}}};
}

/// Leaves records at the end of the log that are not flushed.
Connection openWriteOn(HighAvailableDataSource& db) {
  Connection connection = db.getConnection({.access = Access::write});
  connection.execute("BEGIN");
  connection.execute("INSERT INTO counter VALUES (2, 0)");
  return connection;
}

TEST_CASE("the token of a commit that is not flushed is served at once, and never too early") {
  for (const ServerKind kind : postgresKinds()) {
    CAPTURE(kindName(kind));
    Pair pair{kind, withLazyLog()};
    pair.a->sql(
        "CREATE FUNCTION hurry() RETURNS text LANGUAGE sql AS "
        "$$ SELECT set_config('synchronous_commit', 'off', true) $$");
    HighAvailableDataSource db{pair.config()};
    const Connection open = openWriteOn(db);
    const Sql update{"UPDATE counter SET n = n + 1 WHERE id = 1"};
    int written = 0;
    const auto checkReads = [&](const WriteToken& token) {
      ++written;
      for (const char* target : {"", "", "", "a"}) {
        const Options options{.target = target, .timeout = 3s, .after = &token};
        CHECK(db.read(count, options) == written);
        CHECK(db.read(Sql{"SELECT n FROM counter"}, options)[0].get<int>(0) == written);
        Connection borrowed = db.getConnection(options);
        CHECK(count(borrowed) == written);
      }
    };
    for (const char* hurry : {"SELECT hurry()", "SET LOCAL synchronous_commit = off"}) {
      CAPTURE(std::string{hurry});
      WriteToken token;
      db.write(std::vector{Sql{hurry}, update}, {.token = &token});
      checkReads(token);
      db.write(
          [&](Connection& c) {
            c.query(hurry);
            c.execute(update.text());
          },
          {.token = &token});
      checkReads(token);
    }
  }
}

TEST_CASE("a replica serves the token of a flushed commit while the log ends in an open write") {
  Pair pair{ServerKind::postgres, withLazyLog()};
  HighAvailableDataSource db{pair.config()};
  const Connection open = openWriteOn(db);
  WriteToken token;
  // It writes nothing, so its commit flushes nothing.
  db.write(Sql{"SELECT current_setting('synchronous_commit')"}, {.token = &token});
  CHECK(db.read(count, {.target = "b", .timeout = 5s, .after = &token}) == 0);
}

TEST_CASE("a token that a read has advanced covers a commit that is not flushed") {
  Pair pair{ServerKind::postgres, withLazyLog()};
  HighAvailableDataSource db{pair.config()};
  for (int written = 1; written <= 5; ++written) {
    pair.a->sql("SET synchronous_commit = off; UPDATE counter SET n = n + 1");
    WriteToken token;
    REQUIRE(db.read(count, {.target = "a", .token = &token}) == written);
    for (int i = 0; i < 5; ++i) CHECK(db.read(count, {.timeout = 3s, .token = &token}) == written);
  }
}

TEST_CASE("a token covers such a commit on a primary that has not been chosen for the writes") {
  Pair pair{ServerKind::postgres, withLazyLog()};
  Config config = pair.config();
  config.nodes[0].role = Role::replica;
  HighAvailableDataSource db{config};
  pair.b->catchUpWith(*pair.a);
  pair.b->pauseReplay();
  pair.a->sql("SET synchronous_commit = off; UPDATE counter SET n = n + 1");
  WriteToken token;
  REQUIRE(db.read(count, {.target = "a", .token = &token}) == 1);
  CHECK_THROWS_AS(db.read(count, {.target = "b", .timeout = 200ms, .after = &token}), Error);
}

void checkTokenNeverGoesBack(Pair& pair) {
  HighAvailableDataSource db{pair.config()};
  WriteToken token;
  db.write([](Connection& c) { increment(c); });
  pair.b->catchUpWith(*pair.a);
  pair.b->pauseReplay();
  pair.a->sql("UPDATE counter SET n = n + 1");
  const int seen = db.read(count, {.target = "a", .token = &token});
  for (int i = 0; i < 5; ++i) CHECK(db.read(count, {.token = &token}) == seen);
  // A write that changes nothing has no commit of its own.
  db.write([](Connection& c) { count(c); }, {.token = &token});
  CHECK(db.read(count, {.token = &token}) == seen);
  pair.b->resumeReplay();
}

TEST_CASE("a token never goes back in time") {
  for (const ServerKind kind : serverKinds()) {
    CAPTURE(kindName(kind));
    checkTokenNeverGoesBack(Pair::shared(kind));
  }
}

TEST_CASE("a token never goes back in time where servers report no position") {
  Pair pair{ServerKind::postgres};
  pair.a->sql("REVOKE EXECUTE ON FUNCTION pg_control_system() FROM PUBLIC");
  pair.b->catchUpWith(*pair.a);
  checkTokenNeverGoesBack(pair);
}

}  // namespace
}  // namespace hads::test
