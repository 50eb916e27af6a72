#pragma once

#include <exception>
#include <memory>
#include <source_location>
#include <stop_token>

#include "calls/call_context.hpp"
#include "routing/routed_borrow.hpp"

namespace hads::detail {

/// What `read`, `write` and a slow borrow have in common: one deadline, one stop token, a way to
/// get a connection, and a place among the calls that are nested on this thread.
class Call : public CallScope {
 public:
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;

  CallContext& context;
  const Options& options;
  const std::source_location where;
  /// From the call's own timeout or from that of a call around it. `kNever` without either.
  TimePoint limit = kNever;
  /// The pool of the present attempt's connection, which lives while that is lent.
  Pool* lender = nullptr;
  /// A `write` inside the work may have committed, so the work must not run again.
  bool nestedWrite = false;

  const Router& router() const noexcept { return *context.router; }
  /// The request that the options make, for a call that needs `access`.
  RouteRequest requestFor(Access access) const;
  BorrowTerms termsFor(bool readOnly, TimePoint waitUntil) const noexcept;
  /// When a wait that begins now must end: at `limit`, or else after `maxWait`.
  TimePoint endOfWait() const;

  /// Waits for a connection. A call that has queued for so long that its work can no longer finish
  /// in time gets `Unavailable`, and leaves the connection to one that can.
  Connection borrow(const RouteRequest& request, bool readOnly, TimePoint waitUntil);
  /// Begins an attempt on `connection`.
  void attach(Connection& connection) noexcept {
    deadline = limit;
    workStarted = kNever;
    statements = 0;
    linkBroke = false;
    ConnectionAccess::setScope(connection, this);
  }
  /// Sleeps, but not past `limit`. Throws `Cancelled`.
  void pause(Duration duration) const;

  void succeeded() noexcept {
    if (workStarted != kNever) noteSuccess();
  }
  /// The attempt has been cut short by a timeout, so the work needs longer than it had.
  void timedOut() noexcept;
  /// Tells the call around this one, if any, which error is about to leave this one.
  void failed(std::exception_ptr error) noexcept;
  bool isNestedFailure(const std::exception_ptr& error) const noexcept;
  /// This call may have committed, so the work around it must not run again.
  void mayHaveCommitted() noexcept;

 protected:
  /// `work` tells calls apart that are made from one line. Null for a borrow.
  Call(CallContext& shared, const Options& given, std::source_location line, const Work* work)
      : context{shared}, options{given}, where{line}, work_{work}, outer_{innermost} {
    stop = &options.stop;
    if (options.timeout) limit = after(Clock::now(), *options.timeout);
    if (outer_ != nullptr) [[unlikely]]
      inheritLimits();
    innermost = this;
  }
  ~Call() {
    if (innermost == this) [[likely]] {
      innermost = outer_;
    } else {
      unlink();
    }
  }

 private:
  /// A stop token that fires when either of two does.
  struct EitherStop {
    struct Forward {
      std::stop_source* source;
      void operator()() const noexcept { source->request_stop(); }
    };

    EitherStop(const std::stop_token& one, const std::stop_token& other)
        : first{one, Forward{&source}}, second{other, Forward{&source}} {}

    std::stop_source source;
    std::stop_token token = source.get_token();
    std::stop_callback<Forward> first;
    std::stop_callback<Forward> second;
  };

  void inheritLimits();
  void unlink() noexcept;
  void noteSuccess() noexcept;
  std::uint64_t workKey() const noexcept;
  /// The last moment at which the work can start and still finish. `kNever` if that is not known.
  TimePoint latestStart(TimePoint waitingSince) const;

  [[gnu::tls_model("initial-exec")]] static constinit inline thread_local Call* innermost = nullptr;

  const Work* const work_;
  Call* outer_;
  std::unique_ptr<EitherStop> eitherStop_;
  std::exception_ptr nestedFailure_;
};

}  // namespace hads::detail
