#pragma once

#include <functional>
#include <random>
#include <string>

#include "simulation/application.hpp"

namespace hads::test::sim {

struct Fault {
  std::string name;
  std::function<void()> inject;
  std::function<void()> mend;
  /// Set for a trap, which must have struck before it is mended.
  std::function<bool()> hasStruck{};
  /// If hads cannot always hide the fault: a part of the error that a caller may then get.
  std::string error{};
  /// To hads, it looks like the crash of a server.
  bool crashes = false;
};

/// Makes the faults of one cluster. The arguments must outlive the faults.
class Faults {
 public:
  Faults(Cluster& cluster, Application& application, std::mt19937& random)
      : cluster_{&cluster}, application_{&application}, random_{&random} {}

  Fault any();
  Fault failover();
  Fault ailment(const std::string& name, std::size_t server, bool Ailments::* which);
  Fault trap(const std::string& step, const Trap& trap);

 private:
  std::size_t below(std::size_t limit) { return (*random_)() % limit; }
  std::string nameOf(std::size_t server) const { return cluster_->name() + std::to_string(server); }
  Fault anyTrap(Trap::Effect effect);
  Fault anyAilment(std::size_t server);
  Fault crash(std::size_t server);
  Fault lostLinks(std::size_t server, bool silently);
  Fault rotatedPassword(std::size_t server);
  Fault failingHook(std::size_t server);
  Fault membershipChange(std::size_t server);

  Cluster* cluster_;
  Application* application_;
  std::mt19937* random_;
};

}  // namespace hads::test::sim
