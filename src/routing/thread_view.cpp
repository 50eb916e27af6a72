#include "routing/thread_view.hpp"

#include <algorithm>
#include <list>

namespace hads::detail {

/// A thread's views, one for each data source that it has used.
class ThreadViews {
 public:
  ThreadViews() = default;
  ThreadViews(const ThreadViews&) = delete;
  ThreadViews& operator=(const ThreadViews&) = delete;
  ~ThreadViews() {
    ended = true;
    ThreadView::last = nullptr;
    // A forked child must not destroy what its parent is using.
    if (!fork_.inChild()) return;
    keepForever(std::make_unique<std::list<ThreadView>>(std::move(views_)).release());
  }

  /// Null once they are destroyed: other objects' destructors may borrow after that.
  static ThreadViews* get() {
    if (ended) return nullptr;
    thread_local ThreadViews views;
    return &views;
  }

  ThreadView& find(const Topology& topology) {
    for (ThreadView& view : views_) {
      if (view.topology == &topology && !view.owner.expired()) return view;
    }
    drop(topology);
    ThreadView& view = views_.emplace_back();
    view.owner = topology.weak_from_this();
    view.topology = &topology;
    view.state.random =
        static_cast<std::uint64_t>(Clock::now().time_since_epoch().count()) ^ uniqueNumber() << 40U;
    view.state.drawn = view.state.draw();
    return view;
  }

  /// Those of data sources that are gone go too.
  void drop(const Topology& topology) noexcept {
    ThreadView::last = nullptr;
    views_.remove_if(
        [&](const ThreadView& view) { return view.topology == &topology || view.owner.expired(); });
  }

 private:
  static constinit inline thread_local bool ended = false;

  ForkGuard fork_;
  std::list<ThreadView> views_;
};

ThreadView* ThreadView::update(const Topology& topology) {
  ThreadViews* const views = ThreadViews::get();
  if (views == nullptr) return nullptr;
  ThreadView& view = views->find(topology);
  last = &view;
  if (view.version == topology.version()) return &view;

  const auto outdated = std::exchange(view.snapshot, topology.snapshot());
  const Snapshot& snapshot = *view.snapshot;
  DataSourceSelector* const selector = snapshot.selection().selector.get();
  if (std::exchange(view.selector, selector) != selector) view.state.memory = {};
  const auto scope = snapshot.scopeOf({});
  view.routes = scope ? &snapshot.routes(*scope) : nullptr;
  view.target = {};
  view.version = snapshot.version;
  return &view;
}

void ThreadView::drop(const Topology& topology) noexcept {
  // Without a last view the thread has most likely never borrowed, and may be past making any.
  if (last == nullptr) return;
  if (ThreadViews* const views = ThreadViews::get()) views->drop(topology);
}

const Snapshot::Routes* ThreadView::lookUp(std::string_view name) noexcept {
  const auto* entry = snapshot->directory().find(name);
  if (entry == nullptr) return nullptr;
  target = entry->first;
  targetRoutes = &snapshot->routes(entry->second);
  return targetRoutes;
}

}  // namespace hads::detail
