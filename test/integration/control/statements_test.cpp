#include <doctest/doctest.h>

#include <latch>
#include <regex>

#include "base/fine_histogram.hpp"
#include "control/activity.hpp"
#include "integration/control/site.hpp"
#include "session/statement_monitor.hpp"

namespace hads::test {
namespace {

using namespace std::chrono_literals;

/// The sum of a field over the entries of one statement.
int sumOf(const Json& activity, const std::string& sql, const std::string& field) {
  int sum = 0;
  for (const Json& entry : activity.at("statements"))
    if (entry.at("sql") == sql) sum += entry.at(field).get<int>();
  return sum;
}

Json activityOf(const auto& application) {
  return Json::parse(application.steer({"statements", "--json"}).out);
}

TEST_CASE("statements counts calls and errors by node, with lines and without literals") {
  const Application application;
  HighAvailableDataSource& db = *application.source;
  checkSays(application.steer({"statements"}).out, "No call is running.");
  const std::string line = lineHere(2);
  for (const std::string name : {"tiger", "lion", "puma"}) {
    Connection connection = db.getConnection({.target = "db1"});
    connection.query("SELECT id FROM users WHERE name = '" + name + "' /* secret */");
  }
  CHECK_THROWS_AS(db.read(Sql{"SELECT \"\x1b[2J\" FROM gone"}, {.target = "db2"}), SqlError);

  const Json activity = activityOf(application);
  REQUIRE(activity.at("statements").size() == 2);
  for (const Json& entry : activity.at("statements")) {
    const bool good = entry.at("node") == "db1";
    CHECK(entry.at("calls") == (good ? 3 : 1));
    CHECK(entry.at("errors") == (good ? 0 : 1));
    CHECK(entry.at("medianMs") <= entry.at("p99Ms"));
    CHECK((entry.at("where") == Json::array({line})) == good);
  }
  const std::string text = application.steer({"statements"}).out;
  checkSays(text, "SELECT id FROM users WHERE name = ?");
  for (const char* hidden : {"tiger", "secret", "\x1b"}) checkOmits(text + activity.dump(), hidden);
  checkSays(application.steer({"statements", "--limit", "1"}).out, "1 more");
}

TEST_CASE("ever-changing text keeps the table bounded, and loses no call") {
  const Application application;
  Connection connection = application.source->getConnection({.target = "db1"});
  constexpr int kTexts = 1200;
  for (int i = 0; i < kTexts; ++i)
    connection.query("SELECT id AS c" + std::to_string(i) + " FROM users");
  connection.query("SELECT id AS " + std::string(50'000, 'x') + " FROM users");
  const Json statements = activityOf(application).at("statements");
  CHECK(statements.size() <= detail::StatementMonitor::kMostStatements + 1);
  int calls = 0;
  std::size_t longest = 0;
  for (const Json& entry : statements) {
    calls += entry.at("calls").get<int>();
    longest = std::max(longest, entry.at("sql").dump().size());
  }
  CHECK(calls == kTexts + 1);
  CHECK(longest < 2 * detail::StatementMonitor::kLongestText);
  checkSays(application.steer({"statements"}).out, "(other statements)");
}

TEST_CASE("without the control channel nothing is collected") {
  const Application application;
  Config config = Config::fromFile(application.file);
  config.control = {};
  HighAvailableDataSource db{std::move(config)};
  for (HighAvailableDataSource* source : {&db, application.source.get()}) {
    CHECK_THROWS_AS(source->read(Sql{"SELECT * FROM gone"}, {.target = "db1"}), SqlError);
    CHECK(statusOf(*source, "db1").pool.statementErrors == (source == &db ? 0 : 1));
  }
}

TEST_CASE("statements adds instances up, and fails if one does not answer") {
  const Application one;
  const Application two;
  one.source->read(Sql{"SELECT 1"}, {.target = "db1"});
  Connection held = two.source->getConnection({.target = "db1"});
  held.query("SELECT 2");
  const std::string text =
      command({"statements", "--control", one.endpoint + ',' + two.endpoint, "--timeout", "30s"})
          .out;
  checkSays(text, " in " + two.endpoint);
  checkSays(text, "      2       0       0");
  const RunResult result = command({"statements", "--json", "--timeout", "30s", "--control",
                                    one.endpoint + ",ipc://" + one.folder.file("none")});
  checkFails(result, 1, "no application is listening");
  const Json instances = Json::parse(result.out).at("instances");
  CHECK(sumOf(instances.at(0).at("activity"), "SELECT ?", "calls") == 1);
  CHECK(instances.at(1).at("activity").is_null());
}

TEST_CASE("reads that share an exchange keep their own lines and their own errors") {
  const Site site{sharedPair(ServerKind::postgres).primary->properties("db1") +
                  "hads.maxActive=1\n"};
  constexpr int kEach = 200;
  std::latch done{std::ptrdiff_t{2} * kEach};
  const auto count = [&done](const std::exception_ptr&, const std::optional<ResultSet>&) {
    done.count_down();
  };
  const std::string line = lineHere(2);
  for (int i = 0; i < kEach; ++i) {
    site.db->startRead(Sql{"SELECT id FROM stock WHERE id = ?", i}, {}, count);
    site.db->startRead(Sql{"SELECT 1 / ?", i % 50}, {}, count);
  }
  REQUIRE(eventually([&] { return done.try_wait(); }));
  const Json activity = activityOf(site);
  for (const Json& entry : activity.at("statements")) {
    const bool divides = entry.at("sql") == "SELECT ? / ?";
    CHECK(entry.at("where").size() == 1);
    CHECK((entry.at("where").at(0) == line) != divides);
    CHECK(entry.at("errors") == (divides ? 4 : 0));
  }
  CHECK(sumOf(activity, "SELECT id FROM stock WHERE id = ?", "calls") >= kEach);
}

TEST_CASE("a hedge is counted on the node that was late") {
  const auto& [primary, replica] = sharedPair(ServerKind::postgres);
  Relay relay{replica->port()};
  const Site site{primary->properties("db1") +
                  DatabaseServer::properties("db2", replica->url(relay.port())) +
                  "hads.suspectAfter=6s\n"};
  const Sql read{"SELECT note FROM stock"};
  for (int i = 0; i < 30; ++i) site.db->read(read);
  relay.stallAll();
  site.db->read(read);
  relay.resume();
  const Json activity = activityOf(site);
  CHECK(sumOf(activity, "SELECT note FROM stock", "hedges") == site.db->status().hedges);
  CHECK(site.db->status().hedges > 0);
}

TEST_CASE("the percentiles are at most an eighth too high") {
  namespace buckets = detail::fine_histogram;
  for (Duration time = 8us; time < 1h; time += time / 7) {
    const Duration end = buckets::endOf(buckets::bucketOf(time));
    CHECK((end > time && end <= time + time / 8));
  }
  detail::control::StatementStats stats{.total = 1min, .buckets = {{1ms, 50}, {9s, 1}}};
  add(stats, {.buckets = {{1ms, 10}, {2ms, 38}, {5s, 1}}});
  CHECK(stats.calls == 100);
  CHECK(stats.median == 1ms);
  CHECK(stats.p99 == 5s);
}

TEST_CASE("top shows the latency and the errors of the last interval") {
  const Application application;
  Process top{commandLine(application.aimed({"top", "--interval", "50ms"}))};
  const std::regex row{R"(db2 .* [0-9.]+ [um]?s +[<>][0-9]+ [um]?s +[0-9]+\.[0-9] )"};
  CHECK(eventually([&] {
    CHECK_THROWS(application.source->read(Sql{"SELECT * FROM gone"}, {.target = "db2"}));
    return std::regex_search(top.out(), row);
  }));
  checkSays(top.out(), "ERRORS/S");
}

}  // namespace
}  // namespace hads::test
