#include <doctest/doctest.h>

#include "integration/failover/pair.hpp"
#include "support/manual_file.hpp"

namespace hads::test {
namespace {

using namespace std::chrono_literals;

NodeConfig nodeIn(const std::string& cluster, const std::string& name,
                  const DatabaseServer& server) {
  NodeConfig node = nodeAt(name, server);
  node.cluster = cluster;
  return node;
}

/// The clusters `orders`, of a and b, and `users`, of u alone.
Config ordersAndUsers() {
  const Pair& pair = Pair::shared(ServerKind::postgres);
  return patientConfigOf({nodeIn("orders", "a", *pair.a), nodeIn("orders", "b", *pair.b),
                          nodeIn("users", "u", sharedServer(ServerKind::postgres))});
}

/// A thread that writes to one cluster and reads from it, until `finish`. The cluster's table
/// `owner` has its name, and each write adds its number to `entries`.
class ClusterUser {
 public:
  ClusterUser(HighAvailableDataSource& db, std::string cluster)
      : db_{db}, cluster_{std::move(cluster)}, thread_{[this](const std::stop_token& stop) {
          while (!stop.stop_requested()) writeAndRead();
        }} {}

  [[nodiscard]] bool progresses() const {
    const int before = written_;
    return eventually([&] { return written_ >= before + 10; });
  }

  /// Stops, and checks that `primary` has each write and its marker exactly once.
  void finish(const DatabaseServer& primary) {
    thread_ = {};
    INFO(cluster_);
    CHECK(failures_ == "");
    const std::string count = std::to_string(written_);
    CHECK(primary.sql("SELECT count(*), count(DISTINCT n) FROM entries") == Rows{{count, count}});
    CHECK(primary.value("SELECT count(*) FROM hads_commits") == count);
  }

 private:
  void writeAndRead() {
    const auto checkOwner = [this](Connection& connection) {
      if (connection.queryOne<std::string>("SELECT name FROM owner") != cluster_)
        failures_ += "a call reached the wrong cluster\n";
    };
    const auto add = [&](Connection& connection) {
      checkOwner(connection);
      connection.execute("INSERT INTO entries VALUES (?)", written_.load());
    };
    try {
      db_.write(add, {.target = cluster_, .timeout = 2 * kPatience});
      ++written_;
      db_.read(checkOwner, {.target = cluster_, .timeout = 2 * kPatience});
    } catch (const Error& error) {
      failures_ += error.what();
    }
    std::this_thread::sleep_for(2ms);
  }

