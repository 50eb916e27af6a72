#include <doctest/doctest.h>

#include <set>

#include "config/duration.hpp"
#include "config/node_check.hpp"
#include "listeners/table.hpp"
#include "unit/config/reading.hpp"

namespace hads::test {
namespace {

std::string valueAfter(const std::string& line, std::string_view name) {
  detail::Settings settings = contentOf("a.url=sqlite:a\n" + line).settings;
  const detail::SettingTable table = detail::allSettings(settings);
  return detail::findSetting(table, name)->text();
}

std::string faultAfter(const std::string& line) { return faultOfText("a.url=sqlite:a\n" + line); }

TEST_CASE("durations take a unit") {
  for (const auto& [text, shortest] : Properties{{"250ms", "250ms"},
                                                 {"1.5 s", "1500ms"},
                                                 {"120 Seconds", "2m"},
                                                 {"24h", "1d"},
                                                 {"365d", "365d"},
                                                 {"0", "0"}})
    CHECK(detail::formatDuration(detail::parseDuration(text)) == shortest);
  for (const auto& [text, cause] : Properties{{"5", "needs a unit"},
                                              {"-1s", "is negative"},
                                              {"366d", "limit of 365d"},
                                              {"1,5s", "is no duration"},
                                              {"1m30s", "is no duration"},
                                              {"1e3s", "is no duration"},
                                              {"", "is no duration"}})
    CHECK(faultOf([&given = text] { detail::parseDuration(given); }) == Holds{cause});
}

TEST_CASE("a bare number has the unit of the Druid key of that name") {
  CHECK(valueAfter("hads.maxWait=5000", "maxWait") == "5s");
  CHECK(valueAfter("hads.connectTimeout=500", "connectTimeout") == "500ms");
  CHECK(valueAfter("hads.queryTimeout=3", "queryTimeout") == "3s");
  CHECK(valueAfter("hads.validationQueryTimeout=2", "validationTimeout") == "2s");
  CHECK(valueAfter("hads.minEvictableIdleTimeMillis=60000", "idleTimeout") == "1m");
  CHECK(valueAfter("hads.phyTimeoutMillis=-1", "maxLifetime") == "0");
  CHECK(faultAfter("hads.idleTimeout=60000") == Holds{"needs a unit"});
}

TEST_CASE("a number that may have a thousands separator is not guessed at") {
  CHECK(faultAfter("hads.maxWait=5.000") == Holds{"'5.000' needs a unit"});
  CHECK(faultAfter("hads.maxWait=5,000") == Holds{"'5,000' is no duration"});
  CHECK(faultAfter("hads.maxActive=1.000") == Holds{"'1.000' is no whole number"});
}

TEST_CASE("Druid's keys for high availability keep their meaning") {
  CHECK(valueAfter("druid.ha.random.checkingIntervalSeconds=10", "probeInterval") == "10s");
  CHECK(valueAfter("druid.ha.random.recoveryIntervalSeconds=120", "recoveryInterval") == "2m");
  CHECK(valueAfter("druid.ha.random.blacklistThreshold=5", "failureThreshold") == "5");
  CHECK(valueAfter("allowEmptyPoolWhenUpdate=true", "allowEmptyPoolWhenUpdate") == "true");
  CHECK(linesOf(contentOf("a.url=sqlite:a\npoolPurgeIntervalSeconds=60").warnings) ==
        Holds{":2: poolPurgeIntervalSeconds has no effect"});
}

TEST_CASE("a choice may be spelt as Java spells it") {
  for (const std::string level :
       {"readCommitted", "READ COMMITTED", "TRANSACTION_READ_COMMITTED", "2"})
    CHECK(valueAfter("hads.isolation=" + level, "isolation") == "readCommitted");
  CHECK(valueAfter("hads.readOnly=TRUE ", "readOnly") == "true");
  CHECK(faultAfter("hads.selector=fastest") ==
        Holds{"'fastest' is not random, stickyRandom, byName or leastBusy"});
}

TEST_CASE("values out of range, or at odds, are refused and never replaced") {
  CHECK(faultAfter("hads.maxActive=0") ==
        "db.properties:2: hads.maxActive: '0' must be 1 to 10000");
  CHECK(faultAfter("hads.maxActive=99999999999") == Holds{"is out of range"});
  CHECK(faultAfter("hads.minIdle=5\nhads.maxActive=4") ==
        "db.properties:3: minIdle (5) is above maxActive (4)");
  CHECK(faultAfter("hads.minIdle=4\na.maxActive=2") == Holds{"node a: minIdle (4) is above"});
  CHECK(faultAfter("hads.commitTable=t; DROP TABLE t") == Holds{"NAME or SCHEMA.NAME"});
}

TEST_CASE("settings from code pass the same checks") {
  CHECK(faultOf([] { detail::checkSettings({.health = {.probeInterval = {}}}); }) ==
        "probeInterval (0) must be 1ms to 365d");
  CHECK(faultOf([] { detail::checkNode({.name = "a", .url = "sqlite:a", .weight = -1}, {}); }) ==
        "node a: weight (-1) must be 0 to 1000000");
  CHECK(faultOf([] { detail::checkNode({.url = "sqlite:a", .pool = {{"maxActiv", "1"}}}, {}); }) ==
        Holds{"did you mean 'maxActive'?"});
  CHECK(faultOf([] { detail::checkNode({.url = "sqlite:a", .driver = "mysql"}, {}); }) ==
        "the driver 'mysql' cannot open a sqlite URL");
}

TEST_CASE("a further listener needs only its row, and two cannot be chosen at once") {
  detail::FileSource source{.name = "db.properties", .defaults = detail::defaultSettings()};
  source.defaults.listeners.push_back(
      {"Catalogue", std::string{},
       [](std::any& values) -> detail::SettingTable {
         return {{"catalogue.name", std::any_cast<std::string>(&values), ""}};
       },
       nullptr});
  const detail::FileContent content = detail::readContent("hads.catalogue.name=shop", source);
  const detail::ListenerSettings* const chosen = detail::chosenListener(content.settings);
  REQUIRE(chosen != nullptr);
  CHECK(std::any_cast<std::string>(chosen->values) == "shop");
  CHECK(faultOf([&] {
          detail::readContent("hads.zookeeper.connect=zk.example\nhads.catalogue.name=a", source);
        }) == "db.properties:2: hads.catalogue.name cannot stand beside hads.zookeeper.connect");
}

TEST_CASE("a skipped URL parameter is a warning unless it only tunes the Java driver") {
  const auto check = [](const std::string& url) { return detail::checkNode({.url = url}, {}); };
  for (const std::string url :
       {"jdbc:mysql://h/d?serverTimezone=Asia/Shanghai", "jdbc:mysql://h/d?connectionTimeZone=UTC",
        "jdbc:mysql://h/d?characterEncoding=GBK", "jdbc:mysql://h/d?tinyInt1isBit=false",
        "jdbc:mysql://h/d?cachePrepStmts=true&sendFractionalSeconds=false",
        "jdbc:postgresql://h/d?autosave=always", "jdbc:postgresql://h/d?madeUp=1",
        "jdbc:sqlite:a?date_class=text"})
    CHECK_MESSAGE(check(url).noticeSeverity == Severity::warning, url);
  const detail::CheckedNode tuned = check("jdbc:mysql://h/d?cachePrepStmts=true&useUnicode=true");
  CHECK(tuned.notice == Holds{"cachePrepStmts, useUnicode"});
  CHECK(tuned.noticeSeverity == Severity::info);
}

TEST_CASE("each setting has a name and a field of its own, and reads back its default") {
  detail::Settings settings = detail::defaultSettings();
  std::set<std::string> states;
  const detail::SettingTable table = detail::allSettings(settings);
  for (const detail::Setting& setting : table) {
    INFO(setting.name);
    CHECK(detail::findSetting(table, setting.name) == &setting);
    if (!setting.alias.name.empty())
      CHECK(detail::findSetting(table, setting.alias.name) == &setting);
    const std::string before = setting.text();
    setting.assign(before);
    CHECK(setting.text() == before);

    for (const char* other :
         {"7s", "7", "true", "false", "never", "byName", "serializable", "latest", "any"})
      if (setting.text() == before) faultOf([&] { setting.assign(other); });
    std::string state;
    for (const detail::Setting& each : table) state += each.text() + "|";
    CHECK(states.insert(state).second);
    setting.assign(before);
  }
}

}  // namespace
}  // namespace hads::test
