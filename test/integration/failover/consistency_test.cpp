// Which writes a read sees.
#include <doctest/doctest.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <libpq-fe.h>

#include <atomic>
#include <filesystem>
#include <fstream>
#include <future>
#include <set>

#include "integration/failover/pair.hpp"
#include "support/futures.hpp"
#include "support/paths.hpp"
#include "support/process.hpp"
#include "support/temp_dir.hpp"

namespace hads::test {
namespace {

using namespace std::chrono_literals;

const Sql kCount{"SELECT n FROM counter"};
const Sql kIncrement{"UPDATE counter SET n = n + 1"};
const Options kEventual{.consistency = Consistency::eventual};
const Options kLatest{.consistency = Consistency::latest};

int numberIn(const ResultSet& rows) { return rows[0].get<int>(0); }

/// Keeps a replica from replaying for as long as it lives.
struct Paused {
  DatabaseServer& replica;
  explicit Paused(DatabaseServer& server) : replica{server} { replica.pauseReplay(); }
  Paused(const Paused&) = delete;
  Paused& operator=(const Paused&) = delete;
  ~Paused() { replica.resumeReplay(); }
};

int readInWay(HighAvailableDataSource& db, int way, Options options = {}) {
  Later<AsyncStream> opened;
  Later<ResultSet> fetched;
  switch (way % 7) {
    case 0:
      return numberIn(db.read(kCount, options));
    case 1:
      return db.read(count, options);
    case 2:
      return numberIn(db.read(std::vector{kCount, kCount}, options)[1]);
    case 3:
      return numberIn(readLater(db, kCount, options).get());
    case 4:
      return db.read(
          [](Connection& c) { return c.stream("SELECT n FROM counter").next()->get<int>(0); },
          options);
    case 5:
      db.startStream(kCount, options, opened.completion());
      opened.get().startFetch(fetched.completion());
      return numberIn(fetched.get());
    default:
      options.access = Access::read;
      Connection connection = db.getConnection(options);
      return count(connection);
  }
}

void incrementInWay(HighAvailableDataSource& db, int way) {
  switch (way % 5) {
    case 0:
      db.write(kIncrement);
      return;
    case 1:
      db.write(increment);
      return;
    case 2:
      writeLater(db, kIncrement).get();
      return;
    case 3:
      db.getConnection().query(kIncrement);
      return;
    default:
      Connection connection = db.getConnection();
      Transaction transaction = connection.begin();
      increment(connection);
      transaction.commit();
  }
}

TEST_CASE("with no setting, a read in any way sees a write in any way, however the replica lags") {
  for (const ServerKind kind : serverKinds()) {
    CAPTURE(kindName(kind));
    const Pair& pair = Pair::shared(kind);
    HighAvailableDataSource db{pair.config()};
    HighAvailableDataSource otherProcess{pair.config()};
    int expected = countOn(*pair.a);
    const auto tryEveryWay = [&] {
      for (int way = 0; way < 35; ++way) {
        CAPTURE(way);
        incrementInWay(db, way);
        ++expected;
        CHECK(std::async([&] { return readInWay(db, way); }).get() == expected);
        CHECK(readInWay(otherProcess, way, kLatest) == expected);
      }
    };
    tryEveryWay();
    pair.b->catchUpWith(*pair.a);
    {
      const Paused paused{*pair.b};
      const std::uint64_t before = db.status().readsOnPrimary.behind;
      tryEveryWay();
      CHECK(db.status().readsOnPrimary.behind == before + 35);
      CHECK(db.read(count, kEventual) == expected - 35);
      CHECK(db.status().readsUnproven == 0);
      const auto onReplica = [&] { db.read(count, {.target = "b", .timeout = 50ms}); };
      CHECK_THROWS_AS(onReplica(), Error);
    }
    CHECK(db.read(count, {.target = "b"}) == expected);
    CHECK(eventually([&] { return db.read(nodeOf) == "b"; }));
    CHECK(eventually([&] { return otherProcess.read(nodeOf, kLatest) == "b"; }));
  }
}

TEST_CASE("a copy, a script, a view that writes and a commit without an answer count as writes") {
  for (const ServerKind kind : serverKinds()) {
    CAPTURE(kindName(kind));
    const Pair& pair = Pair::shared(kind);
    pair.a->sqlAsUser("CREATE TABLE notes (n INT)");
    Relay relay{pair.a->port()};
    const Config config = patientConfigOf({nodeAt("a", *pair.a, relay), nodeAt("b", *pair.b)});
    std::vector<std::function<void(HighAvailableDataSource&)>> ways{
        [](auto& db) { db.getConnection().copyIn("notes", {"n"}, std::vector{1}); },
        [](auto& db) {
          db.getConnection().executeScript("INSERT INTO notes VALUES (1); SELECT 1");
        },
        [&](auto& db) {
          relay.onClientSends("COMMIT", Relay::Fault::cut, Relay::Moment::beforeReply);
          const auto insert = [](Connection& c) { c.execute("INSERT INTO notes VALUES (1)"); };
          const auto line = std::source_location::current().line() + 1;
          CHECK_THROWS_AS(db.write(insert), OutcomeUnknown);
          CHECK(
              raised(db, EventKind::outcomeUnknown, fmt::format("consistency_test.cpp:{} ", line)));
        },
        [&](auto& db) {
          Connection connection = db.getConnection();
          Transaction transaction = connection.begin();
          connection.execute("INSERT INTO notes VALUES (1)");
          relay.onClientSends("COMMIT", Relay::Fault::cut, Relay::Moment::beforeReply);
          CHECK_THROWS_AS(transaction.commit(), OutcomeUnknown);
          CHECK(raised(db, EventKind::outcomeUnknown, "consistency_test.cpp:"));
        }};
    if (isPostgres(kind)) {
      pair.a->sqlAsUser(
          "CREATE FUNCTION note() RETURNS int AS 'INSERT INTO notes VALUES (1) RETURNING n' "
          "LANGUAGE sql; CREATE VIEW noting AS SELECT note()");
      ways.emplace_back([](auto& db) { db.getConnection().query("SELECT * FROM noting"); });
      ways.emplace_back([](HighAvailableDataSource& db) {
        db.getConnection().withNativeHandle<PGconn>(
            [](PGconn* handle) { PQclear(PQexec(handle, "INSERT INTO notes VALUES (1)")); });
      });
    }
    pair.b->catchUpWith(*pair.a);
    const Paused paused{*pair.b};
    int stored = 0;
    for (const auto& write : ways) {
      HighAvailableDataSource db{config};
      REQUIRE(db.awaitProbes(kPatience));
      write(db);
      ++stored;
      CAPTURE(stored);
      REQUIRE(eventually(
          [&] { return pair.a->value("SELECT count(*) FROM notes") == std::to_string(stored); }));
      REQUIRE(becomes(db, "a", NodeState::up));
      CHECK(numberIn(db.read(Sql{"SELECT count(*) FROM notes"})) == stored);
    }
  }
}

TEST_CASE("a read pays no round trip for a write that its server is known to have") {
  for (const ServerKind kind : serverKinds()) {
    CAPTURE(kindName(kind));
    const Pair& pair = Pair::shared(kind);
    const Relay toPrimary{pair.a->port()};
    const Relay toReplica{pair.b->port()};
    Config config =
        patientConfigOf({nodeAt("a", *pair.a, toPrimary), nodeAt("b", *pair.b, toReplica)});
    config.health.probeInterval = 1h;
    config.pool.maxActive = 1;
    HighAvailableDataSource db{config};
    REQUIRE(db.awaitProbes(kPatience));
    WriteToken token;
    const auto takesOne = [&](const std::function<void()>& call) {
      return eventually([&] {
        const int before = toPrimary.roundTrips() + toReplica.roundTrips();
        call();
        return toPrimary.roundTrips() + toReplica.roundTrips() == before + 1;
      });
    };
    if (isPostgres(kind)) CHECK(takesOne([&] { db.write(kIncrement); }));
    db.write(kIncrement, {.token = &token});
    pair.b->catchUpWith(*pair.a);
    CHECK(takesOne([&] { db.read(kCount); }));
    CHECK(takesOne([&] { db.read(count, {.after = &token}); }));
    CHECK(db.read(nodeOf, {.after = &token}) == "b");
  }
}

TEST_CASE("a read that names a replica waits for it, and hads status counts that") {
  const Pair& pair = Pair::shared(ServerKind::postgres);
  const TempDir folder;
  Config config = pair.config();
  config.control.endpoint = "ipc://" + folder.file("hads.sock");
  HighAvailableDataSource db{config};
  REQUIRE(eventually([&] { return db.read(nodeOf) == "b"; }));
  std::optional<Paused> paused{std::in_place, *pair.b};
  const int written = db.write(increment);
  const std::uint64_t before = statusOf(db, "b").pool.requests;
  auto waiting = readLater(db, kCount, {.target = "b"});
  REQUIRE(eventually([&] { return statusOf(db, "b").pool.requests > before + 1; }));
  CHECK(db.read(nodeOf) == "a");
  paused.reset();
  CHECK(numberIn(waiting.get()) == written);
  CHECK(db.status().readsWaited > 0);
  CHECK(contains(runOrThrow({buildDir() + "/hads", "status", "--control", config.control.endpoint}),
                 "waited for a replica, 1 used the primary because of lag"));
}

TEST_CASE("a notification's callback sees the write that sent it") {
  const Pair& pair = Pair::shared(ServerKind::postgres);
  HighAvailableDataSource db{pair.config()};
  std::atomic<int> seen{-1};
  const Subscription changes =
      db.listen("changes", [&](const Notification&) { seen = db.read(count); });
  REQUIRE(eventually([&] { return db.read(nodeOf) == "b"; }));
  const Paused paused{*pair.b};
  pair.a->sql("UPDATE counter SET n = n + 1; NOTIFY changes");
  REQUIRE(eventually([&] { return seen != -1; }));
  CHECK(seen == countOn(*pair.a));
}

TEST_CASE("without a primary the furthest replica serves, and a failover's lost writes are named") {
  for (const ServerKind kind : serverKinds()) {
    if (kind == ServerKind::newestPostgres) continue;
    CAPTURE(kindName(kind));
    Pair pair{kind};
    Relay toLast{pair.a->port()};
    const auto last = pair.a->startReplica({}, toLast.port());
    Config config =
        patientConfigOf({nodeAt("a", *pair.a), nodeAt("b", *pair.b), nodeAt("c", *last)});
    // A read that was late on the furthest replica would leave it for the other.
    config.health.hedging = false;
    // So would one that had to wait long for a login there.
    config.pool.minIdle = config.pool.maxActive;
    HighAvailableDataSource db{config};
    REQUIRE(db.awaitProbes(kPatience));
    REQUIRE(eventually([&] { return statusOf(db, "b").pool.idle == config.pool.minIdle; }));
    toLast.inflictOnAll(Relay::Fault::discard);
    db.write(kIncrement);
    pair.b->catchUpWith(*pair.a);
    pair.link.inflictOnAll(Relay::Fault::discard);
    WriteToken token;
    const auto line = std::source_location::current().line() + 1;
    for (int i = 0; i < 3; ++i) db.write(kIncrement, {.token = &token});
    db.write(increment);
    CHECK(db.read(count) == 5);
    pair.a->crash();

    // These go round the replicas several times, while the primary is only doubted.
    std::vector<Later<ResultSet>> first(6);
    for (Later<ResultSet>& read : first) read = readLater(db, kCount);
    for (Later<ResultSet>& read : first) CHECK(numberIn(read.get()) == 1);
    for (int way = 0; way < 14; ++way) CHECK(readInWay(db, way) == 1);
    CHECK(db.status().readsUnproven == 20);
    CHECK_THROWS_AS(db.read(count, {.timeout = 50ms, .after = &token}), Error);
    CHECK_THROWS_AS(db.read(count, {.timeout = 50ms, .consistency = Consistency::latest}), Error);

    pair.link.refuse();
    pair.link.cutAll();
    pair.b->promote();
    REQUIRE(eventually([&] { return raised(db, EventKind::writesLost); }));
    CHECK(raised(db, EventKind::writesLost, "lost 4 acknowledged writes"));
    CHECK(raised(db, EventKind::writesLost, fmt::format("consistency_test.cpp:{}, 1 from", line)));
    CHECK(db.write(increment) == 2);
    CHECK(db.read(count) == 2);
    CHECK(db.status().lostWrites == 4);
    CHECK(std::ranges::count(db.events(), EventKind::writesLost, &Event::kind) == 1);
  }
}

TEST_CASE("without GTIDs the primary serves once there has been a write, and one warning says so") {
  if (installPrefix(ServerKind::mysql).empty()) return;
  const Pair pair{ServerKind::mysql, {.gtid = false}};
  HighAvailableDataSource db{pair.config()};
  REQUIRE(db.awaitProbes(kPatience));
  CHECK_FALSE(statusOf(db, "b").lag);
  CHECK(contains(statusOf(db, "b").whyNoLag, "gtid_mode"));
  CHECK(db.read(nodeOf) == "b");
  WriteToken token;
  db.write(increment, {.token = &token});
  pair.b->catchUpWith(*pair.a);
  for (int i = 0; i < 3; ++i) CHECK(db.read(nodeOf) == "a");
  CHECK(db.status().readsOnPrimary.noPosition == 3);
  CHECK(std::ranges::count_if(db.events(), [](const Event& event) {
          return contains(event.message, "gtid_mode") && contains(event.message, "eventual");
        }) == 1);
  CHECK(db.read(nodeOf, kEventual) == "b");
  CHECK(db.read(nodeOf, {.after = &token, .consistency = Consistency::eventual}) == "a");
  CHECK(db.read(nodeOf, {.target = "b"}) == "b");
}

TEST_CASE("a plain borrow takes the primary, unless borrowFrom or the URL says otherwise") {
  const Pair& pair = Pair::shared(ServerKind::postgres);
  const auto nodesOf = [](const Config& config) {
    HighAvailableDataSource db{config};
    std::set<std::string> nodes{std::string{db.getConnection().nodeName()}};
    REQUIRE(db.awaitProbes(kPatience));
    for (int i = 0; i < 64; ++i) nodes.emplace(db.getConnection().nodeName());
    return fmt::to_string(fmt::join(nodes, ""));
  };
  Config config = pair.config();
  CHECK(nodesOf(config) == "a");
  config.nodes[0].url += "?targetServerType=preferSecondary";
  CHECK(nodesOf(config) == "b");
  config.borrowFrom = BorrowFrom::any;
  CHECK(nodesOf(config) == "ab");
  config.nodes[0].url = pair.a->url() + "?target_session_attrs=nonsense";
  CHECK(contains(messageOf<ConfigError>([&] { nodesOf(config); }), "target_session_attrs"));

  Config replicaAlone = patientConfigOf({nodeAt("b", *pair.b)});
  CHECK(nodesOf(replicaAlone) == "b");
  replicaAlone.borrowFrom = BorrowFrom::primary;
  replicaAlone.pool.maxWait = 50ms;
  CHECK_THROWS_AS(nodesOf(replicaAlone), Unavailable);
}

TEST_CASE("consistency and maxLag follow the file without a restart") {
  const Pair& pair = Pair::shared(ServerKind::postgres);
  const TempDir folder;
  const auto save = [&](const std::string& keys) {
    std::ofstream{folder.file("new")} << pair.a->properties("a") << pair.b->properties("b") << keys;
    std::filesystem::rename(folder.file("new"), folder.file("db.properties"));
  };
  save("");
  Config config = Config::fromFile(folder.file("db.properties"));
  CHECK(config.maxLag == 10s);
  config.hooks.log = nullptr;
  HighAvailableDataSource db{config};
  pair.b->catchUpWith(*pair.a);
  REQUIRE(eventually([&] { return statusOf(db, "b").lag.has_value(); }));
  const Paused paused{*pair.b};
  db.write(kIncrement);
  CHECK(db.read(nodeOf) == "a");
  save("hads.consistency=eventual\nhads.maxLag=1h\n");
  CHECK(eventually([&] { return db.read(nodeOf) == "b"; }));
  save("hads.consistency=eventual\nhads.maxLag=100ms\n");
  CHECK(eventually([&] { return raised(db, EventKind::replicaLag, "gets no reads"); }));
  CHECK(eventually([&] { return db.read(nodeOf) == "a"; }));
  CHECK(db.status().readsOnPrimary.noReplica > 0);
  CHECK_FALSE(raised(db, EventKind::configuration, "restart"));
}

}  // namespace
}  // namespace hads::test
