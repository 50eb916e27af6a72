#include <doctest/doctest.h>
#include <fmt/format.h>

#include "fixture.hpp"
#include "hads/error.hpp"
#include "support/process.hpp"
#include "support/temp_dir.hpp"

namespace hads::test {
namespace {

/// Loads the bytes as Druid's listener does, and prints each key and value in hexadecimal UTF-8.
constexpr const char* kJavaReader = R"java(
import java.util.*;
class Read {
  static String hex(String text) throws Exception {
    StringBuilder out = new StringBuilder();
    for (byte b : text.getBytes("UTF-8")) out.append(String.format("%02x", b));
    return out.toString();
  }
  public static void main(String[] arguments) throws Exception {
    Properties read = new Properties();
    read.load(new java.io.StringReader(new String(System.in.readAllBytes())));
    for (String key : new TreeSet<>(read.stringPropertyNames()))
      System.out.println(hex(key) + "=" + hex(read.getProperty(key)));
  }
})java";

std::string hexOf(const std::string& text) {
  std::string hex;
  for (const char c : text) hex += fmt::format("{:02x}", static_cast<unsigned char>(c));
  return hex;
}

Properties hostData(const std::string& host) { return {{"host", host}}; }

TEST_CASE_FIXTURE(Place, "a register makes its parents, updates its znode and leaves at once") {
  {
    ZookeeperNodeRegister entry{config, "db:5432 é", hostData("a")};
    REQUIRE(entry.awaitRegistered(kPatience));
    CHECK(admin.ownerOf(path("db:5432 é")) != 0);
    CHECK(admin.dataOf(path("db:5432 é")) == "host=a\n");
    entry.update(hostData("b"));
    REQUIRE(entry.awaitRegistered(kPatience));
    CHECK(admin.dataOf(path("db:5432 é")) == "host=b\n");
    CHECK_THROWS_AS(entry.update({{"host", std::string(70'000, 'x')}}), ConfigError);
  }
  CHECK_FALSE(admin.read(path("db:5432 é")));
}

TEST_CASE_FIXTURE(Place, "a register refuses a name or data that no listener could use") {
  for (const char* name : {"", "a/b", "..", "a\tb", "😀", "\xff"})
    CHECK_THROWS_AS(ZookeeperNodeRegister(config, name, hostData("a")), ConfigError);
  CHECK_THROWS_AS(ZookeeperNodeRegister(config, "a", {}), ConfigError);
  CHECK_THROWS_AS(ZookeeperNodeRegister(config, "a", {{"ha.hots", "a"}}), ConfigError);
}

TEST_CASE_FIXTURE(Place, "java.util.Properties reads back exactly what a register wrote") {
  const Properties data{{"ha.host", "::1"},
                        {"ha.password", " p#ß:w=1 \\密😀!\t\r\n\f\\u0041 "},
                        {"hb.password", "\\"},
                        {"hb.username", ""},
                        {"odd key:=#", "${env:HOME}\x01\x7f"}};
  const ZookeeperNodeRegister entry{config, "a", data};
  REQUIRE(entry.awaitRegistered(kPatience));

  std::string expected;
  for (const auto& [key, value] : data) expected += hexOf(key) + '=' + hexOf(value) + '\n';
  const TempDir folder;
  CHECK(runOrThrow({"java", "-XX:TieredStopAtLevel=1", folder.write("Read.java", kJavaReader)},
                   {.input = admin.dataOf(path("a"))}) == expected);
}

TEST_CASE_FIXTURE(Place, "a register comes back after deletion and after expiry") {
  Relay relay{server.port()};
  ZookeeperNodeRegister entry{through(relay), "a", hostData("a"), nullptr};
  REQUIRE(entry.awaitRegistered(kPatience));
  admin.removeAll({path("a"), config.path});
  std::int64_t first = 0;
  REQUIRE(eventually([&] { return (first = admin.ownerOf(path("a"))) != 0; }));

  cutOff(relay);
  REQUIRE(eventually([&] { return !admin.read(path("a")) && !entry.awaitRegistered(0s); }));
  entry.update(hostData("b"));
  relay.resume();
  REQUIRE(entry.awaitRegistered(kPatience));
  CHECK(admin.ownerOf(path("a")) != first);
  CHECK(admin.dataOf(path("a")) == "host=b\n");
}

TEST_CASE_FIXTURE(Place, "a register takes over a stale znode without a gap") {
  auto dead = std::make_unique<Admin>(server.connectString());
  dead->create(path("a"), "host=old.example", Admin::Life::ephemeral);
  const Watcher watcher{config, true};
  REQUIRE(watcher.awaitNames({"a"}));

  const ZookeeperNodeRegister entry{config, "a", hostData("new.example")};
  REQUIRE(watcher.awaitHost("a", "new.example"));
  const std::int64_t created = admin.read(path("a")).value_or(Admin::Znode{}).createdBy;
  dead.reset();
  CHECK(admin.read(path("a")).value_or(Admin::Znode{}).createdBy == created);
  CHECK(watcher.history().text() == "added a;\nchanged a;\n");
}

TEST_CASE_FIXTURE(Place, "two live registers with one name report it and do not fight") {
  Messages firstLog;
  Messages secondLog;
  auto first = std::make_unique<ZookeeperNodeRegister>(config, "a", hostData("1"), firstLog.sink());
  REQUIRE(first->awaitRegistered(kPatience));
  const ZookeeperNodeRegister second{config, "a", hostData("2"), secondLog.sink()};

  REQUIRE(secondLog.await("is held by another live register"));
  CHECK(firstLog.await("another register asks for the name"));
  CHECK_FALSE(second.awaitRegistered(1200ms));  // Longer than it waits for an answer.
  CHECK(admin.dataOf(path("a")) == "host=1\n");
  CHECK(firstLog.count("registered as") == 1);

  first.reset();
  REQUIRE(second.awaitRegistered(kPatience));
  CHECK(admin.dataOf(path("a")) == "host=2\n");
}

TEST_CASE_FIXTURE(Place, "a register leaves a persistent znode and an operator's edit alone") {
  list("a");
  Messages log;
  {
    const ZookeeperNodeRegister refused{config, "a", hostData("x"), log.sink()};
    REQUIRE(log.await("is held by a persistent znode"));
  }
  CHECK(admin.dataOf(path("a")) == "host=a.example");

  const ZookeeperNodeRegister entry{config, "b", hostData("x"), log.sink()};
  REQUIRE(entry.awaitRegistered(kPatience));
  admin.write(path("b"), "host=x\nweight=0");
  REQUIRE(log.await("another client has changed"));
  CHECK(admin.dataOf(path("b")) == "host=x\nweight=0");
}

}  // namespace
}  // namespace hads::test
