#include "chaos/cluster.hpp"

#include <algorithm>
#include <stdexcept>

namespace hads::test {
namespace {

void requireProgress(const Bank& bank) {
  if (!bank.progresses()) throw std::runtime_error{"the calls made no progress during the fault"};
}

}  // namespace

Cluster::Cluster(ServerKind kind, unsigned seed) : kind_{kind}, random_{seed} {
  for (std::size_t i = 0; i < kSize; ++i) {
    if (NetworkNamespace::available()) networks_.at(i) = std::make_unique<NetworkNamespace>();
    const ServerOptions options{.network = networks_.at(i).get()};
    servers_.at(i) = i == 0 ? startServer(kind, options) : servers_[0]->startReplica(options);
    relays_.at(i) = std::make_unique<Relay>(servers_.at(i)->port(), servers_.at(i)->host());
    spareProbes(*relays_.at(i), kind);
  }
  for (const auto& server : servers_) server->setSynchronous(true);
}

void Cluster::awaitReplicas() const {
  for (const auto& server : servers_) {
    if (server.get() != &primary()) server->catchUpWith(primary());
  }
}

Config Cluster::config(bool relayed) const {
  Config config = configOf({});
  for (std::size_t i = 0; i < kSize; ++i) {
    config.nodes.push_back(relayed ? nodeAt(nameOf(i), *servers_.at(i), *relays_.at(i))
                                   : nodeAt(nameOf(i), *servers_.at(i)));
  }
  return config;
}

std::vector<Cluster::Fault> Cluster::faults(const Bank& bank) {
  std::vector<Fault> all{
      {"the primary crashes and restarts", [this] { crashAndRestart(primary_); }},
      {"a replica crashes and restarts", [this] { crashAndRestart(anyReplica()); }},
      {"the primary freezes", [this] { freeze(primary_); }},
      {"a replica freezes", [this] { freeze(anyReplica()); }},
      {"the primary crashes and is replaced",
       [this] {
         servers_.at(primary_)->crash();
         failOver();
       }},
      {"the primary freezes, is killed and is replaced",
       [this] {
         servers_.at(primary_)->freeze();
         linger();
         servers_.at(primary_)->crash();
         failOver();
       }},
      {"the primary ends every session", [this] { primary().killUserConnections(); }},
  };
  if (networks_[0]) {
    all.push_back({"the primary's packets are dropped", [this] { dropPackets(primary_); }});
    all.push_back({"a replica's packets are dropped", [this] { dropPackets(anyReplica()); }});
  }
  for (const Sickness sickness : {Sickness::slow, Sickness::tableLocked, Sickness::queriesFail,
                                  Sickness::pooledLinksLost, Sickness::pooledLinksSilent}) {
    all.push_back({"a sick replica: " + std::string{describe(sickness)},
                   [this, sickness, &bank] { sicken(sickness, bank); }});
  }
  const char* const begin = isPostgres(primary().kind()) ? "BEGIN" : "START TRANSACTION";
  for (const std::string text : {begin, Bank::kDebit, Bank::kRecord, "COMMIT"}) {
    for (const auto moment : {Relay::Moment::beforeForwarding, Relay::Moment::beforeReply}) {
      const std::string when = (moment == Relay::Moment::beforeReply ? "after " : "before ") + text;
      all.push_back({"a cut " + when, [=, this] { strike(text, Relay::Fault::cut, moment); }});
      all.push_back({"a stall " + when, [=, this] { strike(text, Relay::Fault::stall, moment); }});
    }
  }
  // The reply to a list comes in parts.
  all.push_back({"a cut during a reply",
                 [this] { strike(Bank::kCredit, Relay::Fault::cut, Relay::Moment::afterReply); }});
  // A silent link takes over a second to find, so a round has only one besides that of COMMIT.
  const std::array steps{begin, Bank::kDebit, Bank::kCredit, Bank::kRecord};
  all.push_back(silentLink(steps.at(random_() % steps.size()), bank));
  all.push_back(silentLink("COMMIT", bank));
  std::ranges::shuffle(all, random_);
  return all;
}

std::size_t Cluster::anyReplica() { return (primary_ + 1 + random_() % (kSize - 1)) % kSize; }

void Cluster::linger() {
  std::this_thread::sleep_for(std::chrono::milliseconds{100 + random_() % 500});
}

void Cluster::crashAndRestart(std::size_t node) {
  servers_.at(node)->crash();
  servers_.at(node)->start();
}

void Cluster::freeze(std::size_t node) {
  servers_.at(node)->freeze();
  linger();
  servers_.at(node)->thaw();
}

void Cluster::dropPackets(std::size_t node) {
  networks_.at(node)->dropPackets(true);
  linger();
  networks_.at(node)->dropPackets(false);
}

void Cluster::sicken(Sickness sickness, const Bank& bank) {
  const std::size_t node = anyReplica();
  // The three servers' numbers add up to 3.
  DatabaseServer* const other = servers_.at(kSize - primary_ - node).get();
  SickReplica replica{{primary(), *servers_.at(node), *relays_.at(node), "accounts", {other}}};
  replica.inflict(sickness);
  linger();
  requireProgress(bank);
  replica.heal();
}

Cluster::Fault Cluster::silentLink(const std::string& text, const Bank& bank) {
  const bool acknowledged = random_() % 2 == 0;
  const bool arrives = random_() % 2 == 0;
  return {std::string{acknowledged ? "bytes are discarded " : "packets are dropped "} +
              (arrives ? "after " : "before ") + text,
          [=, this, &bank] {
            spring(text, acknowledged ? Relay::Fault::discard : Relay::Fault::drop,
                   arrives ? Relay::Moment::beforeReply : Relay::Moment::beforeForwarding);
            requireProgress(bank);
            relays_.at(primary_)->resume();
          }};
}

void Cluster::spring(const std::string& text, Relay::Fault fault, Relay::Moment moment) {
  Relay& relay = *relays_.at(primary_);
  relay.onClientSends(text, fault, moment);
  if (!eventually([&] { return relay.triggered(); }))
    throw std::runtime_error{"nobody sent " + text};
}

void Cluster::strike(const std::string& text, Relay::Fault fault, Relay::Moment moment) {
  spring(text, fault, moment);
  Relay& relay = *relays_.at(primary_);
  if (fault == Relay::Fault::stall) {
    std::this_thread::sleep_for(std::chrono::milliseconds{random_() % 150});
    if (random_() % 2 == 0) relay.cutAll();
  }
  relay.resume();
}

void Cluster::failOver() {
  const std::size_t old = primary_;
  std::size_t next = (old + 1) % kSize;
  std::size_t other = (old + 2) % kSize;
  // What the old primary sent last may still be on its way.
  const auto positions = [&] {
    return std::pair{servers_.at(next)->receivedPosition(), servers_.at(other)->receivedPosition()};
  };
  auto received = positions();
  do {
    std::this_thread::sleep_for(std::chrono::milliseconds{100});
  } while (std::exchange(received, positions()) != received);
  if (received.second > received.first) std::swap(next, other);

  servers_.at(next)->promote();
  primary_ = next;
  servers_.at(other)->follow(primary());
  if (isPostgres(kind_)) {
    // Only PostgreSQL's timelines let a client tell which of two writable servers is the old one.
    servers_.at(old)->start();
    linger();
  }
  for (HighAvailableDataSource* client : clients_) client->drain(nameOf(old), true);
  servers_.at(old)->recloneFrom(primary());
  for (HighAvailableDataSource* client : clients_) client->resume(nameOf(old));
}

}  // namespace hads::test
