// What the command does before it touches a database or an application.

#include <doctest/doctest.h>

#include "build_options.hpp"
#include "integration/control/application.hpp"

namespace hads::test {
namespace {

TEST_CASE("the help lists every command, and each has examples and --json") {
  const RunResult overview = command({"--help"});
  CHECK(overview.exitCode == 0);
  for (const std::string name : {"check", "query", "load", "register", "status", "statements",
                                 "top", "events", "metrics", "drain", "resume", "keygen"}) {
    checkSays(overview.out, "\n  " + name + " ");
    const RunResult help = command({name, "--help"});
    CHECK(help.exitCode == 0);
    checkSays(help.out, "Examples:\n  hads " + name);
    checkSays(help.out, "--json");
  }
  CHECK(command({"help"}).out == overview.out);
  checkSays(command({"help", "drain"}).out, "--force");
}

TEST_CASE("the version is the build's") {
  CHECK(command({"--version"}).out.starts_with("hads " HADS_VERSION "\n"));
  CHECK(Json::parse(command({"--version", "--json"}).out).at("version") == HADS_VERSION);
}

TEST_CASE("bad usage exits with 2, says what to do, and repeats no secret") {
  const std::vector<std::pair<Argv, std::string>> mistakes{
      {{}, "Start with"},
      {{"staus"}, "did you mean `hads status`?"},
      {{"postgresql://app:tiger@db/shop"}, "`hads --help` lists"},
      {{"check"}, "-c FILE"},
      {{"check", "app.properties"}, "-c FILE"},
      {{"check", "-c", "postgresql://app:tiger@db/shop"}, "not a URL"},
      {{"check", "-c", "f", "--password=tiger"}, "has no option --password"},
      {{"check", "-c", "f", "-ptiger"}, "has no option -p"},
      {{"query", "-c", "f"}, "needs SQL"},
      {{"query", "-c", "f", "--read", "--write", "SELECT 1"}, "--read"},
      {{"load", "-c", "f"}, "--sql"},
      {{"load", "-c", "f", "--sql", "SELECT", "1"}, "put quotes"},
      {{"load", "-c", "f", "--sql", "x", "--threads", "0"}, "--threads"},
      {{"load", "-c", "f", "--sql", "x", "--duration", "soon"}, "--duration"},
      {{"load", "-c", "f", "--sql", "x", "--interval", "0s"}, "at least"},
      {{"status"}, "--control ENDPOINT"},
      {{"status", "--control", "mysql://app:tiger@db/shop"}, "ipc://PATH"},
      {{"status", "--control", "tcp://app:tiger@db:1"}, "tcp://ADDRESS:PORT"},
      {{"drain", "--control", "ipc:///missing"}, "needs NODE"},
      {{"events", "--control", "ipc:///missing", "--after", "-1"}, "--after"},
      {{"keygen"}, "needs FILE"},
      {{"register", "--name", "db1"}, "--connect"},
      {{"register", "--connect", "127.0.0.1:1", "--name", "db1", "tiger"}, "KEY=VALUE"},
  };
  for (const auto& [arguments, advice] : mistakes) {
    const RunResult result = command(arguments, {.environment = {"HADS_CONTROL="}});
    checkFails(result, 2, advice);
    checkOmits(result.err, "tiger");
    CHECK(result.out == "");
  }
}

TEST_CASE("--control wins over HADS_CONTROL") {
  const Application application;
  const std::string other = "ipc://" + application.folder.file("other.sock");
  const RunResult result =
      command(application.aimed({"drain", "db2"}), {.environment = {"HADS_CONTROL=" + other}});
  CHECK_MESSAGE(result.exitCode == 0, result.err);
  CHECK(application.stateOf("db2") == "draining");
}

TEST_CASE("with --json an error is JSON too") {
  for (const Argv& arguments : std::vector<Argv>{{"check", "-c", "/missing.properties", "--json"},
                                                 {"--json", "check"},
                                                 {"load", "--threads", "many", "--json"},
                                                 {"frobnicate", "--json"}}) {
    const RunResult result = command(arguments);
    CHECK(result.exitCode == 2);
    CHECK(Json::parse(result.out).at("error").is_string());
  }
}

TEST_CASE("output that cannot be written is a failure") {
  checkFails(run({"sh", "-c", "exec \"$0\" --version >/dev/full", commandLine({})[0]}), 1,
             "cannot write the output");
}

}  // namespace
}  // namespace hads::test
