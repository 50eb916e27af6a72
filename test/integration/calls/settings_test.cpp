// `Options::settings`.
#include <atomic>
#include <latch>
#include <list>

#include "integration/calls/site.hpp"
#include "integration/failover/pair.hpp"
#include "support/postgres_server.hpp"

namespace hads::test {
namespace {

using namespace std::chrono_literals;

std::string tenantIn(ServerKind kind) {
  return isPostgres(kind) ? "coalesce(current_setting('app.tenant', true), '')"
                          : "coalesce(CAST(@app.tenant AS CHAR), '')";
}

std::string textIn(const ResultSet& rows) { return rows[0].get<std::string>(0); }

/// Each gives the tenant that its statements saw.
std::vector<std::function<std::string(const Options&)>> waysOn(HighAvailableDataSource& db,
                                                               ServerKind kind) {
  const std::string select = "SELECT " + tenantIn(kind);
  const Sql sql{select};
  const auto twice = [sql](Connection& c) {
    c.query(sql);
    CHECK_THROWS_AS(c.query("SELECT nonsense"), SqlError);
    return textIn(c.query(sql));
  };
  const auto afterRollback = [sql](Connection& c) {
    c.begin().rollback();
    return textIn(c.query(sql));
  };
  const auto batch = [kind](Connection& c) {
    c.executeBatch("INSERT INTO seen VALUES (?, " + tenantIn(kind) + ")", std::vector{1, 2, 3});
    auto seen = c.queryOne<std::string>("SELECT DISTINCT tenant FROM seen");
    c.execute("DELETE FROM seen");
    return seen;
  };
  const auto script = [select](Connection& c) {
    return textIn(c.executeScript("BEGIN; SELECT 1; COMMIT; " + select).sets.back());
  };
  const auto stream = [select](Connection& c) {
    return c.stream(select).next()->get<std::string>(0);
  };
  const auto borrowed = [&db](const auto& work) {
    return [&db, work](const Options& options) {
      Connection connection = db.getConnection(options);
      return work(connection);
    };
  };
  return {[=, &db](const Options& o) { return textIn(db.read(sql, o)); },
          [=, &db](const Options& o) { return textIn(db.write(sql, o)); },
          [=, &db](const Options& o) { return textIn(db.read(std::vector{sql, sql}, o)[1]); },
          [=, &db](const Options& o) { return textIn(readLater(db, sql, o).get()); },
          [=, &db](const Options& o) { return db.read(twice, o); },
          [=, &db](const Options& o) { return db.read(stream, o); },
          [=, &db](const Options& o) { return db.read(afterRollback, o); },
          [=, &db](const Options& o) { return db.write(afterRollback, o); },
          [=, &db](const Options& o) { return db.write(batch, o); },
          [=, &db](Options o) {
            o.isolation = Isolation::repeatableRead;
            return db.read(stream, o);
          },
          borrowed(twice),
          borrowed(afterRollback),
          borrowed(script),
          borrowed(batch)};
}

void tryEveryWay(const Config& config, ServerKind kind) {
  HighAvailableDataSource db{config};
  db.getConnection().execute("CREATE TABLE IF NOT EXISTS seen (n INT, tenant VARCHAR(80))");
  const std::string hostile = "é'); \\ -- $1 ?";
  int number = 0;
  for (const auto& way : waysOn(db, kind)) {
    ++number;
    CAPTURE(number);
    CHECK(way({}) == "");
    CHECK(way({.settings = {{"app.other", 1.5}, {"app.tenant", number}}}) ==
          std::to_string(number));
    CHECK(way({.settings = {{"app.tenant", hostile}}}) == hostile);
    CHECK(way({}) == "");
  }
}

TEST_CASE("a call's settings hold for all its statements, in every way, and for no other call") {
  for (const ServerKind kind : serverKinds()) {
    CAPTURE(kindName(kind));
    Site site{kind};
    tryEveryWay(site.config, kind);
    site.config.commitTable = "settings_commits";
    tryEveryWay(site.config, kind);
  }
  Site site{ServerKind::postgres};
  const PgBouncer pooler{site.server, 1};
  site.config.nodes = {nodeAt("a", pooler.url())};
  tryEveryWay(site.config, ServerKind::postgres);
}

TEST_CASE("settings cost no round trip, and give way to those of the init SQL again") {
  for (const ServerKind kind : serverKinds()) {
    CAPTURE(kindName(kind));
    Site site{kind};
    site.config.pool.initSql = {isPostgres(kind) ? "SET app.tenant = 'none'"
                                                 : "SET @app.tenant = 'none'"};
    HighAvailableDataSource db{site.config};
    site.awaitSilence(db);
    const Sql tenant{"SELECT " + tenantIn(kind)};
    int id = 0;
    const auto next = [&] { return Options{.settings = {{"app.tenant", ++id}}}; };
    CHECK(site.roundTripsOf([&] { db.read(tenant, next()); }) == 1);
    CHECK(site.roundTripsOf([&] { db.read([&](Connection& c) { c.query(tenant); }, next()); }) ==
          1);
    CHECK(site.roundTripsOf([&] { db.write(addToItem(1, 1), next()); }) ==
          site.roundTripsOf([&] { db.write(addToItem(1, 1)); }));
    CHECK(textIn(db.read(tenant)) == "none");
  }
}

TEST_CASE("a search path leads each call to its own tables, and not to another commit table") {
  Site site{ServerKind::postgres};
  site.server.sqlAsUser(
      "CREATE SCHEMA one; CREATE TABLE one.t AS SELECT 1 AS v; CREATE SCHEMA two;"
      "CREATE TABLE two.t AS SELECT 'two' AS v;"
      "CREATE PROCEDURE one.across() LANGUAGE plpgsql AS 'BEGIN COMMIT; UPDATE t SET v = 5; END'");
  site.config.commitTable = "settings_commits";
  site.config.pool.resetOnReturn = ResetOnReturn::never;
  HighAvailableDataSource db{site.config};
  const Sql select{"SELECT v::text FROM t WHERE v = ?", "1"};
  const Options one{.settings = {{"search_path", "one"}}};
  const Options two{.settings = {{"search_path", "two"}}};
  for (int i = 0; i < 3; ++i) {
    CHECK(db.read(select, one).size() == 1);
    CHECK(db.read(select, two).empty());
    CHECK(db.write(select, one).size() == 1);
    CHECK(db.write([&](Connection& c) { return c.query(select); }, two).empty());
    CHECK_THROWS_AS(db.read(select), SqlError);
  }
  CHECK(site.server.value("SELECT count(*) FROM pg_tables WHERE tablename = 'settings_commits'") ==
        "1");
  db.getConnection(one).call("CALL across()");
  CHECK(site.server.value("SELECT v FROM one.t") == "5");
  CHECK_THROWS_AS(db.read(select), SqlError);
}

TEST_CASE("the statements that hads prepares for itself take no snapshot ahead of a transaction") {
  const Pair& pair = Pair::shared(ServerKind::postgres);
  Config config = pair.config();
  config.pool.maxActive = 1;
  const Sql level{"SELECT current_setting('transaction_isolation')"};
  const auto setsLevel = [&](Connection& c) {
    c.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ");
    return c.query(level);
  };
  for (int first = 0; first < 4; ++first) {
    HighAvailableDataSource db{config};
    for (int call = first; call < first + 12; ++call) {
      Options options{.isolation = Isolation::repeatableRead};
      if (call % 3 == 0) options.settings = {{"app.tenant", call}};
      const auto byOption = [&] {
        return call % 4 == 1 ? db.read(level, options) : db.write(level, options);
      };
      const ResultSet rows = call % 4 == 0 ? db.write(setsLevel) : byOption();
      CHECK(rows[0].get<std::string>(0) == "repeatable read");
    }
  }
}

TEST_CASE("a setting that cannot be made is the error of its own call") {
  const Site site{ServerKind::postgres};
  HighAvailableDataSource db{site.config};
  CHECK(contains(
      messageOf<SqlError>([&] { db.read(valueOfItem(1), {.settings = {{"nonsense", 1}}}); }),
      "nonsense"));
  CHECK_THROWS_AS(db.write(addToItem(1, 1), {.settings = {{"work_mem", "much"}}}), SqlError);
  CHECK_THROWS_AS(db.read(valueOfItem(1), {.settings = {{"", 1}}}), UsageError);
  CHECK_THROWS_AS(db.read(valueOfItem(1), {.settings = {{"a.b", std::string(1, '\0')}}}),
                  UsageError);
  CHECK_THROWS_AS(db.read(valueOfItem(1), {.settings = {{"extra_float_digits", -5}}}), UsageError);
  CHECK(numberIn(db.read(valueOfItem(1))) == 10);
  const Options limited{.settings = {{"statement_timeout", std::chrono::seconds{2}}}};
  CHECK(db.read(Sql{"SHOW statement_timeout"}, limited)[0].get<std::string>(0) == "2s");

  const TempDir folder;
  HighAvailableDataSource file{
      configOf({{.name = "a", .url = "sqlite:" + folder.file("a.db") + "?mode=rwc"}})};
  CHECK(contains(
      messageOf<UsageError>([&] { file.read(Sql{"SELECT 1"}, {.settings = {{"a.b", 1}}}); }),
      "Options::settings needs"));
}

/// 256 callers, each of which reads as one of 100 tenants, or as none, again and again.
class Tenants {
 public:
  Tenants(HighAvailableDataSource& db, ServerKind kind)
      : db_{db}, sql_{"SELECT " + tenantIn(kind)} {
    for (int caller = 0; caller < kCallers; ++caller) read(caller);
  }
  Tenants(const Tenants&) = delete;
  Tenants& operator=(const Tenants&) = delete;
  ~Tenants() {
    stopping_ = true;
    stopped_.wait();
  }

