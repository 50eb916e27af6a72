#pragma once

#include <memory>
#include <string>
#include <vector>

#include "hads/high_available_data_source.hpp"
#include "support/database_server.hpp"
#include "support/temp_dir.hpp"

namespace hads::bench {

/// Makes a small SQLite database, and gives its path.
std::string sqliteFile(const test::TempDir& folder, const std::string& name);
/// The nodes `db0`, `db1` and so on, each with a file of its own.
std::vector<NodeConfig> sqliteNodes(const test::TempDir& folder, int count);
NodeConfig serverNode(const std::string& url, const std::string& name = "db");

/// A data source whose nodes are all up. If `config` has a log, it shows only errors.
std::unique_ptr<HighAvailableDataSource> open(Config config);
void awaitAllUp(HighAvailableDataSource& db);

}  // namespace hads::bench
