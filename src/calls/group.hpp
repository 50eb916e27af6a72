#pragma once

#include <exception>
#include <memory>
#include <optional>
#include <vector>

#include "calls/async_calls.hpp"
#include "calls/call_context.hpp"
#include "session/call_scope.hpp"

namespace hads::detail {

/// Waiting calls of one statement each, which share an exchange. Each has a transaction of its own.
/// It lives on the stack of the worker that runs it.
class Group : public CallScope {
 public:
  Group(CallContext& shared, AsyncCalls::Calls calls, Pool& pool);

 protected:
  struct Member {
    AsyncCall::Pointer call;
    /// A copy, since the call may be completed elsewhere while the exchange is still running.
    std::optional<Sql> sql;
    ResultWriter out;
    Trace attempt;
    /// The call belongs to its lane again.
    bool left = false;
    /// It left while its first run went on, and has not yet been counted as the winner.
    bool isHedged = false;
    bool hasCopy = false;
    bool tookBudget = false;
    bool wasRefused = false;
  };

  /// How often the limits of its calls are looked at.
  static constexpr Duration kLookGap = std::chrono::milliseconds{10};

  /// Borrows the slot's connection for `exchangeOn`, and keeps what that throws.
  void use(Slot& slot) noexcept;
  virtual void exchangeOn(Connection& connection) = 0;
  /// Sends the statements of the members that have not left. The others are dropped first.
  void send(Connection& connection);
  /// The call borrows again, or fails as the connection has.
  void sendBack(Member& member, bool alone) noexcept;
  void leave(Member& member, event::Failed failure) noexcept;
  void succeed(Member& member);

  CallContext& context;
  AsyncCalls& async;
  const std::shared_ptr<Pool> lender;
  const std::shared_ptr<Node> node = Node::of(*lender);
  const TimePoint started = Clock::now();
  std::vector<Member> members;
  Exchange exchange{.separates = true};
  /// An exchange that takes longer says nothing of what its statements usually cost.
  Duration lateAfter = Duration::max();
  std::exception_ptr error;
  /// `error` is the server's refusal of the first statement that has no answer.
  bool refused = false;

 private:
  std::source_location lineOf(std::size_t step) const noexcept override;

  std::vector<ExchangeStep> steps_;
};

// Each runs calls that have been given `slot`, and completes or parks them.
void readTogether(CallContext& context, AsyncCalls::Calls calls, Slot& slot);
void writeTogether(CallContext& context, AsyncCalls::Calls calls, Slot& slot);

}  // namespace hads::detail
