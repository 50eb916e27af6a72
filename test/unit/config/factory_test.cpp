#include <doctest/doctest.h>

#include <atomic>
#include <mutex>
#include <thread>

#include "drivers/built_in.hpp"
#include "hads/factory.hpp"
#include "hads/high_available_data_source.hpp"
#include "support/eventually.hpp"
#include "support/temp_dir.hpp"
#include "unit/config/reading.hpp"

namespace hads::test {
namespace {

const FactoryOptions kQuiet{.hooks = {.log = nullptr}};

std::string newDatabase(const TempDir& dir, const std::string& name) {
  return "sqlite:" + dir.file(name) + "?mode=rwc";
}

/// An application's driver with a syntax of its own, `vault:USER/PASSWORD@PATH`, over SQLite.
class VaultDriver final : public Driver {
 public:
  static VaultDriver& registered() {
    static const auto driver = [] {
      auto made = std::make_shared<VaultDriver>();
      registerDriver("vault", made);
      return made;
    }();
    return *driver;
  }

  SqlDialect dialect() const noexcept override { return SqlDialect::sqlite; }

  EndpointReport check(const Endpoint& endpoint) const override {
    if (endpoint.url.find('@') == std::string::npos) throw ConfigError{"a vault needs an @"};
    return {};
  }

  std::unique_ptr<DriverConnection> connect(const Endpoint& endpoint, Waiter& waiter) override {
    {
      const std::lock_guard lock{mutex_};
      last_ = endpoint;
    }
    Endpoint file;
    file.scheme = "sqlite";
    file.database = endpoint.url.substr(endpoint.url.find('@') + 1);
    file.parameters = {{"mode", "rwc"}};
    return detail::findDriver("sqlite")->connect(file, waiter);
  }

  Endpoint last() const {
    const std::lock_guard lock{mutex_};
    return last_;
  }

