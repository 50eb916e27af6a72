// status, top, drain and resume, against several instances of an application.

#include <doctest/doctest.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>

#include "control/unix_socket.hpp"
#include "hads/testing.hpp"
#include "integration/control/application.hpp"

namespace hads::test {
namespace {

using detail::control::SocketFile;

/// Leaves what a killed process does: a socket file on which nothing listens.
void leaveStaleSocket(const TempDir& folder, const std::string& name) {
  const SocketFile socket{folder.file("dying")};
  std::filesystem::rename(folder.file("dying"), folder.file(name));
}

/// Two instances in which db1 takes the writes, with their sockets in one folder.
struct TwoInstances {
  std::string endpointOf(const std::string& name) const { return "ipc://" + folder.file(name); }
  std::string settingsOf(const std::string& name) const {
    return "db2.role=replica\nhads.control=" + endpointOf(name);
  }
  Argv aimed(Argv arguments, const char* timeout = "30s") const {
    arguments.insert(arguments.end(), {"--control", folder.path(), "--timeout", timeout});
    return arguments;
  }
  RunResult steer(const Argv& arguments) const { return command(aimed(arguments)); }

  TempDir folder;
  Application a{settingsOf("a")};
  Application b{settingsOf("b")};
};

Json disagreementAbout(const Json& survey, const std::string& about) {
  for (const Json& disagreement : survey.at("disagreements"))
    if (disagreement.at("about") == about) return disagreement;
  return {};
}

TEST_CASE("an endpoint holds the process id, and a start removes the sockets of dead instances") {
  const TempDir folder;
  for (const char* name : {"shop-1.sock", "shop-x.sock", "shop-.sock", "till-1.sock"})
    leaveStaleSocket(folder, name);
  folder.write("shop-2.sock", "no socket");
  const SocketFile living{folder.file("shop-0.sock")};
  const std::string pattern = "ipc://" + folder.file("shop-${pid}.sock");

  for (const char* placeholders : {"", "hads.placeholders=true\n"}) {
    const Application application{placeholders + ("hads.control=" + pattern)};
    const std::string own = "ipc://" + folder.file("shop-" + std::to_string(getpid()) + ".sock");
    CHECK(command({"status", "--control", own, "--timeout", "30s"}).exitCode == 0);
    checkOmits(command({"check", "-c", application.file}).err, "placeholder");
  }
  CHECK(!std::filesystem::exists(folder.file("shop-1.sock")));
  for (const char* name :
       {"shop-0.sock", "shop-2.sock", "shop-x.sock", "shop-.sock", "till-1.sock"})
    CHECK(std::filesystem::exists(folder.file(name)));
}

TEST_CASE("instances are named by a folder, a pattern, a list or a repeated option") {
  const TwoInstances two;
  const Application third{two.settingsOf("shop-${pid}")};
  leaveStaleSocket(two.folder, "dead");
  two.folder.write("notes.txt", "no socket");
  const auto count = [](const RunResult& result) {
    CHECK_MESSAGE(result.exitCode == 0, result.err);
    return Json::parse(result.out).at("instances").size();
  };
  const RunResult all = two.steer({"status", "--json"});
  CHECK(count(all) == 3);
  CHECK(Json::parse(all.out).at("stale") == Json{two.endpointOf("dead")});
  CHECK(count(third.steer({"status", "--json"})) == 1);
  CHECK(count(two.a.steer({"status", "--json", "--control", two.b.endpoint})) == 2);
  CHECK(count(two.steer({"status", "--json", "--control", two.b.endpoint})) == 3);
  CHECK(count(command(
            {"status", "--json", "--timeout", "30s"},
            {.environment = {"HADS_CONTROL=" + two.a.endpoint + "," + two.b.endpoint}})) == 2);

  // An instance that was asked for by name must be there.
  const RunResult named = two.a.steer({"status", "--control", two.endpointOf("dead")});
  CHECK(named.exitCode == 1);
  checkSays(named.out, "no application is listening");
  checkSays(named.out, "db2");

  const TempDir empty;
  leaveStaleSocket(empty, "dead");
  checkFails(command({"status", "--control", empty.path()}), 1, "no application is listening");
  checkFails(two.steer({"events", "--once"}), 2, "one instance");
  checkFails(two.steer({"metrics"}), 2, "one instance");
  const RunResult mistyped = two.steer({"drain", "db2", "--control", "mysql://app:tiger@db/shop"});
  checkFails(mistyped, 2, "ipc://PATH");
  checkOmits(mistyped.out + mistyped.err, "tiger");
  CHECK(two.a.stateOf("db2") == "up");
}

TEST_CASE("status and top add the instances up, and show where they disagree") {
  TwoInstances two;
  const std::string nodes = "db1.url=sqlite:" + two.a.folder.file("db1.db") +
                            "\ndb2.url=sqlite:" + two.a.folder.file("db2.db") + '\n';
  for (const auto& [application, name] : {std::pair{&two.a, "a"}, {&two.b, "b"}}) {
    writeFile(application->file, nodes + two.settingsOf(name));
    application->start();
  }
  const Connection first = two.a.source->getConnection({.target = "db1"});
  const Connection second = two.b.source->getConnection({.target = "db1"});
  const std::string agreed = two.steer({"status"}).out;
  for (const char* part : {"WRITES GO TO", "1/16", "2/16", "The 2 instances that answered agree."})
    checkSays(agreed, part);

  two.b.source->drain("db1");
  for (const RunResult& result :
       {two.steer({"status"}), two.steer({"top", "--once", "--interval", "10ms"})}) {
    CHECK(result.exitCode == 0);
    checkSays(result.out, "disagree on the state of db1:\n  up in " + two.a.endpoint +
                              "\n  draining in " + two.b.endpoint);
    checkSays(result.out, "disagree on the primary:");
    checkSays(result.out, "db1 is draining");
    checkOmits(result.out, "of db2");
  }
  CHECK(
      disagreementAbout(Json::parse(two.steer({"status", "--json"}).out), "primary").at("views") ==
      Json::array({{{"value", "db1"}, {"endpoints", {two.a.endpoint}}},
                   {{"value", nullptr}, {"endpoints", {two.b.endpoint}}}}));

  const Application other{"db3.url=sqlite:db1.db\ndb1.role=replica\nhads.control=" +
                          two.endpointOf("c")};
  const std::string differing = two.steer({"status"}).out;
  for (const char* part : {"the role of db1", "the url of db2", "the state of db3:\n  absent in"})
    checkSays(differing, part);
}

TEST_CASE("drain and resume act in every instance, and report each") {
  const TwoInstances two;
  leaveStaleSocket(two.folder, "dead");
  Connection held = two.a.source->getConnection({.target = "db2"});
  Process drain{commandLine(two.aimed({"drain", "db2", "--wait"}))};
  REQUIRE(eventually([&] {
    return says(drain.out(), two.a.endpoint + ": db2 is draining: 1 connection") &&
           says(drain.out(), two.b.endpoint + ": db2 is drained");
  }));
  REQUIRE(drain.running());
  held.close();
  CHECK(drain.wait() == 0);
  checkSays(drain.out(), "Done in 2 of 2 instances.");
  checkSays(drain.err(), "Skipped 1 socket");

  // db1 is the last usable node of one instance only.
  two.b.source->resume("db2");
  const RunResult partly = two.steer({"drain", "db1", "--json"});
  checkFails(partly, 1, "--force");
  REQUIRE(jsonLines(partly.out).size() == 2);
  for (const Json& line : jsonLines(partly.out))
    CHECK(line.contains("error") == (line.at("endpoint") == two.a.endpoint));
  CHECK(two.b.stateOf("db1") == "draining");

  CHECK(two.steer({"resume", "db2"}).exitCode == 0);
  CHECK(two.a.stateOf("db2") == "up");
  checkFails(two.steer({"resume", "db9"}), 2, "lists the nodes");
}

TEST_CASE("an instance that hangs neither stalls nor spoils the others") {
  const TwoInstances two;
  // It listens and never accepts, like a frozen process, and it is the first in the folder.
  const SocketFile hung{two.folder.file("0")};

  const RunResult status = command(two.aimed({"status", "--json"}, "300ms"));
  CHECK(status.exitCode == 1);
  REQUIRE(Json::parse(status.out).at("instances").size() == 3);
  checkSays(Json::parse(status.out).at("instances").at(0).at("error"), "no answer within");

  Process top{commandLine(two.aimed({"top", "--json", "--interval", "10ms"}, "1h"))};
  Process drain{commandLine(two.aimed({"drain", "db2"}, "1h"))};
  REQUIRE(eventually([&] {
    const std::vector<Json> frames = jsonLines(top.out());
    if (frames.empty()) return false;
    const Json& last = frames.back().at("instances").at(2).at("status");
    return !last.is_null() && nodeNamed(last, "db2").at("state") == "draining";
  }));
  REQUIRE(eventually(
      [&] { return says(drain.out(), two.a.endpoint) && says(drain.out(), two.b.endpoint); }));
  top.signal(SIGINT);
  drain.signal(SIGINT);
  CHECK(top.wait() == 0);
  CHECK(drain.wait() == 1);
  checkSays(drain.out(), "Done in 2 of 3 instances.");
}

TEST_CASE("--require-primary fails status and check when a cluster takes no writes") {
  const Application sound{"db1.cluster=orders\ndb2.cluster=users\n"};
  CHECK(sound.steer({"status", "--require-primary"}).exitCode == 0);
  CHECK(command({"check", "-c", sound.file, "--require-primary"}).exitCode == 0);

  const Application lacking{"db1.cluster=orders\ndb2.cluster=users\ndb2.role=replica\n"};
  CHECK(lacking.steer({"status"}).exitCode == 0);
  CHECK(command({"check", "-c", lacking.file}).exitCode == 0);
  for (const RunResult& result :
       {lacking.steer({"status", "--require-primary"}),
        lacking.steer({"status", "--require-primary", "--control", sound.endpoint}),
        command({"check", "-c", lacking.file, "--require-primary"})}) {
    checkFails(result, 1, "no node takes writes in users");
    checkOmits(result.err, "in orders");
  }
}

TEST_CASE("a node's last error has an age, which starts again with the next error") {
  const TempDir folder;
  const std::string endpoint = "ipc://" + folder.file("hads.sock");
  TestDataSource db{"", {.control = {endpoint}, .hooks = {.log = nullptr}}};
  const auto age = [&] { return db->status().nodes.at(0).lastErrorAge; };
  const auto breakLink = [&] {
    db.loseNextLink();
    db->read([](Connection& connection) { connection.query("SELECT 1"); });
  };
  CHECK(!age());
  breakLink();
  REQUIRE(eventually([&] { return age() > std::chrono::milliseconds{20}; }));

  const auto before = std::chrono::steady_clock::now();
  breakLink();
  REQUIRE(eventually([&] {
    const auto now = age();
    return now && *now <= std::chrono::steady_clock::now() - before;
  }));
  REQUIRE(eventually([&] { return db->status().nodes.at(0).state == NodeState::up; }));

  const Json status =
      Json::parse(command({"status", "--json", "--control", endpoint, "--timeout", "30s"}).out);
  CHECK(nodeNamed(status, "test").at("lastErrorAgeMs") > 0);
  const std::string text = command({"status", "--control", endpoint, "--timeout", "30s"}).out;
  CHECK((says(text, "planned (just now)") || says(text, " s ago)")));
}

}  // namespace
}  // namespace hads::test
