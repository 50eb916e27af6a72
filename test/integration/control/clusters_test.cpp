// What the commands do with several clusters, and with --url.

#include <doctest/doctest.h>

#include "integration/control/application.hpp"
#include "support/database_server.hpp"
#include "support/relay.hpp"

namespace hads::test {
namespace {

const std::string kTwoClusters = "db1.cluster=orders\ndb2.cluster=users\n";

void checkShowsClusters(const RunResult& text, const RunResult& json) {
  CHECK(text.exitCode == 0);
  for (const char* part : {"CLUSTER", "Writes in orders go to db1.", "Writes in users go to db2."})
    checkSays(text.out, part);
  const Json status = Json::parse(json.out);
  CHECK(nodeNamed(status, "db2").at("cluster") == "users");
  REQUIRE(status.at("clusters").size() == 2);
  CHECK(status.at("clusters").at(0).at("name") == "orders");
  CHECK(status.at("clusters").at(0).at("primary") == "db1");
}

TEST_CASE("status, check and metrics show each cluster and its primary") {
  const Application application{kTwoClusters};
  checkShowsClusters(application.steer({"status"}), application.steer({"status", "--json"}));
  checkShowsClusters(command({"check", "-c", application.file}),
                     command({"check", "-c", application.file, "--json"}));
  checkSays(application.steer({"top", "--once", "--interval", "10ms"}).out, "CLUSTER");
  const std::string metrics = application.steer({"metrics"}).out;
  for (const char* line :
       {R"(hads_node_cluster{db_client_connection_pool_name="db1",cluster="orders"} 1)",
        R"(hads_cluster_primary_available{cluster="users"} 1)",
        R"(hads_cluster_failovers_total{cluster="users"} 0)", "\nhads_primary_available 1"})
    checkSays(metrics, line);
}

TEST_CASE("draining the primary of one of several clusters warns that its writes wait") {
  const Application application{kTwoClusters};
  checkSays(application.steer({"drain", "db2", "--force"}).err, "db2 took the writes");
}

TEST_CASE("with several clusters, query and load need --node") {
  const TempDir folder;
  const std::string file = folder.write(
      "db.properties", sqliteNode(folder, "db1") + sqliteNode(folder, "db2") + kTwoClusters);
  for (const RunResult& result :
       {command({"query", "-c", file, "SELECT 1"}),
        command({"load", "-c", file, "--sql", "SELECT 1", "--duration", "10ms"})}) {
    for (const char* part : {"orders", "users", "--node"}) checkFails(result, 2, part);
    checkOmits(result.err, "PARAM");
  }
  checkFails(command({"query", "-c", file, "--node", "x", "SELECT 1"}), 2, "is called 'x'");
  checkSays(command({"query", "-c", file, "--write", "--node", "users", "SELECT 1"}).out,
            "from db2");
}

TEST_CASE("--url stands in for a file") {
  const TempDir folder;
  sqliteNode(folder, "db1");
  const std::string url = "sqlite:" + folder.file("db1.db");
  checkSays(command({"check", "--url", url}).out, "1 of 1 node up");
  checkSays(command({"query", "--url", url, "SELECT name FROM users WHERE id = ?", "1"}).out,
            "Ada");
  Process load{commandLine({"load", "--url", url, "--sql", "SELECT 1", "--json", "--interval",
                            "50ms", "--pause", "5ms"})};
  CHECK(eventually([&] { return says(load.out(), R"("default":"up")"); }));

  checkFails(command({"check", "--url", url, "-c", "db.properties"}), 2, "excludes");
  const RunResult bad = command({"check", "--url", "postgresql://app:tiger@a:x,b/shop"});
  checkFails(bad, 2, "port");
  checkOmits(bad.out + bad.err, "tiger");
}

TEST_CASE("--url makes a node of each host") {
  const DatabaseServer& server = sharedServer(ServerKind::postgres);
  const Relay second{server.port()};
  const std::string one = std::to_string(server.port());
  const std::string other = std::to_string(second.port());
  const std::string password = DatabaseServer::kPassword;
  const std::string url =
      "postgresql://app:" + password + "@127.0.0.1:" + one + ",127.0.0.1:" + other + "/shop";
  const std::string keywords = "host=127.0.0.1,127.0.0.1 port=" + one + "," + other +
                               " dbname=shop user=app password=" + password;

  const RunResult checked = command({"check", "--url", url, "--json", "--timeout", "30s"});
  CHECK(Json::parse(checked.out).at("nodes").size() == 2);
  checkOmits(checked.out + checked.err, password);
  checkSays(command({"query", "--url", keywords, "--write", "SHOW application_name"}).out, "hads");
  Process load{commandLine({"load", "--url", url, "--sql", "SELECT 1", "--json", "--interval",
                            "50ms", "--pause", "5ms"})};
  CHECK(eventually([&] {
    return says(load.out(), one + R"(":"up")") && says(load.out(), other + R"(":"up")");
  }));
}

}  // namespace
}  // namespace hads::test
