#pragma once

#include <array>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/unique_number.hpp"
#include "cluster/topology.hpp"
#include "hads/selector.hpp"
#include "routing/route.hpp"

namespace hads::detail {

/// A selector, with the answer that it gave once.
struct Selection {
  std::shared_ptr<DataSourceSelector> selector;
  std::string defaultTarget;
  /// Its choice does not depend on which thread asks.
  bool ignoresThread = false;
};

/// Everything that routing a borrow needs, worked out beforehand. It never changes. Threads keep
/// old ones for as long as they like: the pools that it holds keep no socket once they are closed.
class Snapshot {
 public:
  /// By `Access`.
  using Routes = std::array<Route, 3>;

  using NodeFilter = std::function<bool(const Pool&, const NodeRanks&)>;

  Snapshot(std::shared_ptr<const TopologyView> view, std::shared_ptr<const Selection> selection);
  Snapshot(const Snapshot&) = delete;
  Snapshot& operator=(const Snapshot&) = delete;

  const Directory& directory() const noexcept { return *view_->directory; }
  /// Why a call may not choose among these nodes, which are different databases. Else empty.
  std::string whyMixed(Directory::Scope scope) const {
    return view_->databases.whyMixed(directory().members(scope));
  }
  bool closed() const noexcept { return view_->closed; }
  Duration maxWait() const noexcept { return view_->maxWait; }
  const Selection& selection() const noexcept { return *selection_; }
  const Routes& routes(Directory::Scope scope) const noexcept { return routes_[scope]; }
  const Route& route(Directory::Scope scope, Access access) const noexcept {
    return routes_[scope][static_cast<std::size_t>(access)];
  }
  /// Nothing if no node, group or cluster is called so. Empty means the selector's default.
  std::optional<Directory::Scope> scopeOf(std::string_view target) const noexcept;

  /// The route as it would be with only the nodes that pass `keep`. It points into `storage`.
  Route routeAmong(const NodeFilter& keep, Directory::Scope scope, Access access,
                   std::vector<Route::Entry>& storage) const;
  /// Null if that pool's node is not listed.
  const NodeRanks* ranksOf(const Pool& pool) const noexcept;
  bool isWriter(const Pool& pool) const noexcept;
  /// Whether one of these nodes is about to be found to take the writes, or may be.
  bool expectsPrimary(Directory::Scope scope) const noexcept;
  /// Whether some of these nodes can run serializable transactions.
  bool allowsSerializable(Directory::Scope scope) const noexcept;

  const std::uint64_t version = uniqueNumber();

 private:
  BorrowFrom borrowFrom(Directory::Scope scope) const noexcept;
  /// Appends to `storage`, which must have room.
  Route build(const NodeFilter& keep, Directory::Scope scope, Access access,
              std::vector<Route::Entry>& storage) const;

  std::shared_ptr<const TopologyView> view_;
  std::shared_ptr<const Selection> selection_;
  std::vector<Route::Entry> entries_;
  std::vector<Routes> routes_;
};

}  // namespace hads::detail
