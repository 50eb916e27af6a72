#include "calls/trial.hpp"

#include <algorithm>

#include "calls/read_copy.hpp"

namespace hads::detail {
namespace {

/// Whether that node is among those of the call's target, and answers probes.
bool couldServe(const Call& call, const Node& node) {
  const auto snapshot = call.router().table().snapshot();
  const auto scope = snapshot->scopeOf(call.target);
  const NodeRanks* const ranks = snapshot->ranksOf(*node.pool());
  if (!scope || ranks == nullptr || ranks->of(Access::any).health != Rank::outlier) return false;
  const Directory& directory = snapshot->directory();
  return std::ranges::any_of(directory.members(*scope), [&](std::uint32_t member) {
    return directory.listings()[member].node.get() == &node;
  });
}

}  // namespace

void offerAsTrial(const Call& call, const RepeatableRead& read) noexcept {
  const std::shared_ptr<OutlierDetector>& outliers = call.context.outliers;
  const TimePoint now = Clock::now();
  const Duration reference = now - read.started;
  std::shared_ptr<Node> outlier;
  try {
    outlier =
        outliers->startTrial(read.key, [&](const Node& node) { return couldServe(call, node); });
    if (!outlier) return;
    const auto judge = [outliers, reference](const ReadCopy& trial) {
      outliers->trialEnded(*trial.node(), trial.state() == ReadCopy::State::succeeded &&
                                              !outliers->isFarSlower(trial.elapsed(), reference));
    };
    const Duration limit = outliers->trialLimit(reference);
    // The rest of the time is for opening a connection.
    ReadCopy::start(call.context, read,
                    {.node = outlier,
                     .where = call.where,
                     .deadline = now + 4 * limit,
                     .timeout = limit,
                     .settings = call.options.settings,
                     .whenEnded = judge});
  } catch (...) {
    if (outlier) outliers->trialEnded(*outlier, false);
  }
}

}  // namespace hads::detail
