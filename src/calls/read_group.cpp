// A group of reads. One that is late, or gets no answer, goes on by itself.
#include <algorithm>
#include <utility>

#include "base/error_pointer.hpp"
#include "calls/group.hpp"
#include "calls/late.hpp"

namespace hads::detail {
namespace {

/// How long a late group may run on. Most end by themselves, and a cancel costs a login.
constexpr Duration kLateGroupLingers = std::chrono::seconds{1};

class ReadGroup final : public Group {
 public:
  using Group::Group;

  void run(Slot& slot) {
    // The connection goes back before the completions, which may be slow or start further calls.
    use(slot);
    for (std::size_t i = 0; i < members.size(); ++i) {
      Member& member = members[i];
      if (i < exchange.answered) {
        member.left = member.left && !async.withdraw(*member.call);
      } else if (member.isHedged) {
        noteWin(member);
      } else if (!member.left) {
        // After an error of one statement, those behind it are as good as new.
        sendBack(member, !refused || i == exchange.answered);
      }
    }
    for (Member& member : members) {
      if (member.left) continue;
      if (WriteToken* const token = member.call->call.options.token; token != nullptr && seen_)
        *token = *seen_;
      succeed(member);
    }
  }

 private:
  void exchangeOn(Connection& connection) override {
    checkWrites(connection);
    std::exception_ptr failure;
    try {
      send(connection);
    } catch (const Error&) {
      failure = std::current_exception();
    }
    const auto answered = std::span{members}.first(exchange.answered);
    const auto asking = std::ranges::find_if(
        answered, [](const Member& member) { return member.call->call.options.token != nullptr; });
    if (asking != answered.end())
      seen_ = tokenOfReads(*context.router, asking->call->call.target, connection, *lender);
    if (failure) std::rethrow_exception(failure);
  }

  /// The reads whose writes the server lacks leave.
  void checkWrites(Connection& connection) {
    const Session& session = ConnectionAccess::sessionOf(connection);
    std::optional<FreshnessCheck> check;
    for (Member& member : members) {
      if (member.left) continue;
      Call& call = member.call->call;
      if (call.needs.areMetBy(session)) {
        call.noteFresh(*lender);
        continue;
      }
      const Session::Guard guard = guardOf(connection);
      if (!check) check.emplace(context, *lender, guard.link(), call.since, kNever);
      try {
        const Proof proof = check->prove(call.needs);
        // It may have left while the server was asked.
        if (member.left || call.accepts(proof, *lender, *check)) continue;
      } catch (const WriteLost&) {
        if (!member.left) sendBack(member, true);
        continue;
      }
      const std::string& name = lender->host().nodeName;
      leave(member, {.error = errorPointer<ConnectionLost>("it is behind", name), .behind = true});
    }
    if (check) sendBackEnded(Clock::now());
  }

  void sendBackEnded(TimePoint now) noexcept {
    for (Member& member : members) {
      const Call& call = member.call->call;
      if (!member.left && (now >= call.limit || call.options.stop.stop_requested()))
        sendBack(member, true);
    }
  }

  bool wasHedged(std::size_t step) const noexcept override {
    return step < members.size() && members[step].hasCopy;
  }

  Advice advise(TimePoint now) noexcept override {
    if (lateAfter == Duration::max())
      lateAfter = context.outliers->lateAfter(*node, members.front().call->statement);
    LateWait wait{.subject = LateWait::Subject::firstRead,
                  .waited = now - started,
                  .lateAfter = lateAfter,
                  .mayHedge = true};
    adviseAt = std::min(now + kLookGap, wait.waited >= lateAfter ? kNever : started + lateAfter);
    const bool copies = decideLate(wait) == Late::copy;
    sendBackEnded(now);
    for (Member& member : members) {
      // Until its statement has been sent, a read that leaves repeats nothing.
      if (!member.left && copies && (exchange.steps.empty() || mayHedge(member)))
        sendBack(member, true);
      if (member.isHedged && member.call->completed) noteWin(member);
    }
    // Its reads can wait in their lane for a node that answers.
    wait.mayHedge = false;
    wait.hasSuccessor = true;
    if (copies && node->monitor().verdict().silent) wait.silentFor = wait.waited;
    if (decideLate(wait) == Late::leave) return Advice::move;
    return wait.waited >= lateAfter + kLateGroupLingers ? Advice::leaveToFinish
                                                        : Advice::keepWaiting;
  }

  /// The copy of a late read is its next run, which may begin while the exchange runs on.
  bool mayHedge(Member& member) noexcept {
    try {
      const CallContext::HedgeRequest request{
          .statement = member.call->statement,
          .blamesNode = true,
          .needsBudget = !context.outliers->isOutlier(*node),
          .isLongShot = member.call->call.machine().route().primary};
      if (context.permitHedge(request).budgetSpent) {
        if (!std::exchange(member.wasRefused, true)) ++context.counters.hedgesRefused;
        return false;
      }
      member.tookBudget = request.needsBudget;
    } catch (const std::bad_alloc&) {
      return false;
    }
    ++context.counters.hedges;
    return member.isHedged = member.hasCopy = true;
  }

  void noteWin(Member& member) noexcept {
    member.isHedged = false;
    ++context.counters.hedgesWon;
    // The budget limits wasted work, and this was not wasted.
    if (member.tookBudget) context.refundHedge();
  }

  /// For the reads that have a token to advance.
  std::optional<WriteToken> seen_;
};

}  // namespace

void readTogether(CallContext& context, AsyncCalls::Calls calls, Slot& slot) {
  ReadGroup{context, std::move(calls), slot.pool->principal()}.run(slot);
}

}  // namespace hads::detail
