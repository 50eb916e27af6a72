#include <doctest/doctest.h>

#include <fstream>
#include <regex>
#include <set>

#include "control/metrics.hpp"
#include "integration/control/application.hpp"
#include "support/paths.hpp"

namespace hads::test {
namespace {

/// The first group of each match in a file of the source.
std::set<std::string> matchesIn(const std::string& path, const std::string& pattern) {
  const std::regex wanted{pattern};
  std::ifstream file{sourceDir() + '/' + path};
  std::set<std::string> found;
  for (std::string line; std::getline(file, line);)
    found.insert(std::sregex_token_iterator{line.begin(), line.end(), wanted, 1}, {});
  return found;
}

TEST_CASE("each alert fires on its fault, and not before") {
  const std::string folder = sourceDir() + "/test/integration/control";
  runOrThrow({"promtool", "check", "rules", sourceDir() + "/packaging/hads-alerts.yml"});
  const RunResult result = run({"promtool", "test", "rules", folder + "/alerts_test.yml"});
  CHECK_MESSAGE(result.exitCode == 0, result.out, result.err);
}

TEST_CASE("the alerts are those of the manual, and each is tested") {
  const auto alerts = matchesIn("packaging/hads-alerts.yml", "alert: (Hads\\w+)");
  CHECK(!alerts.empty());
  CHECK(alerts == matchesIn("docs/operations.md", "`(Hads\\w+)`"));
  CHECK(alerts == matchesIn("test/integration/control/alerts_test.yml", "alertname: (Hads\\w+)"));
}

TEST_CASE("each alert watches a metric that hads exports") {
  Status status;
  status.nodes.resize(1);
  const std::string metrics = exposition(detail::control::collectMetrics({{"", status}}));
  for (const std::string& name : matchesIn("packaging/hads-alerts.yml", "expr: .*?(hads_\\w+)"))
    CHECK_MESSAGE(says(metrics, "# TYPE " + name + ' '), name);
}

}  // namespace
}  // namespace hads::test
