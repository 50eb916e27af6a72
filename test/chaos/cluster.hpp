#pragma once

#include <array>
#include <functional>
#include <memory>
#include <random>
#include <string>
#include <vector>

#include "chaos/bank.hpp"
#include "support/fleet.hpp"
#include "support/network_namespace.hpp"
#include "support/sick_replica.hpp"

namespace hads::test {

/// A synchronous primary and two replicas, each also behind a relay, with the faults that can
/// befall them. As root, each server has a network of its own, whose packets can be dropped.
class Cluster {
 public:
  static constexpr std::size_t kSize = 3;

  /// It strikes, lasts for a moment and is mended, as a cluster manager would mend it.
  struct Fault {
    std::string name;
    std::function<void()> inject;
  };

  Cluster(ServerKind kind, unsigned seed);

  const DatabaseServer& primary() const { return *servers_.at(primary_); }
  void awaitReplicas() const;
  Config config(bool relayed) const;
  /// These are told to drain a server while it is being rebuilt.
  void serve(std::vector<HighAvailableDataSource*> clients) { clients_ = std::move(clients); }

  /// One of each kind, in a seeded order. Those that hads must overcome by itself last until `bank`
  /// makes progress.
  std::vector<Fault> faults(const Bank& bank);

 private:
  static std::string nameOf(std::size_t node) { return "db" + std::to_string(node); }
  std::size_t anyReplica();
  void linger();
  void crashAndRestart(std::size_t node);
  void freeze(std::size_t node);
  void dropPackets(std::size_t node);
  void sicken(Sickness sickness, const Bank& bank);
  void spring(const std::string& text, Relay::Fault fault, Relay::Moment moment);
  Fault silentLink(const std::string& text, const Bank& bank);
  void strike(const std::string& text, Relay::Fault fault, Relay::Moment moment);
  void failOver();

  ServerKind kind_;
  std::mt19937 random_;
  std::array<std::unique_ptr<NetworkNamespace>, kSize> networks_;
  std::array<std::unique_ptr<DatabaseServer>, kSize> servers_;
  std::array<std::unique_ptr<Relay>, kSize> relays_;
  std::size_t primary_ = 0;
  std::vector<HighAvailableDataSource*> clients_;
};

}  // namespace hads::test
