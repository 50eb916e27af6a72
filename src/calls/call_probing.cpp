// The part of `Call` that has nodes probed after a failure, and waits for the answers.
#include <algorithm>

#include "calls/call.hpp"

namespace hads::detail {

std::uint32_t Call::crashedSuspects() const {
  std::uint32_t crashed = 0;
  std::uint32_t bit = 1;
  for (const CallMachine::Suspect& suspect : machine_.suspects()) {
    const std::shared_ptr<Node>& node = met_[suspect.node].node;
    if (node && node->monitor().crashedSince(suspect.since)) crashed |= bit;
    bit <<= 1U;
  }
  return crashed;
}

std::vector<Node*> Call::nodesToProbe() const {
  std::vector<Node*> nodes;
  const event::Failed& failure = machine_.failure();
  if (failure.attempt.failure == Failure::readOnly && failure.node) {
    nodes.push_back(met_[*failure.node].node.get());
  } else {
    for (const CallMachine::Suspect& suspect : machine_.suspects()) {
      Node* const node = met_[suspect.node].node.get();
      if (node != nullptr && !node->monitor().crashedSince(suspect.since)) nodes.push_back(node);
    }
  }
  std::erase(nodes, nullptr);
  return nodes;
}

Step Call::startProbes(TimePoint until) {
  probingSince_ = Clock::now();
  probingUntil_ = until;
  for (Node* node : nodesToProbe()) node->monitor().probeNow();
  return lookAtProbes();
}

Step Call::lookAtProbes() {
  Topology& topology = router().topology();
  const std::vector<Node*> nodes = nodesToProbe();
  const auto isProbed = [&](const Node* node) { return topology.hasProbed(*node, probingSince_); };
  const TimePoint now = Clock::now();
  if (now < probingUntil_ && !std::ranges::all_of(nodes, isProbed)) {
    const Duration gap =
        std::max<Duration>((now - probingSince_) / 8, std::chrono::milliseconds{1});
    return {Step::Kind::pause, std::min(now + gap, probingUntil_)};
  }
  probingSince_ = kNever;
  topology.refresh();
  const bool stillPrimary =
      nodes.empty() || router().table().snapshot()->isWriter(*nodes.front()->pool());
  return machine_.next(event::Probed{crashedSuspects(), stillPrimary}, now);
}

}  // namespace hads::detail
