// `read`: work that may run any number of times, on any node that is fresh enough.

#include <fmt/format.h>

#include "calls/retry.hpp"
#include "calls/write_token.hpp"
#include "routing/router.hpp"

namespace hads::detail {
namespace {

class ReadCall final : public CallScope {
 public:
  ReadCall(Router& router, Work work, const Options& options, std::source_location where) noexcept
      : router_{router}, work_{work}, options_{options}, where_{where} {
    stop = &options.stop;
    if (options.timeout) deadline = after(Clock::now(), *options.timeout);
  }

  void run() {
    Slot* const slot =
        hasToken() ? nullptr : router_.claim(router_.targetOf(options_), Access::read, lender_);
    std::exception_ptr failure;
    if (slot != nullptr) [[likely]] {
      Connection connection = slot->lend(slot, true, where_);
      try {
        attempt(connection);
        return;
      } catch (const Error&) {
        failed_ = lender_->shared_from_this();
        failure = std::current_exception();
      }
    }
    runSlowly(failure);
  }

 private:
  bool hasToken() const noexcept {
    return options_.after != nullptr && !options_.after->text().empty();
  }

  void attempt(Connection& connection) {
    ConnectionAccess::setScope(connection, this);
    work_.run(work_.callable, connection);
  }

  [[gnu::noinline]] void runSlowly(std::exception_ptr failure) {
    router_.fork().check();
    Request request = requestFor(router_, options_, Access::read, where_);
    if (options_.timeout) request.deadline = deadline;
    request.chosen = failure ? nullptr : lender_;
    Retry retry{router_, request};
    for (;; request.chosen = nullptr) {
      try {
        if (failure) std::rethrow_exception(std::exchange(failure, nullptr));
        if (hasToken()) {
          attemptAfterWrite(request, retry);
        } else {
          Search search{router_, request};
          attemptOn(search, search.await(), nullptr);
        }
        return;
      } catch (const Error&) {
        retry.orRethrow();
        request.avoided = failed_.get();
      }
    }
  }

  /// False if the node lacks the write at `position`, so that the work did not run.
  bool attemptOn(const Search& search, Connection connection, const std::string* position) {
    lender_ = search.lender();
    workStarted = kNever;
    try {
      ConnectionAccess::setScope(connection, this);
      if (position != nullptr && !hasWrite(connection, *position)) return false;
      attempt(connection);
      return true;
    } catch (const Error&) {
      failed_ = lender_->shared_from_this();
      throw;
    }
  }

  /// Tries a replica, then the primary, and so on until one of them has the write.
  void attemptAfterWrite(Request request, const Retry& retry) {
    constexpr Duration kCatchUpPause = std::chrono::milliseconds{5};
    const std::string position = positionOf(*options_.after);
    const TimePoint until =
        request.deadline.value_or(after(Clock::now(), router_.topology().snapshot()->maxWait));
    request.deadline = until;
    Request ofPrimary = request;
    ofPrimary.access = Access::write;
    std::shared_ptr<const Pool> behind;
    // It grows, so that a read gets its turn even in a long queue for the primary.
    for (Duration patience = 4 * kCatchUpPause;;
         patience = std::min<Duration>(2 * patience, std::chrono::minutes{1})) {
      Search anywhere{router_, position.empty() ? ofPrimary : request};
      // The others may be exhausted for good, while the one that was behind catches up.
      auto lent = behind ? anywhere.awaitFor(patience) : anywhere.await();
      const bool served = lent.has_value();
      if (served && attemptOn(anywhere, std::move(*lent), &position)) return;
      behind = served ? lender_->shared_from_this() : nullptr;
      request.avoided = behind.get();
      Search primary{router_, ofPrimary};
      if (auto connection = primary.awaitFor(patience)) {
        if (attemptOn(primary, std::move(*connection), &position)) return;
      } else if (request.target.empty()) {
        router_.topology().hurryPrimary();
      }
      retry.pause(kCatchUpPause);
      if (Clock::now() < until) continue;
      ++router_.counters().unavailable;
      throw Unavailable{"no node that could serve the read had the token's write in time"};
    }
  }

  /// Asked on the very connection that the work will use: a probe's answer could be another
  /// server's, or from before a restart.
  bool hasWrite(Connection& connection, const std::string& position) const {
    const ServerStatus server = ConnectionAccess::probe(connection);
    const auto snapshot = router_.topology().snapshot();
    const bool primary = server.writable && snapshot->isWriter(*lender_);
    if (position.empty() || server.position.empty()) return primary;
    const Reach reach = lender_->connector().driver().compare(server.position, position);
    // A replica that still follows an old primary may have a write that the cluster has lost.
    if (!primary) return reach == Reach::reached && server.epoch >= snapshot->epoch;
    if (reach != Reach::lost) return reach != Reach::behind;
    const std::string& name = lender_->host().nodeName;
    throw WriteLost{fmt::format("a failover lost the token's write: the primary, {}, went on "
                                "without it",
                                name),
                    name};
  }

  /// Gives up no more work than the time that the node has been silent, so a long read sits out a
  /// hiccup and a short one moves at once.
  bool shouldMove(TimePoint now) noexcept override {
    const auto node = Node::of(*lender_);
    if (!node || !node->monitor().verdict().silent) return false;
    const TimePoint silentSince = node->monitor().silentSince();
    if (silentSince == kNever || now - silentSince < silentSince - std::min(workStarted, now)) {
      return false;
    }
    const auto snapshot = router_.topology().snapshot();
    const auto scope = snapshot->scopeOf(router_.targetOf(options_));
    return scope && snapshot->route(*scope, Access::read).answering;
  }

  Router& router_;
  const Work work_;
  const Options& options_;
  const std::source_location where_;
  const Pool* lender_ = nullptr;
  std::shared_ptr<const Pool> failed_;
};

}  // namespace

void Router::read(Work work, const Options& options, std::source_location where) {
  ReadCall{*this, work, options, where}.run();
}

}  // namespace hads::detail
