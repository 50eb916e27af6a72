#include "common/setup.hpp"

#include <algorithm>
#include <cstdio>

#include "common/measure.hpp"

namespace hads::bench {

std::string sqliteFile(const test::TempDir& folder, const std::string& name) {
  static const std::string content = [] {
    const test::TempDir scratch;
    UnpooledDataSource maker{{.url = "sqlite:" + scratch.file("first.db") + "?mode=rwc"}};
    maker.getConnection().execute("CREATE TABLE filler (id INTEGER)");
    return test::readFile(scratch.file("first.db"));
  }();
  return folder.write(name + ".db", content);
}

std::vector<NodeConfig> sqliteNodes(const test::TempDir& folder, int count) {
  std::vector<NodeConfig> nodes;
  for (int i = 0; i < count; ++i) {
    const std::string name = "db" + std::to_string(i);
    nodes.push_back({.name = name, .url = "sqlite:" + sqliteFile(folder, name)});
  }
  return nodes;
}

NodeConfig serverNode(const std::string& url, const std::string& name) {
  return {.name = name,
          .url = url,
          .username = test::DatabaseServer::kUser,
          .password = test::DatabaseServer::kPassword};
}

std::unique_ptr<HighAvailableDataSource> open(Config config) {
  if (config.hooks.log) {
    config.hooks.log = [](const Event& event) {
      if (event.severity == Severity::error) logToStandardError(event);
    };
  }
  auto db = std::make_unique<HighAvailableDataSource>(std::move(config));
  awaitAllUp(*db);
  return db;
}

void awaitAllUp(HighAvailableDataSource& db) {
  const auto allUp = [&] {
    const std::vector<NodeStatus> nodes = db.status().nodes;
    return std::ranges::all_of(nodes,
                               [](const NodeStatus& node) { return node.state == NodeState::up; });
  };
  require(db.awaitProbes(test::kPatience) && test::eventually(allUp), "every node to come up");
}

}  // namespace hads::bench
