// One of two real replicas falls sick under load, with default settings.

#include <doctest/doctest.h>

#include <set>

#include "support/replica_set.hpp"

namespace hads::test {
namespace {

using namespace std::chrono_literals;

constexpr const char* kReadItem = "SELECT n FROM items WHERE id = 1";

std::shared_ptr<DataSourceSelector> selectorFor(std::size_t round) {
  const std::array all{randomSelector(), stickyRandomSelector(200ms), leastBusySelector()};
  return all.at(round % all.size());
}

void sufferAndRecover(ReplicaSet& cluster, Sickness sickness, std::size_t round) {
  INFO(std::string{describe(sickness)});
  Config config = configOf(cluster.nodes());
  config.selector = selectorFor(round);
  HighAvailableDataSource db{config};
  Readers readers{db, kReadItem};
  REQUIRE((readers.reach("sick") && readers.reach("sound")));
  const std::uint64_t before = db.events().back().sequence;

  cluster.sickness.inflict(sickness);
  // On a busy machine, a probe may notice the fault before any read does.
  CHECK(eventually([&] {
    const Status status = db.status();
    return status.hedgesWon > 0 || std::ranges::any_of(db.events(before), [](const Event& event) {
             return event.node == "sick" && event.severity == Severity::warning;
           });
  }));
  for (int i = 0; i < 5; ++i) CHECK(readers.reach("sound"));
  cluster.sickness.heal();
  CHECK(readers.reach("sick"));
  CHECK(readers.finish().empty());
}

TEST_CASE("no read fails while one replica is sick, and it gets its reads back") {
  std::size_t round = 0;
  for (const ServerKind kind : serverKinds()) {
    if (kind == ServerKind::newestPostgres) continue;
    CAPTURE(kindName(kind));
    ReplicaSet cluster{kind};
    for (const Sickness sickness : kSicknesses) sufferAndRecover(cluster, sickness, round++);
  }
}

TEST_CASE("a lost link and then one crash of the same server are not taken for two crashes") {
  const auto server = startServer(ServerKind::postgres);
  HighAvailableDataSource db{patientConfigOf({nodeAt("a", *server)})};
  int runs = 0;
  db.write([&](Connection& c) {
    if (++runs == 1) c.query("SELECT pg_terminate_backend(pg_backend_pid())");
    if (runs == 2) {
      server->crash();
      server->start();
    }
    c.query("SELECT 1");
  });
  CHECK(runs >= 3);
}

TEST_CASE("work that crashes its server is given up before it reaches the primary") {
  ReplicaSet cluster{ServerKind::postgres};
  Config config = patientConfigOf({nodeAt("primary", *cluster.primary),
                                   nodeAt("one", *cluster.sick), nodeAt("two", *cluster.sound)});
  HighAvailableDataSource db{config};
  REQUIRE(db.awaitProbes(kPatience));
  std::multiset<std::string> visited;
  const auto poison = [&](Connection& c) {
    const std::string node{c.nodeName()};
    visited.insert(node);
    if (node != "primary") (node == "one" ? cluster.sick : cluster.sound)->crash();
    c.query(kReadItem);
  };
  CHECK(contains(messageOf<ConnectionLost>([&] { db.read(poison); }), "2 servers crashed"));
  CHECK(visited == std::multiset<std::string>{"one", "two"});
  CHECK(db.read(nodeOf) == "primary");
}

}  // namespace
}  // namespace hads::test
