// Runs one section on statements as values, or on asynchronous calls.

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "async/pgbench.hpp"
#include "async/sections.hpp"
#include "common/report.hpp"
#include "common/setup.hpp"
#include "support/relay.hpp"

namespace hads::bench {
namespace {

using test::ServerKind;

void countRoundTrips(ServerKind kind, bool withTable) {
  const test::DatabaseServer& server = test::sharedServer(kind);
  const test::Relay relay{server.port()};
  const auto db = open({.nodes = {serverNode(server.url(relay.port()))},
                        .pool = {.maxActive = 1},
                        .health = {.probeInterval = 1h},
                        .commitTable = withTable ? "commits" : "",
                        .commitRetention = {}});
  db->getConnection().execute("CREATE TABLE IF NOT EXISTS counter (n INT)");
  const Sql add{"UPDATE counter SET n = n + ?", 1};
  const Sql look{"SELECT count(*) FROM counter"};
  WriteToken token;
  const Options options{.token = withTable ? &token : nullptr};
  const auto write = [&] { db->write([&](Connection& c) { c.query(add); }, options); };
  const auto row = [&](std::string_view what, int most, const std::function<void()>& call) {
    int trips = 0;
    for (int i = 0; i < 3; ++i) {
      write();
      trips = relay.roundTrips();
      call();
      trips = relay.roundTrips() - trips;
    }
    limit(fmt::format("{}: {}{}", test::kindName(kind), what,
                      withTable ? ", with the table and a token" : ""),
          trips, most, kCount);
  };
  const bool postgres = test::isPostgres(kind);
  row("`write` of one statement in a function", withTable && !postgres ? 3 : 2, write);
  if (postgres)
    row("`write` of a list", 1, [&] { db->write(std::vector{add, add, look}, options); });
  if (postgres && withTable) row("`read`", 1, [&] { db->read(look, {.after = &token}); });
  if (!withTable) row("`read` after a `write`", 1, [&] { db->read(look); });
}

void roundTrips() {
  printHeading("Round trips",
               "Counted by a relay, on a connection that has run the same call before.");
  beginLimits();
  for (const ServerKind kind : test::serverKinds()) {
    for (const bool withTable : {false, true}) countRoundTrips(kind, withTable);
  }
}

std::vector<Sql> tpcbTransaction() {
  const int account = randomUpTo(Pgbench::kAccounts);
  const int teller = randomUpTo(10 * Pgbench::kBranches);
  const int branch = randomUpTo(Pgbench::kBranches);
  const int delta = randomUpTo(10'001) - 5001;
  return {{"UPDATE pgbench_accounts SET abalance = abalance + ? WHERE aid = ?", delta, account},
          {"SELECT abalance FROM pgbench_accounts WHERE aid = ?", account},
          {"UPDATE pgbench_tellers SET tbalance = tbalance + ? WHERE tid = ?", delta, teller},
          {"UPDATE pgbench_branches SET bbalance = bbalance + ? WHERE bid = ?", delta, branch},
          {"INSERT INTO pgbench_history VALUES (?, ?, ?, ?, CURRENT_TIMESTAMP)", teller, branch,
           account, delta}};
}

void tpcb() {
  constexpr int kClients = 8;
  const Pgbench pgbench;
  test::Relay relay{pgbench.server().port()};
  const auto db = open({.nodes = {serverNode(pgbench.server().url(relay.port()))}});
  relay.delayRoundTrips(1ms);
  const auto times =
      interleave(kRounds, {cycles<1>(kClients, 2s, [&] { db->write(tpcbTransaction()); }),
                           [&] { return Pgbench::run("tpcb-like", relay.port(), kClients, 2s); }});
  printHeading(
      "TPC-B",
      "pgbench's transaction as a list, through a relay that adds 1 ms to each round trip.");
  beginComparisons();
  compare("8 threads", times[0], "pgbench, 8 clients", times[1], kMicroseconds, timesAsFast(3));
  beginLimits();
  exactly("Different sums of accounts, tellers, branches and history",
          std::stoi(pgbench.server().value(
              "SELECT count(*) FROM (SELECT sum(abalance) FROM pgbench_accounts UNION "
              "SELECT sum(tbalance) FROM pgbench_tellers UNION SELECT sum(bbalance) FROM "
              "pgbench_branches UNION SELECT sum(delta) FROM pgbench_history) AS sums")),
          1);
}

}  // namespace
}  // namespace hads::bench

int main(int argc, char** argv) try {
  using namespace hads::bench;
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  if (argc == 6 && std::string_view{argv[1]} == kWriterArgument) {
    writeOnRequest(std::span<char* const, 4>{argv + 2, 4});
    return 0;
  }
  const std::map<std::string, void (*)()> sections{
      {"trips", roundTrips},        {"async", asynchronousCalls}, {"consistency", consistentReads},
      {"handles", heldConnections}, {"monitor", monitoredReads},  {"tpcb", tpcb}};
  require(argc == 2 && sections.contains(argv[1]), "the name of a section");
  sections.at(argv[1])();
} catch (const std::exception& error) {
  std::fprintf(stderr, "async_bench: %s\n", error.what());
  return 1;
}
