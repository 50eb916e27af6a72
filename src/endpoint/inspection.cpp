#include "endpoint/inspection.hpp"

#include <fmt/format.h>

namespace hads::detail {

std::string whyCommitsStall(const CommitWaits& before, const CommitWaits& now) {
  const bool stuck = before.waiting > 0 && now.waiting > 0 && before.progress == now.progress;
  if (now.setting.empty() || !(stuck || (before.lacksReplicas && now.lacksReplicas))) return {};
  return fmt::format("commits wait for a synchronous replica that {} ({}; {} needed, {} connected)",
                     now.connected < now.needed ? "is missing" : "does not acknowledge them",
                     now.setting, now.needed, now.connected);
}

}  // namespace hads::detail
