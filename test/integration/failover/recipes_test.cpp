// The files of docs/postgresql-clusters.md. Those for Patroni and for several clusters are loaded
// by the tests of those subjects.

#include <doctest/doctest.h>

#include "integration/failover/pair.hpp"
#include "support/certificates.hpp"
#include "support/manual_file.hpp"
#include "support/postgres_server.hpp"
#include "support/withheld_functions.hpp"

namespace hads::test {
namespace {

constexpr const char* kRecipePage = "postgresql-clusters.md";

std::string loopbackAt(int port) { return "127.0.0.1:" + std::to_string(port); }

TEST_CASE("the recipe for streaming replication reads on the replica and follows a promotion") {
  const Pair pair{ServerKind::postgres};
  pair.a->setSynchronous(true);
  const ManualFile file{
      kRecipePage,
      "Streaming replication",
      {{"db1.example", loopbackAt(pair.a->port())}, {"db2.example", loopbackAt(pair.b->port())}}};
  HighAvailableDataSource db{file.load()};
  CHECK(db.write(incrementAndName) == "db1");
  CHECK(eventually([&] { return db.read(nodeOf) == "db2"; }));
  pair.a->crash();
  pair.b->promote();
  CHECK(db.write(incrementAndName) == "db2");
  CHECK(countOn(*pair.b) == 2);
}

TEST_CASE("the recipe for PgBouncer routes by role, and a busy pooler cuts no running work") {
  const Pair& pair = Pair::shared(ServerKind::postgres);
  const PgBouncer first{*pair.a, 1};
  const PgBouncer second{*pair.b, 1};
  const ManualFile file{kRecipePage,
                        "PgBouncer",
                        {{"db1.example:6432", loopbackAt(first.port())},
                         {"db2.example:6432", loopbackAt(second.port())}}};
  HighAvailableDataSource db{file.load()};
  CHECK(eventually([&] { return db.read(nodeOf) == "db2"; }));
  WriteToken token;
  const int written = db.write(increment, {.token = &token});
  CHECK(db.read(count, {.after = &token}) == written);

  // The write holds the pooler's only server connection, so the probe has to queue.
  CHECK(db.write([&](Connection& connection) {
    increment(connection);
    CHECK(eventually([&] { return statusOf(db, "db1").state == NodeState::suspect; }));
    return increment(connection);
  }) == written + 2);
  CHECK(becomes(db, "db1", NodeState::up));
}

TEST_CASE("the recipe for managed services works where the control functions are withheld") {
  const Pair pair{ServerKind::postgres, {.tls = Tls::on}};
  const WithheldFunctions withheld{*pair.a, controlFunctions()};
  pair.b->catchUpWith(*pair.a);
  // A provider's reader address leads to the primary while there is no replica.
  Relay reader{pair.a->port()};
  const ManualFile file{kRecipePage,
                        "Managed services",
                        {{"writer.example", loopbackAt(pair.a->port())},
                         {"reader.example", loopbackAt(reader.port())},
                         {"provider-ca.crt", certificates().ca}}};
  Config config = file.load();
  config.health.probeInterval = std::chrono::milliseconds{20};
  HighAvailableDataSource db{config};
  CHECK(db.write(increment, {.target = "writer"}) == 1);
  CHECK(db.write(increment, {.target = "reader"}) == 2);

  reader.retarget(pair.b->port());
  reader.cutAll();
  REQUIRE(eventually([&] { return statusOf(db, "reader").role == Role::replica; }));
  const Options eventual{.consistency = Consistency::eventual};
  REQUIRE(eventually([&] { return db.read(nodeOf, eventual) == "reader"; }));
  CHECK(db.read(nodeOf) == "writer");
  WriteToken token;
  db.write(increment, {.token = &token});
  const int refusals = refusalsLoggedBy(*pair.a);
  for (int i = 0; i < 20; ++i) {
    db.write(increment, {.token = &token});
    CHECK(db.read(nodeOf, {.after = &token}) == "writer");
  }
  // A slow run may reach the repeats that come once a minute.
  CHECK(refusalsLoggedBy(*pair.a) - refusals < 10);

  pair.b->promote();
  CHECK(eventually([&] { return contains(db.status().whyNoPrimary, "are different servers"); }));
}

}  // namespace
}  // namespace hads::test
