// Statements as values, and the round trips of each kind of call.

#include <random>

#include "integration/calls/site.hpp"
#include "integration/failover/pair.hpp"

namespace hads::test {
namespace {

using namespace std::chrono_literals;

template <class Call>
SqlError refusalOf(Call call) {
  try {
    call();
  } catch (const SqlError& error) {
    return error;
  }
  return {"nothing was refused", SqlErrorKind::other};
}

/// Runs `check` on every server, and on SQLite, whose driver has no pipelining.
template <class Check>
void onEveryDatabase(Check check) {
  for (const ServerKind kind : serverKinds()) {
    CAPTURE(kindName(kind));
    const Site site{kind};
    HighAvailableDataSource db{site.config};
    check(db);
  }
  const TempDir folder;
  HighAvailableDataSource db{
      configOf({{.name = "a", .url = "sqlite:" + folder.file("a.db") + "?mode=rwc"}})};
  db.write(std::vector<Sql>{{"CREATE TABLE items (id INT PRIMARY KEY, n INT NOT NULL)"},
                            {"INSERT INTO items VALUES (1, 10), (2, 20), (3, 30)"}});
  check(db);
}

TEST_CASE("a statement owns its text and its arguments") {
  std::string text = "SELECT ?, ?";
  std::string argument(300, 'x');
  const Sql sql{text, argument, std::nullopt};
  text.assign(text.size(), '-');
  argument.assign(argument.size(), '-');
  CHECK(sql.text() == "SELECT ?, ?");
  CHECK(sql.arguments()[0].asText() == std::string(300, 'x'));
  CHECK(sql.arguments()[1].isNull());
}

TEST_CASE("a list is one transaction, which stops at the first error and says which") {
  onEveryDatabase([](HighAvailableDataSource& db) {
    const auto results = db.write(std::vector{addToItem(1, 1), valueOfItem(1), addToItem(9, 1)});
    CHECK(results[0].affected() == 1);
    CHECK(numberIn(results[1]) == 11);
    CHECK(results[2].affected() == 0);
    CHECK(db.write(std::vector<Sql>{}).empty());

    const std::vector<Sql> bad{
        addToItem(1, 1), {"INSERT INTO items VALUES (?, 0)", 2}, addToItem(3, 1)};
    for (const SqlError& error :
         {refusalOf([&] { db.write(bad); }), refusalOf([&] { db.getConnection().pipeline(bad); }),
          refusalOf([&] { db.write([&](Connection& c) { c.pipeline(bad); }); })}) {
      CHECK(error.kind() == SqlErrorKind::uniqueViolation);
      CHECK(error.details().statement == 1);
      CHECK(contains(error.what(), "statement 2 of 3: "));
    }
    const auto left = db.read(std::vector{valueOfItem(1), valueOfItem(3)});
    CHECK(numberIn(left[0]) == 11);
    CHECK(numberIn(left[1]) == 30);

    const std::vector<Sql> badRead{valueOfItem(1), {"SELECT missing FROM items"}, valueOfItem(2)};
    CHECK(refusalOf([&] { db.read(badRead); }).details().statement == 1);
    CHECK(refusalOf([&] { db.read(std::vector{valueOfItem(1), addToItem(1, 1)}); }).kind() ==
          SqlErrorKind::readOnly);
    CHECK_THROWS_AS(db.write(std::vector<Sql>{addToItem(1, 1), {"SELECT ?"}}), UsageError);
    CHECK(numberIn(db.read(valueOfItem(1))) == 11);
  });
}

TEST_CASE("a pipeline gives what a loop gives, whatever the size of the statement cache") {
  const auto describe = [](const ResultSet& rows) {
    std::string text = std::to_string(rows.affected());
    for (const Row& row : rows) text += " " + toString(row.get<Value>(0));
    return text + ";";
  };
  for (const ServerKind kind : serverKinds()) {
    for (const int cacheSize : {0, 2, 64}) {
      CAPTURE(kindName(kind));
      CAPTURE(cacheSize);
      Site site{kind};
      site.config.pool.statementCacheSize = cacheSize;
      HighAvailableDataSource db{site.config};
      std::mt19937 random{14};
      for (int round = 0; round < 20; ++round) {
        std::vector<Sql> list;
        for (int i = 0; i < 8; ++i) {
          const int id = static_cast<int>(random() % 5);
          const std::array<Sql, 8> kinds{
              {addToItem(id, i),
               {"SELECT n FROM items WHERE id IN (?) ORDER BY id", List{std::vector{id, i}}},
               valueOfItem(id),
               {"SELECT * FROM items ORDER BY id"},
               {"SELECT ?", id},
               {"SELECT ?", "text"},
               {"SELECT ?", 0.5},
               {"DELETE FROM items WHERE id = ?", id}}};
          list.push_back(kinds.at(random() % kinds.size()));
        }
        Connection connection = db.getConnection();
        std::string looped;
        std::string piped;
        Transaction transaction = connection.begin();
        for (const Sql& sql : list) looped += describe(connection.query(sql));
        transaction.rollback();
        transaction = connection.begin();
        for (const ResultSet& rows : connection.pipeline(list)) piped += describe(rows);
        CHECK(piped == looped);
      }
    }
  }
}

TEST_CASE("pipelines go on working after a change of schema") {
  for (const ServerKind kind : serverKinds()) {
    CAPTURE(kindName(kind));
    const Site site{kind};
    HighAvailableDataSource db{site.config};
    const Sql all{"SELECT * FROM items WHERE id = 1"};
    const std::vector list{addToItem(1, 1), all};
    std::size_t width = 2;
    const auto widen = [&] {
      site.server.sql("ALTER TABLE items ADD COLUMN c" + std::to_string(++width) + " INT");
    };
    db.write(list);
    widen();
    CHECK(db.write(list)[1].columns().size() == width);
    widen();
    CHECK(db.read(std::vector{all, all})[1].columns().size() == width);
    widen();
    CHECK(db.write([&](Connection& c) { return c.query(all); }).columns().size() == width);
    CHECK(site.valueOf(1) == 12);
    CHECK(db.status().writeRetries == 0);
  }
}

TEST_CASE("each kind of write takes few round trips") {
  for (const ServerKind kind : serverKinds()) {
    for (const bool withTable : {false, true}) {
      CAPTURE(kindName(kind));
      CAPTURE(withTable);
      Site site{kind};
      if (withTable) site.config.commitTable = "commits";
      site.config.commitRetention = {};
      HighAvailableDataSource db{site.config};
      site.awaitSilence(db);
      const bool postgres = isPostgres(kind);
      WriteToken token;
      const auto add = [](Connection& c) { c.query(addToItem(1, 1)); };
      const int expected = withTable && !postgres ? 3 : 2;
      CHECK(site.roundTripsOf([&] { db.write(add); }) == expected);
      CHECK(site.roundTripsOf([&] { db.write(add, {.token = &token}); }) == expected);
      CHECK(site.roundTripsOf([&] {
        db.write(add);
        db.read(valueOfItem(1));
      }) == expected + 1);
      CHECK(site.valueOf(1) == 19);
      if (!postgres) continue;

      const std::vector list{addToItem(1, -1), addToItem(2, 1), valueOfItem(2)};
      CHECK(site.roundTripsOf([&] { db.write(list, {.token = &token}); }) == 1);
      CHECK(site.roundTripsOf([&] { db.read(valueOfItem(2), {.after = &token}); }) == 1);
      CHECK(site.roundTripsOf([&] { db.getConnection().pipeline(list); }) == 1);
      CHECK(site.valueOf(2) == 26);
    }
  }
}

TEST_CASE("a write leaves nothing of its mode to a borrower or a read") {
  for (const ServerKind kind : mysqlKinds()) {
    CAPTURE(kindName(kind));
    const Site site{kind};
    HighAvailableDataSource db{site.config};
    for (int i = 1; i <= 3; ++i) {
      db.write(addToItem(1, 1));
      db.getConnection().query(addToItem(2, 1));
      CHECK(site.valueOf(2) == 20 + i);
      db.write(addToItem(1, 1));
      CHECK(refusalOf([&] { db.read(addToItem(1, 1)); }).kind() == SqlErrorKind::readOnly);
      CHECK(db.getConnection().queryOne<int>("SELECT @@autocommit") == 1);
    }
    CHECK(site.valueOf(1) == 16);
  }
}

TEST_CASE("work that swallows the error of its first statement still runs in a transaction") {
  onEveryDatabase([](HighAvailableDataSource& db) {
    const auto work = [](Connection& c) {
      CHECK_THROWS_AS(c.execute("SELECT ?"), UsageError);
      c.query(addToItem(1, 1));
      throw std::range_error{"undo it"};
    };
    CHECK_THROWS_AS(db.write(work), std::range_error);
    CHECK(numberIn(db.read(valueOfItem(1))) == 10);
  });
}

TEST_CASE("a list that is cut at any point is applied once, and makes up no result") {
  using Moment = Relay::Moment;
  for (const ServerKind kind : serverKinds()) {
    Site site{kind};
    site.config.commitTable = "commits";
    site.config.commitRetention = {};
    HighAvailableDataSource db{site.config};
    const std::vector<Sql> list{{"UPDATE items SET n = n + 1 WHERE id = 1 AND ? <> ''", "first"},
                                {"UPDATE items SET n = n + 1 WHERE id = 2 AND ? <> ''", "second"}};
    db.write(list);
    int writes = 1;
    for (const std::string text : {"first", "second", "COMMIT"}) {
      for (const Moment moment :
           {Moment::beforeForwarding, Moment::beforeReply, Moment::afterReply}) {
        INFO(kindName(kind), " ", text, " ", static_cast<int>(moment));
        site.relay.onClientSends(text, Relay::Fault::cut, moment);
        const auto results = db.write(list);
        CHECK(site.relay.triggered());
        CHECK(site.valueOf(1) == 10 + ++writes);
        CHECK(site.valueOf(2) == 20 + writes);
        const std::string lost =
            messageOf<OutcomeUnknown>([&] { CHECK(results[1].affected() == 1); });
        CHECK((lost.empty() || (isPostgres(kind) && contains(lost, "the write was committed"))));
      }
    }
  }
}

TEST_CASE("a list whose second run fails first shuts out a first run that may still arrive") {
  Site site{ServerKind::postgres};
  site.config.commitTable = "fenced_commits";
  HighAvailableDataSource db{site.config};
  db.write(addToItem(1, 1));
  site.relay.onClientSends("lost", Relay::Fault::cut, Relay::Moment::beforeForwarding);
  CHECK_THROWS_AS(db.write(Sql{"INSERT INTO items SELECT 1, length(?)", "lost"}), SqlError);
  CHECK(site.server.value("SELECT count(*) FROM fenced_commits WHERE confirmations = -1") == "1");
}

TEST_CASE("work that swallows a failure of the marker commits nothing") {
  Site site{ServerKind::postgres};
  site.server.sqlAsUser(
      "CREATE SEQUENCE tries; CREATE TABLE picky_commits (id TEXT PRIMARY KEY "
      "CHECK (nextval('tries') > 2), confirmations INT DEFAULT 0)");
  site.config.commitTable = "picky_commits";
  HighAvailableDataSource db{site.config};
  const auto work = [](Connection& c) {
    for (const int id : {1, 2}) CHECK_THROWS_AS(c.query(addToItem(id, 1)), SqlError);
  };
  CHECK_THROWS_AS(db.write(work), SqlError);
  CHECK(site.valueOf(2) == 20);
}

TEST_CASE("a dead link is found before a nested write, while the work can still run again") {
  const Site site{ServerKind::postgres, 2};
  HighAvailableDataSource db{site.config};
  site.relay.onClientSends("serializable", Relay::Fault::cut, Relay::Moment::beforeForwarding);
  db.write(
      [&](Connection& c) {
        db.write(addToItem(1, 1));
        c.query(addToItem(2, 1));
      },
      {.isolation = Isolation::serializable});
  CHECK(site.relay.triggered());
  CHECK(site.valueOf(1) == 11);
  CHECK(site.valueOf(2) == 21);
}

TEST_CASE("an error in a list that reads inside a transaction leaves the link alone") {
  for (const ServerKind kind : serverKinds()) {
    CAPTURE(kindName(kind));
    const Site site{kind};
    HighAvailableDataSource db{site.config};
    const auto readUpTo = [&](int id) {
      const Sql one{"SELECT (SELECT n FROM items WHERE id <= ?)", id};
      db.read(std::vector{one, one}, {.isolation = Isolation::repeatableRead});
    };
    readUpTo(1);
    CHECK_THROWS_AS(readUpTo(2), SqlError);
    CHECK(db.status().readRetries == 0);
  }
}

TEST_CASE("a list that waits past its timeout commits nothing, and one that is ended runs again") {
  for (const ServerKind kind : postgresKinds()) {
    CAPTURE(kindName(kind));
    const Site site{kind, 2};
    HighAvailableDataSource db{site.config};
    const std::vector list{addToItem(1, 1), addToItem(2, 1)};
    Connection holder = db.getConnection();
    Transaction lock = holder.begin();
    holder.query(addToItem(2, 0));
    db.write(addToItem(3, 0));
    // On a busy machine the cancel may come too late to be sure.
    const std::string failure = messageOf<Error>([&] { db.write(list, {.timeout = 200ms}); });
    CHECK(contains(failure, "ran out of time"));
    const char* const waiters = "FROM pg_stat_activity WHERE wait_event_type = 'Lock'";
    const auto waiting = [&] {
      return site.server.value(std::string{"SELECT count(*) "} + waiters);
    };
    REQUIRE(eventually([&] { return waiting() == "0"; }));

    auto second = writeLater(db, list);
    REQUIRE(eventually([&] { return waiting() == "1"; }));
    site.server.sql(std::string{"SELECT pg_terminate_backend(pid, 30000) "} + waiters);
    lock.rollback();
    CHECK(second.get()[1].affected() == 1);
    CHECK(site.valueOf(1) == 11);
  }
}

TEST_CASE("a token's check that is sent with the statement never shows the work a stale row") {
  for (const ServerKind kind : postgresKinds()) {
    CAPTURE(kindName(kind));
    const Pair& pair = Pair::shared(kind);
    Relay relay{pair.b->port()};
    Config config = patientConfigOf({nodeAt("a", *pair.a), nodeAt("b", *pair.b, relay)});
    config.pool.maxActive = 1;
    config.health.probeInterval = 1h;
    // As if another process had made the writes.
    config.consistency = Consistency::eventual;
    HighAvailableDataSource db{config};
    REQUIRE(db.awaitProbes(kPatience));
    WriteToken token;
    int written = db.write(increment, {.token = &token});
    pair.b->catchUpWith(*pair.a);
    db.read(count);
    const int before = relay.roundTrips();
    CHECK(db.read(count, {.after = &token}) == written);
    CHECK(relay.roundTrips() == before + 1);

    pair.b->pauseReplay();
    written = db.write(increment, {.token = &token});
    int runs = 0;
    const auto work = [&](Connection& c) {
      ++runs;
      CHECK(count(c) == written);
      return std::string{c.nodeName()};
    };
    CHECK(db.read(work, {.after = &token}) == "a");
    // On the replica, its first statement threw in place of the stale row.
    CHECK(runs == 2);
    CHECK(db.read([](Connection& c) { return std::string{c.nodeName()}; }, {.after = &token}) ==
          "a");
    const Sql counter{"SELECT n FROM counter"};
    CHECK(numberIn(readLater(db, counter, {.after = &token}).get()) == written);
    const WriteToken withoutPosition = WriteToken::parse("h1.");
    CHECK(numberIn(readLater(db, counter, {.after = &withoutPosition}).get()) == written);

    // Only the replica may serve these, so they wait for it.
    CHECK_THROWS_AS(db.read([](Connection&) {}, {.target = "b", .timeout = 50ms, .after = &token}),
                    Unavailable);
    CHECK_THROWS_AS(readLater(db, counter, {.target = "b", .timeout = 50ms, .after = &token}).get(),
                    Error);
    auto waiting = readLater(db, counter, {.target = "b", .timeout = kPatience, .after = &token});
    CHECK(numberIn(readLater(db, counter, {.target = "b"}).get()) < written);
    CHECK_FALSE(waiting.isReady());
    pair.b->resumeReplay();
    CHECK(numberIn(waiting.get()) == written);
  }
}

}  // namespace
}  // namespace hads::test
