#include <doctest/doctest.h>

#include "drivers/postgresql/standby_names.hpp"
#include "integration/control/site.hpp"
#include "support/haproxy.hpp"
#include "support/postgres_server.hpp"
#include "support/withheld_functions.hpp"

namespace hads::test {
namespace {

TEST_CASE("check names the settings that lose writes or exhaust the server, and --strict fails") {
  for (const ServerKind kind : serverKinds()) {
    INFO(kindName(kind));
    const bool postgres = isPostgres(kind);
    const RunResult result = checkLines(pairLines(kind), {"--processes", "3"});
    CHECK(result.exitCode == 0);
    checkSays(result.out, "warning: db1: replication is asynchronous");
    checkSays(result.out, postgres ? "db1, db2: fsync is off" : "db1, db2: sync_binlog is 0");
    checkSays(result.out, postgres ? "full_page_writes" : "innodb_flush_log_at_trx_commit is 2");
    checkSays(result.out, "3 processes may open 36 connections");
    checkSays(result.out,
              postgres ? "by 19, or lower maxActive to 1" : "by 16, or lower maxActive to 2");
    checkSays(result.out, "there is no commit table");
    checkSays(result.out, "the connection is not encrypted");
    for (const char* absent : {"pooler", "several servers", "accepts writes", "not replicating"})
      checkOmits(result.out, absent);

    const RunResult strict =
        checkLines(pairLines(kind) + "hads.commitTable=absent\n", {"--strict", "--json"});
    CHECK(strict.exitCode == 1);
    checkOmits(strict.out, "may open");
    checkSays(strict.out, "the commit table absent cannot be read: it does not exist");
    const Json finding = Json::parse(strict.out).at("findings").at(0);
    CHECK(finding.at("topic") == "durability");
    CHECK(finding.at("nodes") == Json{"db1", "db2"});
  }
}

TEST_CASE("check --strict passes a sound cluster") {
  const auto primary = startServer(ServerKind::postgres, {.tls = Tls::on});
  primary->sql("CREATE TABLE commits (id TEXT, confirmations INT)");
  const auto replica = primary->startReplica();
  primary->setSynchronous(true);
  // Not from the start, which would then wait for the disk.
  for (const DatabaseServer* server : {primary.get(), replica.get()}) {
    server->sql("ALTER SYSTEM SET full_page_writes = on");
    server->sql("ALTER SYSTEM SET fsync = on");
    server->sql("SELECT pg_reload_conf()");
    REQUIRE(eventually([server] { return server->value("SHOW fsync") == "on"; }));
  }
  const std::string lines =
      primary->properties("db1") + replica->properties("db2") + "hads.commitTable=commits\n";
  const RunResult result = checkLines(lines, {"--strict", "--require-primary"});
  CHECK_MESSAGE(result.exitCode == 0, result.out, result.err);
  checkSays(result.out, "2 of 2 nodes up.");
  checkSays(checkLines(lines + "hads.initSql=SET synchronous_commit = local\n").out,
            "synchronous_commit is local, so commits wait for no standby");
}

TEST_CASE(
    "check names a replica without read_only, and semi-synchronous replication that gives up") {
  for (const ServerKind kind : mysqlKinds()) {
    INFO(kindName(kind));
    const auto& [primary, replica] = sharedPair(kind);
    const std::string timeout =
        kind == ServerKind::mysql ? "rpl_semi_sync_source_timeout" : "rpl_semi_sync_master_timeout";
    const std::string before = primary->value("SELECT @@" + timeout);
    primary->setSynchronous(true);
    checkOmits(checkLines(pairLines(kind)).out, "failover can lose");
    primary->sql("SET GLOBAL " + timeout + " = 10000");
    replica->sql("SET GLOBAL read_only = OFF");
    const std::string output = checkLines(pairLines(kind)).out;
    checkSays(output, "db2: it is a replica but accepts writes");
    checkSays(output, "Raise " + timeout);
    replica->sql("SET GLOBAL read_only = ON");
    primary->sql(std::string{"SET GLOBAL "}.append(timeout).append(" = ").append(before));
    primary->setSynchronous(false);
  }
}

TEST_CASE("check names a withheld function with its grant, and missing GTIDs") {
  for (const ServerKind kind : postgresKinds()) {
    const DatabaseServer& primary = *sharedPair(kind).primary;
    const WithheldFunctions withheld{primary, {"pg_control_system", "pg_walfile_name"}};
    checkSays(checkLines(primary.properties("db1")).out,
              "GRANT EXECUTE ON FUNCTION pg_control_system, pg_walfile_name TO app");
  }
  if (installPrefix(ServerKind::mysql).empty()) return;
  const DatabaseServer& mysql = *sharedPair(ServerKind::mysql).primary;
  mysql.sql("SET GLOBAL gtid_mode = ON_PERMISSIVE");
  checkSays(checkLines(mysql.properties("db1")).out, "Set gtid_mode = ON");
  mysql.sql("SET GLOBAL gtid_mode = ON");
}

TEST_CASE("check examines a replica whatever the file's consistency") {
  const TempDir folder;
  const std::string url = "sqlite:" + folder.file("a.db") + "?mode=rwc";
  const std::string lines = "hads.consistency=latest\na.url=" + url +
                            "\na.role=primary\nb.url=" + url + "\nb.role=replica\n";
  const RunResult result = checkLines(lines);
  checkSays(result.out, "2 of 2 nodes up");
  checkOmits(result.out, "could not be checked");
}

TEST_CASE("check names a pooler and a balancer") {
  const PgBouncer pooler{*sharedPair(ServerKind::postgres).primary};
  const std::string pooled =
      checkLines(DatabaseServer::properties("db1", pooler.url()), {"--processes", "100"}).out;
  checkSays(pooled, "db1: a pooler or a proxy is in between");
  checkOmits(pooled, "may open");
  for (const ServerKind kind : {ServerKind::postgres, ServerKind::mariadb}) {
    const ServerPair& pair = sharedPair(kind);
    const HaProxy balancer{{pair.primary.get(), pair.replica.get()}};
    checkSays(checkLines(DatabaseServer::properties("db1", balancer.url())).out,
              "db1: its address leads to several servers");
  }
}

TEST_CASE("every form of synchronous_standby_names is understood") {
  using detail::pg::parseStandbyNames;
  CHECK(parseStandbyNames(" ").needed == 0);
  CHECK(parseStandbyNames("a,b").needed == 1);
  CHECK(parseStandbyNames("2(a,b,c)").needed == 2);
  CHECK(parseStandbyNames("ANY 3 (*)").includes("whoever"));
  const auto quoted = parseStandbyNames(R"(first 2 ("pg (1), ""x""", B))");
  CHECK(quoted.needed == 2);
  CHECK(quoted.names == std::vector<std::string>{R"(pg (1), "x")", "B"});
  CHECK(quoted.includes("b"));
  CHECK(!quoted.includes("first"));
}

}  // namespace
}  // namespace hads::test