  [[nodiscard]] bool goOn() const {
    const int goal = reads_ + 3000;
    return eventually([&] { return reads_ >= goal; }) && wrong_ == 0;
  }

 private:
  static constexpr int kCallers = 256;

  void read(int turn) {
    const std::string tenant = turn % 101 == 0 ? "" : std::to_string(turn % 101);
    Options options;
    if (!tenant.empty()) options.settings = {{"app.tenant", tenant}};
    db_.startRead(sql_, options,
                  [=, this](const std::exception_ptr&, std::optional<ResultSet> rows) {
                    wrong_ += rows && textIn(*rows) == tenant ? 0 : 1;
                    ++reads_;
                    if (stopping_) {
                      stopped_.count_down();
                    } else {
                      read(turn + 7);
                    }
                  });
  }

  HighAvailableDataSource& db_;
  const Sql sql_;
  std::atomic<int> reads_{0};
  std::atomic<int> wrong_{0};
  std::atomic<bool> stopping_{false};
  std::latch stopped_{kCallers};
};

TEST_CASE(
    "many callers never see another's tenant, directly or behind PgBouncer, through a failover") {
  for (const auto& [kind, pooled] : {std::pair{ServerKind::postgres, false},
                                     {ServerKind::postgres, true},
                                     {ServerKind::mariadb, false}}) {
    CAPTURE(kindName(kind));
    CAPTURE(pooled);
    const auto primary = startServer(kind);
    const auto replica = primary->startReplica();
    std::list<PgBouncer> poolers;
    const auto urlOf = [&, behindPooler = pooled](const DatabaseServer& server) {
      return behindPooler ? poolers.emplace_back(server, 4).url() : server.url();
    };
    const Config config = configOf({nodeAt("a", urlOf(*primary)), nodeAt("b", urlOf(*replica))});
    HighAvailableDataSource db{config};
    const Tenants tenants{db, kind};
    CHECK(tenants.goOn());
    replica->killUserConnections();
    CHECK(tenants.goOn());
    primary->crash();
    replica->promote();
    CHECK(eventually([&] { return db.status().primary == "b"; }));
    CHECK(tenants.goOn());
  }
}

}  // namespace
}  // namespace hads::test
