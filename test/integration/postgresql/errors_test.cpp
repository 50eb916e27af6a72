#include <doctest/doctest.h>
#include <fmt/format.h>

#include <filesystem>
#include <set>
#include <sstream>
#include <string>

#include "hads/hads.hpp"
#include "integration/postgresql/client.hpp"

namespace hads::test {
namespace {

/// The SQLSTATEs of errors in the list that the server's installation comes with.
std::set<std::string> listedErrorCodes(const DatabaseServer& server) {
  const std::string share = server.value("SELECT setting FROM pg_config WHERE name = 'SHAREDIR'");
  std::istringstream list{readFile(share + "/errcodes.txt")};
  std::set<std::string> codes;
  for (std::string line; std::getline(list, line);) {
    if (line.find("    E    ") == 5) codes.insert(line.substr(0, 5));
  }
  return codes;
}

std::string raising(const std::string& code, const char* level = "EXCEPTION") {
  return fmt::format("DO $$ BEGIN RAISE {} SQLSTATE '{}'; END $$", level, code);
}

TEST_CASE("an error that the application raises is its own, whatever its code") {
  onEachPostgres([](DatabaseServer& server) {
    Client client{server.url()};
    const std::set<std::string> codes = listedErrorCodes(server);
    REQUIRE(codes.size() > 200);
    for (const std::string& code : codes) {
      INFO(code);
      const SqlError error = errorOf([&] { client.query(raising(code)); });
      CHECK(error.sqlState() == code);
      const bool ofServer = code.starts_with("XX") || code.starts_with("58") || code == "53000" ||
                            code == "53100" || code == "53200";
      CHECK((error.kind() == SqlErrorKind::serverFault) == ofServer);
      client.script(raising(code, "WARNING"));
      CHECK_FALSE(client->broken());
    }
  });
}

TEST_CASE("a warning with the code of an idle timeout does not make a later loss look clean") {
  onEachPostgres([](DatabaseServer& server) {
    Client client{server.url()};
    client.script(raising("57P05", "WARNING"));
    detail::DeadlineWaiter spent{detail::Clock::now()};
    ResultWriter out;
    CHECK_THROWS_AS(client->executeScript("SELECT pg_sleep(1)", out, spent), ConnectionLost);
    CHECK_FALSE(client->failedCleanly());
  });
}

TEST_CASE("an error that dblink or postgres_fdw passes on never breaks this server's link") {
  onEachPostgres([](DatabaseServer& server) {
    server.sql(fmt::format(R"(
      CREATE EXTENSION dblink; CREATE EXTENSION postgres_fdw;
      CREATE SERVER far FOREIGN DATA WRAPPER postgres_fdw
        OPTIONS (host '127.0.0.1', port '{}', dbname 'shop');
      GRANT USAGE ON FOREIGN SERVER far TO app;
      CREATE USER MAPPING FOR app SERVER far OPTIONS (user 'app', password '{}');
      CREATE FUNCTION spoil() RETURNS int LANGUAGE plpgsql AS $$BEGIN RAISE SQLSTATE 'XX001'; END$$;
      CREATE VIEW spoilt AS SELECT public.spoil() AS a;
      CREATE VIEW ending AS SELECT pg_terminate_backend(pg_backend_pid())::int AS a;
      CREATE FOREIGN TABLE far_spoilt (a int) SERVER far OPTIONS (table_name 'spoilt');
      CREATE FOREIGN TABLE far_ending (a int) SERVER far OPTIONS (table_name 'ending'))",
                           server.port(), DatabaseServer::kPassword));
    Client client{server.url()};
    // Corruption counts by its SQLSTATE: another node may read from a sound foreign server.
    for (const std::string source :
         {"far_spoilt", "far_ending", "dblink('far', 'TABLE spoilt') t(a int)",
          "dblink('far', 'TABLE ending') t(a int)"}) {
      INFO(source);
      const SqlError error =
          errorOf([&] { client.query(fmt::format("SELECT a FROM {}", source)); });
      CHECK_FALSE(error.sqlState().empty());
      const bool corrupt = source.find("spoilt") != std::string::npos;
      CHECK(error.kind() == (corrupt ? SqlErrorKind::serverFault : SqlErrorKind::other));
      CHECK(client.value("SELECT 1") == "1");
    }
  });
}

TEST_CASE("a missing or corrupt data file is the server's fault") {
  onEachPostgres([](DatabaseServer& server) {
    const auto fileOfNewTable = [&](const std::string& table) {
      return server.value(fmt::format(R"(CREATE TABLE {0} (a int);
        SELECT current_setting('data_directory') || '/' || pg_relation_filepath('{0}'))",
                                      table));
    };
    std::filesystem::remove(fileOfNewTable("vanished"));
    writeFile(fileOfNewTable("garbled"), std::string(8192, 'x'));
    server.sql("GRANT EXECUTE ON FUNCTION pg_read_file(text) TO app");

    Client client{server.url()};
    const auto kindOf = [&](const char* sql) { return errorOf([&] { client.query(sql); }).kind(); };
    CHECK(kindOf("TABLE vanished") == SqlErrorKind::serverFault);
    CHECK(kindOf("TABLE garbled") == SqlErrorKind::serverFault);
    CHECK(client.refusal("SELECT pg_read_file('no-such-file')") == "58P01");
    CHECK(kindOf("SELECT pg_read_file('no-such-file')") == SqlErrorKind::other);
    server.sql("DROP TABLE vanished, garbled");
  });
}

