// Each fault must be named by the commands' output alone.

#include <doctest/doctest.h>

#include <list>
#include <map>

#include "control/control_client.hpp"
#include "integration/control/site.hpp"

namespace hads::test {
namespace {

using namespace std::chrono_literals;

void changeStock(HighAvailableDataSource& db, const Options& options) {
  db.write([](Connection& c) { c.execute("UPDATE stock SET n = n + 1, note = ?", "tiger"); },
           options);
}

/// Lets the user see who holds a lock, or takes that back. New connections notice it.
void showLocks(const DatabaseServer& server, bool shown) {
  const std::string verb = shown ? "GRANT " : "REVOKE ";
  const std::string user = shown ? " TO app@'%'" : " FROM app@'%'";
  if (isPostgres(server.kind())) return;
  server.sql(verb + "SELECT ON performance_schema.*" + user);
  if (server.kind() == ServerKind::mariadb) server.sql(verb + "PROCESS ON *.*" + user);
}

ServerPair& synchronousPair(ServerKind kind) {
  sharedPair(kind).primary->setSynchronous(true);
  return sharedPair(kind);
}

/// A write that hangs, because the only synchronous replica has crashed.
class DeadReplica {
 public:
  explicit DeadReplica(ServerKind kind) : pair_{synchronousPair(kind)}, site_{kind} {
    changeStock(*site_.db, {});
    CHECK(site_.steer({"status", "--require-primary"}).exitCode == 0);
    pair_.replica->crash();
    write_ = std::make_unique<BackgroundCall>(
        [this](const Options& options) { changeStock(*site_.db, options); });
  }

  void checkThatItIsNamed() const {
    INFO(kindName(pair_.primary->kind()));
    checkSays(site_.awaitOutput({"statements"}, "waits for a synchronous replica"),
              "COMMIT, after UPDATE stock");
    checkSays(site_.awaitOutput({"status"}, "db1 cannot commit: commits wait for a synchronous"),
              "Writes go to db1, and hang there.");
    site_.awaitOutput({"status"}, "db2 is down");
    checkSays(site_.steer({"metrics"}).out, std::string{kMetric} + "1");
    CHECK(eventually([&] { return raised(*site_.db, EventKind::commitsStalled, "synchronous"); }));
    alone_.awaitOutput({"status"}, "cannot commit");
    CHECK(alone_.steer({"status"}).exitCode == 0);
    checkFails(alone_.steer({"status", "--require-primary"}), 1, "writes hang on db1");
    checkFails(checkLines(pair_.primary->properties("db1"), {"--require-primary"}), 1,
               "writes hang");
  }

  void restart() const { pair_.replica->start(); }

  void checkThatItClears() {
    INFO(kindName(pair_.primary->kind()));
    write_->finish();
    CHECK(eventually([&] { return site_.steer({"status", "--require-primary"}).exitCode == 0; }));
    CHECK(eventually([&] { return raised(*site_.db, EventKind::commitsResumed); }));
    checkSays(site_.steer({"metrics"}).out, std::string{kMetric} + "0");
    pair_.primary->setSynchronous(false);
  }

 private:
  static constexpr const char* kMetric =
      "hads_node_commits_stalled{db_client_connection_pool_name=\"db1\"} ";

