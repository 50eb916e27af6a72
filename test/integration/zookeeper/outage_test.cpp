#include <doctest/doctest.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "fixture.hpp"
#include "hads/error.hpp"
#include "support/process.hpp"
#include "support/temp_dir.hpp"

namespace hads::test {
namespace {

struct RelayedZookeeper : Place {
  Relay relay{server.port()};
};

struct Cached : RelayedZookeeper {
  Cached() {
    config = through(relay);
    config.directory = folder.path();
    config.cacheFile = "nodes.cache";
    admin.create(path("a"), "host=a.example\npassword=s3\\=cret");
    admin.create(path("b.2"), "url=postgresql://b.example/shop");
    admin.create(path("bad"), "host=?");
    REQUIRE(Watcher{config}.awaitNames({"a", "b.2"}));
  }

  TempDir folder;
  std::string file = folder.file("nodes.cache");
};

TEST_CASE_FIXTURE(RelayedZookeeper,
                  "changes made during an outage longer than the session are found") {
  for (const char* znode : {"kept", "edited", "removed"}) list(znode);
  const Watcher watcher{through(relay)};
  REQUIRE(watcher.awaitNames({"kept", "edited", "removed"}));

  relay.stallAll();
  REQUIRE(watcher.reports().await("does not answer"));
  list("added");
  admin.write(path("edited"), "host=moved.example");
  admin.remove(path("removed"));
  CHECK(watcher.names() == Names{"kept", "edited", "removed"});
  relay.resume();

  REQUIRE(watcher.awaitNames({"kept", "edited", "added"}));
  CHECK(watcher.awaitHost("edited", "moved.example"));
  CHECK(watcher.reports().await("answers again"));
  CHECK(watcher.history().count("kept;") == 1);

  admin.write(path("kept"), "host=later.example");
  CHECK(watcher.awaitHost("kept", "later.example"));
  admin.removeAll({path("kept"), path("edited"), path("added"), config.path});
  list("anew");
  CHECK(watcher.awaitNames({"anew"}));
}

TEST_CASE_FIXTURE(RelayedZookeeper,
                  "a znode lost in an outage takes its node only when that falls silent") {
  list("stays");
  const std::string direct = server.connectString();
  auto expiring = std::make_unique<Admin>(direct);
  expiring->create(path("lost"), "host=lost.example", Admin::Life::ephemeral);
  auto leaving =
      std::make_unique<ZookeeperNodeRegister>(config, "leaves", Properties{{"host", "l"}});
  ZookeeperConfig relayed = through(relay);
  relayed.sessionTimeout = 10s;
  relayed.gracePeriod = 1h;
  Watcher watcher{relayed};
  REQUIRE(watcher.awaitNames({"stays", "lost", "leaves"}));

  cutOff(relay);
  expiring.reset();
  relay.resume();
  REQUIRE(eventually([&] { return watcher.questions() > 0; }));
  CHECK(watcher.names() == Names{"stays", "lost", "leaves"});

  leaving.reset();
  CHECK(watcher.awaitNames({"stays", "lost"}));
  watcher.silence("lost");
  CHECK(watcher.awaitNames({"stays"}));
}

TEST_CASE_FIXTURE(RelayedZookeeper,
                  "both sides start without ZooKeeper, and stop while it is frozen") {
  const std::size_t threads = threadCount();
  relay.refuse();
  {
    ZookeeperConfig relayed = through(relay);
    relayed.sessionTimeout = 10s;
    const ZookeeperNodeRegister entry{relayed, "a", {{"host", "a.example"}}, nullptr};
    const Watcher watcher{relayed};
    CHECK_FALSE(entry.awaitRegistered(0s));
    relay.resume();
    REQUIRE(watcher.awaitNames({"a"}));
    relay.stallAll();
  }
  CHECK(eventually([&] { return threadCount() <= threads; }));
}

TEST_CASE_FIXTURE(Cached, "the cache file starts an application while ZooKeeper is down") {
  struct stat status{};
  REQUIRE(stat(file.c_str(), &status) == 0);
  CHECK((status.st_mode & 0777) == 0600);
  CHECK(readFile(file).find("bad") == std::string::npos);

  cutOff(relay);
  admin.remove(path("b.2"));
  config.urlTemplate = "postgresql://${host}/stock";
  const Watcher watcher{config};
  REQUIRE(watcher.awaitNames({"a", "b.2"}));
  CHECK(watcher.node("a").url == "postgresql://a.example/stock");
  CHECK(watcher.node("a").password == "s3=cret");
  CHECK(watcher.node("b.2").origin == Origin::remote);
  CHECK(watcher.reports().await("starting with the nodes cached in"));

  relay.resume();
  CHECK(watcher.awaitNames({"a"}));
  CHECK(eventually([&] { return readFile(file).find("b.2/") == std::string::npos; }));
}

TEST_CASE_FIXTURE(Cached, "a cache file of version 1 stays readable") {
  writeFile(file, "version=1\nconnect=" + config.connect + "\npath=" + config.path +
                      "\nprefix=\nold/host=old.example\nold/weight=2\nspoilt/host=?\n");
  cutOff(relay);
  const Watcher watcher{config};
  REQUIRE(watcher.awaitNames({"old"}));
  CHECK(watcher.node("old").weight == 2);
  CHECK(watcher.reports().await("the cached znode spoilt is skipped"));
}

TEST_CASE_FIXTURE(Cached, "a cache file that cannot be trusted or written is reported") {
  const auto reportFor = [&](const ZookeeperConfig& changed, const std::string& cause) {
    const Watcher watcher{changed};
    CHECK(watcher.reports().await(cause));
    CHECK(watcher.awaitNames({"a", "b.2"}));
  };
  writeFile(file, "version=2\n");
  reportFor(config, "no cache file of version 1");
  REQUIRE(chmod(file.c_str(), 0666) == 0);
  reportFor(config, "another user can write to it");
  config.connect = server.connectString();
  reportFor(config, "written for another connect");
  config.cacheFile = "missing/nodes.cache";
  reportFor(config, "cannot write the cache file");
}

TEST_CASE_FIXTURE(Place, "a forked child leaves its parent's session alone") {
  auto entry = std::make_unique<ZookeeperNodeRegister>(config, "a", Properties{{"host", "a"}});
  auto watcher = std::make_unique<Watcher>(config);
  REQUIRE(watcher->awaitNames({"a"}));
  REQUIRE(entry->awaitRegistered(kPatience));
  const std::int64_t owner = admin.ownerOf(path("a"));

  const pid_t child = fork();
  if (child == 0) {
    alarm(30);
    entry.reset();
    watcher.reset();
    _exit(0);
  }
  int status = -1;
  REQUIRE(waitpid(child, &status, 0) == child);
  CHECK(status == 0);
  entry->update({{"host", "moved.example"}});
  CHECK(watcher->awaitHost("a", "moved.example"));
  CHECK(admin.ownerOf(path("a")) == owner);
}

}  // namespace
}  // namespace hads::test
