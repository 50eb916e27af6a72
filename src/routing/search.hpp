#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <source_location>
#include <string_view>
#include <vector>

#include "pool/borrow.hpp"
#include "routing/snapshot.hpp"

namespace hads::detail {

class Router;

/// What a borrow is after.
struct Request {
  std::string_view target{};
  Access access = Access::any;
  bool readOnly = false;
  std::source_location where{};
  const std::stop_token* stop = nullptr;
  /// Nothing for `maxWait` from the start of the search.
  std::optional<TimePoint> deadline{};
  /// The selector's first answer, if it has been asked already. Only ever compared.
  const Pool* chosen = nullptr;
  /// To be used only if no other node answers.
  const Pool* avoided = nullptr;
};

Request requestFor(const Router& router, const Options& options, Access access,
                   std::source_location where);

/// A borrow that the fast path could not serve. It follows the snapshots as they change, and
/// queues in each pool that the selector chooses. For one thread.
class Search {
 public:
  Search(Router& router, const Request& request);

  /// Throws `Unavailable`, `Cancelled`, and `UsageError` for an unknown target.
  Connection await();
  /// Like `await`, but gives nothing after `patience`, or as soon as no node is fit to serve.
  std::optional<Connection> awaitFor(Duration patience);
  /// Never queues.
  std::optional<Connection> takeIdle();

  /// The pool that gave the connection, which lives while that is lent.
  const Pool* lender() const noexcept { return borrow_.lender(); }

 private:
  std::optional<Connection> run(TimePoint giveUpAt);
  std::shared_ptr<const Snapshot> latest() const;
  void follow(std::shared_ptr<const Snapshot> snapshot);
  /// False once the latest snapshot offers others in its place.
  bool stillRouted(const Pool& pool) const;
  /// Null if the selector will have none of them.
  const Route::Entry* choose();
  std::uint32_t& hint() const noexcept { return state_->hint(choice_); }
  std::optional<Connection> takeFrom(const Route::Entry& entry);
  /// False if it has given up for a full queue, and should choose again at once.
  bool queueAt(const Route::Entry& entry);
  void awaitNodes();
  void failIfHopeless();
  [[noreturn]] void fail(std::string_view cause);

  Router& router_;
  Topology& topology_;
  Request request_;
  const TimePoint started_ = Clock::now();
  SelectorState ownState_;
  SelectorState* state_ = &ownState_;
  std::shared_ptr<const Snapshot> snapshot_;
  const TimePoint deadline_;
  const std::function<bool(const Pool&)> stillRouted_;
  Borrow borrow_;

  Directory::Scope scope_ = Directory::kAll;
  Route route_;
  std::vector<Route::Entry> routeStorage_;
  /// The selector's latest answer.
  std::size_t choice_ = 0;
  bool declined_ = false;
  int refusals_ = 0;
  int yields_ = 0;
};

}  // namespace hads::detail
