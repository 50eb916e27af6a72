#include <doctest/doctest.h>
#include <fmt/format.h>

#include "integration/failover/pair.hpp"
#include "integration/router/replicas.hpp"

namespace hads::test {
namespace {

/// A URL that says, in its driver's way, that `a` is the primary.
std::string oneUrlOf(const Pair& pair) {
  return fmt::format(
      fmt::runtime(
          isPostgres(pair.a->kind())
              ? "host=127.0.0.1,127.0.0.1 port={},{} dbname=shop user={} password='{}' "
                "target_session_attrs=read-write"
              : "jdbc:mariadb:replication://address=(host=127.0.0.1)(port={})(type=primary),"
                "address=(host=127.0.0.1)(port={})(type=replica)/shop?user={}&password={}"),
      pair.a->port(), pair.b->port(), DatabaseServer::kUser, DatabaseServer::kPassword);
}

std::string listedNames(const HighAvailableDataSource& db) {
  std::string names;
  for (const NodeStatus& node : db.status().nodes)
    if (node.listed) names += node.name + " ";
  return names;
}

TEST_CASE("a data source made from one URL fails over") {
  for (const ServerKind kind : {ServerKind::postgres, ServerKind::mariadb}) {
    CAPTURE(kindName(kind));
    const Pair pair{kind};
    HighAvailableDataSource db{patientConfigOf(Config::fromUrl(oneUrlOf(pair)).nodes)};
    CHECK(db.write(incrementAndName) == pair.a->hostAndPort());
    CHECK(db.read(nodeOf) == pair.b->hostAndPort());
    pair.b->catchUpWith(*pair.a);

    Readers readers{db};
    pair.a->crash();
    pair.b->promote();
    CHECK(db.write(incrementAndName) == pair.b->hostAndPort());
    CHECK(countOn(*pair.b) == 2);
    CHECK(readers.finish().empty());
    CHECK_FALSE(raised(db, EventKind::configuration, DatabaseServer::kPassword));
  }
}

TEST_CASE("the name of a node with several hosts is a target for all of them") {
  const TempDir folder;
  const Pair& pair = Pair::shared(ServerKind::postgres);
  Config config = patientConfigOf(
      {{.name = "ha.shop", .url = oneUrlOf(pair), .group = "east", .cluster = "one"},
       {.name = "other", .url = "sqlite:" + folder.file("other.db?mode=rwc"), .cluster = "two"}});
  config.prefix = "ha";
  HighAvailableDataSource db{config};
  for (const char* target : {"ha.shop", "shop", "east", "one"}) {
    CHECK(db.write(nodeOf, {.target = target}) == "ha.shop@" + pair.a->hostAndPort());
    CHECK(db.read(nodeOf, {.target = target}) == "ha.shop@" + pair.b->hostAndPort());
  }
  CHECK(db.read(nodeOf, {.target = "shop@" + pair.a->hostAndPort()}) ==
        "ha.shop@" + pair.a->hostAndPort());

  config.nodes.back().name = "ha.shop";
  CHECK(contains(messageOf<ConfigError>([&] { HighAvailableDataSource{config}; }), "two nodes"));
}

TEST_CASE("the factory takes a URL with several hosts") {
  const Pair& pair = Pair::shared(ServerKind::mariadb);
  const auto source =
      makeDataSource({{"url", oneUrlOf(pair)}, {"suspectAfter", "30s"}, {"downAfter", "30s"}},
                     {.hooks = {.log = nullptr}});
  CHECK(source->getConnection({.access = Access::write}).nodeName() ==
        "default@" + pair.a->hostAndPort());
}

TEST_CASE("editing a URL's list of hosts keeps the pools of those that stay") {
  const Pair& pair = Pair::shared(ServerKind::postgres);
  const Relay third{pair.b->port()};
  const std::string a = pair.a->hostAndPort();
  const std::string b = pair.b->hostAndPort();
  const std::string c = fmt::format("127.0.0.1:{}", third.port());
  const auto listener = std::make_shared<ManualListener>();
  Config config = patientConfigOf({});
  config.listener = listener;
  HighAvailableDataSource db{config};
  const auto nodeWith = [](const std::string& hosts) {
    return nodeAt("o", "postgresql://" + hosts + "/shop");
  };
  PoolUpdater& updater = *listener->updater;

  updater.replaceAll({nodeWith(a + "," + b)});
  db.write(nodeOf, {.target = "o"});
  CHECK(updater.answers("o"));
  updater.apply({{NodeEvent::Kind::changed, nodeWith(c + "," + a)}});
  CHECK_FALSE(contains(listedNames(db), b));
  CHECK(becomes(db, "o@" + c, NodeState::up));
  updater.replaceAll({nodeWith(a + ",:x")});
  CHECK(contains(listedNames(db), c));
  updater.replaceAll({nodeWith(a)});
  CHECK(listedNames(db) == "o@" + a + " ");
  CHECK(db.write(nodeOf, {.target = "o"}) == "o@" + a);
  CHECK_FALSE(raised(db, EventKind::nodeChanged));
  CHECK_FALSE(raised(db, EventKind::nodeRemoved, a));

  updater.apply(
      {{NodeEvent::Kind::added, nodeAt("p", *pair.a)}, {NodeEvent::Kind::removed, {.name = "o"}}});
  CHECK(listedNames(db) == "p ");

  NodeConfig grown = nodeWith(b + "," + a);
  grown.name = "p";
  updater.replaceAll({grown});
  CHECK(listedNames(db) == "p p@" + b + " ");
  CHECK(becomes(db, "p@" + b, NodeState::up));
  CHECK(eventually([&] { return db.read(nodeOf, {.target = "p"}) == "p@" + b; }));
  CHECK(db.write(nodeOf, {.target = "p"}) == "p");
  updater.replaceAll({nodeAt("p", *pair.a)});
  CHECK(listedNames(db) == "p ");
  CHECK_FALSE(raised(db, EventKind::nodeChanged, "new pool"));
}

}  // namespace
}  // namespace hads::test
