// HADS_CHAOS_FAULTS sets the least number of faults for each database, and HADS_CHAOS_SEED their
// order and lengths. By default each kind of fault strikes once.

#include <doctest/doctest.h>

#include "chaos/bank.hpp"
#include "chaos/cluster.hpp"
#include "chaos/environment.hpp"
#include "support/futures.hpp"

namespace hads::test {
namespace {

Config withCommitTable(Config config) {
  config.commitTable = "commits";
  return config;
}

/// Starts more reads than there are connections, so that some travel together.
bool audit(Bank& bank, HighAvailableDataSource& db) {
  std::array<Later<ResultSet>, 24> audits;
  for (auto& audit : audits) audit = readLater(db, Sql{Bank::kAudit}, {.timeout = Bank::kTimeout});
  try {
    const auto addsUp = [](auto& audit) { return audit.get().template as<int>().at(0) == 1; };
    if (std::ranges::all_of(audits, addsUp)) return true;
    bank.report("the balances did not add up");
  } catch (const Error& error) {
    bank.report(std::string{"a read failed: "} + error.what());
  }
  return false;
}

void runChaos(ServerKind kind) {
  Cluster cluster{kind, static_cast<unsigned>(numberFromEnvironment("HADS_CHAOS_SEED", 1))};
  HighAvailableDataSource plain{cluster.config(true)};
  HighAvailableDataSource exact{withCommitTable(cluster.config(true))};
  HighAvailableDataSource direct{withCommitTable(cluster.config(false))};
  cluster.serve({&plain, &exact, &direct});
  Bank::createTables(cluster.primary());
  Bank bank;
  cluster.awaitReplicas();
  bank.employ(plain, Bank::Teller::plain);
  bank.employ(exact, Bank::Teller::exact);
  bank.employ(exact, Bank::Teller::exact);
  bank.employ(direct, Bank::Teller::exact);
  bank.employ([&] { return audit(bank, exact); });
  Readers auditors{direct, Bank::kAudit, 1};

  int injected = 0;
  while (injected < numberFromEnvironment("HADS_CHAOS_FAULTS", 1)) {
    for (const Cluster::Fault& fault : cluster.faults(bank)) {
      ++injected;
      INFO("fault ", injected, ": ", fault.name);
      fault.inject();
      REQUIRE(bank.progresses());
      cluster.awaitReplicas();
    }
  }
  bank.close();
  CHECK(auditors.finish() == "");
  CHECK(bank.check(Bank::booksOf(cluster.primary())) == "");
  CHECK(direct.status().failovers >= 2);
  MESSAGE(kindName(kind), ": ", injected, " faults; ", Bank::describe(bank.totals()));
}

TEST_CASE("under faults PostgreSQL holds what callers were told") {
  runChaos(ServerKind::postgres);
}

TEST_CASE("under faults MariaDB holds what callers were told") { runChaos(ServerKind::mariadb); }

TEST_CASE("the checker catches a blind retry, and a write that is lost") {
  const DatabaseServer& server = sharedServer(ServerKind::postgres);
  Relay relay{server.port()};
  HighAvailableDataSource db{patientConfigOf({nodeAt("a", server, relay)})};
  Bank::createTables(server);
  Bank bank;
  bank.transfer(db, Bank::Teller::blind);
  CHECK(bank.check(Bank::booksOf(server)) == "");
  relay.onClientSends("COMMIT", Relay::Fault::cut, Relay::Moment::beforeReply);
  bank.transfer(db, Bank::Teller::blind);
  CHECK(contains(bank.check(Bank::booksOf(server)), "transfer 2 was applied twice"));
  server.sql("DELETE FROM ledger WHERE id = 1");
  CHECK(contains(bank.check(Bank::booksOf(server)), "transfer 1 was acknowledged and is missing"));
}

}  // namespace
}  // namespace hads::test
