// `write`: one transaction on the primary, run again only when it surely did not commit.

#include <fmt/format.h>

#include "base/text.hpp"
#include "calls/retry.hpp"
#include "calls/write_token.hpp"
#include "routing/router.hpp"

namespace hads::detail {
namespace {

void pruneMarkers(Router& router, const std::string& node) {
  constexpr Duration kPruneLimit = std::chrono::seconds{30};
  const std::stop_token stop = router.runtime().stopping();
  try {
    Connection connection = router.borrow({.target = node, .access = Access::write, .stop = stop},
                                          std::source_location::current());
    connection.setStopToken(stop);
    connection.setTimeout(kPruneLimit);
    router.commitTable()->prune(connection);
  } catch (const SqlError& error) {
    router.runtime().raise(Severity::warning, EventKind::commitSettled, node,
                           fmt::format("cannot prune the commit table: {}", error.what()));
  } catch (const Error&) {
    // The node has failed, which is reported already; the next round catches up.
    return;
  }
}

class WriteCall final : public CallScope {
 public:
  WriteCall(Router& router, Work work, const Options& options, std::source_location where)
      : router_{router},
        table_{router.commitTable()},
        work_{work},
        options_{options},
        request_{requestFor(router, options, Access::write, where)},
        retry_{router, request_},
        limit_{request_.deadline.value_or(kNever)} {}

  void run() {
    try {
      while (!tryOnce()) continue;
    } catch (const OutcomeUnknown&) {
      ++router_.counters().unknownOutcomes;
      throw;
    } catch (...) {
      if (!inDoubt_) throw;
      ++router_.counters().unknownOutcomes;
      throw OutcomeUnknown{fmt::format("{}; the commit table could not settle it: {}",
                                       inDoubt_->what(), describe(std::current_exception())),
                           inDoubt_->node()};
    }
    if (table_ != nullptr && node_ && table_->pruningDue()) {
      router_.runtime().post([router = router_.shared_from_this(), node = node_->name()] {
        pruneMarkers(*router, node);
      });
    }
  }

 private:
  /// False if it should be tried again.
  bool tryOnce() {
    try {
      Connection connection = borrow();
      return attempt(connection);
    } catch (const SqlError& error) {
      if (committedEarly) throw;
      if (error.kind() != SqlErrorKind::readOnly) {
        retry_.orRethrow();
      } else if (!demoted() || !retry_.prepare(error)) {
        throw;
      }
    } catch (const Error&) {
      if (committedEarly) rethrowAfterEarlyCommit();
      retry_.orRethrow();
    }
    return false;
  }

  Connection borrow() {
    const Pool* lender = nullptr;
    if (Slot* slot = router_.claim(request_.target, Access::write, lender)) {
      Connection connection = slot->lend(slot, false, request_.where);
      noteLender(*lender);
      return connection;
    }
    request_.chosen = lender;
    Search search{router_, request_};
    Connection connection = search.await();
    noteLender(*search.lender());
    return connection;
  }

  void noteLender(const Pool& pool) {
    node_ = Node::of(pool);
    dialect_ = pool.host().dialect;
    borrowedAt_ = Clock::now();
  }

  bool attempt(Connection& connection) {
    deadline = limit_;
    stop = &options_.stop;
    workStarted = kNever;
    committingSince_ = kNever;
    ConnectionAccess::setScope(connection, this);
    try {
      if (!begin(connection)) work_.run(work_.callable, connection);
      if (!commit(connection)) return false;
    } catch (...) {
      rollBack(connection);
      throw;
    }
    if (options_.token != nullptr) *options_.token = tokenFor(positionAfterCommit(connection));
    return true;
  }

  /// True if the work has been committed already, and only that commit's confirmation is left.
  bool begin(Connection& connection) {
    const TransactionOptions transaction{.isolation = options_.isolation};
    if (table_ == nullptr) {
      ConnectionAccess::begin(connection, transaction);
      return false;
    }
    // The lost transaction may still be open, and hold the marker's lock.
    if (inDoubt_) deadline = retry_.deadline();
    // Once in doubt it is kept, in case the server that lacked it was not the true primary.
    if (!wasInDoubt_) marker_ = CommitTable::newMarker();
    ConnectionAccess::begin(connection, transaction);
    auto insertion = table_->insert(connection, marker_);
    if (insertion == CommitTable::Insertion::noTable) insertion = createTable(connection);

    if (insertion == CommitTable::Insertion::duplicate) {
      if (wasInDoubt_ && !inDoubt_) {
        throw OutcomeUnknown{
            "an earlier run of the write was applied after all, and its result is gone",
            std::string{connection.nodeName()}};
      }
      ConnectionAccess::rollback(connection);
      ConnectionAccess::begin(connection, transaction);
      if (inDoubt_ && table_->confirm(connection, marker_)) return true;
      throw ConfigError{
          "the commit table refused a marker that it does not hold; check that it "
          "has the documented columns"};
    }
    if (inDoubt_) {
      if (!table_->surelyNotPruned(marker_)) throw Error{"its marker may have been pruned"};
      settle("it was not applied, so it runs again");
    }
    deadline = limit_;
    return false;
  }