  ServerPair& pair_;
  Site site_;
  /// It does not list the replica, so none of its nodes is down.
  Site alone_{pair_.primary->properties("db1")};
  std::unique_ptr<BackgroundCall> write_;
};

TEST_CASE("a dead synchronous replica is named, and fails the health check until it is back") {
  // All kinds at once, since each step mostly waits.
  std::list<DeadReplica> faults;
  for (const ServerKind kind : serverKinds()) faults.emplace_back(kind);
  for (const DeadReplica& fault : faults) fault.checkThatItIsNamed();
  for (DeadReplica& fault : faults) fault.restart();
  for (DeadReplica& fault : faults) fault.checkThatItClears();
}

TEST_CASE("a synchronous replica that is connected but frozen is named too") {
  const auto& [primary, replica] = synchronousPair(ServerKind::postgres);
  const Site site{primary->properties("db1")};
  changeStock(*site.db, {});
  replica->freeze();
  BackgroundCall write{[&](const Options& options) { changeStock(*site.db, options); }};
  site.awaitOutput({"status"}, "does not acknowledge them");
  replica->thaw();
  write.finish();
  primary->setSynchronous(false);
}

TEST_CASE("a table's lock and a row's are named with their holder, or the grant that shows it") {
  for (const ServerKind kind : serverKinds()) {
    INFO(kindName(kind));
    const DatabaseServer& primary = *sharedPair(kind).primary;
    const bool postgres = isPostgres(kind);
    const Site site{primary.properties("db1")};
    const std::string holderLine = lineHere(1);
    Connection holder = site.db->getConnection();
    const auto session = holder.queryOne<std::int64_t>(postgres ? "SELECT pg_backend_pid()"
                                                                : "SELECT CONNECTION_ID()");
    const std::string blocked = "blocked by session " + std::to_string(session) + " (app@";
    if (postgres) holder.execute("BEGIN");
    holder.execute(postgres ? "LOCK TABLE stock" : "LOCK TABLES stock WRITE");
    BackgroundCall first{[&](const Options& options) { changeStock(*site.db, options); }};
    if (!postgres) {
      const std::string output = site.awaitOutput({"statements"}, "waits for table metadata lock");
      checkSays(output, "GRANT SELECT ON performance_schema.* TO `app`@`%`");
    }
    showLocks(primary, true);
    const std::string table = site.awaitOutput({"statements"}, blocked);
    checkSays(table, postgres ? "lock on the table public.stock" : "lock on the table shop.stock");
    checkSays(table, "this application holds it at " + holderLine);
    checkSays(table, "a write");
    holder.execute(postgres ? "COMMIT" : "UNLOCK TABLES");
    first.finish();

    holder.execute("BEGIN");
    holder.execute("UPDATE stock SET note = 'lion'");
    BackgroundCall second{[&](const Options& options) { changeStock(*site.db, options); }};
    const std::string row = site.awaitOutput({"statements"}, "waits for a lock on a row of");
    checkSays(row, blocked);
    const std::string all = site.steer({"statements", "--json"}).out.append(table).append(row);
    for (const char* secret : {"tiger", "lion", DatabaseServer::kPassword}) checkOmits(all, secret);
    holder.execute("COMMIT");
    second.finish();
    showLocks(primary, false);
  }
}

TEST_CASE("another user's lock is named, with the grant that shows what its session does") {
  const DatabaseServer& primary = *sharedPair(ServerKind::postgres).primary;
  primary.sql("CREATE USER batch PASSWORD 'batch-pw'; GRANT ALL ON stock TO batch");
  const Site site{primary.properties("db1")};
  const Site other{"db1.url=" + primary.url() + "?application_name=nightly\n" +
                   "db1.username=batch\ndb1.password=batch-pw\n"};
  Connection holder = other.db->getConnection();
  holder.executeScript("BEGIN; LOCK TABLE stock");
  const BackgroundCall write{[&](const Options& options) { changeStock(*site.db, options); }};
  const std::string output = site.awaitOutput({"statements"}, "(batch, nightly)");
  checkSays(output, "GRANT pg_read_all_stats TO app");
}

TEST_CASE("one slow statement stands first, with its line, while it runs and afterwards") {
  for (const ServerKind kind : serverKinds()) {
    INFO(kindName(kind));
    const Site site{sharedPair(kind).primary->properties("db1")};
    const bool postgres = isPostgres(kind);
    const std::string shown = postgres ? "SELECT pg_sleep(?)" : "SELECT SLEEP(?)";
    const Sql slow{postgres ? "SELECT pg_sleep(600)" : "SELECT SLEEP(600)"};
    const auto began = std::chrono::steady_clock::now();
    for (int i = 0; i < 5; ++i) site.db->read(Sql{"SELECT note FROM stock WHERE id = ?", 1});
    const std::chrono::duration<double, std::milli> quick =
        std::chrono::steady_clock::now() - began;
    const std::string line = lineHere(2);
    {
      const BackgroundCall read{[&](const Options& options) { site.db->read(slow, options); }};
      const std::string output = site.awaitOutput({"statements"}, postgres ? "PgSleep" : "sleep'");
      checkSays(output, shown);
      checkSays(output, "at " + line);
      REQUIRE(eventually([&] {
        const Json now = Json::parse(site.steer({"statements", "--json"}).out);
        return now.at("running").at(0).at("ageMs") > quick.count();
      }));
    }
    const Json first = Json::parse(site.steer({"statements", "--json"}).out).at("statements").at(0);
    CHECK(first.at("sql") == shown);
    CHECK(first.at("where").at(0) == line);
    CHECK(first.at("medianMs") >= 100);
  }
}

TEST_CASE("a full primary is named, and so is a full pool") {
  for (const ServerKind kind : serverKinds()) {
    INFO(kindName(kind));
    const DatabaseServer& primary = *sharedPair(kind).primary;
    REQUIRE(eventually([&] { return primary.userConnections() == 0; }));
    {
      const Site site{primary.properties("db1") + "hads.maxActive=30\n"};
      std::vector<Connection> held;
      REQUIRE(eventually([&] {
        try {
          held.push_back(site.db->getConnection({.timeout = 100ms}));
          held.back().query("SELECT 1");
          return false;
        } catch (const Unavailable&) {
          return !statusOf(*site.db, "db1").pool.connectProblem.empty();
        }
      }));
      const std::string refusal = isPostgres(kind) ? "connection slots" : "Too many connections";
      checkSays(site.awaitOutput({"status"}, "db1 refused a further connection"), refusal);
      checkSays(site.awaitOutput({"statements"}, "The server cannot be asked"), refusal);
      const RunResult checked = checkLines(primary.properties("db1"));
      CHECK(checked.exitCode == 1);
      checkSays(checked.out, "db1: the server is full");
    }
    REQUIRE(eventually([&] { return primary.userConnections() == 0; }));
  }

  const Application application{"hads.maxActive=1\n"};
  const Connection held = application.source->getConnection({.target = "db1"});
  const BackgroundCall waiting{[&](Options options) {
    options.target = "db1";
    std::vector<Connection> more;
    while (true) more.push_back(application.source->getConnection(options));
  }};
  CHECK(eventually([&] { return says(application.steer({"status"}).out, "db1 has a full pool"); }));
}

TEST_CASE("a replica whose replication has stopped is named until it runs again") {
  std::map<ServerKind, Site> sites;
  for (const ServerKind kind : serverKinds()) {
    sharedPair(kind).replica->pauseReplay();
    sites.try_emplace(kind, kind);
  }
  for (const auto& entry : sites) {
    const ServerKind kind = entry.first;
    const Site& site = entry.second;
    INFO(kindName(kind));
    DatabaseServer& replica = *sharedPair(kind).replica;
    const std::string cause =
        isPostgres(kind) ? "replay is paused" : "SQL thread seems to be stopped";
    checkSays(checkLines(pairLines(kind)).out, "db2: it is not replicating: its " + cause);
    checkSays(site.awaitOutput({"status"}, "db2 is not replicating"), cause);
    if (!isPostgres(kind)) {
      const std::string privilege =
          kind == ServerKind::mysql ? "REPLICATION CLIENT" : "SLAVE MONITOR";
      checkSays(site.steer({"status"}).out, "GRANT " + privilege + " ON *.* TO `app`@`%`");
      replica.sql("SET sql_log_bin = 0; GRANT " + privilege + " ON *.* TO app@'%'");
      checkSays(checkLines(pairLines(kind)).out, "its SQL thread is stopped");
      replica.sql("SET sql_log_bin = 0; REVOKE " + privilege + " ON *.* FROM app@'%'");
    }
    replica.resumeReplay();
  }
  for (const auto& entry : sites)
    CHECK(eventually([&] { return statusOf(*entry.second.db, "db2").whyNotReplicating.empty(); }));
}

TEST_CASE("a node that hangs leaves the control channel answering, and its calls listed") {
  const DatabaseServer& primary = *sharedPair(ServerKind::postgres).primary;
  Relay relay{primary.port()};
  const Site site{DatabaseServer::properties("db1", primary.url(relay.port()))};
  Connection held = site.db->getConnection();
  held.query("SELECT 1");
  site.awaitOutput({"statements"}, "is idle");
  relay.stallAll();
  namespace control = detail::control;
  const control::Reply atOnce = control::ask({.endpoint = site.endpoint, .timeout = kPatience},
                                             {control::Command::statements});
  CHECK(atOnce.activity.value_or(control::Activity{}).pending);
  const std::string output = site.steer({"statements"}).out;
  checkSays(output, "held by the application, after SELECT ?");
  checkSays(output, "db1: The server did not say within 2 s");
  relay.resume();
}

}  // namespace
}  // namespace hads::test
