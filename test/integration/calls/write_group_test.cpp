// Waiting writes that share a round trip.
#include "integration/calls/site.hpp"

namespace hads::test {
namespace {

using namespace std::chrono_literals;
using Writes = std::vector<Later<ResultSet>>;

/// A data source of one connection, at which writes are made to queue.
struct WritingSite : Site {
  HighAvailableDataSource db{config};

  WritingSite() : Site{ServerKind::postgres} {
    server.sqlAsUser(
        "ALTER TABLE items ADD CHECK (n >= 0), ADD UNIQUE (n) DEFERRABLE INITIALLY DEFERRED");
    server.sqlAsUser("UPDATE items SET n = n * 100000");
    // A busy machine can put it off.
    REQUIRE(eventually([&] {
      const int before = relay.roundTrips();
      for (auto& write : queue(std::vector(16, addToItem(1, 0)))) write.get();
      return relay.roundTrips() - before == 1;
    }));
  }

  Writes queue(
      const std::vector<Sql>& statements, const Options& options = {},
      const std::function<void()>& meanwhile = [] {}) {
    const Connection held = db.getConnection();
    Writes writes;
    for (const Sql& statement : statements) writes.push_back(writeLater(db, statement, options));
    meanwhile();
    return writes;
  }
};

TEST_CASE_FIXTURE(WritingSite, "each write of a group has its own transaction, result and error") {
  Writes writes = queue({addToItem(1, 1), addToItem(1, -9'000'000), addToItem(9, 1),
                         addToItem(2, 1'000'000), addToItem(1, 1), addToItem(2, 5)});
  CHECK(writes[0].get().affected() == 1);
  CHECK(contains(messageOf<SqlError>([&] { writes[1].get(); }), "check"));
  CHECK(writes[2].get().affected() == 0);
  CHECK(contains(messageOf<SqlError>([&] { writes[3].get(); }), "unique"));
  CHECK(writes[4].get().affected() == 1);
  CHECK(writes[5].get().affected() == 1);
  CHECK(valueOf(1) == 1'000'002);
  CHECK(valueOf(2) == 2'000'005);
  CHECK(server.value("SELECT count(DISTINCT xmin::text) FROM items") == "3");
  CHECK(db.read(Sql{"SHOW lock_timeout"})[0].get<std::string>(0) == "0");
}

TEST_CASE_FIXTURE(WritingSite, "a write that meets a lock leaves its group, and waits by itself") {
  HighAvailableDataSource other{patientConfigOf({nodeAt("a", server)})};
  Connection holder = other.getConnection();
  Transaction locking = holder.begin();
  holder.query(addToItem(2, 1));
  Writes writes = queue({addToItem(1, 1), addToItem(2, 1), addToItem(3, 1)});
  CHECK(writes[0].get().affected() == 1);
  CHECK(eventually([&] {
    return server.value("SELECT count(*) FROM pg_locks WHERE now() - waitstart > '200ms'") == "1";
  }));
  locking.commit();
  CHECK(writes[1].get().affected() == 1);
  CHECK(writes[2].get().affected() == 1);
  CHECK(valueOf(1) + valueOf(2) + valueOf(3) == 6'000'004);
}

TEST_CASE_FIXTURE(WritingSite, "a group whose answer is lost runs no write again, and says so") {
  Writes writes = queue(std::vector(4, addToItem(1, 1)), {}, [&] {
    relay.onClientSends("hads_", Relay::Fault::cut, Relay::Moment::beforeReply);
  });
  int unknown = 0;
  for (auto& write : writes)
    unknown += messageOf<OutcomeUnknown>([&] { write.get(); }).empty() ? 0 : 1;
  CHECK(unknown > 0);
  CHECK(eventually([&] { return valueOf(1) == 1'000'004; }));
  CHECK(std::ranges::count(db.events(), EventKind::outcomeUnknown, &Event::kind) == unknown);
}

TEST_CASE_FIXTURE(WritingSite, "a write with a timeout, or with a trigger, joins no group") {
  const auto tripsOf = [&](const Options& options) {
    const int before = relay.roundTrips();
    for (auto& write : queue(std::vector(8, addToItem(1, 1)), options)) write.get();
    return relay.roundTrips() - before;
  };
  CHECK(tripsOf({.timeout = kPatience}) >= 8);
  db.getConnection().executeScript(
      "CREATE OR REPLACE FUNCTION mark() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN "
      "IF current_setting('app.marked', true) = 'yes' THEN RAISE 'leaked'; END IF; "
      "PERFORM set_config('app.marked', 'yes', false); RETURN NEW; END $$;"
      "CREATE TRIGGER mark BEFORE UPDATE ON items FOR EACH ROW EXECUTE FUNCTION mark()");
  CHECK(tripsOf({}) >= 8);
  CHECK(valueOf(1) == 1'000'016);
}

}  // namespace
}  // namespace hads::test
