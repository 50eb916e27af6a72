#include "drivers/sqlite/planned_failures.hpp"

#include <map>
#include <mutex>

namespace hads::detail::sqlite {
namespace {

struct PlansByPath {
  std::mutex mutex;
  std::map<std::string, std::weak_ptr<PlannedFailures>> plans;
};

/// Never destroyed: a static data source may still be connecting while the process exits.
PlansByPath& plansByPath() {
  static PlansByPath& all = *std::make_unique<PlansByPath>().release();
  return all;
}

}  // namespace

std::shared_ptr<PlannedFailures> PlannedFailures::makeFor(const std::string& path) {
  auto plan = std::make_shared<PlannedFailures>();
  PlansByPath& all = plansByPath();
  const std::lock_guard lock{all.mutex};
  std::erase_if(all.plans, [](const auto& entry) { return entry.second.expired(); });
  all.plans[path] = plan;
  return plan;
}

std::shared_ptr<PlannedFailures> PlannedFailures::of(const std::string& path) {
  PlansByPath& all = plansByPath();
  const std::lock_guard lock{all.mutex};
  const auto found = all.plans.find(path);
  return found == all.plans.end() ? nullptr : found->second.lock();
}

}  // namespace hads::detail::sqlite
