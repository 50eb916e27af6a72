#pragma once

#include <memory>
#include <string>
#include <vector>

#include "support/mysql_server.hpp"

namespace hads::test {

/// Three running servers on 127.0.0.1 that agree on every commit.
class SyncGroup {
 public:
  static constexpr int kMembers = 3;

  virtual ~SyncGroup() = default;

  MysqlServer& operator[](int member) const { return *members_.at(member); }
  /// The member's node, as the recipes name it.
  static std::string nameOf(int member) { return "db" + std::to_string(member + 1); }

  /// Keeps a running member from hearing the others. It does not wait for anybody to notice.
  virtual void cutOff(int member) = 0;
  /// Shuts a member down, so that it takes leave of the others.
  virtual void stop(int member) { (*this)[member].stop(); }
  /// Brings back a member that was killed, stopped or cut off, and waits until it is in step.
  virtual void rejoin(int member) = 0;

 protected:
  void add(std::unique_ptr<MysqlServer> server) { members_.push_back(std::move(server)); }

 private:
  std::vector<std::unique_ptr<MysqlServer>> members_;
};

/// A MariaDB Galera cluster, on default settings but for shorter timeouts. Member 0 has no binary
/// log, and the others have one.
class GaleraCluster final : public SyncGroup {
 public:
  GaleraCluster();

  /// The member still takes logins.
  void cutOff(int member) override;
  void rejoin(int member) override;

 private:
  void awaitSynced(int member) const;
};

/// MySQL Group Replication with a single primary, which is member 0 at first. A member that is
/// started again is writable, and outside the group, until `rejoin`.
class ReplicationGroup final : public SyncGroup {
 public:
  ReplicationGroup();

  /// Freezes the member, since the group talks through the same port as the clients.
  void cutOff(int member) override;
  void stop(int member) override;
  void rejoin(int member) override;

 private:
  void configure(int member) const;
  void join(int member) const;
  /// Such as ONLINE, as the member itself sees it.
  std::string stateOf(int member) const;
};

}  // namespace hads::test
