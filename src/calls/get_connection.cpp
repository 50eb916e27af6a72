// `getConnection` and `tryGetConnection`, where the fast path will not do.

#include "calls/calls.hpp"
#include "calls/retry.hpp"
#include "calls/token_check.hpp"

namespace hads::detail {
namespace {

class BorrowCall final : public Call {
 public:
  BorrowCall(CallContext& shared, const Options& given, std::source_location line,
             const Pool* chosen)
      : Call{shared, given, line, nullptr},
        request_{requestFor(given.access)},
        positions_{positionsOf(given.after)} {
    refuseTokenOutput(given);
    request_.preferred = chosen;
  }

  Connection await() {
    Retry retry{*this, false};
    std::shared_ptr<Pool> failedOn;
    for (;; request_.avoided = {&failedOn, failedOn ? 1U : 0U}) {
      try {
        retry.pauseIfDue();
        return withOptions(positions_.empty()
                               ? borrow(request_, readOnly(), retry.deadline())
                               : borrowWithWrites(*this, request_, readOnly(), retry.deadline(),
                                                  positions_, failedOn));
      } catch (const Error&) {
        // Only asking a node about a token is worth repeating.
        const Failure failure = classify(std::current_exception());
        retry.orThrow(
            {.failure = failedOn || failure == Failure::unavailable ? failure : Failure::other});
      }
    }
  }

  std::optional<Connection> takeIdle() {
    RoutedBorrow idle{router(), request_, termsFor(readOnly(), endOfWait())};
    std::optional<Connection> connection = idle.takeIdle();
    if (!connection) return std::nullopt;
    if (!positions_.empty()) {
      lender = idle.lender();
      attach(*connection);
      deadline = endOfWait();
      const TokenFacts facts = tokenFactsOf(*router().table().snapshot(), *lender);
      if (!hasWrites(*connection, *lender, positions_, facts)) return std::nullopt;
      ConnectionAccess::setScope(*connection, nullptr);
    }
    return withOptions(std::move(*connection));
  }

 private:
  bool readOnly() const noexcept { return options.access == Access::read; }

  Connection withOptions(Connection connection) const {
    if (options.isolation != Isolation::serverDefault) {
      ConnectionAccess::setIsolation(connection, options.isolation);
    }
    return connection;
  }

  Advice advise(TimePoint /*now*/) noexcept override {
    const auto node = Node::of(*lender);
    return node && node->monitor().verdict().silent ? Advice::move : Advice::keepWaiting;
  }

  RouteRequest request_;
  const Positions positions_;
};

}  // namespace

void refuseTokenOutput(const Options& options) {
  if (options.token == nullptr) return;
  throw UsageError{
      "a borrowed connection gives no token: use write, or Options::after to wait for one"};
}

Connection borrowSlowly(CallContext& context, const Options& options, std::source_location where,
                        const Pool* chosen) {
  return BorrowCall{context, options, where, chosen}.await();
}

std::optional<Connection> tryBorrow(CallContext& context, const Options& options,
                                    std::source_location where) {
  const Router& router = *context.router;
  Pool* chosen = nullptr;
  if (!needsSlowBorrow(options)) {
    if (Slot* slot = router.claim(router.targetOf(options), options.access, chosen)) {
      return slot->lend(slot, options.access == Access::read, where);
    }
  }
  return BorrowCall{context, options, where, chosen}.takeIdle();
}

}  // namespace hads::detail
