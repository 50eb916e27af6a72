#include <doctest/doctest.h>
#include <libpq-fe.h>
#include <mysql.h>
#include <sqlite3.h>

#include <stdexcept>

#include "integration/failover/pair.hpp"
#include "support/postgres_server.hpp"

namespace hads::test {
namespace {

using namespace std::chrono_literals;

// Blocking code, as an application has it. Each returns whether the statement succeeded.

bool runLegacy(PGconn* handle, const char* sql) {
  const std::unique_ptr<PGresult, decltype(&PQclear)> result{PQexec(handle, sql), PQclear};
  const ExecStatusType status = PQresultStatus(result.get());
  return status == PGRES_COMMAND_OK || status == PGRES_TUPLES_OK;
}

bool runLegacy(MYSQL* handle, const char* sql) {
  if (mysql_query(handle, sql) != 0) return false;
  mysql_free_result(mysql_store_result(handle));
  return mysql_errno(handle) == 0;
}

bool runLegacy(sqlite3* handle, const char* sql) {
  return sqlite3_exec(handle, sql, nullptr, nullptr, nullptr) == SQLITE_OK;
}

constexpr const char* kLegacyIncrement = "UPDATE counter SET n = n + 1";

/// One database with the table `counter`, behind a pool of one connection.
struct NativeSubject {
  explicit NativeSubject(std::optional<ServerKind> serverKind) : kind{serverKind} {
    if (kind) return;
    db.getConnection().executeScript(
        "CREATE TABLE counter (n INT); INSERT INTO counter VALUES (0)");
  }

  Config config() const {
    Config made = patientConfigOf(
        {kind ? nodeAt("a", *Pair::shared(*kind).a)
              : NodeConfig{.name = "a", .url = "sqlite:" + folder.file("a.db") + "?mode=rwc"}});
    made.pool.maxActive = 1;
    return made;
  }

  /// Calls `work` with the handle of this database's type.
  template <class Work>
  auto use(Connection& connection, Work work) const {
    if (!kind) return connection.withNativeHandle<sqlite3>(work);
    return isPostgres(*kind) ? connection.withNativeHandle<PGconn>(work)
                             : connection.withNativeHandle<MYSQL>(work);
  }
  bool run(Connection& connection, const char* sql) const {
    return use(connection, [sql](auto* handle) { return runLegacy(handle, sql); });
  }
  const char* endlessQuery() const {
    if (!kind)
      return "WITH RECURSIVE s(n) AS (VALUES (1) UNION ALL SELECT n FROM s) SELECT * FROM s";
    return isPostgres(*kind) ? "SELECT pg_sleep(600)" : "SELECT SLEEP(600)";
  }

