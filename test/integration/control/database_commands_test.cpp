// check, query and load.

#include <doctest/doctest.h>

#include <csignal>
#include <filesystem>

#include "integration/control/application.hpp"
#include "support/database_server.hpp"
#include "support/ports.hpp"

namespace hads::test {
namespace {

/// A file that lists the SQLite node db1, and whatever `more` adds.
struct NodeFile {
  explicit NodeFile(const std::string& more = "")
      : path{folder.write("db.properties", sqliteNode(folder, "db1") + more)} {}

  Argv arguments(const std::string& name, Argv rest) const {
    rest.insert(rest.begin(), {name, "-c", path});
    return rest;
  }
  RunResult run(const std::string& name, const Argv& rest = {}) const {
    return command(arguments(name, rest));
  }
  Json query(Argv rest) const {
    rest.insert(rest.begin(), "--json");
    const RunResult result = run("query", rest);
    CHECK_MESSAGE(result.exitCode == 0, result.err);
    return Json::parse(result.out);
  }

  TempDir folder;
  std::string path;
};

TEST_CASE("check exits with 0 only if every node is up") {
  const RunResult good = NodeFile{}.run("check");
  CHECK(good.exitCode == 0);
  checkSays(good.out, "1 of 1 node up");

  const NodeFile file{"gone.url=sqlite:gone.db\n"};
  const RunResult bad = file.run("check");
  CHECK(bad.exitCode == 1);
  checkSays(bad.out, "gone is down: ");
  CHECK(!std::filesystem::exists(file.folder.file("gone.db")));

  const Json json = Json::parse(file.run("check", {"--json"}).out);
  CHECK(nodeNamed(json, "db1").at("state") == "up");
  CHECK(nodeNamed(json, "db1").at("role") == "primary");
  CHECK(nodeNamed(json, "db1").at("error").is_null());
  CHECK(nodeNamed(json, "gone").at("state") == "down");
  checkSays(nodeNamed(json, "gone").at("error"), "gone.db");
}

TEST_CASE("each database command names every fault of a file, and no password") {
  const NodeFile file{"hads.maxActiv=4\nhads.maxWait=soon\ndb2.url=oracle://app:tiger@db/shop\n"};
  for (const RunResult& result : {file.run("check"), file.run("query", {"SELECT 1"}),
                                  file.run("load", {"--sql", "SELECT 1"})}) {
    for (const char* part : {"db.properties:2", "maxActive", "db.properties:3", "db.properties:4"})
      checkFails(result, 2, part);
    checkOmits(result.out + result.err, "tiger");
  }
  checkFails(command({"check", "-c", file.folder.file("none")}), 2, file.folder.file("none"));
  checkFails(command({"check", "-c", file.folder.write("empty", "")}), 2, "empty");
  checkFails(command({"check", "-c", file.folder.file("db1.db")}), 2, "db1.db");
}

TEST_CASE("check passes on a file's warnings, and judges its control settings") {
  const NodeFile twice{"db1.url=sqlite:./db1.db\n"};
  const RunResult result = twice.run("check", {"--json"});
  CHECK(result.exitCode == 0);
  checkSays(result.err, "db1.url");
  checkSays(Json::parse(result.out).at("warnings").at(0), "db1.url");

  const NodeFile keyless{"hads.control=tcp://127.0.0.1:" + std::to_string(freePort())};
  checkFails(keyless.run("check"), 2, "hads keygen");
}

TEST_CASE("query prints rows as a table and as JSON") {
  const NodeFile file;
  CHECK(file.run("query", {"SELECT id * 5 AS n, replace(name, 'Ada', '東京') AS name, NULL AS x "
                           "FROM users"})
            .out ==
        " n  name   x\n"
        " 5  東京   NULL\n"
        "10  Linus  NULL\n"
        "(2 rows from db1)\n");
  CHECK(file.query({"SELECT id, name, 1.5 AS r, NULL AS n, x'00ff' AS b FROM users WHERE id = ?",
                    "2"}) == Json::parse(R"({"node":"db1","columns":["id","name","r","n","b"],
                      "rows":[[2,"Linus",1.5,null,"\\x00ff"]],"affected":0})"));
}

TEST_CASE("a parameter arrives exactly as it was typed") {
  const NodeFile file;
  const Argv values{
      "'; DROP TABLE users; --", "[1,2]", "[]", "{}", "%%", "", "-5", "007", "status"};
  Argv arguments{"SELECT ?, ?, ?, ?, ?, ?, ?, ?, ?"};
  arguments.insert(arguments.end(), values.begin(), values.end());
  CHECK(file.query(arguments).at("rows").at(0) == Json(values));
  CHECK(file.query({"SELECT ?, ?", "--", "--json", "++"}).at("rows").at(0) ==
        Json::array({"--json", "++"}));
}

TEST_CASE("a write lasts, and --read refuses one") {
  const NodeFile file{"hads.autoCommit=false\n"};
  CHECK(file.query({"--write", "UPDATE users SET name = ?", "x"}).at("affected") == 2);
  CHECK(file.run("query", {"DELETE FROM users WHERE id = 1"}).out == "1 row affected on db1.\n");
  checkFails(file.run("query", {"--read", "DELETE FROM users"}), 1, "--write");
  CHECK(file.query({"--read", "SELECT name FROM users"}).at("rows").dump() == R"([["x"]])");
}

TEST_CASE("a query that cannot be run says why") {
  const NodeFile file{"gone.url=sqlite:gone.db\n"};
  checkFails(file.run("query", {"SELEC 1"}), 1, "syntax");
  checkFails(file.run("query", {"SELECT ?"}), 2, "PARAM");
  checkFails(file.run("query", {"SELECT", "1"}), 2, "quotes");
  checkFails(file.run("query", {" "}), 2, "statement");
  const RunResult unknown = file.run("query", {"--node", "db9", "SELECT 1"});
  checkFails(unknown, 2, "db1");
  checkOmits(unknown.err, "PARAM");
  checkFails(file.run("query", {"--node", "gone", "--timeout", "1s", "SELECT 1"}), 1, "gone.db");
}

TEST_CASE("what a database holds cannot steer the terminal") {
  const NodeFile file;
  const std::string text = "\x1b]0;title\x07\r\xc2\x9b";
  for (const RunResult& result :
       {commandOnTerminal(file.arguments("query", {"SELECT ? AS \"" + text + '"', text})),
        commandOnTerminal(file.arguments("query", {"SELECT * FROM \"" + text + '"'})),
        file.run("query", {"--json", "SELECT ?", text})}) {
    checkSays(result.out, "0;title");
    for (const char* control : {"\x1b]", "\x07", "\xc2\x9b"}) checkOmits(result.out, control);
  }
}

TEST_CASE("colour is for terminals that want it") {
  const NodeFile file;
  checkSays(commandOnTerminal(file.arguments("check", {})).out, "\x1b[32mup\x1b[0m");
  checkOmits(commandOnTerminal(file.arguments("check", {}), "", {"NO_COLOR=1"}).out, "\x1b");
  checkOmits(file.run("check").out, "\x1b");
}

TEST_CASE("load counts each call once") {
  const NodeFile file;
  const RunResult result = file.run(
      "load", {"--write", "--sql", "INSERT INTO users (name) VALUES ('new')", "--threads", "2",
               "--pause", "1ms", "--duration", "300ms", "--interval", "50ms", "--json"});
  CHECK(result.exitCode == 0);
  std::vector<Json> lines = jsonLines(result.out);
  const Json totals = lines.back();
  lines.pop_back();
  int calls = 0;
  for (const Json& line : lines) calls += line.at("calls").get<int>();
  CHECK(totals.at("type") == "totals");
  CHECK(totals.at("calls") == calls);
  CHECK(totals.at("nodes").at("db1") == calls);
  CHECK(totals.at("latencyMs").at("p50") <= totals.at("latencyMs").at("max"));
  CHECK(file.query({"SELECT count(*) FROM users WHERE name = 'new'"}).at("rows")[0][0] == calls);
}

TEST_CASE("load fails if a call does, and shows the error") {
  const NodeFile file;
  const RunResult result =
      file.run("load", {"--sql", "SELECT * FROM nowhere", "--duration", "50ms"});
  CHECK(result.exitCode == 1);
  checkSays(result.out, "no such table: nowhere");
  checkFails(file.run("load", {"--sql", "SELECT ?"}), 2, "? placeholders");
  checkFails(file.run("load", {"--sql", "SELECT 1", "--node", "db9"}), 2, "db1");
}

TEST_CASE("query shows a single-precision number with its short digits") {
  for (const ServerKind kind : serverKinds()) {
    const NodeFile file{sharedServer(kind).properties("db")};
    const char* const sql = isPostgres(kind) ? "SELECT 19.99::real" : "SELECT CAST(19.99 AS FLOAT)";
    checkSays(file.run("query", {"--node", "db", sql}).out, "19.99\n");
    CHECK(file.query({"--node", "db", sql}).at("rows").dump() == "[[19.99]]");
  }
}

TEST_CASE("on PostgreSQL a wrong password is named but not shown, and Ctrl-C ends a statement") {
  const DatabaseServer& server = sharedServer(ServerKind::postgres);
  const NodeFile file{server.properties("pg") + server.properties("wrong") +
                      "wrong.password=tiger\n"};
  const RunResult checked = file.run("check");
  CHECK(checked.exitCode == 1);
  checkSays(checked.out, "password authentication failed");
  checkOmits(checked.out + checked.err, "tiger");
  checkOmits(checked.out + checked.err, DatabaseServer::kPassword);
  CHECK(file.query({"--node", "pg", "SELECT ? + 1, true", "41"}).at("rows").dump() ==
        "[[42,true]]");

  const auto sleepers = [&server] {
    return server.value("SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'");
  };
  Process query{commandLine(file.arguments("query", {"--node", "pg", "SELECT pg_sleep(600)"}))};
  REQUIRE(eventually([&] { return sleepers() == "1"; }));
  query.signal(SIGINT);
  CHECK(query.wait() == 1);
  CHECK(eventually([&] { return sleepers() == "0"; }));
}

TEST_CASE("under load --read, a PostgreSQL server that stops fails no read and comes back") {
  const DatabaseServer& primary = sharedServer(ServerKind::postgres);
  const auto steady = primary.startReplica();
  const auto victim = primary.startReplica();
  const TempDir folder;
  const std::string file =
      folder.write("db.properties", primary.properties("db1") + steady->properties("db2") +
                                        victim->properties("db3"));
  Process load{commandLine({"load", "-c", file, "--read", "--sql", "SELECT pg_sleep(0.002)",
                            "--interval", "100ms", "--json"})};
  const auto awaitInterval = [&load](const std::string& state, const std::string& serving) {
    const std::size_t seen = load.out().rfind('\n') + 1;
    return eventually([&] {
      return std::ranges::any_of(jsonLines(load.out().substr(seen)), [&](const Json& line) {
        return line.at("states").value("db3", "") == state &&
               line.at("nodes").value(serving, 0) > 0;
      });
    });
  };

  REQUIRE(awaitInterval("up", "db3"));
  victim->stopImmediately();
  REQUIRE(awaitInterval("down", "db2"));
  victim->start();
  REQUIRE(awaitInterval("up", "db3"));

  load.signal(SIGINT);
  CHECK(load.wait() == 0);
  const Json totals = jsonLines(load.out()).back();
  CHECK_MESSAGE(totals.at("errors") == 0, totals.dump());
}

}  // namespace
}  // namespace hads::test
