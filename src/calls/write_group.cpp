// A group of writes. The driver refuses one that would keep the others waiting. That one and those
// behind it have had no effect, and borrow again. None is ever cancelled, since any may be
// committing.
#include <algorithm>
#include <utility>

#include "base/error_pointer.hpp"
#include "base/text.hpp"
#include "calls/group.hpp"
#include "calls/write_token.hpp"

namespace hads::detail {
namespace {

class WriteGroup final : public Group {
 public:
  using Group::Group;

  void run(Slot& slot) {
    exchange.asksPosition = true;
    use(slot);
    const std::string position = exchange.position.value_or("");
    // The statements may have waited for long, so the look before them does not cover the commits.
    const bool deposed = node && node->replacedAsPrimary;
    const bool unknown = error && classify(error) == Failure::outcomeUnknown;
    reportCommits(position, deposed, unknown);
    for (std::size_t i = 0; i < members.size(); ++i) {
      Member& member = members[i];
      if (member.left) continue;
      if (i < exchange.answered) {
        if (deposed)
          leaveInDoubt(member, node->name() + " stopped being the primary while it ran the write");
      } else if (unknown && (i == exchange.answered || !exchange.stopped)) {
        leaveInDoubt(member, describe(error));
      } else {
        sendBack(member, i == exchange.answered || (error && !refused));
      }
    }
    if (exchange.answered < members.size()) noteObstacle(members[exchange.answered]);
    for (Member& member : members) {
      if (member.left) continue;
      if (WriteToken* const token = member.call->call.options.token) *token = tokenFor(position);
      succeed(member);
    }
  }

 private:
  void exchangeOn(Connection& connection) override {
    if (node->replacedAsPrimary) return;
    sent_ = true;
    send(connection);
  }

  void reportCommits(const std::string& position, bool deposed, bool unknown) {
    std::vector<std::source_location> lines;
    for (const Member& member : std::span{members}.first(exchange.answered)) {
      if (!member.left && !deposed) lines.push_back(member.call->call.where);
    }
    if (exchange.answered > 0) node->committed({position, lines, nullptr, started});
    if (unknown) node->committed({});
  }

  /// A statement that meets locks, or that the driver will not have in a group, goes alone.
  void noteObstacle(const Member& member) {
    if (!sent_) return;
    if (!error) {
      async.forgetCost(member.call->statement);
    } else if (refused && classify(error) == Failure::nodeError) {
      async.noteLate(member.call->statement, started);
    }
  }

  void leaveInDoubt(Member& member, const std::string& why) noexcept {
    leave(member, {.error = errorPointer<OutcomeUnknown>(why, lender->host().nodeName)});
  }

  Advice advise(TimePoint now) noexcept override {
    adviseAt = now + kLookGap;
    for (Member& member : members) {
      if (member.left || !member.call->call.options.stop.stop_requested()) continue;
      node->committed({});
      leaveInDoubt(member, "the write was cancelled after it was sent; it may have been committed");
    }
    if (now - started < context.suspectAfter) return Advice::keepWaiting;
    // A commit also hangs on a sound primary whose synchronous replica was promoted.
    const Router& router = *context.router;
    const std::string_view target = members.front().call->call.target;
    router.probes().probeOnce(router.needOf(target, Access::write));
    return node->replacedAsPrimary && router.answers(target, Access::write) ? Advice::move
                                                                            : Advice::keepWaiting;
  }

  bool sent_ = false;
};

}  // namespace

void writeTogether(CallContext& context, AsyncCalls::Calls calls, Slot& slot) {
  WriteGroup{context, std::move(calls), slot.pool->principal()}.run(slot);
}

}  // namespace hads::detail
