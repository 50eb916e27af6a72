#include <doctest/doctest.h>

#include <filesystem>

#include "fixture.hpp"
#include "support/temp_dir.hpp"

namespace hads::test {
namespace {

TEST_CASE_FIXTURE(Place, "children that are added, edited and removed are followed") {
  list("a");
  const Watcher watcher{config};
  REQUIRE(watcher.awaitNames({"a"}));
  list("b");
  REQUIRE(watcher.awaitNames({"a", "b"}));
  for (const char* host : {"one.example", "two.example"}) {
    admin.write(path("b"), std::string{"host="} + host);
    REQUIRE(watcher.awaitHost("b", host));
  }
  admin.remove(path("a"));
  REQUIRE(watcher.awaitNames({"b"}));
  CHECK(watcher.history().text() == "added a;\nadded b;\nchanged b;\nchanged b;\nremoved a;\n");
  CHECK(watcher.reports().text().empty());
}

TEST_CASE_FIXTURE(Place, "a parent may come late, go and come again") {
  const Watcher watcher{config};
  REQUIRE(watcher.reports().await("does not exist"));
  list("a");
  list("b");
  REQUIRE(watcher.awaitNames({"a", "b"}));

  admin.removeAll({path("a"), path("b"), config.path});
  REQUIRE(watcher.reports().await("does not exist; the last known nodes keep serving"));
  CHECK(watcher.names() == Names{"a", "b"});
  list("c");
  CHECK(watcher.awaitNames({"c"}));
}

TEST_CASE_FIXTURE(Place, "a list can be emptied on purpose") {
  list("a");
  const Watcher watcher{config, true};
  REQUIRE(watcher.awaitNames({"a"}));
  admin.remove(path("a"));
  CHECK(watcher.awaitNames({}));
}

TEST_CASE_FIXTURE(Place, "a bad znode is reported by name and affects no other") {
  list("good");
  admin.createWithoutData(path("null"));
  admin.create(path("empty"), "");
  admin.create(path("words"), "hunter2 and more");
  admin.create(path("binary"), std::string{"\0\1\xff\xfe", 4});
  admin.create(path("json"), R"({"password": "hunter2)");
  admin.create(path("url"), "url=postgresql://app:hunter2@/@[");
  admin.create(path("huge"), "host=h.example\n" + std::string(900'000, '#'));
  const Watcher watcher{config};

  for (const char* znode : {"null", "empty", "words", "binary", "json", "url", "huge"})
    CHECK(watcher.reports().await(path(znode) + " is skipped"));
  CHECK(watcher.awaitNames({"good"}));
  CHECK(watcher.reports().count("hunter2") == 0);
  admin.write(path("huge"), "host=h.example");
  CHECK(watcher.awaitNames({"good", "huge"}));
}

TEST_CASE_FIXTURE(Place, "an edit that spoils a znode keeps its last good value") {
  config.prefix = "ha";
  admin.create(path("a"), "ha.host=a.example");
  admin.create(path("b"), "ha.host=b.example");
  const Watcher watcher{config};
  REQUIRE(watcher.awaitNames({"ha.a", "ha.b"}));

  int faults = 0;
  for (const char* data : {"", "garbage", "ha.host=x?y=z", "ha.host=x\nha.weight=many"}) {
    admin.write(path("a"), data);
    ++faults;
    REQUIRE(eventually([&] { return watcher.reports().count("keeps its last good") == faults; }));
  }
  CHECK(watcher.history().text() == "added ha.a;\nadded ha.b;\n");

  admin.write(path("a"), "hb.host=a.example");
  CHECK(watcher.awaitNames({"ha.b"}));
}

TEST_CASE_FIXTURE(Place, "a change costs reads in proportion to itself, not to the list") {
  list("first");
  std::vector<std::string> many(1000);
  for (std::size_t i = 0; i < many.size(); ++i) many[i] = path(std::to_string(i));
  admin.createAll(many, "host=many.example");
  const Watcher watcher{config};
  REQUIRE(eventually([&] { return watcher.names().size() == 1001; }));

  const int before = requestsServedBy(server);
  list("new");
  REQUIRE(watcher.awaitHost("new", "new.example"));
  admin.write(path("7"), "host=seven.example");
  REQUIRE(watcher.awaitHost("7", "seven.example"));
  admin.remove(path("first"));
  REQUIRE(watcher.history().await("removed first;"));
  // Four of them are this test's own, and a few may be pings.
  CHECK(requestsServedBy(server) - before < 20);
  CHECK(watcher.history().count(";") == 1004);
}

TEST_CASE_FIXTURE(Place, "a list of over 10,000 children is refused until it shrinks") {
  list("a");
  const Watcher watcher{config};
  REQUIRE(watcher.awaitNames({"a"}));
  std::vector<std::string> many(10'000);
  for (std::size_t i = 0; i < many.size(); ++i) many[i] = path(std::to_string(i));
  admin.createAll(many, "host=h");
  REQUIRE(watcher.reports().await("over 10000 children"));
  CHECK(watcher.names() == Names{"a"});
  admin.removeAll(many);
  list("b");
  CHECK(watcher.awaitNames({"a", "b"}));
}

TEST_CASE_FIXTURE(Place, "a chroot and a digest hold for both sides") {
  const std::string parent = "/deep/root" + config.path;
  config.connect += "/deep/root";
  config.username = "app";
  config.password = "digest-s3cret";
  const ZookeeperNodeRegister entry{config, "a", {{"host", "a.example"}}};
  CHECK(Watcher{config}.awaitNames({"a"}));

  CHECK(Admin(server.connectString(), "app:digest-s3cret").ownerOf(parent + "/a") != 0);
  CHECK_THROWS(admin.read(parent + "/a"));
  CHECK_THROWS(admin.remove(parent + "/a"));
  CHECK_THROWS(admin.create(parent + "/b", "host=b.example"));

  config.password = "wrong-s3cret";
  const Watcher stranger{config};
  Messages log;
  const ZookeeperNodeRegister refused{config, "b", {{"host", "b.example"}}, log.sink()};
  CHECK(stranger.reports().await("check the ZooKeeper user and password"));
  CHECK(log.await("check the ZooKeeper user and password"));
  CHECK(stranger.reports().count("s3cret") + log.count("s3cret") == 0);
}

TEST_CASE_FIXTURE(Place, "a child that may not be read is picked up once it may") {
  list("a");
  Admin owner{server.connectString(), "other:s3cret"};
  owner.create(path("b"), "host=b.example");
  const Watcher watcher{config};
  REQUIRE(watcher.reports().await(path("b") + " is skipped: its ACL forbids it"));
  REQUIRE(watcher.awaitNames({"a"}));
  owner.openToAnyone(path("b"));
  CHECK(watcher.awaitNames({"a", "b"}));
}

TEST_CASE_FIXTURE(Place, "a znode's cluster reaches the node, its changes and the cache file") {
  const TempDir folder;
  config.cacheFile = folder.file("nodes.cache");
  ZookeeperNodeRegister entry{config, "a", {{"host", "a.example"}, {"cluster", "orders"}}, {}};
  list("plain");
  const Watcher watcher{config};
  REQUIRE(watcher.awaitNames({"a", "plain"}));
  CHECK(watcher.node("a").cluster == "orders");
  CHECK(watcher.node("plain").cluster.empty());

  entry.update({{"host", "a.example"}, {"cluster", "users"}});
  CHECK(eventually([&] { return watcher.node("a").cluster == "users"; }));
  CHECK(eventually([&] {
    return std::filesystem::exists(config.cacheFile) &&
           readFile(config.cacheFile).find("a/cluster=users") != std::string::npos;
  }));
}

}  // namespace
}  // namespace hads::test
