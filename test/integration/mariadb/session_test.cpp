#include <future>

#include "fixture.hpp"

namespace hads::test {
namespace {

TEST_CASE("a reset restores the driver's and the pool's set-up") {
  onEach(oddServer, [](DatabaseServer& server) {
    server.sql(
        "CREATE DATABASE `o``ther`; GRANT ALL ON `o``ther`.* TO app; CREATE ROLE auditor;"
        "GRANT auditor TO app; SET GLOBAL autocommit = 0, GLOBAL completion_type = 1");
    PooledDataSource pool{
        nodeAt(server.url() + "?sessionVariables=div_precision_increment%3D7"
                              "&connectionCollation=utf8mb4_bin"),
        {.maxActive = 1, .isolation = Isolation::readCommitted, .initSql = {"SET @mine = 'kept'"}}};
    const std::string isolation =
        server.kind() == ServerKind::mysql ? "@@transaction_isolation" : "@@tx_isolation";
    const auto state = [&](Connection& connection) {
      return connection.queryOne<std::string>(
          "SELECT CONCAT_WS(' ', HEX(?), DATABASE(), @@time_zone, @@div_precision_increment, "
          "@mine, "
          "@theirs, @@autocommit + 0, @@completion_type, @@collation_connection, " +
              isolation + ", NULLIF(CURRENT_ROLE(), 'NONE'), CONNECTION_ID())",
          "🐘");
    };
    Connection connection = pool.getConnection();
    const std::string before = state(connection);
    CAPTURE(before);
    CHECK(before.starts_with("F09F9098 shop +00:00 7 kept 1 NO_CHAIN utf8mb4_bin READ-COMMITTED "));
    connection.executeScript(
        "SET NAMES latin1, time_zone = '+01:00', @mine = 1, @theirs = 2; SET ROLE auditor;"
        "SET SESSION TRANSACTION ISOLATION LEVEL SERIALIZABLE; DO GET_LOCK('held', 0)");
    connection.close();
    connection = pool.getConnection();
    CHECK(state(connection) == before);
    CHECK(server.value("SELECT IS_FREE_LOCK('held')") == "1");
    connection.execute("USE `o``ther`");
    connection.close();
    connection = pool.getConnection();
    CHECK(state(connection) == before);
    server.sql("SET GLOBAL autocommit = 1, GLOBAL completion_type = 0");

    CHECK(
        borrowAt(server.url(), {.catalog = "o`ther"}).queryOne<std::string>("SELECT DATABASE()") ==
        "o`ther");
  });
}

TEST_CASE("only a new connection can leave a database for none") {
  onEach(oddServer, [](DatabaseServer& server) {
    Endpoint endpoint = endpointAt(server.url());
    endpoint.database.clear();
    Direct link{endpoint};
    CHECK(link->reset(link.waiter()));
    link.run("USE shop");
    CHECK_FALSE(link->reset(link.waiter()));
  });
}

TEST_CASE("the server refuses writes for as long as it is told to") {
  onEach(oddServer, [](DatabaseServer& server) {
    server.sql(
        "CREATE TABLE guarded (n INT); CREATE FUNCTION sneak() RETURNS INT DETERMINISTIC "
        "BEGIN INSERT INTO guarded VALUES (9); RETURN 1; END");
    Direct link{server.url()};
    const auto insert = link->prepare("INSERT INTO guarded VALUES (1)", 0, true, link.waiter());
    ResultWriter out;
    insert->execute({}, out, link.waiter());
    for (const bool afterReset : {false, true}) {
      if (afterReset) link->reset(link.waiter());
      link->refuseWrites(true, link.waiter());
      CHECK(refusalOf([&] { insert->execute({}, out, link.waiter()); }).kind() ==
            SqlErrorKind::readOnly);
      for (const char* sql : {"SELECT sneak()", "DROP TABLE guarded"})
        CHECK(refusalOf([&] { link.run(sql); }).kind() == SqlErrorKind::readOnly);
      CHECK(link->probe(link.waiter()).writable);
    }
    link->refuseWrites(false, link.waiter());
    insert->execute({}, out, link.waiter());
    CHECK(server.value("SELECT sum(n) FROM guarded") == "2");
  });
}

TEST_CASE("a commit after a deadlock fails") {
  onEach(oddServer, [](DatabaseServer& server) {
    server.sql(
        "CREATE TABLE locked (id INT PRIMARY KEY, n INT);"
        "INSERT INTO locked VALUES (1, 0), (2, 0), (3, 0), (4, 0)");
    Direct light{server.url()};
    Direct heavy{server.url()};
    light.run("BEGIN; UPDATE locked SET n = 1 WHERE id = 1");
    heavy.run("BEGIN; UPDATE locked SET n = 2 WHERE id = 2; UPDATE locked SET n = 2 WHERE id > 2");
    auto other =
        std::async(std::launch::async, [&] { heavy.run("UPDATE locked SET n = 2 WHERE id = 1"); });
    // Whichever closes the circle, the one that has done less is rolled back.
    CHECK(refusalOf([&] { light.run("UPDATE locked SET n = 1 WHERE id = 2"); }).kind() ==
          SqlErrorKind::deadlock);
    other.get();
    CHECK(light->transactionState() == TransactionState::failed);
    CHECK(refusalOf([&] { light->commit(light.waiter()); }).kind() ==
          SqlErrorKind::transactionAborted);

    light.run("SET innodb_lock_wait_timeout = 1; BEGIN");
    CHECK(refusalOf([&] { light.run("SELECT * FROM locked FOR UPDATE NOWAIT"); }).kind() ==
          SqlErrorKind::lockTimeout);
    CHECK(light->transactionState() == TransactionState::open);
  });
}

TEST_CASE("DDL commits even when it fails, and a procedure may roll back or begin") {
  onEach(oddServer, [](DatabaseServer& server) {
    const std::string raise = "SIGNAL SQLSTATE '45000'; END;";
    server.sql("CREATE TABLE stored_early (n INT); CREATE PROCEDURE undoes() BEGIN ROLLBACK; " +
               raise + "CREATE PROCEDURE opens() BEGIN START TRANSACTION; " + raise);
    Connection connection = borrowAt(server.url());
    Transaction kept = connection.begin();
    connection.execute("INSERT INTO stored_early VALUES (1)");
    CHECK_THROWS_AS(connection.execute("CREATE TABLE stored_early (n INT)"), SqlError);
    CHECK(server.value("SELECT count(*) FROM stored_early") == "1");
    CHECK_NOTHROW(kept.commit());

    Transaction undone = connection.begin();
    connection.execute("INSERT INTO stored_early VALUES (2)");
    CHECK_THROWS_AS(connection.call("CALL undoes()"), SqlError);
    CHECK(refusalOf([&] { undone.commit(); }).kind() == SqlErrorKind::transactionAborted);

    CHECK_THROWS_AS(connection.call("CALL opens()"), SqlError);
    CHECK(connection.inTransaction());
  });
}

TEST_CASE("a server that turns read-only refuses the commit, and its probe says so") {
  onEach(oddServer, [](DatabaseServer& server) {
    Direct link{server.url()};
    link.run("CREATE TABLE demoted (n INT); BEGIN; INSERT INTO demoted VALUES (1)");
    server.sql("SET GLOBAL read_only = ON");
    CHECK(refusalOf([&] { link->commit(link.waiter()); }).kind() == SqlErrorKind::readOnly);
    CHECK(link->transactionState() == TransactionState::idle);
    CHECK_FALSE(link->probe(link.waiter()).writable);
    server.sql("SET GLOBAL read_only = OFF");
    CHECK(link->probe(link.waiter()).writable);
    CHECK(link.value("SELECT count(*) FROM demoted") == "0");
  });
}

TEST_CASE("errors that the two servers number differently have one kind") {
  onEach(oddServer, [](DatabaseServer& server) {
    Direct link{server.url()};
    link.run("CREATE TABLE checked (n INT CHECK (n > 0)); INSERT INTO checked VALUES (1)");
    const auto kindOf = [&](const char* sql) { return refusalOf([&] { link.run(sql); }).kind(); };
    CHECK(kindOf("INSERT INTO checked VALUES (0)") == SqlErrorKind::checkViolation);
    CHECK(kindOf("SELECT * FROM mysql.user") == SqlErrorKind::permissionDenied);
    CHECK(kindOf("SELECT 1 INTO OUTFILE 'x'") == SqlErrorKind::permissionDenied);
    link.run(server.kind() == ServerKind::mysql ? "SET max_execution_time = 10"
                                                : "SET max_statement_time = 0.01");
    CHECK(kindOf("SELECT SLEEP(20) FROM checked") == SqlErrorKind::interrupted);
    CHECK_FALSE(link->broken());
  });
}

TEST_CASE("the meaning of a backslash follows sql_mode") {
  onEach(oddServer, [](DatabaseServer& server) {
    Connection connection = borrowAt(server.url());
    CHECK(connection.queryOne<std::string>(R"(SELECT CONCAT('\'?', ?))", "a") == "'?a");
    connection.execute("SET sql_mode = 'NO_BACKSLASH_ESCAPES'");
    CHECK(connection.queryOne<std::string>(R"(SELECT CONCAT('\', ?))", "a") == "\\a");
  });
}

TEST_CASE("the server's own tracking tells when a borrower has changed the session") {
  onEach(oddServer, [](DatabaseServer& server) {
    server.sql(
        "CREATE FUNCTION remember() RETURNS INT DETERMINISTIC BEGIN SET @seen = 1; RETURN 1; END");
    Direct link{server.url()};
    for (const std::string sql :
         {"/*!40101 */ SET @v = 1", "/*!50001 create*/ /*!50001 temporary*/ table hidden (n INT)",
          "SET time_zone = '+01:00'", "USE information_schema", "PREPARE p FROM 'DO 1'",
          "DO remember()", "SELECT remember()"}) {
      CAPTURE(sql);
      for (const bool prepared : {false, true}) {
        CHECK_FALSE(link->sessionChanged());
        prepared ? link.execute(sql) : link.run(sql);
        CHECK(link->sessionChanged());
        CHECK(link->reset(link.waiter()));
      }
    }
  });
}

TEST_CASE("ordinary work and the driver's own statements do not count as a changed session") {
  onEach(oddServer, [](DatabaseServer& server) {
    server.sql("CREATE TABLE untracked (id SERIAL, n INT)");
    Direct link{server.url() + "?sessionVariables=wait_timeout=600"};
    Waiter& waiter = link.waiter();
    const std::string insert = "INSERT INTO untracked (n) VALUES (?)";
    const std::vector rows(5, Value::integer(1));
    const auto work = [&] {
      link.execute(insert, {rows[0]});
      if (server.kind() == ServerKind::mariadb) link.execute(insert + " RETURNING id", {rows[0]});
      link.execute("SELECT * FROM untracked");
      CHECK_THROWS_AS(link.run("SELECT * FROM absent"), SqlError);
    };
    for (int round = 0; round < 2; ++round) {
      link->refuseWrites(true, waiter);
      link.execute("SELECT * FROM untracked");
      link->refuseWrites(false, waiter);
      work();
      link->begin({.isolation = Isolation::serializable}, waiter);
      work();
      link.run("SAVEPOINT s; ROLLBACK TO s");
      link->prepare(insert, 1, true, waiter)->executeBatch(rows, rows.size(), waiter);
      link->commit(waiter);
      link->probe(waiter);
      work();
      CHECK_FALSE(link->sessionChanged());
      link->reset(waiter);
    }
  });
}

}  // namespace
}  // namespace hads::test
