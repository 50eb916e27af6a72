#pragma once

#include <array>
#include <memory>
#include <string>

#include "support/fleet.hpp"
#include "support/sick_replica.hpp"

namespace hads::test {

/// A primary and two asynchronous replicas, each behind a relay, of which the first replica can be
/// made sick. The table `items` has one row, in which `id` is 1, `n` is 1 and `note` is empty.
struct ReplicaSet {
  static constexpr std::array kNames{"primary", "sick", "sound"};

  explicit ReplicaSet(ServerKind kind) : primary{startPrimary(kind)} {}

  /// The nodes of kNames, through their relays.
  std::vector<NodeConfig> nodes() const {
    return {nodeAt(kNames[0], *primary, toPrimary), nodeAt(kNames[1], *sick, toSick),
            nodeAt(kNames[2], *sound, toSound)};
  }

  std::unique_ptr<DatabaseServer> primary;
  std::unique_ptr<DatabaseServer> sick = primary->startReplica();
  std::unique_ptr<DatabaseServer> sound = primary->startReplica();
  Relay toPrimary{primary->port()};
  Relay toSick{sick->port()};
  Relay toSound{sound->port()};
  SickReplica sickness{{*primary, *sick, toSick, "items", {sound.get()}}};

 private:
  static std::unique_ptr<DatabaseServer> startPrimary(ServerKind kind) {
    auto server = startServer(kind);
    server->sql("CREATE TABLE items (id INT PRIMARY KEY, n INT, note VARCHAR(40))");
    server->sql("INSERT INTO items VALUES (1, 1, '')");
    return server;
  }
};

}  // namespace hads::test
