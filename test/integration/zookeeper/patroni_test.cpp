#include <doctest/doctest.h>
#include <fmt/format.h>
#include <sys/stat.h>

#include <filesystem>

#include "fixture.hpp"
#include "hads/error.hpp"
#include "listeners/zookeeper/roster.hpp"
#include "listeners/zookeeper/znode_format.hpp"
#include "support/temp_dir.hpp"

namespace hads::test {
namespace {

constexpr const char* kPatroniTemplate = "postgresql://${host}:${port}/shop";

/// A member's znode, with the keys that Patroni writes. `more` begins with a comma.
std::string memberAt(const std::string& connUrl, const std::string& more = {}) {
  return fmt::format(R"({{"conn_url":"{}","api_url":"http://10.0.0.1:8008/patroni",)"
                     R"("state":"running","role":"replica","version":"3.0.2","timeline":2{}}})",
                     connUrl, more);
}

std::string memberNamed(const std::string& name, const std::string& more = {}) {
  return memberAt("postgres://repl:s3cret@" + name + ".example:5432/postgres", more);
}

NodeConfig patroniNode(const std::string& data) {
  const detail::zookeeper::ZnodeFormat format{
      {.urlTemplate = kPatroniTemplate, .format = "patroni"}};
  return format.nodeOf("pg1", format.fieldsOf(data).value_or(Properties{}));
}

struct PatroniPlace : Place {
  PatroniPlace() {
    config.format = "patroni";
    config.urlTemplate = kPatroniTemplate;
    config.cacheFile = folder.file("nodes.cache");
    for (const char* name : {"pg1", "pg2"}) join(name);
  }

  void join(const std::string& name, const std::string& more = {}) {
    admin.create(path(name), memberNamed(name, more), Admin::Life::ephemeral);
  }

  /// The file's inode and time, of which at least one changes when it is replaced.
  auto cacheStamp() const {
    struct stat status{};
    stat(config.cacheFile.c_str(), &status);
    return std::pair{status.st_ino, std::filesystem::last_write_time(config.cacheFile)};
  }

