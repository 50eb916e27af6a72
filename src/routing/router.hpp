#pragma once

#include <memory>
#include <string_view>

#include "cluster/probe_demand.hpp"
#include "hads/high_available_data_source.hpp"
#include "routing/target_scopes.hpp"
#include "routing/thread_view.hpp"

namespace hads::detail {

/// Finds connections: the fast path, and what a slow borrow needs. Safe from any thread.
class Router {
 public:
  Router(std::shared_ptr<Topology> topology, std::shared_ptr<RouteTable> table,
         std::shared_ptr<ProbeDemand> probes) noexcept
      : table_{std::move(table)}, topology_{std::move(topology)}, probes_{std::move(probes)} {}

  /// The whole of the usual borrow. If it finds no idle slot, `chosen` is still the pool that the
  /// selector chose, if it was asked; that is only good for comparing. With `onlyFresh`, the
  /// slot's server must also be known to have what the data source's consistency asks for.
  [[gnu::always_inline]] Slot* claim(std::string_view target, Access access, Pool*& chosen,
                                     bool onlyFresh = false) const {
    fork_.check();
    ThreadView* const view = views_.current(*table_);
    const Snapshot::Routes* routes = view != nullptr ? view->routesFor(target) : nullptr;
    if (routes == nullptr) [[unlikely]]
      return nullptr;
    const Route& route = (*routes)[static_cast<std::size_t>(access)];
    if (route.entries.empty()) [[unlikely]]
      return nullptr;
    const std::size_t choice = view->selector->select(Candidates{route, view->state});
    if (choice >= route.entries.size()) [[unlikely]]
      return nullptr;
    const Route::Entry& entry = route.entries[choice];
    chosen = entry.pool;
    Slot* const slot = entry.slots.claimIdle(view->state.hint(choice));
    if (onlyFresh && route.mayLag && slot != nullptr && !slot->session->meets(freshness_.demand()))
        [[unlikely]] {
      slot->pool->putBack(*slot);
      return nullptr;
    }
    return slot;
  }

  std::string_view targetOf(const Options& options) const noexcept {
    if (!options.target.empty() || TargetScopes::none()) [[likely]]
      return options.target;
    return TargetScopes::targetFor(id_);
  }

  /// Whether a node that passes `keep`, and is no worse than `worst`, could serve a read.
  bool hasReader(std::string_view target, const Snapshot::NodeFilter& keep,
                 Rank::Health worst) const;
  /// The selector's choice among the best of those nodes. Null if there is none.
  std::shared_ptr<Node> chooseReader(std::string_view target, const Snapshot::NodeFilter& keep,
                                     Rank::Health worst) const;
  /// Whether a node that answers its probes could serve that target.
  bool answers(std::string_view target, Access access) const;

  /// What to probe for a call with that target.
  ProbeDemand::Need needOf(std::string_view target, Access access) const;

  std::uint64_t id() const noexcept { return id_; }
  const ForkGuard& fork() const noexcept { return fork_; }
  const ThreadViews& views() const noexcept { return views_; }
  RouteTable& table() const noexcept { return *table_; }
  const Freshness& freshness() const noexcept { return freshness_; }
  Topology& topology() const noexcept { return *topology_; }
  ProbeDemand& probes() const noexcept { return *probes_; }

 private:
  const ForkGuard fork_;
  const ThreadViews views_;
  const std::shared_ptr<RouteTable> table_;
  const std::shared_ptr<Topology> topology_;
  const std::shared_ptr<ProbeDemand> probes_;
  const Freshness& freshness_ = topology_->freshness();
  const std::uint64_t id_ = uniqueNumber();
};

}  // namespace hads::detail