  HighAvailableDataSource& db_;
  const std::string cluster_;
  std::atomic<int> written_{0};
  std::string failures_;
  std::jthread thread_;
};

void prepareCluster(const Pair& pair, const std::string& name) {
  pair.a->sql("CREATE TABLE entries (n INT); CREATE TABLE owner AS SELECT '" + name + "' AS name");
  pair.b->catchUpWith(*pair.a);
  pair.a->setSynchronous(true);
}

TEST_CASE("two clusters fail over at once, and no call reaches the wrong one") {
  const Pair orders{ServerKind::postgres};
  const Pair users{ServerKind::postgres};
  prepareCluster(orders, "orders");
  prepareCluster(users, "users");
  const ManualFile file{"postgresql-clusters.md",
                        "Several clusters in one data source",
                        {{"o1.example/orders", orders.a->hostAndPort() + "/shop"},
                         {"o2.example/orders", orders.b->hostAndPort() + "/shop"},
                         {"u1.example/users", users.a->hostAndPort() + "/shop"},
                         {"u2.example/users", users.b->hostAndPort() + "/shop"}}};
  HighAvailableDataSource db{file.load()};
  ClusterUser ofOrders{db, "orders"};
  ClusterUser ofUsers{db, "users"};
  REQUIRE((ofOrders.progresses() && ofUsers.progresses()));

  orders.a->crash();
  users.a->crash();
  // While one cluster has no primary, the other's is writable and must not be taken for it.
  orders.b->promote();
  CHECK(ofOrders.progresses());
  users.b->promote();
  CHECK(ofUsers.progresses());
  ofOrders.finish(*orders.b);
  ofUsers.finish(*users.b);

  const std::vector<ClusterStatus> clusters = db.status().clusters;
  REQUIRE(clusters.size() == 2);
  CHECK(clusters[0].primary == "o2");
  CHECK(clusters[1].primary == "u2");
  CHECK(clusters[0].failovers == 1);
  CHECK(clusters[1].failovers == 1);
}

TEST_CASE("a call that could go to either cluster is refused, with their names") {
  Config config = ordersAndUsers();
  config.nodes[1].group = config.nodes[2].group = "east";
  HighAvailableDataSource db{config};
  for (const char* target : {"", "east"}) {
    CAPTURE(target);
    const Options options{.target = target};
    for (const std::string& message : {messageOf<UsageError>([&] { db.read(nodeOf, options); }),
                                       messageOf<UsageError>([&] { db.write(nodeOf, options); }),
                                       messageOf<UsageError>([&] { db.getConnection(options); })}) {
      CHECK(contains(message, "several clusters"));
      CHECK(contains(message, "orders, users"));
    }
  }
}

TEST_CASE("each cluster has its own tokens") {
  const Pair& pair = Pair::shared(ServerKind::postgres);
  HighAvailableDataSource db{ordersAndUsers()};
  WriteToken ofOrders;
  WriteToken ofUsers;
  pair.b->pauseReplay();
  const int written = db.write(increment, {.target = "orders", .token = &ofOrders});
  db.write(nodeOf, {.target = "users", .token = &ofUsers});
  CHECK(db.read(count, {.target = "orders", .after = &ofOrders}) == written);
  CHECK(db.read(nodeOf, {.target = "orders", .after = &ofOrders}) == "a");
  pair.b->resumeReplay();
  CHECK(db.read(nodeOf, {.target = "users", .after = &ofUsers}) == "u");
  CHECK_THROWS_AS(db.read(nodeOf, {.target = "users", .timeout = 100ms, .after = &ofOrders}),
                  Error);
}

TEST_CASE("the byName selector finds a cluster, and the one called default") {
  Config config = ordersAndUsers();
  config.nodes[2].cluster = "default";
  config.selector = byNameSelector();
  HighAvailableDataSource db{config};
  CHECK(db.write(nodeOf, {.target = "orders"}) == "a");
  CHECK(eventually([&] { return db.read(nodeOf, {.target = "orders"}) == "b"; }));
  CHECK(db.write(nodeOf) == "u");
  CHECK(db.read(nodeOf) == "u");
}

TEST_CASE("the error about two writable servers mentions the cluster key") {
  Config config = ordersAndUsers();
  for (NodeConfig& node : config.nodes) node.cluster.clear();
  HighAvailableDataSource db{config};
  REQUIRE(eventually([&] { return contains(db.status().whyNoPrimary, "both are writable"); }));
  CHECK(contains(messageOf<Unavailable>([&] { db.write(nodeOf, {.timeout = 100ms}); }),
                 "its own cluster key"));
}

TEST_CASE("a promoted copy with role=replica never deposes the primary, and gets no reads") {
  const Pair& pair = Pair::shared(ServerKind::postgres);
  const auto copy = pair.a->startReplica();
  Config config = patientConfigOf({nodeAt("a", *pair.a), nodeAt("copy", *copy)});
  config.nodes[1].role = Role::replica;
  config.health.probeInterval = 50ms;
  HighAvailableDataSource running{config};
  REQUIRE(eventually([&] { return running.read(nodeOf) == "copy"; }));

  copy->promote();
  HighAvailableDataSource startedLater{config};
  for (HighAvailableDataSource* db : {&running, &startedLater}) {
    REQUIRE(eventually([&] { return raised(*db, EventKind::writesRefused, "was promoted"); }));
    REQUIRE(eventually([&] { return db->read(nodeOf) == "a"; }));
    for (int i = 0; i < 10; ++i) {
      CHECK(db->write(incrementAndName) == "a");
      CHECK(db->read(nodeOf) == "a");
    }
    CHECK(db->read(nodeOf, {.target = "copy"}) == "copy");
    CHECK(db->status().failovers == 0);
  }
}

}  // namespace
}  // namespace hads::test
