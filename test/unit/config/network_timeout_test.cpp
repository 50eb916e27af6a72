// A pool for a single URL has no probes, so only a timeout ends its wait for a frozen server.

#include <doctest/doctest.h>

#include <future>
#include <memory>
#include <vector>

#include "hads/factory.hpp"
#include "support/database_server.hpp"

namespace hads::test {
namespace {

/// One pool for each way in which other pools' files state a network timeout of a second.
std::vector<std::unique_ptr<DataSource>> poolsWithTimeouts(const DatabaseServer& server) {
  const std::string url = "jdbc:" + server.url();
  // pgjdbc counts in seconds, and Connector/J in milliseconds.
  const std::string second = isPostgres(server.kind()) ? "1" : "1000";
  std::vector<std::unique_ptr<DataSource>> pools;
  const auto add = [&](SettingsDialect dialect, Properties keys) {
    keys.insert({{"url", url},
                 {"username", DatabaseServer::kUser},
                 {"password", DatabaseServer::kPassword}});
    pools.push_back(makeDataSource(keys, {.dialect = dialect, .hooks = {.log = nullptr}}));
  };
  add(SettingsDialect::druid, {{"socketTimeout", "1000"}});
  add(SettingsDialect::mybatis, {{"defaultNetworkTimeout", "1000"}});
  add(SettingsDialect::mybatis, {{"defaultNetworkTimeout", "1000"}, {"type", "UNPOOLED"}});
  add(SettingsDialect::hikari, {{"dataSource.socketTimeout", second}});
  add(SettingsDialect::dbcp, {{"connectionProperties", "socketTimeout=" + second}});
  add(SettingsDialect::c3p0, {{"url", url + "?socketTimeout=" + second}});
  return pools;
}

TEST_CASE("a network timeout ends the wait for a frozen server, in a statement and in a commit") {
  for (const ServerKind kind : {ServerKind::postgres, ServerKind::mariadb}) {
    INFO(kindName(kind));
    const auto server = startServer(kind);
    const auto pools = poolsWithTimeouts(*server);
    std::vector<Connection> connections;
    connections.reserve(pools.size());
    for (const auto& pool : pools) connections.push_back(pool->getConnection());
    Connection writer = pools.front()->getConnection();
    server->sql("CREATE TABLE frozen (n INT)");
    Transaction transaction = writer.begin();
    writer.execute("INSERT INTO frozen VALUES (1)");

    server->freeze();
    std::vector<std::future<void>> waits;
    waits.reserve(connections.size());
    for (Connection& connection : connections)
      waits.push_back(std::async(std::launch::async, [&] { connection.query("SELECT 1"); }));
    CHECK_THROWS_AS(transaction.commit(), OutcomeUnknown);
    for (std::future<void>& wait : waits) CHECK_THROWS_AS(wait.get(), Timeout);
    server->thaw();
  }
}

}  // namespace
}  // namespace hads::test
