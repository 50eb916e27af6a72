#include "routing/thread_view.hpp"

#include <pthread.h>

#include <algorithm>
#include <list>
#include <mutex>
#include <vector>

namespace hads::detail {
namespace {

/// One thread's views. Only that thread changes the two containers, and only under the lock.
struct ViewsOfThread {
  std::list<ThreadView> storage;
  std::vector<ThreadView*> byPlace;
};

struct ViewRegistry {
  std::mutex mutex;
  std::list<ViewsOfThread> threads;
  std::size_t places = 0;
  std::vector<std::size_t> freePlaces;
};

/// Never destroyed, since threads and static data sources may outlive `main`.
ViewRegistry& viewRegistry() {
  static ViewRegistry& registry = []() -> ViewRegistry& {
    // A forked child may make data sources of its own, so it must not inherit a held lock.
    const auto unlock = [] { viewRegistry().mutex.unlock(); };
    pthread_atfork([] { viewRegistry().mutex.lock(); }, unlock, unlock);
    return *std::make_unique<ViewRegistry>().release();
  }();
  return registry;
}

constinit thread_local bool threadHasEnded = false;

}  // namespace

/// Removes a thread's views when it ends.
struct ThreadEnd {
  ThreadEnd() {
    const std::lock_guard lock{viewRegistry().mutex};
    views = viewRegistry().threads.emplace(viewRegistry().threads.end());
  }
  ThreadEnd(const ThreadEnd&) = delete;
  ThreadEnd& operator=(const ThreadEnd&) = delete;
  ~ThreadEnd() {
    threadHasEnded = true;
    ThreadViews::ofThisThread = {};
    // A forked child must not destroy what its parent is using.
    if (fork.inChild()) return;
    std::list<ViewsOfThread> ended;
    const std::lock_guard lock{viewRegistry().mutex};
    ended.splice(ended.end(), viewRegistry().threads, views);
  }

  ForkGuard fork;
  std::list<ViewsOfThread>::iterator views;
};

ThreadViews::ThreadViews() {
  ViewRegistry& registry = viewRegistry();
  const std::lock_guard lock{registry.mutex};
  if (registry.freePlaces.empty()) {
    registry.freePlaces.reserve(registry.places + 1);
    registry.freePlaces.push_back(registry.places++);
  }
  place_ = registry.freePlaces.back();
  registry.freePlaces.pop_back();
}

ThreadViews::~ThreadViews() {
  release();
  const std::lock_guard lock{viewRegistry().mutex};
  viewRegistry().freePlaces.push_back(place_);
}

void ThreadViews::release() const noexcept {
  // Destroyed after the lock is released, since that may run the application's code.
  std::vector<std::shared_ptr<const Snapshot>> snapshots;
  const std::lock_guard lock{viewRegistry().mutex};
  for (ViewsOfThread& thread : viewRegistry().threads) {
    ThreadView* const view = place_ < thread.byPlace.size() ? thread.byPlace[place_] : nullptr;
    if (view == nullptr) continue;
    snapshots.push_back(std::move(view->snapshot));
    view->version = 0;
    view->selector = nullptr;
  }
}

ThreadView* ThreadViews::update(const RouteTable& table) const {
  // Other objects' destructors may borrow after the thread's views have gone.
  if (threadHasEnded) return nullptr;
  thread_local const ThreadEnd thread;
  ViewsOfThread& views = *thread.views;
  if (place_ >= views.byPlace.size() || views.byPlace[place_] == nullptr) {
    const std::lock_guard lock{viewRegistry().mutex};
    views.byPlace.resize(std::max(views.byPlace.size(), place_ + 1));
    ofThisThread = views.byPlace;
    views.byPlace[place_] = &views.storage.emplace_back();
    views.byPlace[place_]->state = SelectorState::seeded();
  }

  ThreadView& view = *views.byPlace[place_];
  const auto outdated = std::exchange(view.snapshot, table.snapshot());
  const Snapshot& snapshot = *view.snapshot;
  DataSourceSelector* const selector = snapshot.selection().selector.get();
  if (std::exchange(view.selector, selector) != selector) view.state.memory = {};
  const auto scope = snapshot.scopeOf({});
  view.routes = scope ? &snapshot.routes(*scope) : nullptr;
  view.target = {};
  view.version = snapshot.version;
  return &view;
}

const Snapshot::Routes* ThreadView::lookUp(std::string_view name) noexcept {
  const auto* entry = snapshot->directory().find(name);
  if (entry == nullptr) return nullptr;
  target = entry->first;
  targetRoutes = &snapshot->routes(entry->second);
  return targetRoutes;
}

}  // namespace hads::detail
