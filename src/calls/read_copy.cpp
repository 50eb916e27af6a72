#include "calls/read_copy.hpp"

#include <algorithm>
#include <vector>

#include "calls/call_context.hpp"
#include "pool/borrow.hpp"

namespace hads::detail {

ReadCopy::ReadCopy(CallContext& context, const RepeatableRead& read, Terms terms)
    : context_{context.shared_from_this()},
      terms_{std::move(terms)},
      statements_(read.steps.size()) {
  for (std::size_t i = 0; i < statements_.size(); ++i) {
    statements_[i].sql = read.steps[i].sql;
    for (const Value& value : read.steps[i].values) statements_[i].values.add(value);
  }
  kind = Kind::copy;
  whyHere = "a copy of another node's read";
  deadline = terms_.deadline;
  stop = &stopToken_;
}

std::shared_ptr<ReadCopy> ReadCopy::start(CallContext& context, const RepeatableRead& read,
                                          Terms terms) {
  Runtime& runtime = *context.runtime;
  auto copy = std::make_shared<ReadCopy>(context, read, std::move(terms));
  const auto job = [copy, closing = runtime.stopping()] { copy->run(closing); };
  // Once the runtime has stopped, it gives up at once.
  if (!runtime.post(job)) job();
  return copy;
}

void ReadCopy::run(const std::stop_token& closing) noexcept {
  const std::stop_callback onClosing{closing, [this] { stopping_.request_stop(); }};
  bool succeeded = false;
  try {
    succeeded = borrowAndSend();
  } catch (...) {
    // The caller hears only of its own statement's errors.
    error_ = std::current_exception();
  }
  if (!succeeded) connection_.reset();
  state_ = succeeded ? State::succeeded : State::failed;
  std::exchange(terms_.whenEnded, nullptr)(*this);
  error_ = nullptr;
}

bool ReadCopy::borrowAndSend() {
  Pool& pool = *terms_.node->pool();
  std::uint32_t hint = 0;
  const TimePoint waitUntil = std::min(deadline, after(Clock::now(), pool.host().settings.maxWait));
  connection_ = std::make_unique<Connection>(PoolBorrow{pool,
                                                        {.readOnly = true,
                                                         .where = terms_.where,
                                                         .deadline = waitUntil,
                                                         .stop = stop,
                                                         .tellsFilters = false},
                                                        hint}
                                                 .await());
  ConnectionAccess::setScope(*connection_, this);
  connection_->setTimeout(terms_.timeout);
  State waiting = State::waiting;
  if (!terms_.settings.empty())
    ConnectionAccess::sessionOf(*connection_).useSettings(terms_.settings);
  const Session::Guard session = guardOf(*connection_);
  if (!state_.compare_exchange_strong(waiting, State::running)) return false;
  if (FreshnessCheck{*context_, pool, session.link(), Clock::now(), deadline}.prove(terms_.needs) !=
      Proof::fresh) {
    // The budget limits statements, and none was sent.
    if (terms_.tookBudget) context_->refundHedge();
    return false;
  }

  std::vector<std::vector<Value>> values;
  std::vector<ExchangeStep> steps;
  for (Statement& statement : statements_) {
    std::vector<Value>& own = values.emplace_back(statement.values.size());
    for (std::size_t i = 0; i < own.size(); ++i) own[i] = statement.values[i];
    steps.push_back({statement.sql, own, &statement.result});
  }
  Exchange exchange{.steps = steps, .commits = steps.size() > 1};
  if (exchange.commits) exchange.begin.emplace();
  sentAt_ = Clock::now();
  session.statements().send(exchange);
  elapsed_ = Clock::now() - sentAt_.load();
  return true;
}

void ReadCopy::abandon(TimePoint cancelAt) noexcept {
  cancelAt_ = cancelAt;
  State waiting = State::waiting;
  if (state_.compare_exchange_strong(waiting, State::failed)) stopping_.request_stop();
}

CallScope::Advice ReadCopy::advise(TimePoint now) noexcept {
  if (now >= cancelAt_.load()) stopping_.request_stop();
  return Advice::keepWaiting;
}

}  // namespace hads::detail