  TempDir folder;
};

TEST_CASE("only the host and port of a Patroni member's conn_url are used") {
  const NodeConfig plain = patroniNode(memberAt("postgres://10.0.0.1:5433/postgres"));
  CHECK(plain.name == "pg1");
  CHECK(plain.url == "postgresql://10.0.0.1:5433/shop");
  CHECK(plain.role == Role::automatic);
  CHECK(plain.weight == 1);
  for (const char* url :
       {"postgres://repl:s3cret@10.0.0.1:5433/postgres", "postgresql://repl:s3@cr:et@10.0.0.1:5433",
        "postgres://10.0.0.1:5433/other?password=s3cret&sslmode=disable"}) {
    CHECK(patroniNode(memberAt(url)) == plain);
  }
  CHECK(patroniNode(memberAt("postgres://10.0.0.1:5433/postgres",
                             R"(,"proxy_url":"postgres://proxy.example:6432/postgres",)"
                             R"("url":"sqlite:/x","password":"s3cret","weight":7)")) == plain);
  CHECK(patroniNode(memberAt("postgres://[::1]:5433/postgres")).url ==
        "postgresql://[::1]:5433/shop");
  CHECK(patroniNode(memberAt("postgres://db.example/postgres")).url ==
        "postgresql://db.example:5432/shop");
}

TEST_CASE("a Patroni member tagged noloadbalance has the weight zero") {
  const auto weightWith = [](const std::string& tags) {
    return patroniNode(memberNamed("pg1", R"(,"tags":{)" + tags + "}")).weight;
  };
  for (const std::string value : {"true", "1", R"("True")"})
    CHECK(weightWith(R"("noloadbalance":)" + value) == 0);
  for (const std::string value : {"false", "0", "null", R"("off")"})
    CHECK(weightWith(R"("noloadbalance":)" + value) == 1);
  CHECK(weightWith(R"("nofailover":true,"nosync":true)") == 1);
}

TEST_CASE("a bad Patroni member is refused without showing its credentials") {
  for (const std::string& data :
       {memberAt("postgres://s3cret:1/s3cret@db.example/postgres"),
        memberAt("postgres://repl:s3cret@/postgres"), memberAt("postgres://repl:s3cret"),
        memberAt("postgres://repl:s3cret@db.example:99999/postgres"),
        memberAt("postgres://repl:s3cret@%2Ftmp/postgres"), memberAt("host=a password=s3cret"),
        std::string{R"({"conn_url":"postgres://repl:s3cret@db)"}, std::string{R"({"ttl":30})"},
        std::string{"host=a\npassword=s3cret"}}) {
    CAPTURE(data);
    std::string message;
    try {
      patroniNode(data);
    } catch (const ConfigError& error) {
      message = error.what();
    }
    CHECK_FALSE(message.empty());
    CHECK(message.find("s3cret") == std::string::npos);
  }
}

TEST_CASE("the format patroni needs a template with a database, and no other format is known") {
  const auto listenerFor = [](const char* format, const char* urlTemplate) {
    const ZookeeperNodeListener listener{
        {.connect = "zk.example", .urlTemplate = urlTemplate, .format = format}};
  };
  CHECK_NOTHROW(listenerFor("Patroni", kPatroniTemplate));
  CHECK_THROWS_AS(listenerFor("patroni", ""), ConfigError);
  CHECK_THROWS_AS(listenerFor("patroni", "postgresql://${host}/${database}"), ConfigError);
  CHECK_THROWS_WITH(listenerFor("stolon", kPatroniTemplate),
                    "the ZooKeeper format is not druid or patroni");
}

TEST_CASE("a znode that is back within the settle time was never gone") {
  using detail::zookeeper::Roster;
  const detail::TimePoint start = detail::TimePoint{} + 1h;
  Roster roster{true, 3s};
  const auto eventsAt = [&](Duration elapsed) {
    roster.review(start + elapsed, 20s, [](const std::string&) { return false; });
    return roster.takeEvents().size();
  };
  roster.put("pg1", {.name = "pg1"}, {}, 7);
  roster.put("cached", {.name = "cached"}, {}, Roster::kUnknownOwner);
  REQUIRE(eventsAt(0s) == 2);
  roster.vanish("cached", start);
  CHECK(eventsAt(Roster::kSettleTime) == 1);

  roster.vanish("pg1", start + 1s);
  CHECK(eventsAt(3s) == 0);
  roster.put("pg1", {.name = "pg1"}, {}, 8);
  CHECK(eventsAt(5s) == 0);
  roster.vanish("pg1", start + 5s);
  CHECK(eventsAt(8s) == 1);
}

TEST_CASE_FIXTURE(PatroniPlace,
                  "Patroni's rewrites change no node and leave the cache file alone") {
  {
    const Watcher watcher{config};
    REQUIRE(watcher.awaitNames({"pg1", "pg2"}));
    REQUIRE(eventually([&] {
      return std::filesystem::exists(config.cacheFile) &&
             readFile(config.cacheFile).find("pg2/") != std::string::npos;
    }));
    const auto stamp = cacheStamp();
    for (int round = 0; round < 20; ++round) {
      admin.write(path("pg1"), memberNamed("pg1", fmt::format(R"(,"xlog_location":{})", round)));
      admin.remove(path("pg1"));
      join("pg1", R"(,"tags":{"nosync":true})");
    }
    // The report of a later znode shows that the listener has seen all of the above.
    admin.create(path("marker"), "{}");
    REQUIRE(watcher.reports().await("marker is skipped: it has no conn_url"));
    CHECK(watcher.history().count(";") == 2);
    CHECK(watcher.reports().count("znode") == 1);
    CHECK(cacheStamp() == stamp);

    admin.write(path("pg1"), memberNamed("pg1", R"(,"tags":{"noloadbalance":true})"));
    CHECK(eventually([&] { return watcher.node("pg1").weight == 0; }));
    admin.remove(path("pg2"));
    CHECK(watcher.awaitNames({"pg1"}));
  }
  CHECK(readFile(config.cacheFile).find("s3cret") == std::string::npos);
  CHECK(readFile(config.cacheFile).find("repl") == std::string::npos);
}

TEST_CASE_FIXTURE(PatroniPlace, "Patroni's members come from the cache while ZooKeeper is down") {
  admin.write(path("pg2"), memberNamed("pg2", R"(,"tags":{"noloadbalance":true})"));
  Relay relay{server.port()};
  REQUIRE(Watcher{through(relay)}.awaitNames({"pg1", "pg2"}));
  cutOff(relay);
  const Watcher watcher{through(relay)};
  REQUIRE(watcher.awaitNames({"pg1", "pg2"}));
  CHECK(watcher.node("pg2").url == "postgresql://pg2.example:5432/shop");
  CHECK(watcher.node("pg2").weight == 0);
}

}  // namespace
}  // namespace hads::test
