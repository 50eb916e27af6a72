#pragma once

#include <cstdint>
#include <memory>
#include <string_view>

#include "cluster/topology.hpp"

namespace hads::detail {

/// One thread's copy of one data source's latest snapshot. While its version is the topology's, a
/// borrow needs no lock and no reference count. Versions are unique in the process, so an equal
/// version also shows that this is the right data source's view.
struct ThreadView {
  std::uint64_t version = 0;
  DataSourceSelector* selector = nullptr;
  /// For a borrow that names no target. Null if the default target does not exist.
  const Snapshot::Routes* routes = nullptr;
  SelectorState state{};
  /// The target that was named last, which saves looking it up again.
  std::string_view target{};
  const Snapshot::Routes* targetRoutes = nullptr;
  std::shared_ptr<const Snapshot> snapshot{};
  /// Whose view it is. The address alone could be that of an earlier topology.
  const Topology* topology = nullptr;
  std::weak_ptr<const Topology> owner{};

  /// Null while the thread is ending.
  static ThreadView* of(const Topology& topology) {
    ThreadView* const view = last;
    if (view != nullptr && view->version == topology.version()) [[likely]]
      return view;
    return update(topology);
  }
  /// Lets go of this thread's view, and with it of the user's selector and callbacks.
  static void drop(const Topology& topology) noexcept;

  /// Null for an unknown target.
  const Snapshot::Routes* routesFor(std::string_view name) noexcept {
    if (name.empty()) return routes;
    return name == target ? targetRoutes : lookUp(name);
  }

 private:
  friend class ThreadViews;

  static ThreadView* update(const Topology& topology);
  const Snapshot::Routes* lookUp(std::string_view name) noexcept;

  [[gnu::tls_model("initial-exec")]] static constinit inline thread_local ThreadView* last =
      nullptr;
};

}  // namespace hads::detail