 private:
  mutable std::mutex mutex_;
  Endpoint last_;
};

TEST_CASE("the factory makes a pool for a url") {
  const TempDir dir;
  const auto source = makeDataSource({{"url", newDatabase(dir, "a")}, {"maxActive", "3"}});
  CHECK(source->getConnection().queryOne<int>("SELECT 7") == 7);
  CHECK(dynamic_cast<PooledDataSource&>(*source).stats().maxActive == 3);
}

TEST_CASE("the factory makes an unpooled source, whose every borrow is a new session") {
  const TempDir dir;
  const auto source = makeDataSource(
      {{"type", "UNPOOLED"}, {"url", newDatabase(dir, "a")}, {"hads.resetOnReturn", "never"}},
      {.dialect = SettingsDialect::mybatis});
  CHECK(dynamic_cast<UnpooledDataSource*>(source.get()) != nullptr);
  for (int i = 0; i < 2; ++i)
    CHECK_NOTHROW(source->getConnection().execute("CREATE TEMP TABLE t (n)"));
}

TEST_CASE("the factory makes a router for named nodes") {
  const TempDir dir;
  const auto source = makeDataSource(
      {{"a.url", newDatabase(dir, "a")}, {"b.url", newDatabase(dir, "b")}, {"selector", "byName"}},
      kQuiet);
  CHECK(dynamic_cast<HighAvailableDataSource&>(*source).status().nodes.size() == 2);
  CHECK(source->getConnection({.target = "b"}).nodeName() == "b");
}

TEST_CASE("a loaded Druid source follows its dataSourceFile, with the outer settings") {
  const TempDir dir;
  dir.write("conf/nodes.properties", "ha.a.url=sqlite:a.db?mode=rwc\nhb.x.url=sqlite:x.db");
  const auto source =
      loadDataSource(dir.write("conf/druid.properties",
                               "dataSourceFile=nodes.properties\npropertyPrefix=ha\nmaxActive=3"),
                     {.dialect = SettingsDialect::druid, .hooks = kQuiet.hooks});
  const auto& router = dynamic_cast<HighAvailableDataSource&>(*source);
  CHECK(source->getConnection().nodeName() == "ha.a");

  dir.replace("conf/nodes.properties",
              "ha.a.url=sqlite:a.db?mode=rwc\nha.b.url=sqlite:b.db?mode=rwc");
  REQUIRE(eventually([&] { return router.status().nodes.size() == 2; }));
  CHECK(router.status().nodes.at(1).pool.maxActive == 3);
}

TEST_CASE("the factory's notices reach the hooks once") {
  const TempDir dir;
  std::vector<std::string> notices;
  makeDataSource({{"url", newDatabase(dir, "a")}, {"lifo", "false"}, {"hads.maxLag", "1s"}},
                 {.dialect = SettingsDialect::dbcp,
                  .hooks = {.log = [&](const Event& event) { notices.push_back(event.message); }}});
  REQUIRE(notices.size() == 2);
  CHECK(notices[0] == Holds{"lifo has no effect"});
  CHECK(notices[1] == "maxLag has no effect unless type is highAvailable");
}

TEST_CASE("a skipped parameter that may change results is logged as a warning") {
  const TempDir dir;
  for (const char* key : {"url", "a.url"}) {
    std::atomic<bool> warned = false;
    const auto log = [&warned](const Event& event) {
      if (event.message == Holds{"date_class"}) warned = event.severity == Severity::warning;
    };
    const auto source = makeDataSource({{key, newDatabase(dir, "a") + "&date_class=text"}},
                                       {.hooks = {.log = log}});
    CHECK(eventually([&] { return warned.load(); }));
  }
}

TEST_CASE("the factory refuses properties that name no database, or two kinds of source") {
  const auto fault = [](const Properties& given) {
    return faultOf([&] { makeDataSource(given); });
  };
  CHECK(fault({}) == "there is no url");
  CHECK(fault({{"type", "pooled"}, {"a.url", "sqlite:a"}}) == "there is no url");
  CHECK(fault({{"url", "sqlite:a"}, {"a.url", "sqlite:a"}}) == Holds{"cannot stand beside"});
  CHECK(fault({{"url", "sqlite:a"}, {"driverClassName", "oracle.jdbc.OracleDriver"}}) ==
        Holds{"no driver for 'oracle.jdbc.OracleDriver'"});
  CHECK(fault({{"url", "sqlite:a"}, {"maxActive", "x"}, {"minIdel", "1"}}) ==
        "'minIdel' is unknown; did you mean 'minIdle'?\nmaxActive: 'x' is no whole number");
}

TEST_CASE("an application's driver is found by scheme or name, and gets its URL and options") {
  const TempDir dir;
  const VaultDriver& driver = VaultDriver::registered();
  for (const std::string scheme : {"jdbc:vault", "other"}) {
    const std::string url = scheme + ":app/tiger@" + dir.file("a");
    Properties properties{{"url", url}, {"driver.shelf", "${env:A}"}, {"password", "pw"}};
    if (scheme == "other") properties["driverClassName"] = "Vault";
    Connection connection = makeDataSource(properties)->getConnection();
    CHECK(connection.queryOne<int>("SELECT ?", 7) == 7);
    CHECK(std::string{connection.nodeName()} != Holds{"tiger"});
    const Endpoint seen = driver.last();
    CHECK(seen.url == url);
    CHECK(seen.password == "pw");
    CHECK((seen.parameters == decltype(seen.parameters){{"shelf", "${env:A}"}}));
  }
  CHECK(faultOfText("a.url=vault:x") == "db.properties:1: node a: a vault needs an @");
}

TEST_CASE("a scheme has one driver") {
  VaultDriver::registered();
  for (const char* scheme : {"VAULT", "mysql", "", "a:"})
    CHECK_THROWS_AS(registerDriver(scheme, std::make_shared<VaultDriver>()), UsageError);
  CHECK_THROWS_AS(registerDriver("none", nullptr), UsageError);
}

TEST_CASE("the registry finds sources by name, and one outlives its removal") {
  const TempDir dir;
  DataSourceRegistry registry;
  registry.add("shop", makeDataSource({{"url", newDatabase(dir, "a")}}));
  const auto shop = registry.get<PooledDataSource>("shop");
  CHECK(linesOf(registry.names()) == "shop");
  CHECK_THROWS_WITH_AS(registry.get("shpo"),
                       "no data source is called 'shpo'; the registry has shop", UsageError);
  CHECK_THROWS_AS(registry.get<UnpooledDataSource>("shop"), UsageError);
  CHECK_THROWS_AS(registry.add("shop", shop), UsageError);
  CHECK_THROWS_AS(registry.add("null", nullptr), UsageError);

  CHECK((registry.remove("shop") == shop));
  CHECK_FALSE(registry.remove("shop"));
  CHECK(shop->getConnection().queryOne<int>("SELECT 7") == 7);
}

TEST_CASE("of threads that add one name to the registry, one wins") {
  const TempDir dir;
  const std::shared_ptr source = makeDataSource({{"url", newDatabase(dir, "a")}});
  DataSourceRegistry registry;
  std::atomic<int> refused = 0;
  std::vector<std::jthread> threads(8);
  for (std::jthread& thread : threads) {
    thread = std::jthread{[&] {
      try {
        registry.add("shop", source);
      } catch (const UsageError&) {
        refused += static_cast<int>(registry.get("shop") == source);
      }
    }};
  }
  threads.clear();
  CHECK(refused == 7);
}

}  // namespace
}  // namespace hads::test
