#pragma once

#include <compare>
#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "runtime/runtime.hpp"

namespace hads::detail {

class Topology;

/// Has nodes probed more often while calls are waiting for them. One timer does that for any number
/// of calls, which can therefore sleep. Safe from any thread.
class ProbeDemand : public std::enable_shared_from_this<ProbeDemand> {
 public:
  struct Need {
    /// Empty for all nodes.
    std::string target;
    /// A primary is wanted, which any node of the target's cluster may turn out to be.
    bool primary = false;

    auto operator<=>(const Need&) const = default;
  };
  using Needs = std::map<Need, int>;

  /// Keeps the probes coming for as long as it lives. They come at least once.
  class Hold {
   public:
    Hold(ProbeDemand& demand, Need need);
    Hold(const Hold&) = delete;
    Hold& operator=(const Hold&) = delete;
    ~Hold();

   private:
    ProbeDemand& demand_;
    Needs::iterator entry_;
  };

  ProbeDemand(std::shared_ptr<Runtime> runtime, std::weak_ptr<Topology> topology)
      : runtime_{std::move(runtime)}, topology_{std::move(topology)} {}

  void probeOnce(Need need) { const Hold hold{*this, std::move(need)}; }

 private:
  void probeAt(TimePoint when);
  void probe();

  const std::shared_ptr<Runtime> runtime_;
  const std::weak_ptr<Topology> topology_;
  std::mutex mutex_;
  /// With the number of holds on each.
  Needs needs_;
  bool timerSet_ = false;
};

}  // namespace hads::detail
