#include "cluster/probe_demand.hpp"

#include <utility>
#include <vector>

#include "cluster/topology.hpp"

namespace hads::detail {

ProbeDemand::Hold::Hold(ProbeDemand& demand, Need need) : demand_{demand} {
  const std::lock_guard lock{demand_.mutex_};
  entry_ = demand_.needs_.try_emplace(std::move(need)).first;
  ++entry_->second;
  if (!std::exchange(demand_.timerSet_, true)) demand_.probeAt(Clock::now());
}

ProbeDemand::Hold::~Hold() {
  const std::lock_guard lock{demand_.mutex_};
  --entry_->second;
}

void ProbeDemand::probeAt(TimePoint when) {
  runtime_->reactor().at(when, [weak = weak_from_this()] {
    if (const auto self = weak.lock()) self->probe();
  });
}

void ProbeDemand::probe() {
  std::vector<Need> needs;
  {
    const std::lock_guard lock{mutex_};
    for (const auto& entry : needs_) needs.push_back(entry.first);
    std::erase_if(needs_, [](const auto& entry) { return entry.second == 0; });
    timerSet_ = !needs.empty();
  }
  const auto topology = topology_.lock();
  if (needs.empty() || !topology) return;
  for (const Need& need : needs) topology->probeSoon(need.target, need.primary);
  probeAt(Clock::now() + NodeHealth::kDemandGap / 2);
}

}  // namespace hads::detail
