#pragma once

#include <source_location>
#include <span>
#include <stop_token>
#include <string_view>

#include "hads/driver.hpp"
#include "platform/clock.hpp"
#include "session/trace.hpp"
#include "session/traffic_observer.hpp"

namespace hads::detail {

/// Statements that would give the same answers on another node: they only read, on an unchanged
/// session, and outside a transaction or in one of their own.
struct RepeatableRead {
  std::span<const ExchangeStep> steps;
  StatementKey key = 0;
  TimePoint started;
  /// The limit of the connection that they run on. Zero for none.
  Duration timeout{};
};

/// What the work has done with its connection so far.
struct Progress {
  /// When it first used the link.
  TimePoint started = kNever;
  unsigned statements = 0;
  /// Of the last statement or list: when it began, and its key if it only reads.
  TimePoint lastStarted{};
  StatementKey lastStatement = 0;
  /// That is the work's first statement, is a plain query, and has given no rows yet.
  bool awaitsFirstRows = false;
  /// The link broke by itself while a statement was running.
  bool linkBroke = false;
  /// Part of it may have been committed before `write`'s own COMMIT, as DDL does on MySQL.
  bool committedEarly = false;
  /// `copyIn` has begun to read a single-pass range. Another run would miss the rows that it took.
  bool usedUpInput = false;
  /// A copy of the last statement or list has gone to another node.
  bool hedged = false;
};

/// The attempt that a connection is lent to, as the session sees it. It lives on the stack of the
/// thread that runs the attempt.
class CallScope {
 public:
  enum class Kind {
    plain,
    /// The function of a `read`, in which a transaction's settings last to the end.
    readFunction,
    /// Several callers' reads. It is asked for advice even while the server keeps sending.
    group,
    /// hads's own copy of a read, which filters and the slow query log do not see.
    copy,
  };

  enum class Advice {
    keepWaiting,
    /// The work is better off on another node. The statement fails with `ConnectionLost`, or with
    /// `OutcomeUnknown` if it is a COMMIT.
    move,
    /// Its answer is no longer needed, so the statement is left to finish, unheard.
    leaveToFinish,
  };

  Kind kind = Kind::plain;
  /// Limits every statement, as a statement timeout would.
  TimePoint deadline = kNever;
  const std::stop_token* stop = nullptr;
  /// If this comes sooner than usual, `advise` is asked then.
  TimePoint adviseAt = kNever;
  TraceParent trace;
  /// The session keeps it up to date.
  Progress progress;
  /// Why the work went to this node, for `hads statements`. A static text.
  std::string_view whyHere;

  /// The line of code behind its statement of that number, from zero. None for the borrower's.
  virtual std::source_location lineOf(std::size_t /*step*/) const noexcept { return {}; }
  /// Asked as that statement ends.
  virtual bool wasHedged(std::size_t /*step*/) const noexcept { return progress.hedged; }

  /// Asked every 10 ms or so while a statement waits on a silent socket.
  virtual Advice advise(TimePoint /*now*/) noexcept { return Advice::keepWaiting; }

  /// The work's first statement is about to run. It may throw to refuse.
  virtual void firstStatement(std::string_view /*sql*/) {}
  /// The call's own COMMIT is about to be sent, perhaps with statements. It may throw to refuse.
  virtual void commitStarts(bool /*withStatements*/) {}

  /// True if it wants `readEnded`, until which `read` lasts.
  virtual bool readStarts(const RepeatableRead& /*read*/) noexcept { return false; }
  /// After a failure: true if it has written the results itself. The borrower's `Connection` then
  /// leads to the session that they came from.
  virtual bool readEnded(bool /*succeeded*/) noexcept { return false; }

  virtual ~CallScope() = default;
};

}  // namespace hads::detail
