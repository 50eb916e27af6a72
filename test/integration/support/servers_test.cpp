#include <doctest/doctest.h>

#include <future>

#include "integration/support/side_by_side.hpp"
#include "support/certificates.hpp"
#include "support/network_namespace.hpp"
#include "support/postgres_server.hpp"
#include "support/relay.hpp"
#include "support/zookeeper_server.hpp"

namespace hads::test {
namespace {

constexpr const char* kCount = "SELECT count(*) FROM t";

/// Logs in over TCP as the ordinary user, with libpq's own client.
bool psqlLogsIn(const std::string& url) {
  return run({installPrefix(ServerKind::postgres) + "/bin/psql", "-X", "-U", DatabaseServer::kUser,
              "-c", "SELECT 1", url},
             {.environment = {std::string{"PGPASSWORD="} + DatabaseServer::kPassword}})
             .exitCode == 0;
}

/// Leaves `replica` paused, with a row that it has acknowledged but not applied.
void checkSynchronousCommit(DatabaseServer& primary, DatabaseServer& replica, Relay& link) {
  primary.setSynchronous(true);
  replica.pauseReplay();
  const auto before = replica.receivedPosition();
  link.stallAll();
  auto commit =
      std::async(std::launch::async, [&] { primary.sqlAsUser("INSERT INTO t VALUES (2)"); });
  CHECK(commit.wait_for(std::chrono::milliseconds{200}) == std::future_status::timeout);
  CHECK(eventually([&] { return primary.userConnections() == 1; }));
  link.resume();
  commit.get();
  CHECK(replica.receivedPosition() > before);
  CHECK(replica.value(kCount) == "1");
  primary.setSynchronous(false);
}

void checkFailover(ServerKind kind, const ServerOptions& options) {
  const auto first = startServer(kind, options);
  first->sqlAsUser("CREATE TABLE t (id INT PRIMARY KEY)");
  first->sqlAsUser("INSERT INTO t VALUES (1)");
  Relay link{first->port()};
  const auto second = first->startReplica(options, link.port());
  CHECK_THROWS(second->sqlAsUser("INSERT INTO t VALUES (9)"));
  checkSynchronousCommit(*first, *second, link);

  first->freeze();
  first->crash();
  second->promote();
  second->sqlAsUser("INSERT INTO t VALUES (3)");
  first->recloneFrom(*second);
  CHECK(first->value(kCount) == "3");
  if (!options.gtid) return;

  // A planned switch back, with a third server that changes its primary.
  const auto third = second->startReplica();
  second->stop();
  first->promote();
  first->sqlAsUser("INSERT INTO t VALUES (4)");
  for (auto* replica : {second.get(), third.get()}) {
    replica->follow(*first);
    replica->catchUpWith(*first);
    CHECK(replica->value(kCount) == "4");
    CHECK_THROWS(replica->sqlAsUser("INSERT INTO t VALUES (9)"));
  }
}

}  // namespace

TEST_CASE("every kind of server replicates and fails over") {
  auto withoutGtids = std::async(std::launch::async, [] {
    INFO("mysql without GTIDs");
    if (!installPrefix(ServerKind::mysql).empty())
      checkFailover(ServerKind::mysql, {.gtid = false});
  });
  onAllKindsAtOnce([](ServerKind kind) { checkFailover(kind, {}); });
  withoutGtids.get();
}

TEST_CASE("a server takes settings and TLS, and keeps its data through a crash") {
  onAllKindsAtOnce([](ServerKind kind) {
    const auto server =
        startServer(kind, {.settings = {{"max_connections", "33"}}, .tls = Tls::on});
    server->sql("CREATE TABLE t (id INT PRIMARY KEY)");
    server->sqlAsUser("INSERT INTO t VALUES (1)");
    server->stopImmediately();
    server->start();
    CHECK(server->value(kCount) == "1");
    CHECK(server->value(isPostgres(kind) ? "SHOW max_connections" : "SELECT @@max_connections") ==
          "33");
    CHECK(run({"openssl", "s_client", "-starttls", isPostgres(kind) ? "postgres" : "mysql",
               "-connect", "127.0.0.1:" + std::to_string(server->port()), "-verify_return_error",
               "-verify_ip", "127.0.0.1", "-CAfile", certificates().ca})
              .exitCode == 0);
  });
}

TEST_CASE("servers are unrelated unless one is a replica of the other") {
  const PostgresServer other;
  const auto* identity = "SELECT system_identifier FROM pg_control_system()";
  CHECK(other.value(identity) != sharedServer(ServerKind::postgres).value(identity));
}

TEST_CASE("the ordinary user logs in through PgBouncer") {
  auto& server = sharedServer(ServerKind::postgres);
  const PgBouncer bouncer{server};
  CHECK(psqlLogsIn(bouncer.url()));
  CHECK(server.userConnections() == 1);
  server.killUserConnections();
  CHECK(server.userConnections() == 0);
}

TEST_CASE("servers in namespaces reach each other, and can be cut off" *
          doctest::skip(!NetworkNamespace::available())) {
  const NetworkNamespace one;
  const NetworkNamespace two;
  const PostgresServer primary{ServerKind::postgres, {.network = &one}};
  const auto replica = primary.startReplica({.network = &two});
  primary.sql("CREATE TABLE t (id INT)");
  replica->catchUpWith(primary);

  two.dropPackets(true);
  CHECK_FALSE(psqlLogsIn(replica->url() + "?connect_timeout=2"));
  CHECK(psqlLogsIn(primary.url()));
  two.dropPackets(false);
  CHECK(psqlLogsIn(replica->url()));
}

TEST_CASE("an ensemble finds a new leader, and takes a wiped member back") {
  ZookeeperEnsemble ensemble;
  auto& first = ensemble.leader();
  first.wipe();
  CHECK(ensemble.leader().port() != first.port());
  first.start();
  CHECK(eventually([&] { return first.mode() == "follower"; }));
}

}  // namespace hads::test
