#include "calls/statement_copy.hpp"

#include <algorithm>
#include <vector>

namespace hads::detail {

StatementCopy::StatementCopy(const PortableStatement& statement, Terms terms)
    : terms_{std::move(terms)}, sql_{statement.sql} {
  for (const Value& value : statement.values) values_.add(value);
  isHedgeOrTrial = true;
  deadline = terms_.deadline;
  stop = &stopToken_;
}

std::shared_ptr<StatementCopy> StatementCopy::start(Runtime& runtime,
                                                    const PortableStatement& statement,
                                                    Terms terms) {
  auto copy = std::make_shared<StatementCopy>(statement, std::move(terms));
  const auto job = [copy, closing = runtime.stopping()] { copy->run(closing); };
  // Once the runtime has stopped, it gives up at once.
  if (!runtime.post(job)) job();
  return copy;
}

void StatementCopy::run(const std::stop_token& closing) noexcept {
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

bool StatementCopy::borrowAndSend() {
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
  if (!state_.compare_exchange_strong(waiting, State::running) ||
      !hasWrites(*connection_, pool, terms_.positions, terms_.facts)) {
    return false;
  }
  std::vector<Value> values(values_.size());
  for (std::size_t i = 0; i < values.size(); ++i) values[i] = values_[i];
  sentAt_ = Clock::now();
  ConnectionAccess::run(*connection_, sql_, values, result_);
  elapsed_ = Clock::now() - sentAt_.load();
  return true;
}

void StatementCopy::abandon(TimePoint cancelAt) noexcept {
  cancelAt_ = cancelAt;
  State waiting = State::waiting;
  if (state_.compare_exchange_strong(waiting, State::failed)) stopping_.request_stop();
}

CallScope::Advice StatementCopy::advise(TimePoint now) noexcept {
  if (now >= cancelAt_.load()) stopping_.request_stop();
  return Advice::keepWaiting;
}

}  // namespace hads::detail
