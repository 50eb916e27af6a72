#include <doctest/doctest.h>

#include <atomic>
#include <csignal>
#include <latch>
#include <list>

#include "integration/failover/pair.hpp"
#include "support/futures.hpp"
#include "support/own_process.hpp"
#include "support/temp_dir.hpp"

namespace hads::test {
namespace {

using namespace std::chrono_literals;

Config withTable(Config config, const char* table = "keyed_commits") {
  config.commitTable = table;
  return config;
}

TEST_CASE("of the writes with one key, in any way and from any process, one is applied") {
  for (const ServerKind kind : serverKinds()) {
    CAPTURE(kindName(kind));
    const Pair& pair = Pair::shared(kind);
    const int before = countOn(*pair.a);
    HighAvailableDataSource db{withTable(pair.config())};
    HighAvailableDataSource other{withTable(pair.config())};
    const Options options{.idempotencyKey = "order 'é' " + std::string(200, 'x')};
    const auto fails = [](Connection& c) {
      increment(c);
      throw std::runtime_error{"it changes its mind"};
    };
    CHECK_THROWS_AS(db.write(fails, options), std::runtime_error);

    std::atomic<int> runs{0};
    std::atomic<int> refused{0};
    std::latch together{6};
    std::list<std::jthread> writers;
    for (auto* const source : {&db, &other, &db, &other, &db, &other}) {
      writers.emplace_back([&, source] {
        together.arrive_and_wait();
        const auto work = [&](Connection& c) { return ++runs + increment(c); };
        refused += messageOf<AlreadyApplied>([&] { source->write(work, options); }).empty() ? 0 : 1;
      });
    }
    writers.clear();
    CHECK(runs == 1);
    CHECK(refused == 5);
    const Sql add{"UPDATE counter SET n = n + 1"};
    CHECK_THROWS_AS(db.write(add, options), AlreadyApplied);
    CHECK_THROWS_AS(writeLater(other, std::vector{add, add}, options).get(), AlreadyApplied);
    Later<AsyncTransaction> begun;
    db.startBegin(options, begun.completion());
    CHECK_THROWS_AS(begun.get(), AlreadyApplied);
    CHECK(other.read(count) == before + 1);

    db.write(add, {.idempotencyKey = "a"});
    db.write(add, {.idempotencyKey = "A"});
    CHECK(countOn(*pair.a) == before + 3);
    CHECK_THROWS_AS(db.read(count, options), UsageError);
    CHECK_THROWS_AS(db.getConnection(options), UsageError);
    HighAvailableDataSource plain{pair.config()};
    CHECK(contains(messageOf<UsageError>([&] { plain.write(add, options); }), "commitTable"));
  }
}

TEST_CASE("a keyed write whose own COMMIT gets no answer succeeds") {
  for (const ServerKind kind : serverKinds()) {
    CAPTURE(kindName(kind));
    const Pair& pair = Pair::shared(kind);
    Relay relay{pair.a->port()};
    for (const auto moment : {Relay::Moment::beforeForwarding, Relay::Moment::beforeReply}) {
      HighAvailableDataSource db{withTable(patientConfigOf({nodeAt("a", *pair.a, relay)}))};
      const int before = countOn(*pair.a);
      bool armed = false;
      const auto work = [&](Connection& c) {
        const int now = increment(c);
        if (!std::exchange(armed, true)) relay.onClientSends("COMMIT", Relay::Fault::cut, moment);
        return now;
      };
      const Options options{.idempotencyKey = "lost " + std::to_string(before)};
      CHECK(db.write(work, options) == before + 1);
      CHECK(relay.triggered());
      CHECK_THROWS_AS(db.write(work, options), AlreadyApplied);
      CHECK(countOn(*pair.a) == before + 1);
    }
  }
}

TEST_CASE("a process that is killed just after its COMMIT stores nothing twice") {
  const Options options{.idempotencyKey = "killed"};
  const auto configFor = [](const std::string& url) {
    return withTable(configOf({nodeAt("a", url)}));
  };
  if (const char* url = parentsArgument()) {
    HighAvailableDataSource db{configFor(url)};
    db.write(increment, options);
    std::raise(SIGKILL);
  }
  for (const ServerKind kind : serverKinds()) {
    const DatabaseServer& server = *Pair::shared(kind).a;
    const int before = countOn(server);
    const RunResult child =
        run({std::filesystem::read_symlink("/proc/self/exe"), "--test-case=*killed just after*"},
            {.environment = {"HADS_TEST_ARGUMENT=" + server.url()}});
    CHECK(child.exitCode == 128 + SIGKILL);
    HighAvailableDataSource db{configFor(server.url())};
    CHECK_THROWS_AS(db.write(increment, options), AlreadyApplied);
    CHECK(countOn(server) == before + 1);
  }
}

TEST_CASE("a key is pruned with its marker, and no sooner") {
  const TempDir folder;
  std::vector<NodeConfig> nodes{
      {.name = "a", .url = "sqlite:" + folder.file("a.db") + "?mode=rwc"}};
  for (const ServerKind kind : {ServerKind::postgres, ServerKind::mariadb})
    nodes.push_back(nodeAt("a", *Pair::shared(kind).a));
  for (const NodeConfig& node : nodes) {
    CAPTURE(node.url);
    Config config = withTable(patientConfigOf({node}), "brief_commits");
    config.commitRetention = 300ms;
    HighAvailableDataSource db{config};
    const Sql nothing{"SELECT 1"};
    const auto firstAt = std::chrono::system_clock::now();
    db.write(nothing, {.idempotencyKey = "brief"});
    CHECK(eventually([&] {
      db.write(nothing);
      return messageOf<AlreadyApplied>([&] { db.write(nothing, {.idempotencyKey = "brief"}); })
          .empty();
    }));
    CHECK(std::chrono::system_clock::now() - firstAt >= config.commitRetention);
  }
}

}  // namespace
}  // namespace hads::test
