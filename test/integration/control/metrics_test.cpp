#include <doctest/doctest.h>
#include <prometheus/collectable.h>
#include <prometheus/metric_family.h>
#include <prometheus/text_serializer.h>

#include "control/metrics.hpp"
#include "hads/prometheus.hpp"
#include "integration/control/application.hpp"

namespace hads::test {
namespace {

constexpr const char* kOddNodes = R"(say\ "hi"\\,{x\=1}.url=sqlite:db1.db
données-東京.url=sqlite:db2.db
9\ lives.url=sqlite:missing.db
)";

void checkWithPromtool(const std::string& metrics) {
  const RunResult result = run({"promtool", "check", "metrics"}, {.input = metrics});
  CHECK_MESSAGE(result.exitCode == 0, result.out, result.err);
}

std::string scrape(const prometheus::Collectable& collectable) {
  return prometheus::TextSerializer{}.Serialize(collectable.Collect());
}

std::string seriesOf(const std::string& metric, const std::string& node, const std::string& rest) {
  return '\n' + metric + "{db_client_connection_pool_name=\"" + node + '"' + rest + '\n';
}

TEST_CASE("the command and the collectable count what happened, and pass promtool with odd names") {
  const Application application{kOddNodes};
  for (int i = 0; i < 3; ++i)
    application.source->getConnection({.target = "db1"}).query("SELECT * FROM users");
  const Connection held = application.source->getConnection({.target = "db2"});

  for (const std::string& metrics :
       {application.steer({"metrics"}).out, scrape(*prometheusCollectable(application.source))}) {
    checkWithPromtool(metrics);
    for (const std::string& series : {
             seriesOf("hads_borrows_total", "db1", "} 3"),
             seriesOf("db_client_connection_wait_time_seconds_count", "db1", "} 3"),
             seriesOf("db_client_operation_duration_seconds_bucket", "db1", ",le=\"+Inf\"} 3"),
             seriesOf("db_client_connections", "db2", ",db_client_connection_state=\"used\"} 1"),
             seriesOf("db_client_connection_max", R"(say \"hi\"\\,{x=1})", "} 8"),
             seriesOf("hads_node_state", "données-東京", ",state=\"up\"} 1"),
             seriesOf("hads_node_state", "9 lives", ",state=\"down\"} 1"),
             seriesOf("hads_node_state", "9 lives", ",state=\"up\"} 0"),
             std::string{"\nhads_failovers_total 0\n"},
         })
      checkSays(metrics, series);
  }

  const Json json = Json::parse(application.steer({"metrics", "--json"}).out);
  CHECK(json.at("metrics").at(0).at("name") == "db_client_connections");
  CHECK(json.at("metrics").at(0).at("samples").size() == 2 * 5);
}

TEST_CASE("one collectable tells data sources apart, and outlives them") {
  Application shop;
  const Application stock;
  const auto collectable = prometheusCollectable({{"shop", shop.source}, {"stock", stock.source}});
  checkWithPromtool(scrape(*collectable));
  checkSays(scrape(*collectable), "hads_failovers_total{data_source=\"shop\"} 0");
  shop.source.reset();
  checkOmits(scrape(*collectable), "\"shop\"");
  checkSays(scrape(*collectable), "\"stock\"");
}

TEST_CASE("what overload and sick nodes lead to is exported") {
  Status status;
  status.shed = 1;
  status.retriesRefused = 2;
  status.hedges = 3;
  status.hedgesWon = 4;
  status.hedgesRefused = 5;
  status.asyncWaiting = 6;
  NodeStatus& node = status.nodes.emplace_back();
  node.name = "db1";
  node.outlier = true;
  node.timesOutlier = 7;
  node.pool.cancelsRefused = 8;

  const std::string metrics = exposition(detail::control::collectMetrics({{"", status}}));
  for (const char* line : {"\nhads_shed_total 1\n", "\nhads_retries_refused_total 2\n",
                           "\nhads_hedges_total 3\n", "\nhads_hedges_won_total 4\n",
                           "\nhads_hedges_refused_total 5\n", "\nhads_async_waiting 6\n"})
    checkSays(metrics, line);
  checkSays(metrics, seriesOf("hads_node_outlier", "db1", "} 1"));
  checkSays(metrics, seriesOf("hads_node_outliers_total", "db1", "} 7"));
  checkSays(metrics, seriesOf("hads_cancels_refused_total", "db1", "} 8"));
}

TEST_CASE("lag, failovers and retries are exported, and a replaced node gives each series once") {
  Status status;
  status.failovers = 2;
  status.readRetries = 7;
  status.nodes.resize(2);
  for (NodeStatus& node : status.nodes) {
    node.name = "line\nbreak\xff";
    node.pool.active = 2;
  }
  status.nodes[0].listed = false;
  status.nodes[0].pool.requests = 900;
  status.nodes[1].pool.requests = 5;
  status.nodes[1].lag = std::chrono::milliseconds{1500};

  const std::string metrics = exposition(detail::control::collectMetrics({{"", status}}));
  checkWithPromtool(metrics);
  const std::string name = R"(line\\nbreak\\xff)";
  checkSays(metrics, seriesOf("hads_node_lag_seconds", name, "} 1.5"));
  checkSays(metrics, seriesOf("hads_borrows_total", name, "} 5"));
  checkOmits(metrics, "} 900");
  checkSays(metrics,
            seriesOf("db_client_connections", name, ",db_client_connection_state=\"used\"} 4"));
  checkSays(metrics, "\nhads_failovers_total 2\n");
  checkSays(metrics, "\nhads_retries_total{call=\"read\"} 7\n");
}

}  // namespace
}  // namespace hads::test
