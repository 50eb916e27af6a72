#include "integration/control/site.hpp"

#include <doctest/doctest.h>

#include <map>

namespace hads::test {
namespace {

std::string withPatience(std::string lines) {
  if (!says(lines, "hads.suspectAfter")) lines += "hads.suspectAfter=30s\n";
  return lines + "hads.downAfter=30s\nhads.connectTimeout=30s\nhads.probeInterval=100ms\n";
}

}  // namespace

ServerPair& sharedPair(ServerKind kind) {
  static std::map<ServerKind, ServerPair> pairs;
  ServerPair& pair = pairs[kind];
  if (pair.replica) return pair;
  ServerOptions options{.settings = {{"max_connections", "20"}}};
  if (!isPostgres(kind)) {
    options.settings.emplace_back("performance_schema", "ON");
    options.settings.emplace_back("performance_schema_instrument", "wait/lock/metadata/sql/mdl=ON");
  }
  pair.primary = startServer(kind, options);
  pair.primary->sql("CREATE TABLE stock (id INT PRIMARY KEY, n INT, note VARCHAR(40))");
  pair.primary->sql("INSERT INTO stock VALUES (1, 0, 'new')");
  pair.replica = pair.primary->startReplica();
  return pair;
}

std::string pairLines(ServerKind kind) {
  const ServerPair& pair = sharedPair(kind);
  return pair.primary->properties("db1") + pair.replica->properties("db2");
}

Site::Site(const std::string& lines)
    : file{folder.write("app.properties", withPatience(lines) + "hads.control=" + endpoint)} {
  Config config = Config::fromFile(file);
  config.hooks.log = nullptr;
  db = std::make_unique<HighAvailableDataSource>(std::move(config));
  REQUIRE(db->awaitProbes(kPatience));
}

Site::Site(ServerKind kind, const std::string& lines) : Site{pairLines(kind) + lines} {}

RunResult Site::steer(Argv arguments) const {
  arguments.insert(arguments.end(), {"--control", endpoint, "--timeout", "30s"});
  return command(arguments);
}

std::string Site::awaitOutput(const Argv& arguments, const std::string& part) const {
  std::string output;
  const bool seen = eventually([&] {
    output = steer(arguments).out;
    return says(output, part);
  });
  REQUIRE_MESSAGE(seen, "no \"", part, "\" in: ", output);
  return output;
}

RunResult checkLines(const std::string& lines, const Argv& options) {
  const TempDir folder;
  Argv arguments{"check", "-c", folder.write("app.properties", withPatience(lines))};
  arguments.insert(arguments.end(), options.begin(), options.end());
  RunResult result = command(arguments);
  checkOmits(result.out + result.err, DatabaseServer::kPassword);
  return result;
}

std::string lineHere(int offset, std::source_location here) {
  return std::string{here.file_name()} + ':' +
         std::to_string(static_cast<int>(here.line()) + offset);
}

void BackgroundCall::finish() {
  REQUIRE(done_.wait_for(kPatience) == std::future_status::ready);
  done_.get();
}

}  // namespace hads::test
