#include "routing/router.hpp"

namespace hads::detail {

Router::Router(std::shared_ptr<Runtime> runtime, std::shared_ptr<Topology> topology,
               const Config& config)
    : topology_{std::move(topology)},
      runtime_{std::move(runtime)},
      commitTable_{config.commitTable.empty()
                       ? nullptr
                       : std::make_unique<CommitTable>(config.commitTable, config.commitRetention)},
      suspectAfter_{config.health.suspectAfter},
      multiPrimary_{config.multiPrimary} {}

Connection Router::borrowSlowly(const Options& options, std::source_location where,
                                const Pool* chosen) {
  Request request = requestFor(*this, options, options.access, where);
  request.chosen = chosen;
  return Search{*this, request}.await();
}

std::optional<Connection> Router::tryBorrow(const Options& options, std::source_location where) {
  const Pool* chosen = nullptr;
  if (Slot* slot = claim(targetOf(options), options.access, chosen)) {
    return slot->lend(slot, options.access == Access::read, where);
  }
  Request request = requestFor(*this, options, options.access, where);
  request.chosen = chosen;
  return Search{*this, request}.takeIdle();
}

std::string_view Router::scopedTarget() const noexcept {
  for (const TargetScope* scope = innermostScope; scope != nullptr; scope = scope->outer_) {
    if (scope->source_ == id_) return scope->target_;
  }
  return {};
}

Status Router::status() const {
  Status status = topology_->status();
  status.readRetries = counters_.readRetries;
  status.writeRetries = counters_.writeRetries;
  status.unavailable = counters_.unavailable;
  status.unknownOutcomes = counters_.unknownOutcomes;
  return status;
}

}  // namespace hads::detail
