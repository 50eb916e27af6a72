#include <doctest/doctest.h>

#include "support/fleet.hpp"

namespace hads::test {
namespace {

TEST_CASE("with two-way replication, a write that is still on its way is neither lost nor missed") {
  for (const ServerKind kind : mysqlKinds()) {
    CAPTURE(kindName(kind));
    const auto one = startServer(kind);
    one->sql("CREATE TABLE notes (id INT PRIMARY KEY)");
    const auto other = one->startReplica();
    one->follow(*other);
    for (DatabaseServer* server : {one.get(), other.get()}) {
      server->sql("SET GLOBAL read_only = OFF");
      server->pauseReplay();
    }
    Config config = patientConfigOf({nodeAt("one", *one), nodeAt("other", *other)});
    config.multiPrimary = true;
    HighAvailableDataSource db{config};
    REQUIRE(db.awaitProbes(kPatience));

    for (int id = 0; id < 40; ++id) {
      if (id == 10) {
        one->resumeReplay();
        other->resumeReplay();
      }
      WriteToken token;
      db.write([id](Connection& c) { c.execute("INSERT INTO notes VALUES (?)", id); },
               {.token = &token});
      const auto count = [id](Connection& c) {
        return c.queryOne<int>("SELECT count(*) FROM notes WHERE id = ?", id);
      };
      for (int read = 0; read < 3; ++read) REQUIRE(db.read(count, {.after = &token}) == 1);
    }
    CHECK(db.status().primary == "one, other");
    CHECK(db.status().failovers == 0);
  }
}

}  // namespace
}  // namespace hads::test
