#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <source_location>
#include <stop_token>
#include <string>

#include "calls/freshness_check.hpp"
#include "runtime/runtime.hpp"

namespace hads::detail {

/// A copy of a statement or a list that a worker runs on another node: a hedge, or an outlier's
/// trial. Safe from any thread. It holds its connection until it is destroyed.
class ReadCopy final : public CallScope, public std::enable_shared_from_this<ReadCopy> {
 public:
  enum class State { waiting, running, succeeded, failed };

  struct Terms {
    std::shared_ptr<Node> node{};
    std::source_location where{};
    /// For the whole of it, and for the statement alone. Zero is no limit for the statement.
    TimePoint deadline = kNever;
    Duration timeout{};
    /// The writes that the node must have.
    Needs needs{};
    std::vector<CallSetting> settings{};
    bool tookBudget = false;
    /// Runs on the worker once the state is final, and is then destroyed.
    std::function<void(const ReadCopy&)> whenEnded{};
  };

  /// Use `start`.
  ReadCopy(CallContext& context, const RepeatableRead& read, Terms terms);
  static std::shared_ptr<ReadCopy> start(CallContext& context, const RepeatableRead& read,
                                         Terms terms);

  const std::shared_ptr<Node>& node() const noexcept { return terms_.node; }
  State state() const noexcept { return state_; }
  /// When it was sent. `kNever` if it has not been.
  TimePoint sentAt() const noexcept { return sentAt_; }

  /// For `Terms::whenEnded`: what it failed with. Null if it succeeded or was never sent.
  const std::exception_ptr& error() const noexcept { return error_; }

  // Once it has succeeded, these belong to whoever started it.
  Duration elapsed() const noexcept { return elapsed_; }
  ResultWriter takeResult(std::size_t step) noexcept { return std::move(statements_[step].result); }
  Connection& connection() noexcept { return *connection_; }

  /// Nobody needs its result any more. If it has been sent, it may run until `cancelAt`, since most
  /// end by themselves and a cancel costs a login.
  void abandon(TimePoint cancelAt) noexcept;

 private:
  struct Statement {
    std::string sql;
    Cells values;
    ResultWriter result;
  };

  void run(const std::stop_token& closing) noexcept;
  /// False if the node lacks a write.
  bool borrowAndSend();
  Advice advise(TimePoint now) noexcept override;

  const std::shared_ptr<CallContext> context_;
  Terms terms_;
  std::vector<Statement> statements_;
  std::stop_source stopping_;
  const std::stop_token stopToken_ = stopping_.get_token();
  std::atomic<State> state_{State::waiting};
  std::atomic<TimePoint> sentAt_{kNever};
  std::atomic<TimePoint> cancelAt_{kNever};
  Duration elapsed_{};
  std::exception_ptr error_;
  std::unique_ptr<Connection> connection_;
};

}  // namespace hads::detail
