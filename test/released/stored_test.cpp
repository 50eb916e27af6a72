#include "released/stored.hpp"

#include <doctest/doctest.h>

#include <cstring>

#include "integration/zookeeper/fixture.hpp"
#include "support/fleet.hpp"
#include "support/ports.hpp"
#include "support/server_user.hpp"

namespace hads::test {
namespace {

TEST_CASE("a node file of 0.1 keeps its meaning") {
  const TempDir folder;
  const Config config = Config::fromFile(restore(folder, "nodes.properties"));
  CHECK(config.pool == PoolConfig{.maxActive = 9,
                                  .minIdle = 1,
                                  .maxIdle = 3,
                                  .initialSize = 2,
                                  .maxWait = 40s,
                                  .maxWaiters = 50,
                                  .connectTimeout = 31s,
                                  .queryTimeout = 32s,
                                  .idleTimeout = 5min,
                                  .maxIdleTime = 6min,
                                  .maxLifetime = 90min,
                                  .maxUses = 1000,
                                  .keepAlive = 3min,
                                  .testOnBorrow = true,
                                  .testOnReturn = true,
                                  .testAfterIdle = 250ms,
                                  .validationQuery = "SELECT 1",
                                  .validationTimeout = 33s,
                                  .badConnectionTolerance = 5,
                                  .leakThreshold = 7min,
                                  .reclaimAfter = 8min,
                                  .reclaimOnlyWhenFull = true,
                                  .isolation = Isolation::serializable,
                                  .initSql = {"PRAGMA foreign_keys = ON"},
                                  .resetOnReturn = ResetOnReturn::never,
                                  .statementCacheSize = 16,
                                  .slowQueryThreshold = 9min});
  const HealthConfig& health = config.health;
  CHECK(std::vector{health.probeInterval, health.recoveryInterval, health.suspectAfter,
                    health.downAfter, health.rampUp, health.maxFlapPenalty, config.maxLag,
                    config.commitRetention} ==
        std::vector<Duration>{2s, 300ms, 34s, 35s, 0s, 36s, 1h, 48h});
  CHECK(health.failureThreshold == 4);
  CHECK(config.commitTable == "hads_commits");
  CHECK(config.multiPrimary);
  CHECK(config.allowEmptyPoolWhenUpdate);

  HighAvailableDataSource db{config};
  CHECK(db.status().nodes.size() == 2);
  CHECK(db.write(nodeOf) == "ha.db1");
  CHECK(statusOf(db, "ha.db1").pool.maxActive == 4);
  CHECK(db.read(nodeOf, {.target = "reports"}) == "ha.db2");
  CHECK(statusOf(db, "ha.db2").weight == 3);
  CHECK(statusOf(db, "ha.db2").priority == 1);
  CHECK(std::filesystem::exists(folder.file("db2.db")));
}

/// A watcher lists nodes without connecting to them, so the example host is never dialled.
void checkListsEast(ZookeeperConfig config) {
  config.prefix = "ha";
  config.urlTemplate = "postgresql://${host}:${port}/${database}";
  const Watcher watcher{config};
  REQUIRE(watcher.awaitNames({"ha.east"}));
  const NodeConfig node = watcher.node("ha.east");
  CHECK(node.url == "postgresql://east.example:5433/shop");
  CHECK(node.username == "app");
  CHECK(node.password == " pä:ss=w#rd\\");
  CHECK(node.weight == 3);
  CHECK(node.group == "eu");
  CHECK(node.priority == 1);
  CHECK(node.role == Role::replica);
}

TEST_CASE("a znode of 0.1 gives the same node") {
  Place place;
  place.admin.create(place.path("east"), stored("east.znode"));
  checkListsEast(place.config);
}

TEST_CASE("a cache file of 0.1 gives the same node while ZooKeeper is down") {
  // The file names the port of the server that it came from. Put in one that this test holds.
  const std::string port = std::to_string(freePort());
  std::string text = stored("nodes.cache");
  text.replace(text.find("18603"), 5, port);
  const TempDir folder;
  checkListsEast(
      {.connect = "127.0.0.1:" + port, .cacheFile = writePrivate(folder, "nodes.cache", text)});
}

std::vector<std::string> markersIn(HighAvailableDataSource& db) {
  return db.read([](Connection& connection) {
    return connection.query("SELECT id FROM hads_commits ORDER BY id").as<std::string>();
  });
}

/// Processes of both releases share the table, and each prunes it by the time that starts an id.
void checkMarkers(Config config) {
  config.commitRetention = 0s;
  HighAvailableDataSource keeping{config};
  const std::string old = markersIn(keeping).at(0);
  keeping.write(nodeOf);
  const std::string fresh = markersIn(keeping).back();
  CHECK(markersIn(keeping).front() == old);
  CHECK(fresh.size() == old.size());
  const auto timeOf = [](const std::string& id) {
    return std::chrono::milliseconds{std::stoll(id.substr(0, 13))};
  };
  CHECK(abs(std::chrono::system_clock::now().time_since_epoch() - timeOf(fresh)) < 10min);

  config.commitRetention = (timeOf(fresh) - timeOf(old)) / 2;
  HighAvailableDataSource pruning{config};
  pruning.write(nodeOf);
  CHECK(eventually([&] { return markersIn(pruning).front() == fresh; }));
}

TEST_CASE("a commit table of 0.1 takes new markers and loses old ones on SQLite") {
  const TempDir folder;
  Config config =
      patientConfigOf({{.name = "a", .url = "sqlite:" + restore(folder, "commits.sqlite")}});
  config.commitTable = "hads_commits";
  checkMarkers(config);
}

TEST_CASE("a commit table of 0.1 also settles a lost COMMIT on a server") {
  for (const ServerKind kind : {ServerKind::postgres, ServerKind::mariadb}) {
    CAPTURE(kindName(kind));
    const DatabaseServer& server = sharedServer(kind);
    server.sql("DROP TABLE IF EXISTS hads_commits");
    server.sql(stored(isPostgres(kind) ? "commits.postgresql.sql" : "commits.mariadb.sql"));
    server.sql("CREATE TABLE payments (n INT)");
    Relay relay{server.port()};
    Config config = patientConfigOf({nodeAt("a", server, relay)});
    config.commitTable = "hads_commits";
    checkMarkers(config);

    config.commitRetention = 0s;
    HighAvailableDataSource{config}.write([&](Connection& connection) {
      connection.execute("INSERT INTO payments VALUES (1)");
      relay.onClientSends("COMMIT", Relay::Fault::cut, Relay::Moment::beforeReply);
    });
    CHECK(relay.triggered());
    CHECK(server.value("SELECT count(*) FROM payments") == "1");
    CHECK(server.value("SELECT sum(confirmations) FROM hads_commits") == "1");
  }
}

/// Whether a read after the stored token runs on the server. The node counts as a replica, since a
/// primary would also accept a token whose position hads could not read.
bool satisfies(const DatabaseServer& server, const std::string& tokenFile, Duration timeout) {
  NodeConfig node = nodeAt("a", server);
  node.role = Role::replica;
  HighAvailableDataSource db{patientConfigOf({node})};
  REQUIRE(db.read(nodeOf) == "a");
  const WriteToken token = WriteToken::parse(stored(tokenFile));
  return messageOf<Error>([&] { db.read(nodeOf, {.timeout = timeout, .after = &token}); }).empty();
}

/// Gives the server the system identifier of the cluster that the stored token came from. Resetting
/// the log also moves it to its next segment, which is past the token's position, 0/2003678.
void becomeTokensCluster(DatabaseServer& server) {
  constexpr std::uint64_t kSystemIdentifier = 7723578421233295709;
  const std::string data = server.value("SHOW data_directory");
  server.stop();
  std::string control = readFile(data + "/global/pg_control");
  std::memcpy(control.data(), &kSystemIdentifier, sizeof kSystemIdentifier);
  writeFile(data + "/global/pg_control", control);
  runOrThrow(asServerUser({installPrefix(server.kind()) + "/bin/pg_resetwal", "--force", data}));
  server.start();
}

TEST_CASE("a PostgreSQL token of 0.1 is satisfied only by its own cluster") {
  const auto server = startServer(ServerKind::postgres);
  CHECK_FALSE(satisfies(*server, "postgresql.token", 300ms));
  becomeTokensCluster(*server);
  CHECK(satisfies(*server, "postgresql.token", kPatience));
}

/// Commits the transaction with this number of the server that the stored token came from.
void commitNumbered(const DatabaseServer& server, const std::string& number) {
  const std::string setGtid =
      server.kind() == ServerKind::mariadb
          ? "SET server_id = 1, gtid_seq_no = " + number
          : "SET gtid_next = '594ab565-0122-11f2-823c-02fc00000001:" + number + "'";
  server.sql(setGtid + "; CREATE TABLE t" + number + " (n INT)");
}

TEST_CASE("a MariaDB or MySQL token of 0.1 is satisfied only once its transaction is there") {
  for (const ServerKind kind : mysqlKinds()) {
    CAPTURE(kindName(kind));
    const auto server = startServer(kind);
    commitNumbered(*server, "2");
    CHECK_FALSE(satisfies(*server, kindName(kind) + ".token", 300ms));
    commitNumbered(*server, "3");
    CHECK(satisfies(*server, kindName(kind) + ".token", kPatience));
  }
}

}  // namespace
}  // namespace hads::test
