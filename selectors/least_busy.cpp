#include "hads/selector.hpp"

namespace hads {
namespace {

class LeastBusySelector final : public DataSourceSelector {
 public:
  std::size_t select(const Candidates& candidates) override {
    const std::size_t first = candidates.pickFree();
    const std::size_t size = candidates.size();
    if (size == 1) return first;
    // If the draw repeats, the next node is taken. A branch on that would often be mispredicted.
    std::size_t second = candidates.pick();
    second += static_cast<std::size_t>(second == first);
    second *= static_cast<std::size_t>(second != size);
    // A near tie goes to the first, so that idle nodes share traffic by weight and not by noise.
    const bool better = 5 * cost(candidates, second) < 4 * cost(candidates, first);
    return better && candidates.hasFree(second) ? second : first;
  }

 private:
  static Duration cost(const Candidates& candidates, std::size_t node) {
    return (candidates.inUse(node) + 1) * (candidates.latency(node) + std::chrono::milliseconds{1});
  }
};

}  // namespace

std::shared_ptr<DataSourceSelector> leastBusySelector() {
  return std::make_shared<LeastBusySelector>();
}

}  // namespace hads
