#include "routing/search.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.hpp"
#include "routing/router.hpp"

namespace hads::detail {
namespace {

/// How often a waiting borrow looks for a new snapshot and asks the selector again.
constexpr Duration kSearchSlice = std::chrono::milliseconds{10};

}  // namespace

Request requestFor(const Router& router, const Options& options, Access access,
                   std::source_location where) {
  Request request{.target = router.targetOf(options),
                  .access = access,
                  .readOnly = access == Access::read,
                  .where = where,
                  .stop = &options.stop};
  if (options.timeout) request.deadline = after(Clock::now(), *options.timeout);
  return request;
}

Search::Search(Router& router, const Request& request)
    : router_{router},
      topology_{router.topology()},
      request_{request},
      snapshot_{latest()},
      deadline_{request.deadline.value_or(after(started_, snapshot_->maxWait))},
      stillRouted_{[this](const Pool& pool) { return stillRouted(pool); }},
      borrow_{{request.readOnly, request.where, deadline_, request.stop, &stillRouted_}} {
  if (ThreadView* view = ThreadView::of(topology_)) state_ = &view->state;
  follow(snapshot_);
}

Connection Search::await() {
  auto connection = run(kNever);
  if (!connection) fail("");
  return std::move(*connection);
}

std::optional<Connection> Search::awaitFor(Duration patience) { return run(started_ + patience); }

std::optional<Connection> Search::takeIdle() {
  // A node with room but nothing idle counts as free, so the selector gets several chances.
  const std::size_t tries = std::min<std::size_t>(4 * route_.entries.size(), 16);
  if (tries == 0) topology_.hurry(snapshot_->directory(), scope_);
  for (std::size_t i = 0; i < tries; ++i) {
    const Route::Entry* entry = choose();
    if (entry == nullptr) break;
    if (auto connection = borrow_.take(*entry->pool, hint())) return connection;
    if (i == 0) entry->pool->requestOne();
  }
  return std::nullopt;
}

std::optional<Connection> Search::run(TimePoint giveUpAt) {
  for (;;) {
    borrow_.checkStop();
    if (const Route::Entry* entry = choose()) {
      if (auto connection = takeFrom(*entry)) return connection;
      if (!queueAt(*entry)) continue;
    }
    if (borrow_.queued()) {
      if (auto connection = borrow_.wait(Clock::now() + kSearchSlice, hint())) {
        return connection;
      }
    } else if (giveUpAt == kNever) {
      awaitNodes();
    } else {
      return std::nullopt;
    }
    if (snapshot_->version != topology_.version()) follow(latest());
    borrow_.checkStop();
    if (borrow_.timedOut(Clock::now())) fail(declined_ ? "the selector chose no node; " : "");
    if (Clock::now() >= giveUpAt) return std::nullopt;
    failIfHopeless();
  }
}

std::shared_ptr<const Snapshot> Search::latest() const {
  const ThreadView* view = ThreadView::of(topology_);
  return view != nullptr ? view->snapshot : topology_.snapshot();
}

void Search::follow(std::shared_ptr<const Snapshot> snapshot) {
  // The last one keeps the pools alive until their queues are left.
  const auto last = std::exchange(snapshot_, std::move(snapshot));
  if (snapshot_->closed) {
    ++router_.counters().unavailable;
    throw Unavailable{"the data source is closed"};
  }
  const Directory& directory = snapshot_->directory();
  const auto scope = snapshot_->scopeOf(request_.target);
  // Until the first nodes arrive, nobody can say which names there are.
  if (!scope && !directory.listings().empty()) {
    throw UsageError{directory.whyUnknown(
        "node or group",
        request_.target.empty() ? snapshot_->selection().defaultTarget : request_.target)};
  }
  scope_ = scope.value_or(Directory::kAll);
  route_ = snapshot_->route(scope_, request_.access);
  if (request_.avoided != nullptr) {
    const Route others =
        snapshot_->routeWithout(*request_.avoided, scope_, request_.access, routeStorage_);
    if (others.trusted) route_ = others;
  }
  borrow_.keepOnly([this](const Pool& pool) {
    return std::ranges::find(route_.entries, &pool, &Route::Entry::pool) != route_.entries.end();
  });
}

bool Search::stillRouted(const Pool& pool) const {
  if (snapshot_->version == topology_.version()) return true;
  const auto now = topology_.snapshot();
  const auto scope = now->scopeOf(request_.target);
  if (!scope) return true;
  const Route& route = now->route(*scope, request_.access);
  return !route.answering || std::ranges::count(route.entries, &pool, &Route::Entry::pool) > 0;
}

const Route::Entry* Search::choose() {
  declined_ = false;
  if (route_.entries.empty()) return nullptr;
  // Asking twice for one borrow would upset a selector that takes turns.
  if (const Pool* chosen = std::exchange(request_.chosen, nullptr)) {
    const auto entry = std::ranges::find(route_.entries, chosen, &Route::Entry::pool);
    choice_ = static_cast<std::size_t>(entry - route_.entries.begin());
    if (entry != route_.entries.end()) return &*entry;
  }
  choice_ = snapshot_->selection().selector->select(Candidates{route_, *state_});
  if (choice_ < route_.entries.size()) return &route_.entries[choice_];
  declined_ = true;
  if (choice_ == DataSourceSelector::kNone) return nullptr;
  throw UsageError{fmt::format("the selector chose node {}, but they are numbered from 0 to {}",
                               choice_, route_.entries.size() - 1)};
}

std::optional<Connection> Search::takeFrom(const Route::Entry& entry) {
  auto connection = borrow_.take(*entry.pool, hint());
  for (; !connection && yields_ < Borrow::kYields && stillRouted(*entry.pool); ++yields_) {
    connection = borrow_.takeAfterYield(*entry.pool, hint());
  }
  return connection;
}

bool Search::queueAt(const Route::Entry& entry) {
  if (borrow_.join(entry.listing->node->pool()) != Pool::Admission::tooManyWaiters ||
      borrow_.queued()) {
    return true;
  }
  constexpr int kMostRefusals = 16;
  if (route_.entries.size() == 1 || ++refusals_ == kMostRefusals) fail("maxWaiters reached; ");
  return false;
}

void Search::awaitNodes() {
  if (route_.entries.empty() && request_.access == Access::write) {
    topology_.hurryPrimary();
  } else if (route_.entries.empty()) {
    topology_.hurry(snapshot_->directory(), scope_);
  }
  const Duration slice = route_.entries.empty() ? NodeHealth::kDemandGap / 2 : kSearchSlice;
  topology_.awaitChange(snapshot_->version, std::min(Clock::now() + slice, deadline_),
                        *request_.stop);
}

void Search::failIfHopeless() {
  // Those who merely queue for a busy pool keep off the topology's lock.
  if (!route_.entries.empty() && route_.entries.front().pool->hasConnections()) return;
  if (topology_.hopeless(snapshot_->directory(), scope_, started_)) fail("");
}

void Search::fail(std::string_view cause) {
  ++router_.counters().unavailable;
  const Directory& directory = snapshot_->directory();
  const auto members = directory.members(scope_);
  const char* purpose = request_.access == Access::write ? " for writing" : "";
  throw Unavailable{
      fmt::format("no connection{} after {}: {}{}", purpose, describe(Clock::now() - started_),
                  cause, topology_.explain(directory, scope_, request_.access)),
      members.size() == 1 ? directory.listings()[members.front()].node->name() : std::string{}};
}

}  // namespace hads::detail