  CommitTable::Insertion createTable(Connection& connection) {
    std::string problem = "it is still missing";
    ConnectionAccess::rollback(connection);
    try {
      table_->create(connection, dialect_);
    } catch (const SqlError& error) {
      // Another client may have made it at the same moment.
      problem = error.what();
      connection.rollback();
    } catch (const OutcomeUnknown& error) {
      // None of the caller's work was sent.
      committedEarly = false;
      throw ConnectionLost{error.what(), error.node()};
    }
    committedEarly = false;
    ConnectionAccess::begin(connection, {.isolation = options_.isolation});
    const auto insertion = table_->insert(connection, marker_);
    if (insertion != CommitTable::Insertion::noTable) return insertion;
    throw ConfigError{"cannot create the commit table: " + problem};
  }

  /// False if the outcome is in doubt, and the commit table is to settle it.
  bool commit(Connection& connection) {
    if (node_ && (node_->deposed || node_->replacedSince(borrowedAt_)) && !committedEarly) {
      throw ConnectionLost{node_->name() + " stopped being the primary before the commit",
                           node_->name()};
    }
    committingSince_ = Clock::now();
    try {
      ConnectionAccess::commit(connection);
    } catch (const OutcomeUnknown& error) {
      if (table_ == nullptr || committedEarly || options_.stop.stop_requested()) throw;
      if (!retry_.afterLostLink(error)) throw;
      inDoubt_ = error;
      wasInDoubt_ = true;
      // Another primary may simply not have received the marker yet.
      if (router_.multiPrimary() && node_) request_.target = pinnedTo_ = node_->name();
      return false;
    }
    settle("it was applied, so its first result stands");
    return true;
  }

  void settle(std::string_view outcome) {
    if (!inDoubt_) return;
    router_.runtime().raise(Severity::warning, EventKind::commitSettled, inDoubt_->node(),
                            fmt::format("a COMMIT got no answer; {}", outcome));
    inDoubt_.reset();
  }

  /// The write has committed, so nothing may fail it any more.
  static std::string positionAfterCommit(Connection& connection) noexcept {
    try {
      return ConnectionAccess::commitPosition(connection);
    } catch (...) {
      return {};
    }
  }

  /// Frees the locks before the caller hears of the failure. If it cannot, the pool does.
  void rollBack(Connection& connection) noexcept {
    constexpr Duration kRollbackLimit = std::chrono::milliseconds{500};
    const TimePoint now = Clock::now();
    if (now >= limit_ || options_.stop.stop_requested()) return;
    deadline = std::min(limit_, now + kRollbackLimit);
    try {
      ConnectionAccess::rollback(connection);
    } catch (...) {
      return;
    }
  }

  /// Whether a refused write may be worth repeating, going by a fresh probe of its node. If that is
  /// still the primary, only the connection can have been out of date, which gets one more chance.
  bool demoted() {
    if (!node_) return false;
    const TimePoint asked = Clock::now();
    const TimePoint until = std::min(after(asked, 5 * router_.suspectAfter()), retry_.deadline());
    node_->monitor().probeNow();
    while (node_->monitor().checkedAt() < asked && node_->monitor().verdict().answering &&
           Clock::now() < until) {
      retry_.pause(std::chrono::milliseconds{1});
    }
    router_.topology().refresh();
    return !router_.topology().snapshot()->isWriter(*node_->pool()) || ++refusals_ < 3;
  }

  [[noreturn]] static void rethrowAfterEarlyCommit() {
    const auto unknown = [](const Error& error) {
      return OutcomeUnknown{
          fmt::format("part of the work may have been committed by itself: {}", error.what()),
          error.node()};
    };
    try {
      throw;
    } catch (const ConnectionLost& error) {
      throw unknown(error);
    } catch (const Timeout& error) {
      throw unknown(error);
    } catch (const Cancelled& error) {
      throw unknown(error);
    }
  }

  /// A write leaves its node only for a successor: giving up a COMMIT loses its answer for good.
  bool shouldMove(TimePoint now) noexcept override {
    if (!node_ || now - std::min(workStarted, now) < router_.suspectAfter()) return false;
    const bool stuck = now - std::min(committingSince_, now) >= router_.suspectAfter();
    const bool answering = node_->monitor().verdict().answering;
    // A commit also hangs on a sound primary whose synchronous replica was promoted.
    if (stuck || !answering) router_.topology().hurryPrimary();
    if (!node_->deposed || (committingSince_ != kNever && !stuck)) return false;
    return router_.topology().snapshot()->route(Directory::kAll, Access::write).answering;
  }

  Router& router_;
  CommitTable* const table_;
  const Work work_;
  const Options& options_;
  Request request_;
  Retry retry_;
  /// The caller's own timeout, which alone limits the work.
  const TimePoint limit_;

  std::shared_ptr<Node> node_;
  SqlDialect dialect_ = SqlDialect::standard;
  TimePoint borrowedAt_;
  TimePoint committingSince_ = kNever;
  int refusals_ = 0;
  CommitTable::Marker marker_;
  /// The failure of a COMMIT that carried `marker_` and may have been applied.
  std::optional<OutcomeUnknown> inDoubt_;
  bool wasInDoubt_ = false;
  std::string pinnedTo_;
};

}  // namespace

void Router::write(Work work, const Options& options, std::source_location where) {
  WriteCall{*this, work, options, where}.run();
}

}  // namespace hads::detail
