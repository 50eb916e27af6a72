#include "control/activity_reporter.hpp"

#include <algorithm>
#include <functional>
#include <utility>

#include "control/server_look.hpp"
#include "session/statement_tally.hpp"

namespace hads::detail::control {
namespace {

StatementStats statsOf(const StatementTally& tally, const std::string& node) {
  StatementStats stats{.sql = tally.sql,
                       .node = node,
                       .errors = tally.errors,
                       .hedges = tally.hedges,
                       .total = Duration{tally.time}};
  for (const std::source_location where : tally.lines) {
    std::string line = lineText(where);
    if (!line.empty() && std::ranges::count(stats.where, line) == 0) {
      stats.where.push_back(std::move(line));
    }
  }
  for (std::size_t i = 0; i < tally.buckets.size(); ++i) {
    const std::uint64_t calls = tally.buckets[i];
    if (calls != 0) stats.buckets.push_back({fine_histogram::endOf(i), calls});
  }
  summarise(stats);
  return stats;
}

}  // namespace

ActivityReporter::ActivityReporter(std::shared_ptr<Runtime> runtime,
                                   std::shared_ptr<const RouteTable> table)
    : runtime_{std::move(runtime)}, table_{std::move(table)} {}

bool ActivityReporter::isPending() const {
  return std::ranges::any_of(servers_, [](const auto& server) { return server->isPending(); });
}

void ActivityReporter::startLook() {
  std::vector<std::shared_ptr<ServerLook>> servers;
  const auto snapshot = table_->snapshot();
  for (const Listing& listing : snapshot->directory().listings()) {
    auto host = listing.node->pool()->host().shared_from_this();
    // A name lookup can outlast any limit, and must not collect a worker for each request.
    const auto stuck = std::ranges::find_if(servers_, [&host](const auto& server) {
      return &server->host() == host.get() && server->holdsWorker();
    });
    servers.push_back(ServerLook::start(*runtime_, std::move(host),
                                        stuck == servers_.end() ? nullptr : stuck->get()));
  }
  servers_ = std::move(servers);
  ++look_;
}

Activity ActivityReporter::report(std::uint64_t look) {
  if ((look == 0 || look > look_) && !isPending()) startLook();
  Activity activity{.look = look_, .pending = isPending()};
  if (activity.pending) return activity;
  for (const auto& server : servers_) {
    server->addTo(activity);
    for (const auto& tally : server->host().statements.tallies()) {
      StatementStats stats = statsOf(*tally, server->host().nodeName);
      if (stats.calls + stats.hedges > 0) activity.statements.push_back(std::move(stats));
    }
  }
  std::ranges::sort(activity.statements, std::greater{}, &StatementStats::total);
  std::ranges::sort(activity.running, std::greater{}, &RunningCall::age);
  return activity;
}

}  // namespace hads::detail::control
