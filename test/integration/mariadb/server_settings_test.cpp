#include "fixture.hpp"
#include "hads/high_available_data_source.hpp"

namespace hads::test {
namespace {

/// Makes the driver send each of its own statements.
void useEveryOwnStatement(const DatabaseServer& server, const std::string& query) {
  Direct link{server.url() + query};
  Waiter& waiter = link.waiter();
  link->configure({.isolation = Isolation::readCommitted, .catalog = "shop", .schema = ""}, waiter);
  CHECK_FALSE(link->commitPosition(waiter).empty());
  link->refuseWrites(true, waiter);
  link->begin({.isolation = Isolation::repeatableRead, .readOnly = true}, waiter);
  link->rollback(waiter);
  link->refuseWrites(false, waiter);
  link->begin({}, waiter);
  CHECK(link->transactionState() == TransactionState::open);
  const std::vector rows(4, Value::integer(1));
  CHECK(link->prepare("INSERT INTO moded VALUES (?)", 1, false, waiter)
            ->executeBatch(rows, rows.size(), waiter) == rows.size());
  link->commit(waiter);
  CHECK_FALSE(link->commitPosition(waiter).empty());
  CHECK(link->reset(waiter));
  const ServerStatus status = link->probe(waiter);
  CHECK(status.writable);
  CHECK_FALSE(status.position.empty());

  Direct other{server.url() + query};
  const std::string id = other->sessionId();
  other->canceller(true)(waiter);
  CHECK(eventually([&] { return link->activityOf(id, waiter) == SessionActivity::gone; }));
}

TEST_CASE("the driver's own SQL works under every sql_mode") {
  onEach(oddServer, [](DatabaseServer& server) {
    server.sql("CREATE TABLE moded (n INT)");
    std::vector<std::string> modes{
        "ANSI", "TRADITIONAL",
        "NO_BACKSLASH_ESCAPES,HIGH_NOT_PRECEDENCE,PAD_CHAR_TO_FULL_LENGTH,"
        "NO_UNSIGNED_SUBTRACTION,ONLY_FULL_GROUP_BY"};
    if (server.kind() == ServerKind::mariadb) {
      modes.insert(modes.end(), {"ORACLE", "EMPTY_STRING_IS_NULL,SIMULTANEOUS_ASSIGNMENT",
                                 "MSSQL,DB2,POSTGRESQL,MAXDB,MYSQL323,MYSQL40"});
    }
    for (const std::string& mode : modes) {
      CAPTURE(mode);
      useEveryOwnStatement(server, "?sessionVariables=sql_mode='" + mode + "'");
      server.sql("SET GLOBAL sql_mode = '" + mode + "'");
      CHECK_NOTHROW(useEveryOwnStatement(server, ""));
      server.sql("SET GLOBAL sql_mode = DEFAULT");
    }
  });
}

TEST_CASE("a write with a savepoint works under sql_mode=ORACLE") {
  const DatabaseServer& server = oddServer(ServerKind::mariadb);
  server.sql("CREATE TABLE oracular (n INT)");
  Config config;
  config.nodes = {
      nodeAt(server.url() + "?sessionVariables=sql_mode='ORACLE,EMPTY_STRING_IS_NULL'")};
  config.nodes[0].name = "db";
  config.pool.connectTimeout = kPatience;
  config.commitTable = "oracular_commits";
  HighAvailableDataSource db{config};
  db.write([](Connection& connection) {
    Transaction inner = connection.begin();
    connection.execute("INSERT INTO oracular VALUES (?)", 1);
    inner.commit();
  });
  CHECK(server.value("SELECT count(*) FROM oracular") == "1");
}

TEST_CASE("a MariaDB that greets as MySQL 8 is known for what it is") {
  const auto server = startServer(ServerKind::mariadb, {.settings = {{"version", "8.0.11"}}});
  server->sql("CREATE TABLE moded (n INT CHECK (n > 0))");
  useEveryOwnStatement(*server, "");
  Direct link{server->url()};
  CHECK(link.value("SELECT VERSION()").starts_with("8.0.11"));
  CHECK(refusalOf([&] { link.run("INSERT INTO moded VALUES (0)"); }).kind() ==
        SqlErrorKind::checkViolation);
}

TEST_CASE("a server keeps its identity whatever its sessions do, and gets another by a restart") {
  for (const ServerKind kind : mysqlKinds()) {
    const auto server = startServer(kind);
    const auto identity = [&](const std::string& query) {
      Direct link{server->url() + query};
      return link->probe(link.waiter()).identity;
    };
    const std::string first = identity("");
    server->sql("DO BENCHMARK(16777216, UUID_SHORT())");
    CHECK(identity("") == first);
    CHECK(identity("?sessionVariables=timestamp=1,sql_select_limit=0") == first);
    REQUIRE(eventually([&] { return server->sql("SHOW STATUS LIKE 'Uptime'")[0][1] != "0"; }));
    CHECK(identity("") == first);
    server->crash();
    server->start();
    CHECK(identity("") != first);
  }
}

}  // namespace
}  // namespace hads::test
