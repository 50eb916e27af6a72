#pragma once

#include <memory>
#include <string>
#include <vector>

#include "support/postgres_server.hpp"
#include "support/zookeeper_server.hpp"

namespace hads::test {

/// In seconds. Patroni's own defaults are 30, 10 and 10.
struct PatroniTimings {
  int ttl = 10;
  int loopWait = 1;
  int retryTimeout = 4;
};

/// Patroni and the PostgreSQL that it runs, on loopback. `start`, `stop` and `log` are Patroni's.
/// Patroni steers replication, so leave the inherited calls for that alone.
class PatroniMember final : public PostgresServer {
 public:
  /// Call `start` next. `tags` is a YAML mapping on one line.
  PatroniMember(std::string name, const ZookeeperServer& zookeeper, const PatroniTimings& timings,
                const std::string& tags);

  const std::string& name() const { return name_; }
  /// Its role, as its own Patroni sees it.
  bool leads() const;
  bool isSyncStandby() const;
  /// Runs `patronictl`. Gives what it printed.
  std::string control(const Argv& arguments) const;
  /// Makes the ordinary user and its database. Call it on the leader.
  void createDatabase() const;
  /// Kills Patroni and every process of PostgreSQL, as the loss of the machine would.
  void loseMachine();
  /// Makes the running server's shared memory go with its last process, even a killed one.
  void releaseSharedMemory() { PostgresServer::onStarted(); }

 private:
  Argv prepareStart() override;
  /// Patroni may be restarting the server at this moment.
  void onStarted() override {}

  std::string name_;
  int apiPort_;
  std::string file_;
};

/// The Patroni cluster `shop` in strict synchronous mode, with a ZooKeeper of its own. Once
/// constructed it has three members, pg1 to pg3, and has settled. The first leader, pg1, has the
/// tag `noloadbalance`.
class PatroniCluster {
 public:
  explicit PatroniCluster(const PatroniTimings& timings = {});

  const ZookeeperServer& zookeeper() const { return zookeeper_; }
  const std::vector<std::unique_ptr<PatroniMember>>& members() const { return members_; }
  /// Waits until there is one.
  PatroniMember& leader() const { return awaitMember(&PatroniMember::leads, "leader"); }

  PatroniMember& addMember(const std::string& tags = "{}");
  /// Hands the lead to the synchronous standby.
  void switchOver() const;
  /// Has Patroni restart the member's PostgreSQL.
  void restart(const PatroniMember& member) const;
  /// Waits until all the others stream from the leader, and one of them may take over.
  void settle() const;

 private:
  PatroniMember& syncStandby() const {
    return awaitMember(&PatroniMember::isSyncStandby, "synchronous standby");
  }
  PatroniMember& awaitMember(bool (PatroniMember::*hasRole)() const, const std::string& role) const;
  bool isSettled() const;
  /// Throws, with the end of each member's log, unless `happened`.
  void expect(bool happened, const std::string& what) const;

  PatroniTimings timings_;
  ZookeeperServer zookeeper_;
  std::vector<std::unique_ptr<PatroniMember>> members_;
};

}  // namespace hads::test
