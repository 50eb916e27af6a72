#pragma once

#include <memory>
#include <optional>
#include <string_view>

#include "calls/call_context.hpp"

namespace hads::detail {

class Attempt;
class Call;

/// The row that one `write` puts in the commit table. If a COMMIT gets no answer, inserting the
/// same row again tells whether it was applied.
class CommitMarker {
 public:
  explicit CommitMarker(Call& call) noexcept;

  /// Begins the transaction, with the marker as its first statement. False if that shows a lost
  /// COMMIT to have been applied: the transaction then only confirms it, and the work must not run.
  /// Throws `AlreadyApplied`.
  bool begin(Attempt& attempt);
  /// The marker's insert, for a prelude. It lasts until the next call.
  /// Requires `mayGoAlong`.
  ExchangeStep newInsert(const Pool& lender);
  /// Whether nothing has to be known of the marker before the work runs.
  bool mayGoAlong() const noexcept;
  bool wasInDoubt() const noexcept { return wasInDoubt_; }
  void committed() { settle("it was applied, so its first result stands"); }
  /// `error` is the COMMIT's `OutcomeUnknown`. `wasInserted` is false if the marker's insert was
  /// sent with it and got no answer either.
  void commitLost(const std::exception_ptr& error, bool wasInserted);
  /// After a run that failed for good and was rolled back: makes sure that an earlier run, which
  /// may still be on its way to the server, can no longer commit.
  void shutOutEarlierRun(Connection& connection) noexcept;
  /// The error of a run that may have been applied, or may be yet. Null if there is none.
  const OutcomeUnknown* unsettled() const noexcept {
    return inDoubt_ || !mayStillArrive_ ? inDoubt() : &*mayStillArrive_;
  }
  /// The error of a COMMIT that carried the marker and may have been applied. Null if there is
  /// none.
  const OutcomeUnknown* inDoubt() const noexcept { return inDoubt_ ? &*inDoubt_ : nullptr; }
  /// The last transaction ran on a member of a synchronous group, so any member can settle it.
  bool inSyncGroup() const noexcept { return inSyncGroup_; }

 private:
  void claimKey(Attempt& attempt);
  void fence(Connection& connection);
  ExchangeStep insertStep();
  CommitTable::Insertion beginAndInsert(Connection& connection);
  void beginTransaction(Connection& connection) const;
  CommitTable::Insertion createTable(Attempt& attempt);
  void confirm(Connection& connection);
  void settleAsNotApplied();
  void settle(std::string_view outcome);

  Call& call_;
  const CommitTable& table_;
  CommitTable::Marker marker_;
  Value id_;
  ResultWriter ignored_;
  std::optional<OutcomeUnknown> inDoubt_;
  std::optional<OutcomeUnknown> mayStillArrive_;
  bool wasInDoubt_ = false;
  bool inSyncGroup_ = false;
  bool wasInSyncGroup_ = false;
};

/// Whether the error is that of a missing table.
bool lacksTable(const std::exception_ptr& error) noexcept;

/// Has old markers deleted in the background, if it is time, on the node that has just taken a
/// write.
void pruneIfDue(CallContext& context, const std::shared_ptr<Node>& node);

}  // namespace hads::detail