  std::optional<ServerKind> kind;
  TempDir folder;
  HighAvailableDataSource db{config()};
};

void forEachNativeSubject(const std::function<void(NativeSubject&)>& check) {
  std::vector<std::optional<ServerKind>> kinds{std::nullopt};
  for (const ServerKind kind : serverKinds()) kinds.emplace_back(kind);
  for (const auto kind : kinds) {
    INFO((kind ? kindName(*kind) : "sqlite"));
    NativeSubject subject{kind};
    check(subject);
  }
}

TEST_CASE("the native handle shares a write's transaction, and cannot write in a read") {
  forEachNativeSubject([](NativeSubject& subject) {
    const int before = subject.db.read(count);
    const auto run = [&](Connection& c) { return subject.run(c, kLegacyIncrement); };
    CHECK(subject.db.write([&](Connection& c) { return run(c) ? increment(c) : -1; }) ==
          before + 2);
    CHECK_FALSE(subject.db.read(run));

    const auto abandon = [&](Connection& connection) {
      subject.use(connection, [](auto* handle) {
        CHECK(runLegacy(handle, kLegacyIncrement));
        throw std::runtime_error{"no"};
      });
    };
    CHECK_THROWS_WITH(subject.db.write(abandon), "no");
    CHECK(subject.db.read(count) == before + 2);
    Connection connection = subject.db.getConnection();
    CHECK(run(connection));
  });
}

TEST_CASE("what was done through the native handle does not reach the next borrower") {
  forEachNativeSubject([](NativeSubject& subject) {
    const int before = subject.db.read(count);
    Connection connection = subject.db.getConnection();
    CHECK(subject.run(connection, "CREATE TEMPORARY TABLE counter (n INT)"));
    CHECK(connection.query("SELECT n FROM counter").empty());
    CHECK(subject.run(connection, "BEGIN"));
    CHECK(connection.inTransaction());
    connection.close();

    connection = subject.db.getConnection();
    CHECK_FALSE(connection.inTransaction());
    CHECK(count(connection) == before);
  });
}

TEST_CASE("a write is not repeated once it has used the native handle") {
  forEachNativeSubject([](NativeSubject& subject) {
    const int before = subject.db.read(count);
    int runs = 0;
    const auto commitInside = [&](Connection& connection) {
      ++runs;
      increment(connection);
      subject.run(connection, "COMMIT");
    };
    CHECK_THROWS_AS(subject.db.write(commitInside), OutcomeUnknown);
    const auto loseLink = [&](Connection& connection) {
      ++runs;
      subject.run(connection, kLegacyIncrement);
      throw ConnectionLost{"later"};
    };
    CHECK_THROWS_AS(subject.db.write(loseLink), OutcomeUnknown);
    CHECK(runs == 2);
    CHECK(subject.db.read(count) == before + 1);
  });
}

TEST_CASE("a timeout ends a blocking call on the native handle") {
  forEachNativeSubject([](NativeSubject& subject) {
    const auto hang = [&](Connection& connection) {
      connection.setTimeout(100ms);
      subject.run(connection, subject.endlessQuery());
    };
    Connection connection = subject.db.getConnection({.access = Access::read});
    CHECK_THROWS_AS(hang(connection), Timeout);
    connection.close();
    CHECK_THROWS_AS(subject.db.write(hang), OutcomeUnknown);
    CHECK_NOTHROW(subject.db.write(increment));
  });
}

TEST_CASE("a read moves on when the node behind its native handle freezes") {
  for (const ServerKind kind : {ServerKind::postgres, ServerKind::mariadb}) {
    CAPTURE(kindName(kind));
    const Pair& pair = Pair::shared(kind);
    Relay relay{pair.b->port()};
    Config config = configOf({nodeAt("a", *pair.a), nodeAt("b", *pair.b, relay)});
    config.health.probeInterval = 100ms;
    config.health.downAfter = 1s;
    HighAvailableDataSource db{config};
    REQUIRE(eventually([&] { return db.read(nodeOf) == "b"; }));
    const auto ask = [](auto* handle) {
      if (!runLegacy(handle, "SELECT 1")) throw std::runtime_error{"the query failed"};
    };
    CHECK(db.read([&](Connection& connection) {
      relay.stallAll();
      isPostgres(kind) ? connection.withNativeHandle<PGconn>(ask)
                       : connection.withNativeHandle<MYSQL>(ask);
      return std::string{connection.nodeName()};
    }) == "a");
  }
}

TEST_CASE(
    "the native handle blocks as libpq's does, and its prepared statements go with the borrow") {
  NativeSubject subject{ServerKind::postgres};
  const auto prepare = [](PGconn* handle) {
    CHECK(PQisnonblocking(handle) == 0);
    const std::unique_ptr<PGresult, decltype(&PQclear)> result{
        PQprepare(handle, "mine", "SELECT 1", 0, nullptr), PQclear};
    CHECK(PQresultStatus(result.get()) == PGRES_COMMAND_OK);
    return PQbackendPID(handle);
  };
  const auto work = [&](Connection& connection) {
    count(connection);
    return connection.withNativeHandle<PGconn>(prepare);
  };
  CHECK(subject.db.write(work) == subject.db.write(work));

  Connection connection = subject.db.getConnection();
  const int before = count(connection);
  subject.run(connection, "DEALLOCATE ALL");
  CHECK(count(connection) == before);
  CHECK(contains(messageOf<UsageError>([&] { connection.withNativeHandle<MYSQL>([](MYSQL*) {}); }),
                 "is a PGconn, not a MYSQL"));
}

TEST_CASE("a native handle that is left in the middle of a command is given up") {
  NativeSubject postgres{ServerKind::postgres};
  CHECK_THROWS_AS(postgres.db.getConnection().withNativeHandle<PGconn>(
                      [](PGconn* handle) { PQsendQuery(handle, "SELECT 7"); }),
                  UsageError);
  CHECK(postgres.db.getConnection().queryOne<int>("SELECT 1") == 1);

  NativeSubject mariadb{ServerKind::mariadb};
  for (const auto send : {mysql_real_query, mysql_send_query}) {
    CHECK_THROWS_AS(mariadb.db.getConnection().withNativeHandle<MYSQL>(
                        [send](MYSQL* handle) { send(handle, "SELECT 7", 8); }),
                    UsageError);
    CHECK(mariadb.db.getConnection().queryOne<int>("SELECT 1") == 1);
  }
}

TEST_CASE("behind a pooler, a read lends the native handle only inside a transaction") {
  const PgBouncer bouncer{*Pair::shared(ServerKind::postgres).a};
  Config config = patientConfigOf({nodeAt("a", bouncer.url())});
  config.pool.statementCacheSize = 0;
  HighAvailableDataSource db{config};
  const auto write = [](Connection& connection) {
    return connection.withNativeHandle<PGconn>(
        [](PGconn* handle) { return runLegacy(handle, kLegacyIncrement); });
  };
  CHECK_THROWS_AS(db.read(write), UsageError);
  CHECK_FALSE(db.read([&](Connection& connection) {
    const Transaction transaction = connection.begin();
    return write(connection);
  }));
  CHECK(db.write(write));
}

}  // namespace
}  // namespace hads::test
