#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string_view>

#include "routing/route_table.hpp"

namespace hads::detail {

/// One thread's copy of one data source's latest snapshot. While its version is the route table's,
/// a borrow needs no lock and no reference count. Versions are unique in the process.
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

  /// Null for an unknown target.
  const Snapshot::Routes* routesFor(std::string_view name) noexcept {
    if (name.empty()) return routes;
    return name == target ? targetRoutes : lookUp(name);
  }

 private:
  const Snapshot::Routes* lookUp(std::string_view name) noexcept;
};

/// The views that all threads have of one data source. Each thread keeps its views in an array, in
/// which each data source has a place, so finding one costs the same however many there are.
class ThreadViews {
 public:
  ThreadViews();
  ThreadViews(const ThreadViews&) = delete;
  ThreadViews& operator=(const ThreadViews&) = delete;
  ~ThreadViews();

  /// This thread's, brought up to date. Null while the thread is ending.
  ThreadView* current(const RouteTable& table) const {
    if (place_ < ofThisThread.size()) [[likely]] {
      ThreadView* const view = ofThisThread[place_];
      if (view != nullptr && view->version == table.version()) [[likely]]
        return view;
    }
    return update(table);
  }

  /// Lets go of every thread's snapshot, and so of the application's selector, filters and hooks.
  /// No thread may be using the data source.
  void release() const noexcept;

 private:
  friend struct ThreadEnd;

  ThreadView* update(const RouteTable& table) const;

  [[gnu::tls_model(
      "initial-exec")]] static constinit inline thread_local std::span<ThreadView* const>
      ofThisThread{};
  std::size_t place_;
};

}  // namespace hads::detail
