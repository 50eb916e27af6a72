// Each option of a call is honoured or refused, never ignored.

#include <doctest/doctest.h>

#include "integration/failover/pair.hpp"

namespace hads::test {
namespace {

using namespace std::chrono_literals;

/// The shared pair, whose replica applies nothing while this lives.
struct PausedPair {
  explicit PausedPair(ServerKind kind) : pair{Pair::shared(kind)} {
    pair.b->catchUpWith(*pair.a);
    pair.b->pauseReplay();
  }
  PausedPair(const PausedPair&) = delete;
  PausedPair& operator=(const PausedPair&) = delete;
  ~PausedPair() { pair.b->resumeReplay(); }

  Pair& pair;
};

TEST_CASE(
    "a read with an isolation level sees one snapshot, and one with Access::write the primary") {
  for (const ServerKind kind : serverKinds()) {
    CAPTURE(kindName(kind));
    const Pair& pair = Pair::shared(kind);
    HighAvailableDataSource db{pair.config()};
    const auto change = [&](Connection& c) {
      CHECK(c.nodeName() == "a");
      const int before = count(c);
      pair.a->sql("UPDATE counter SET n = n + 1");
      return count(c) - before;
    };
    CHECK(db.read(change, {.access = Access::write}) == 1);
    CHECK(db.read(change, {.access = Access::write, .isolation = Isolation::repeatableRead}) == 0);
    CHECK_THROWS_AS(db.read(increment, {.access = Access::write}), SqlError);
    CHECK_THROWS_AS(db.write(increment, {.access = Access::read}), UsageError);

    for (const auto level : {Isolation::readCommitted, Isolation::repeatableRead}) {
      Connection borrowed = db.getConnection({.access = Access::write, .isolation = level});
      const Transaction transaction = borrowed.begin();
      CHECK(change(borrowed) == (level == Isolation::readCommitted ? 1 : 0));
    }
  }
}

TEST_CASE("a borrow with a token gets a node that has the write") {
  for (const ServerKind kind : serverKinds()) {
    CAPTURE(kindName(kind));
    const PausedPair paused{kind};
    HighAvailableDataSource db{paused.pair.config()};
    WriteToken token;
    const int written = db.write(increment, {.token = &token});
    for (const Access access : {Access::any, Access::read, Access::write, Access::any}) {
      Connection connection = db.getConnection({.access = access, .after = &token});
      CHECK(count(connection) == written);
    }
    CHECK_FALSE(db.tryGetConnection({.target = "b", .after = &token}));
    CHECK(db.write(count, {.after = &token}) == written);
    CHECK_THROWS_AS(db.getConnection({.token = &token}), UsageError);

    PooledDataSource replica{nodeAt("b", *paused.pair.b)};
    replica.getConnection();
    CHECK(contains(
        messageOf<Error>([&] { replica.getConnection({.timeout = 100ms, .after = &token}); }),
        "time"));
    paused.pair.b->resumeReplay();
    Connection caughtUp = replica.getConnection({.after = &token});
    CHECK(count(caughtUp) == written);
  }
}

TEST_CASE("a read moves its token on, so that later reads never see less") {
  for (const ServerKind kind : serverKinds()) {
    CAPTURE(kindName(kind));
    const PausedPair paused{kind};
    HighAvailableDataSource db{paused.pair.config()};
    const int written = HighAvailableDataSource{paused.pair.config()}.write(increment);
    WriteToken token;
    CHECK(db.read(count, {.target = "b", .token = &token}) == written - 1);
    CHECK(db.read(count, {.target = "b", .token = &token}) == written - 1);
    CHECK(db.read(count, {.target = "a", .token = &token}) == written);
    CHECK(db.read(count, {.token = &token}) == written);
  }
}

TEST_CASE("a read whose token no node can satisfy asks less and less often") {
  const PausedPair paused{ServerKind::postgres};
  HighAvailableDataSource db{paused.pair.config()};
  WriteToken token;
  db.write(increment, {.token = &token});
  CHECK_THROWS_AS(db.read(count, {.target = "b", .timeout = 1s, .after = &token}), Error);
  CHECK(statusOf(db, "b").pool.requests <= 25);
}

TEST_CASE("serializable reads go where that level can be honoured") {
  const Pair& pair = Pair::shared(ServerKind::postgres);
  Config config = pair.config();
  const auto level = [](Connection& c) {
    return c.queryOne<std::string>("SELECT current_setting('transaction_isolation')") + " on " +
           nodeOf(c);
  };
  Options options;
  int notices = 1;
  SUBCASE("in the settings") { config.pool.isolation = Isolation::serializable; }
  SUBCASE("as the role's default") {
    pair.a->sql(
        "CREATE ROLE strict LOGIN PASSWORD 'secret';"
        "ALTER ROLE strict SET default_transaction_isolation = serializable");
    pair.b->catchUpWith(*pair.a);
    for (NodeConfig& node : config.nodes) {
      node.username = "strict";
      node.password = "secret";
    }
  }
  SUBCASE("for one call") {
    options.isolation = Isolation::serializable;
    notices = 0;
  }
  HighAvailableDataSource db{config};
  REQUIRE(db.awaitProbes(kPatience));
  for (int i = 0; i < 10; ++i) CHECK(db.read(level, options) == "serializable on a");
  CHECK(statusOf(db, "b").state == NodeState::up);
  CHECK(std::ranges::count(db.events(), EventKind::configuration, &Event::kind) == notices);
}

TEST_CASE("a large backlog of markers is pruned in parts") {
  for (const ServerKind kind : {ServerKind::postgres, ServerKind::mariadb}) {
    CAPTURE(kindName(kind));
    const DatabaseServer& server = *Pair::shared(kind).a;
    server.sql(
        "CREATE TABLE backlog (id VARCHAR(40) PRIMARY KEY, confirmations INT DEFAULT 0 NOT NULL)");
    server.sql(isPostgres(kind)
                   ? "INSERT INTO backlog (id) SELECT '0' || n FROM generate_series(1, 4500) n"
                   : "INSERT INTO backlog (id) SELECT concat('0', seq) FROM seq_1_to_4500");
    struct LargestDelete final : Filter {
      void afterExecute(const StatementInfo& statement, const Outcome& outcome) override {
        if (statement.sql.starts_with("DELETE")) rows = std::max(rows.load(), outcome.rows);
      }
      std::atomic<std::uint64_t> rows{0};
    };
    const auto largest = std::make_shared<LargestDelete>();
    Config config = patientConfigOf({nodeAt("a", server)});
    config.commitTable = "backlog";
    config.hooks.filters = {largest};
    HighAvailableDataSource db{config};
    db.write(count);
    CHECK(eventually([&] { return server.value("SELECT count(*) FROM backlog") == "1"; }));
    CHECK(largest->rows == 2000);
  }
}

}  // namespace
}  // namespace hads::test
