#include <doctest/doctest.h>

#include <functional>
#include <thread>

#include "integration/router/replicas.hpp"

namespace hads::test {
namespace {

using namespace std::chrono_literals;

class FunctionSelector final : public DataSourceSelector {
 public:
  explicit FunctionSelector(std::function<std::size_t(const Candidates&)> choose)
      : choose_{std::move(choose)} {}
  std::size_t select(const Candidates& candidates) override { return choose_(candidates); }

 private:
  std::function<std::size_t(const Candidates&)> choose_;
};

TEST_CASE_FIXTURE(Replicas, "random shares borrows by weight") {
  Config config = three();
  config.nodes[1].weight = 3;
  config.nodes[2].weight = 6;
  HighAvailableDataSource db{config};
  warm(db, 1);
  auto counts = shares(db, 100'000);
  CHECK(std::abs(counts["a"] - 10'000) < 1000);
  CHECK(std::abs(counts["b"] - 30'000) < 1000);
  CHECK(std::abs(counts["c"] - 60'000) < 1000);
}

TEST_CASE_FIXTURE(Replicas, "later tiers, then nodes without weight, serve only when they must") {
  Config config = three();
  config.nodes[0].weight = 0;
  config.nodes[1].priority = 1;
  HighAvailableDataSource db{config};
  REQUIRE(db.awaitProbes(kPatience));
  CHECK(serving(db) == "c");
  db.drain("c");
  CHECK(serving(db) == "b");
  db.drain("b");
  CHECK(serving(db) == "a");
  db.resume("c");
  CHECK(serving(db) == "c");
}

TEST_CASE_FIXTURE(Replicas, "every selector passes over a node with nothing free") {
  Config config = three();
  config.pool.maxActive = 1;
  for (NodeConfig& node : config.nodes) node.group = "default";
  HighAvailableDataSource db{config};
  warm(db, 1);
  const Connection a = db.getConnection({.target = "a"});
  const Connection c = db.getConnection({.target = "c"});
  for (const auto& selector :
       {randomSelector(), stickyRandomSelector(), byNameSelector(), leastBusySelector()}) {
    db.setSelector(selector);
    CHECK(serving(db, {.timeout = 0s}) == "b");
  }
}

TEST_CASE_FIXTURE(Replicas, "stickyRandom keeps a thread's node while it serves and time lasts") {
  Config config = three();
  config.selector = stickyRandomSelector(1h);
  HighAvailableDataSource db{config};
  warm(db, 1);
  const std::string first = serving(db);
  REQUIRE(first.size() == 1);
  db.getConnection({.target = first == "a" ? "b" : "a"});
  db.drain(first == "a" ? "b" : "a");
  CHECK(serving(db) == first);
  db.drain(first);
  CHECK(serving(db) != first);

  db.resume(first);
  db.setSelector(stickyRandomSelector(1ms));
  CHECK(eventually([&] { return serving(db) != first; }));
  CHECK(eventually([&] { return serving(db) == first; }));
}

TEST_CASE_FIXTURE(Replicas, "leastBusy favours the node with fewer connections in use") {
  Config config = patientConfigOf({make("a"), make("b")});
  config.selector = leastBusySelector();
  config.health.probeInterval = 10ms;
  HighAvailableDataSource db{config};
  warm(db, 8);
  std::vector<Connection> held;
  held.reserve(7);
  for (int i = 0; i < 7; ++i) held.push_back(db.getConnection({.target = "a"}));
  // Each borrow compares two different nodes, so the busy one loses every time.
  CHECK(eventually([&] { return shares(db, 2000)["a"] == 0; }));
}

TEST_CASE_FIXTURE(Replicas, "byName serves the target, a group, or the default") {
  Config config = three();
  config.nodes[0].name = "default";
  config.nodes[1].name = "ha.b";
  config.nodes[1].group = config.nodes[2].group = "reports";
  config.prefix = "ha";
  config.selector = byNameSelector();
  HighAvailableDataSource db{config};
  REQUIRE(db.awaitProbes(kPatience));
  CHECK(serving(db) == "default");
  CHECK(serving(db, {.target = "c"}) == "c");
  CHECK(serving(db, {.target = "b"}) == "ha.b");
  CHECK(serving(db, {.target = "reports"}) == "cha.b");
}

TEST_CASE_FIXTURE(Replicas, "the only node is not given out under another name") {
  Config config = patientConfigOf({make("a")});
  config.selector = byNameSelector();
  HighAvailableDataSource db{config};
  CHECK(messageOf<UsageError>([&] { db.getConnection({.target = "b"}); }) ==
        "no node or group is called 'b'; the nodes are a");
  CHECK(contains(messageOf<UsageError>([&] { db.read(nodeOf); }), "'default'"));
}

TEST_CASE_FIXTURE(Replicas, "a target scope restores the last one, and is one data source's") {
  HighAvailableDataSource db{three()};
  HighAvailableDataSource other{patientConfigOf({make("x")})};
  REQUIRE(db.awaitProbes(kPatience));
  {
    const TargetScope outer{db, "a"};
    const auto task = [&] {
      const TargetScope inner{db, "b"};
      CHECK(db.read(nodeOf) == "b");
      CHECK(db.read(nodeOf, {.target = "c"}) == "c");
      throw Error{"the task failed"};
    };
    CHECK_THROWS_AS(task(), Error);
    CHECK(serving(db) == "a");
    CHECK(serving(other) == "x");
    std::jthread{[&] { CHECK(serving(db) == "abc"); }}.join();
  }
  CHECK(serving(db) == "abc");
}

TEST_CASE_FIXTURE(Replicas, "a user's selector sees the candidates, and has the last word") {
  Config config = three();
  config.nodes[1].group = "east";
  HighAvailableDataSource db{config};
  warm(db, 1);
  const auto use = [&](auto choose) { db.setSelector(std::make_shared<FunctionSelector>(choose)); };

  use([](const Candidates& nodes) { return nodes.memory()[0]++ % nodes.size(); });
  CHECK(shares(db, 30) == std::map<std::string, int>{{"a", 10}, {"b", 10}, {"c", 10}});
  use([](const Candidates& nodes) { return nodes.group(1) == "east" && nodes.name(2) == "c"; });
  CHECK(serving(db) == "b");
  use([](const Candidates&) { return DataSourceSelector::kNone; });
  CHECK(contains(messageOf<Unavailable>([&] { db.getConnection({.timeout = 20ms}); }),
                 "the selector chose no node"));
  use([](const Candidates& nodes) { return nodes.size(); });
  CHECK_THROWS_AS(db.getConnection(), UsageError);
  use([](const Candidates&) -> std::size_t { throw std::logic_error{"mine"}; });
  CHECK_THROWS_AS(db.read(nodeOf), std::logic_error);
  db.setSelector(nullptr);
  CHECK(serving(db) == "abc");
}

TEST_CASE_FIXTURE(Replicas, "a waiter takes the first connection that any node frees") {
  Config config = three();
  config.pool.maxActive = 1;
  HighAvailableDataSource db{config};
  warm(db, 1);
  const Connection a = db.getConnection({.target = "a"});
  const Connection b = db.getConnection({.target = "b"});
  Connection c = db.getConnection({.target = "c"});
  CHECK_FALSE(db.tryGetConnection());

  std::jthread waiter{[&] { CHECK(db.getConnection().nodeName() == "c"); }};
  REQUIRE(eventually([&] { return statusOf(db, "a").pool.waiting == 1; }));
  c.close();
  waiter.join();
  CHECK(statusOf(db, "a").pool.waiting == 0);
  CHECK(db.tryGetConnection());
}

}  // namespace
}  // namespace hads::test
