#include <doctest/doctest.h>

#include <optional>

#include "chaos/bank.hpp"
#include "clusters/patroni/patroni_cluster.hpp"
#include "support/manual_file.hpp"

namespace hads::test {
namespace {

/// Transfers and audits on a Patroni cluster, through the file that the manual gives for it.
struct PatroniDrill {
  PatroniDrill() {
    Bank::createTables(cluster.leader());
    for (const auto& member : cluster.members()) {
      if (member.get() != &cluster.leader()) member->catchUpWith(cluster.leader());
    }
    bank.employ(db, Bank::Teller::exact);
    bank.employ(db, Bank::Teller::exact);
    auditors = std::make_unique<Readers>(db, Bank::kAudit, 1);
  }
  PatroniDrill(const PatroniDrill&) = delete;
  PatroniDrill& operator=(const PatroniDrill&) = delete;
  ~PatroniDrill() { bank.close(); }

  /// Waits until the cluster is whole again, and the writes go to its leader.
  void recover(const std::string& after) const {
    INFO("after ", after);
    cluster.settle();
    REQUIRE(bank.progresses());
    REQUIRE(eventually([&] { return db.status().primary == cluster.leader().name(); }));
  }

  PatroniCluster cluster;
  ManualFile file{"postgresql-clusters.md",
                  "Patroni",
                  {{"zk1.example:2181,zk2.example:2181,zk3.example:2181",
                    cluster.zookeeper().connectString()}}};
  HighAvailableDataSource db{file.load()};
  Bank bank;
  std::unique_ptr<Readers> auditors;
};

TEST_CASE_FIXTURE(PatroniDrill, "Patroni's changes fail no call, and lose or double no write") {
  recover("the start");
  CHECK(statusOf(db, "pg1").weight == 0);

  cluster.switchOver();
  recover("a switchover");

  for (const auto& member : cluster.members()) {
    cluster.restart(*member);
    recover("a restart of " + member->name());
  }
  // Patroni has rewritten the znodes all along, and has deleted each and created it again.
  CHECK_FALSE(raised(db, EventKind::nodeRemoved));

  PatroniMember& killed = cluster.leader();
  killed.loseMachine();
  CHECK(&cluster.leader() != &killed);
  REQUIRE(bank.progresses());
  killed.start();
  recover("the loss of the leader");

  const PatroniMember& added = cluster.addMember();
  recover("a new member");
  CHECK(auditors->reach(added.name()));

  bank.close();
  CHECK(auditors->finish() == "");
  CHECK(bank.check(Bank::booksOf(cluster.leader())) == "");
  CHECK_MESSAGE(bank.allSucceeded(), Bank::describe(bank.totals()));
  CHECK(db.status().failovers >= 2);
  MESSAGE(Bank::describe(bank.totals()), "; ", db.status().failovers, " failovers");
}

}  // namespace
}  // namespace hads::test
