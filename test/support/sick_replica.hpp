#pragma once

#include <array>
#include <functional>
#include <future>
#include <string>
#include <string_view>
#include <vector>

#include "support/database_server.hpp"
#include "support/relay.hpp"

namespace hads::test {

enum class Sickness {
  /// All of the server's processes are stopped.
  frozen,
  /// Every packet is dropped, those of new connections too.
  packetsLost,
  /// The open connections drop every packet. Those of probes, and new ones, work.
  pooledLinksLost,
  /// The same, but TCP still acknowledges what the client sends.
  pooledLinksSilent,
  /// Queries on the table wait for a lock. Heal it within a minute.
  tableLocked,
  /// Queries on the table fail: PostgreSQL reports a missing data file, the others a missing table.
  queriesFail,
  /// Each round trip takes 100 ms longer.
  slow,
};

inline constexpr std::array kSicknesses{Sickness::frozen,
                                        Sickness::packetsLost,
                                        Sickness::pooledLinksLost,
                                        Sickness::pooledLinksSilent,
                                        Sickness::tableLocked,
                                        Sickness::queriesFail,
                                        Sickness::slow};

/// A few words for a test's name or a table's row, such as "table locked".
std::string_view describe(Sickness sickness);

/// Makes the relay recognise the connections of hads's probes, so that the faults of pooled links
/// spare them. Call it before the data source starts. A pooled connection that has checked a
/// WriteToken sends the same query as a probe, and is spared too.
void spareProbes(Relay& relay, ServerKind kind);

/// Makes one replica of a running cluster sick, in one way at a time, and heals it. The other
/// servers keep working, and the cluster may be taking writes. While its table is locked or
/// failing, the replica may fall behind. Not thread-safe.
class SickReplica {
 public:
  /// All of these must outlive the object.
  struct Parts {
    const DatabaseServer& primary;
    DatabaseServer& replica;
    /// Clients must reach the replica through it. The constructor calls spareProbes() on it.
    Relay& relay;
    std::string table;
    /// PostgreSQL's locks reach every standby, so these pause their replay while it is taken.
    std::vector<DatabaseServer*> otherReplicas{};
  };

  explicit SickReplica(Parts parts);
  /// Heals the replica.
  ~SickReplica();
  SickReplica(const SickReplica&) = delete;
  SickReplica& operator=(const SickReplica&) = delete;

  /// Both have taken effect when they return. inflict() first heals any earlier sickness.
  void inflict(Sickness sickness);
  void heal();

 private:
  void lockOnPostgres();
  void lockOnMysql();
  void failOnPostgres();
  void failOnMysql();
  void holdLock(const DatabaseServer& server, const std::string& statements);

  Parts parts_;
  std::function<void()> cure_;
  /// The session that holds the table's lock, until it is killed.
  std::future<void> lockHolder_;
};

}  // namespace hads::test
