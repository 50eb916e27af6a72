#include <doctest/doctest.h>
#include <fmt/format.h>

#include <csignal>

#include "fixture.hpp"
#include "hads/data_source.hpp"
#include "support/database_server.hpp"
#include "support/paths.hpp"
#include "support/process.hpp"
#include "support/temp_dir.hpp"

namespace hads::test {
namespace {

Argv registerCommand(const ZookeeperConfig& config, const Argv& more) {
  Argv argv{hadsCommand(), "register",  "--connect", config.connect,
            "--path",      config.path, "--name",    "a"};
  argv.insert(argv.end(), more.begin(), more.end());
  return argv;
}

bool mentions(const std::string& text, const std::string& part) {
  return text.find(part) != std::string::npos;
}

TEST_CASE_FIXTURE(Place, "hads register holds its znode until SIGTERM") {
  const TempDir folder;
  const std::string secrets = folder.write("node.properties", "ha.password=s3cret \r\nha.host=x");
  config.username = "app";
  config.password = "digest";
  config.prefix = "ha";
  Process command{
      registerCommand(config, {"--json", "--user", "app", "--data", secrets, "ha.host=a.example",
                               "ha.group=x=y", "ha.cluster=orders"}),
      {.environment = {"HADS_ZOOKEEPER_PASSWORD=digest"}}};
  const Watcher watcher{config, true};
  REQUIRE(watcher.awaitHost("ha.a", "a.example"));
  CHECK(watcher.node("ha.a").password == "s3cret");
  CHECK(watcher.node("ha.a").group == "x=y");
  CHECK(watcher.node("ha.a").cluster == "orders");
  REQUIRE(eventually([&] { return mentions(command.out(), R"("message":"registered as /)"); }));

  command.signal(SIGTERM);
  CHECK(command.wait() == 0);
  CHECK_FALSE(Admin(config.connect, "app:digest").read(path("a")));
  CHECK(command.err().empty());
  CHECK_FALSE(mentions(command.out(), "s3cret"));
}

TEST_CASE_FIXTURE(Place, "hads register refuses bad arguments without showing them") {
  for (const Argv& arguments :
       {Argv{"host=a", "s3cret"}, Argv{"password=s3cret"}, Argv{"--user", "app", "host=a"},
        Argv{"--check", "nothing://app:s3cret@a/b", "host=a"}}) {
    const RunResult result = run(registerCommand(config, arguments));
    CAPTURE(result.err);
    CHECK(result.exitCode == 2);
    CHECK_FALSE(mentions(result.out + result.err, "s3cret"));
  }
}

TEST_CASE_FIXTURE(Place, "a register that is killed and restarted owns its znode again") {
  const Argv argv = registerCommand(config, {"--session-timeout", "2s", "host=a.example"});
  Process killed{argv};
  std::int64_t first = 0;
  REQUIRE(eventually([&] { return (first = admin.ownerOf(path("a"))) != 0; }));
  killed.kill();
  Process restarted{argv};
  REQUIRE(eventually([&] { return mentions(restarted.out(), "registered as"); }));
  const std::int64_t second = admin.ownerOf(path("a"));
  CHECK(second != first);

  const std::string session = fmt::format("{:#x}", first);
  REQUIRE(eventually([&] { return !mentions(server.command("dump"), session); }));
  CHECK(admin.ownerOf(path("a")) == second);

  restarted.freeze();
  REQUIRE(eventually([&] { return !admin.read(path("a")); }));
  restarted.thaw();
  CHECK(eventually([&] { return admin.ownerOf(path("a")) != 0; }));
}

TEST_CASE_FIXTURE(Place, "with --check a node is listed only while its database answers") {
  const DatabaseServer& database = sharedServer(ServerKind::postgres);
  Relay relay{database.port()};
  relay.refuse();
  Process command{registerCommand(config, {"--check", database.url(relay.port()), "host=a.example",
                                           std::string{"username="} + DatabaseServer::kUser,
                                           std::string{"password="} + DatabaseServer::kPassword})};
  REQUIRE(eventually([&] { return mentions(command.err(), "while the database is down"); }));
  CHECK_FALSE(admin.read(path("a")));

  relay.resume();
  REQUIRE(eventually([&] { return admin.ownerOf(path("a")) != 0; }));
  cutOff(relay);
  REQUIRE(eventually([&] { return !admin.read(path("a")); }));
  relay.resume();
  CHECK(eventually([&] { return admin.ownerOf(path("a")) != 0; }));
}

TEST_CASE_FIXTURE(Place, "the examples find each other") {
  const TempDir folder;
  UnpooledDataSource maker{{.url = "sqlite:" + folder.file("east.db") + "?mode=rwc"}};
  maker.getConnection().execute("CREATE TABLE items (id INTEGER)");
  const std::string examples = buildDir() + "/examples/";
  const std::string connect = config.connect + config.path;
  Process announcing{{examples + "zookeeper_register", connect, "east", "ha.database=east"}};
  const std::string urlTemplate = "sqlite:" + folder.file("${database}.db");
  CHECK(runOrThrow({examples + "zookeeper_listener", connect, urlTemplate}) ==
        "ha.east answered 1\n");
  announcing.signal(SIGTERM);
  CHECK(announcing.wait() == 0);
}

}  // namespace
}  // namespace hads::test