TEST_CASE("a COMMIT is in doubt only if its error says so") {
  onEachPostgres([](DatabaseServer& server) {
    Client client{server.url()};
    client.script(R"(
      CREATE TABLE doubts (code text);
      CREATE FUNCTION doubt() RETURNS trigger LANGUAGE plpgsql AS
        $$ BEGIN RAISE USING ERRCODE = NEW.code; END $$;
      CREATE CONSTRAINT TRIGGER doubt AFTER INSERT ON doubts INITIALLY DEFERRED
        FOR EACH ROW EXECUTE FUNCTION doubt())");
    const auto commitWith = [&](const char* code) {
      client->begin({}, client.waiter());
      client.query("INSERT INTO doubts VALUES ($1)", {Value::text(code)});
      client->commit(client.waiter());
    };
    for (const char* code : {"40003", "08007"}) CHECK_THROWS_AS(commitWith(code), OutcomeUnknown);
    for (const char* code : {"40001", "08006", "57P01"})
      CHECK_THROWS_AS(commitWith(code), SqlError);
    CHECK_FALSE(client->broken());
  });
}

TEST_CASE("the commit table settles a COMMIT that was answered with 40003") {
  const DatabaseServer& server = sharedServer(ServerKind::postgres);
  server.sqlAsUser(R"(
    CREATE TABLE once (a int); CREATE SEQUENCE attempts;
    CREATE FUNCTION doubt_once() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
      IF nextval('attempts') = 1 THEN RAISE SQLSTATE '40003'; END IF; RETURN NULL; END $$;
    CREATE CONSTRAINT TRIGGER doubt AFTER INSERT ON once INITIALLY DEFERRED
      FOR EACH ROW EXECUTE FUNCTION doubt_once())");
  Config config;
  NodeConfig& node = config.nodes.emplace_back();
  node.name = "a";
  node.url = server.url();
  node.username = DatabaseServer::kUser;
  node.password = DatabaseServer::kPassword;
  config.commitTable = "commits_in_doubt";
  HighAvailableDataSource db{config};
  db.write([](Connection& connection) { connection.execute("INSERT INTO once VALUES (1)"); });
  CHECK(server.value("SELECT last_value FROM attempts") == "2");
  CHECK(server.value("SELECT count(*) FROM once") == "1");
}

TEST_CASE("SQL with several statements, or the wrong number of placeholders, is a usage error") {
  onEachPostgres([](DatabaseServer& server) {
    for (const bool cached : {true, false}) {
      Client client{server.url(), {.catalog = "", .schema = "", .keepsState = cached}};
      for (int round = 0; round < 2; ++round) {
        CHECK_THROWS_WITH_AS(client.query("SELECT 1; SELECT 2"),
                             doctest::Contains("several statements"), UsageError);
        CHECK_THROWS_WITH_AS(client.query("SELECT $1 + $2", {Value::integer(1)}),
                             doctest::Contains("placeholders"), UsageError);
        CHECK_THROWS_WITH_AS(client->prepare("SELECT $1, '$2'", 2, cached, client.waiter()),
                             doctest::Contains("placeholders is 1"), UsageError);
        CHECK(client.value("SELECT 1") == "1");
      }
    }
  });
}

}  // namespace
}  // namespace hads::test
