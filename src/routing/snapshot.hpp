#pragma once

#include <array>
#include <memory>
#include <string>
#include <vector>

#include "hads/selector.hpp"
#include "routing/route.hpp"
#include "routing/standing.hpp"

namespace hads::detail {

/// A selector, with the answer that it gave once.
struct Selection {
  std::shared_ptr<DataSourceSelector> selector;
  std::string defaultTarget;
};

/// Everything that routing a borrow needs, worked out beforehand. It never changes. Threads keep
/// old ones for as long as they like: the pools that it holds keep no socket once they are closed.
class Snapshot {
 public:
  /// By `Access`.
  using Routes = std::array<Route, 3>;

  Snapshot(std::shared_ptr<const Directory> directory, std::vector<Standing> standings,
           std::shared_ptr<const Selection> selection);
  Snapshot(const Snapshot&) = delete;
  Snapshot& operator=(const Snapshot&) = delete;

  const Directory& directory() const noexcept { return *directory_; }
  const Selection& selection() const noexcept { return *selection_; }
  const Routes& routes(Directory::Scope scope) const noexcept { return routes_[scope]; }
  const Route& route(Directory::Scope scope, Access access) const noexcept {
    return routes_[scope][static_cast<std::size_t>(access)];
  }
  /// Nothing if no node or group is called so. Empty means the selector's default.
  std::optional<Directory::Scope> scopeOf(std::string_view target) const noexcept;

  /// The route as it would be without one pool. It points into `storage`.
  Route routeWithout(const Pool& pool, Directory::Scope scope, Access access,
                     std::vector<Route::Entry>& storage) const;
  bool isWriter(const Pool& pool) const noexcept;

  const std::uint64_t version = uniqueNumber();
  bool closed = false;
  /// The longest that any node allows.
  Duration maxWait{};
  /// The primary's epoch, or the last primary's.
  std::uint64_t epoch = 0;

 private:
  /// Appends to `storage`, which must have room.
  Route build(Directory::Scope scope, Access access, const Pool* without,
              std::vector<Route::Entry>& storage) const;

  std::shared_ptr<const Directory> directory_;
  std::vector<Standing> standings_;
  std::shared_ptr<const Selection> selection_;
  std::vector<Route::Entry> entries_;
  std::vector<Routes> routes_;
};

}  // namespace hads::detail
