#include "integration/pool/fixture.hpp"

#include <algorithm>
#include <filesystem>

#include "base/text.hpp"

namespace hads::test {

Engine eachEngine() {
  Engine engine = Engine::sqlite;
  SUBCASE("SQLite") { engine = Engine::sqlite; }
  SUBCASE("PostgreSQL") { engine = Engine::postgres; }
  return engine;
}

DatabaseServer& postgres() { return sharedServer(ServerKind::postgres); }

NodeConfig postgresNode(std::string url) {
  return {.name = "db",
          .url = std::move(url),
          .username = DatabaseServer::kUser,
          .password = DatabaseServer::kPassword};
}

Database::Database(Engine engine)
    : driver{CountingDriver::around(engine == Engine::sqlite ? "sqlite" : "postgresql")} {
  if (engine == Engine::postgres) {
    direct_ = postgresNode(postgres().url());
    relay = std::make_unique<Relay>(postgres().port());
    node = driver->counted(postgresNode(postgres().url(relay->port())));
  } else {
    direct_ = {.name = "db", .url = "sqlite:" + folder_.file("db") + "?mode=rwc"};
    node = driver->counted({.name = "db", .url = "sqlite:" + folder_.file("db")});
    run("CREATE TABLE first (n INTEGER)");
    settings.initSql = {"CREATE TEMP TABLE session AS SELECT random() AS id"};
  }
  settings.connectTimeout = settings.validationTimeout = kForGood;
  hooks.log = [this](const Event& event) {
    const std::scoped_lock lock{mutex_};
    events_.push_back(event);
  };
}

std::int64_t Database::sessionOf(Connection& connection) const {
  return connection.queryOne<std::int64_t>(isPostgres() ? "SELECT pg_backend_pid()"
                                                        : "SELECT id FROM session");
}

void Database::run(const std::string& sql) const {
  UnpooledDataSource{direct_}.getConnection().executeScript(sql);
}

std::string Database::makeTable() const {
  static int made = 0;
  std::string name = "pooled" + std::to_string(++made);
  run("CREATE TABLE " + name + " (n INTEGER)");
  return name;
}

void Database::setReachable(bool reachable) {
  if (!relay) {
    std::filesystem::rename(folder_.file(reachable ? "away" : "db"),
                            folder_.file(reachable ? "db" : "away"));
  } else if (reachable) {
    relay->resume();
  } else {
    relay->refuse();
  }
}

bool Database::reports(EventKind kind, const std::string& text) const {
  return eventually([&] {
    const std::scoped_lock lock{mutex_};
    return std::ranges::any_of(events_, [&](const Event& event) {
      return event.kind == kind && contains(event.message, text);
    });
  });
}

std::vector<Connection> borrowMany(DataSource& source, int count) {
  std::vector<Connection> connections;
  connections.reserve(count);
  for (int i = 0; i < count; ++i) connections.push_back(source.getConnection());
  return connections;
}

std::uint64_t closedInAll(const PoolStats& stats) {
  const ClosedCounts& closed = stats.closed;
  return closed.broken + closed.idle + closed.expired + closed.retired + closed.reclaimed;
}

void Threads::add(std::function<void()> body) {
  threads_.emplace_back([body = std::move(body)] {
    try {
      body();
    } catch (...) {
      FAIL_CHECK(detail::describe(std::current_exception()));
    }
  });
}

void Threads::add(int count, const std::function<void()>& body) {
  for (int i = 0; i < count; ++i) add(body);
}

}  // namespace hads::test
