#include "drivers/mariadb/position.hpp"

#include <random>

#include "fixture.hpp"
#include "support/relay.hpp"

namespace hads::test {
namespace {

using detail::mariadb::mariadbPosition;
using detail::mariadb::mysqlPosition;

Reach reach(const std::string& server, const std::string& wanted) {
  return mysqlDriver().compare(server, wanted);
}

ServerStatus statusAt(const std::string& url) {
  Direct link{url};
  return link->probe(link.waiter());
}

std::string writeOn(const DatabaseServer& server) {
  Direct link{server.url()};
  link->begin({}, link.waiter());
  link.run("INSERT INTO followed VALUES (1)");
  link->commit(link.waiter());
  return link->commitPosition(link.waiter());
}

TEST_CASE("a MariaDB sequence number proves nothing without its server") {
  const std::string promoted = mariadbPosition(true, "2", "0-1-8,0-2-20,7-1-3", "0-1-8,7-1-3");
  CHECK(reach(promoted, "0-1-8") == Reach::reached);
  CHECK(reach(promoted, "0-1-9") == Reach::lost);
  CHECK(reach(promoted, "0-2-21") == Reach::behind);
  CHECK(reach(promoted, "0-2-5,7-1-4") == Reach::lost);

  const std::string follower = mariadbPosition(false, "3", "0-1-8,0-2-20", "0-2-19");
  CHECK(reach(follower, "0-1-8") == Reach::reached);
  CHECK(reach(follower, "0-1-9") == Reach::behind);
  CHECK(reach(follower, "0-2-19") == Reach::reached);
  // Logged, and not yet visible.
  CHECK(reach(follower, "0-2-20") == Reach::behind);

  const std::string withoutLog = mariadbPosition(false, "4", "", "0-2-20,7-1-3");
  CHECK(reach(withoutLog, "0-1-9") == Reach::probablyReached);
  CHECK(reach(withoutLog, promoted) == Reach::reached);
  CHECK(reach(follower, promoted) == Reach::behind);
}

TEST_CASE("a MySQL set has to hold every transaction asked for") {
  const std::string a = "aaaaaaaa-0000-0000-0000-000000000000";
  const std::string b = "bbbbbbbb-0000-0000-0000-000000000000";
  const std::string executed = a + ":1-5:7:blue:1-9,\n" + b + ":1-3";
  const std::string replica = mysqlPosition(false, b, executed);
  const std::string primary = mysqlPosition(true, b, executed);
  CHECK(reach(replica, primary) == Reach::reached);
  CHECK(reach(replica, a + ":2-4:7," + b + ":3") == Reach::reached);
  CHECK(reach(replica, a + ":blue:8") == Reach::reached);
  CHECK(reach(replica, a + ":8") == Reach::behind);
  CHECK(reach(replica, a + ":1-7") == Reach::behind);
  CHECK(reach(primary, a + ":6") == Reach::lost);
  CHECK(reach(primary, b + ":4") == Reach::behind);
  CHECK(reach(replica, mysqlPosition(true, a, "")) == Reach::reached);
}

TEST_CASE("a writable MariaDB server may not show yet what it has logged of another") {
  CHECK(reach(mariadbPosition(true, "2", "0-1-8", "0-1-7"), "0-1-8") == Reach::probablyReached);
}

TEST_CASE("a writable MariaDB server that replicates nothing shows all that it has logged") {
  using detail::mariadb::mayStillBeApplying;
  CHECK_FALSE(mayStillBeApplying(mariadbPosition(true, "2", "0-2-9", "")));
  CHECK_FALSE(mayStillBeApplying(mariadbPosition(true, "2", "0-1-8,0-2-9", "0-1-8")));
  CHECK_FALSE(mayStillBeApplying(mariadbPosition(false, "2", "0-1-8", "0-1-7")));

  std::string renumbered = mariadbPosition(true, "2", "0-1-8,0-2-9", "");
  CHECK(mayStillBeApplying(renumbered));
  detail::mariadb::markAllVisible(renumbered);
  CHECK(reach(renumbered, "0-1-8") == Reach::reached);
  CHECK(reach(renumbered, "0-1-9") == Reach::lost);
  CHECK(reach(renumbered, "0-3-5") == Reach::lost);
}

TEST_CASE("Galera members are compared by their cluster's sequence, whatever their GTIDs are") {
  using detail::mariadb::galeraPosition;
  using enum detail::mariadb::GaleraProgress;
  const std::string gtids = mariadbPosition(true, "2", "0-1-90", "");
  const std::string commit = galeraPosition("0-1-5", visible, "ours", "20");
  CHECK(reach(galeraPosition("", visible, "ours", "20"), commit) == Reach::reached);
  CHECK(reach(galeraPosition(gtids, ordered, "ours", "20"), commit) == Reach::probablyReached);
  CHECK(reach(galeraPosition(gtids, ordered, "ours", "19"), commit) == Reach::behind);
  CHECK(reach(galeraPosition(gtids, caughtUp, "ours", "20"), commit) == Reach::reached);
  CHECK(reach(galeraPosition(gtids, caughtUp, "ours", "19"), commit) == Reach::lost);
  CHECK(reach(galeraPosition("", caughtUp, "theirs", "99"), commit) == Reach::lost);
  CHECK(galeraPosition(gtids, visible, "ours", "-1").empty());

  // A token of hads 0.1, and an asynchronous replica of the cluster.
  CHECK(reach(galeraPosition("", visible, "ours", "20"), "0-1-5") == Reach::behind);
  CHECK(reach(galeraPosition("", caughtUp, "ours", "20"), "0-1-5") == Reach::probablyReached);
  CHECK(reach(mariadbPosition(false, "9", "", "0-1-5"), commit) == Reach::reached);
  CHECK(reach(mariadbPosition(false, "9", "", "0-1-4"), commit) == Reach::behind);
}

TEST_CASE("text that is no position is never reached") {
  const std::string uuid = "aaaaaaaa-0000-0000-0000-000000000000";
  const std::array servers{mariadbPosition(true, "1", "0-1-9", ""),
                           mysqlPosition(true, uuid, uuid + ":1-9")};
  CHECK(reach(servers[0], servers[1]) == Reach::behind);
  std::mt19937 random{7};
  for (const std::string& server : servers) {
    for (const std::string& text :
         std::vector<std::string>{"", ",", "/", "0-1", "0-1-2-3", "0-1-99999999999999999999", uuid,
                                  uuid + ":", uuid + ":tag1", uuid + ":5-1", uuid + "::1"}) {
      CAPTURE(text);
      CHECK(reach(server, text) == Reach::behind);
    }
    for (int round = 0; round < 2000; ++round) {
      std::string damaged = server;
      damaged[random() % damaged.size()] = "-:,/9x"[random() % 6];
      CHECK(reach(damaged, "x") == Reach::behind);
      CHECK(reach(server, damaged + "x") == Reach::behind);
    }
  }
}

TEST_CASE("positions follow real replication through a promotion that loses a write") {
  for (const ServerKind kind : mysqlKinds()) {
    const std::string name = kindName(kind);
    CAPTURE(name);
    const auto primary = startServer(kind);
    primary->sql("CREATE TABLE followed (n INT)");
    Relay relay{primary->port()};
    const auto replica = primary->startReplica({}, relay.port());
    const auto onReplica = [&] { return statusAt(replica->url()).position; };
    const ServerStatus idle = statusAt(primary->url());
    CHECK(idle.writable);
    CHECK_FALSE(statusAt(replica->url()).writable);
    CHECK(idle.identity == statusAt(primary->url(relay.port())).identity);
    CHECK(idle.identity != statusAt(replica->url()).identity);
    CHECK(reach(onReplica(), idle.position) == Reach::reached);

    replica->pauseReplay();
    const std::string kept = writeOn(*primary);
    CHECK(reach(idle.position, kept) == Reach::behind);
    CHECK(reach(statusAt(primary->url()).position, kept) == Reach::reached);
    CHECK(reach(onReplica(), kept) == Reach::behind);
    CHECK(reach(onReplica(), statusAt(primary->url()).position) == Reach::behind);
    replica->resumeReplay();
    CHECK(eventually([&] { return reach(onReplica(), kept) == Reach::reached; }));

    relay.refuse();
    relay.cutAll();
    Direct link{primary->url()};
    link.run("INSERT INTO followed VALUES (2)");
    const std::string lost = link->commitPosition(link.waiter());
    CHECK(reach(statusAt(primary->url()).position, lost) == Reach::reached);
    replica->promote();
    writeOn(*replica);
    const std::string later = writeOn(*replica);
    CHECK(reach(onReplica(), later) == Reach::reached);
    CHECK(reach(onReplica(), kept) == Reach::reached);
    CHECK(reach(onReplica(), lost) == Reach::lost);

    link.run("SET sql_select_limit = 0");
    CHECK(link->probe(link.waiter()).identity == idle.identity);
    if (kind != ServerKind::mysql) continue;
    primary->sql(
        "SET GLOBAL gtid_mode = ON_PERMISSIVE; SET GLOBAL gtid_mode = OFF_PERMISSIVE;"
        "SET GLOBAL gtid_mode = OFF");
    CHECK(writeOn(*primary).empty());
    CHECK(statusAt(primary->url()).position.empty());
    CHECK(statusAt(primary->url()).whyNoPosition == "gtid_mode is OFF");
  }
}

}  // namespace
}  // namespace hads::test
