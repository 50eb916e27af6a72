// What <hads/testing.hpp> gives an application's tests.

#include <doctest/doctest.h>

#include <filesystem>

#include "hads/hads.hpp"
#include "support/fleet.hpp"

namespace hads::test {
namespace {

/// Orders in a test data source, and how often the work that places one has run.
struct KitShop {
  explicit KitShop(Config config = {})
      : db{"CREATE TABLE orders (item TEXT)", withoutLog(std::move(config))} {}

  static Config withoutLog(Config config) {
    config.hooks.log = nullptr;
    return config;
  }

  void placeOrder() {
    db->write([this](Connection& connection) {
      ++runs;
      connection.execute("INSERT INTO orders VALUES (?)", "tea");
    });
  }
  int orders() const { return db->getConnection().queryOne<int>("SELECT count(*) FROM orders"); }

  TestDataSource db;
  int runs = 0;
};

TEST_CASE("test kit: each data source has a file of its own, which goes with it") {
  std::filesystem::path path;
  {
    KitShop shop;
    const KitShop other;
    path = shop.db.path();
    CHECK(std::filesystem::exists(path));
    shop.db.loseNextLink();
    CHECK(other.orders() == 0);
    CHECK(shop.db.failurePending());
    shop.placeOrder();
    DataSource& source = *shop.db;
    CHECK(source.getConnection().queryOne<std::string>("SELECT item FROM orders") == "tea");
    CHECK(other.orders() == 0);
  }
  CHECK(!std::filesystem::exists(path.parent_path()));
  CHECK_THROWS_AS(TestDataSource("CREATE NONSENSE"), SqlError);
  CHECK_THROWS_AS(TestDataSource("", Config::fromUrl("sqlite:other.db")), ConfigError);
}

TEST_CASE("test kit: a lost link strikes the application's statement, and the work runs again") {
  Config config;
  SUBCASE("plain") {}
  SUBCASE("with a commit table") { config.commitTable = "commits"; }
  SUBCASE("without autoCommit") { config.pool.autoCommit = false; }
  SUBCASE("with statements of the pool's own") {
    config.pool = {.maxUses = 1, .testOnBorrow = true, .validationQuery = "SELECT 1"};
    config.pool.initSql = {"PRAGMA cache_size = 100"};
  }
  KitShop shop{config};
  shop.db.loseNextLink();
  shop.placeOrder();
  CHECK(!shop.db.failurePending());
  CHECK(shop.runs == 2);
  CHECK(shop.orders() == 1);
}

TEST_CASE("test kit: a borrowed connection stays broken, and its transaction is rolled back") {
  KitShop shop;
  Connection connection = shop.db->getConnection();
  connection.execute("BEGIN");
  connection.execute("INSERT INTO orders VALUES ('lost')");
  shop.db.loseNextLink();
  CHECK_THROWS_AS(connection.query("SELECT 1"), ConnectionLost);
  CHECK_THROWS_AS(connection.query("SELECT 1"), ConnectionLost);
  shop.placeOrder();
  CHECK(shop.orders() == 1);
}

TEST_CASE("test kit: without a commit table, a lost COMMIT or answer is an unknown outcome") {
  KitShop shop;
  shop.db.loseNextCommit();
  CHECK_THROWS_AS(shop.placeOrder(), OutcomeUnknown);
  CHECK(shop.orders() == 0);

  shop.db.loseNextCommitAnswer();
  shop.db->read([](Connection& connection) { connection.query("SELECT 1"); },
                {.isolation = Isolation::serializable});
  CHECK(shop.db.failurePending());
  CHECK_THROWS_AS(shop.placeOrder(), OutcomeUnknown);
  CHECK(shop.orders() == 1);
  CHECK(shop.runs == 2);
}

TEST_CASE("test kit: the commit table settles a lost COMMIT or answer") {
  Config config{.commitTable = "commits"};
  SUBCASE("with autoCommit") {}
  SUBCASE("without") { config.pool.autoCommit = false; }
  KitShop shop{config};
  shop.db.loseNextCommitAnswer();
  shop.placeOrder();
  CHECK(!shop.db.failurePending());
  CHECK(shop.runs == 1);
  CHECK(shop.orders() == 1);

  shop.db.loseNextCommit();
  shop.placeOrder();
  CHECK(shop.runs == 3);
  CHECK(shop.orders() == 2);
}

TEST_CASE("runWorkTwice: a write commits only its second run, whose result it returns") {
  Config config{.runWorkTwice = true};
  SUBCASE("plain") {}
  SUBCASE("with a commit table") { config.commitTable = "commits"; }
  KitShop shop{config};
  const int result = shop.db->write([&](Connection& connection) {
    connection.execute("INSERT INTO orders VALUES (?)", std::to_string(++shop.runs));
    return shop.runs;
  });
  CHECK(result == 2);
  CHECK(shop.orders() == 1);
  CHECK(shop.db->getConnection().queryOne<std::string>("SELECT item FROM orders") == "2");
  CHECK(shop.db->status().writeRetries == 0);
}

TEST_CASE("runWorkTwice: a lost COMMIT or answer is still settled exactly once") {
  KitShop shop{{.commitTable = "commits", .runWorkTwice = true}};
  shop.db.loseNextCommitAnswer();
  shop.placeOrder();
  CHECK(shop.runs == 2);
  shop.db.loseNextCommit();
  shop.placeOrder();
  CHECK(shop.runs == 6);
  CHECK(shop.orders() == 2);
}

TEST_CASE("runWorkTwice: a read runs twice, unless it throws or has made a write") {
  KitShop shop{{.runWorkTwice = true}};
  for (const Isolation isolation : {Isolation::serverDefault, Isolation::serializable}) {
    int runs = 0;
    CHECK(shop.db->read([&](Connection&) { return ++runs; }, {.isolation = isolation}) == 2);
  }
  int runs = 0;
  const auto throwing = [&](Connection& connection) {
    ++runs;
    connection.query("SELECT NONSENSE");
  };
  CHECK_THROWS_AS(shop.db->read(throwing), SqlError);
  CHECK(runs == 1);
  shop.db->read([&](Connection&) {
    ++runs;
    shop.placeOrder();
  });
  CHECK(runs == 2);
  CHECK(shop.orders() == 1);
}

TEST_CASE("runWorkTwice: on a server, a write around another write commits its only run") {
  const DatabaseServer& server = sharedServer(ServerKind::postgres);
  server.sql("CREATE TABLE twice (item TEXT)");
  const Relay relay{server.port()};
  Config config = patientConfigOf({nodeAt("a", server, relay)});
  config.runWorkTwice = true;
  HighAvailableDataSource db{config};
  std::string runs;
  db.write([&](Connection& outer) {
    runs += 'o';
    outer.execute("INSERT INTO twice VALUES ('outer')");
    db.write([&](Connection& inner) {
      runs += 'i';
      inner.execute("INSERT INTO twice VALUES ('inner')");
    });
  });
  CHECK(runs == "oii");
  CHECK(server.sql("SELECT item FROM twice ORDER BY item") == Rows{{"inner"}, {"outer"}});
}

}  // namespace
}  // namespace hads::test
