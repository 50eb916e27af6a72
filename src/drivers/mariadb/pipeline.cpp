#include "drivers/mariadb/pipeline.hpp"

#include <exception>
#include <utility>

#include "drivers/mariadb/statement.hpp"

namespace hads::detail::mariadb {
namespace {

PreparedStatement& statementOf(const ExchangeStep& step) noexcept {
  return static_cast<PreparedStatement&>(*step.statement);
}

/// At least that of the text which assigns them.
std::size_t sizeOf(std::span<const CallSetting> settings) {
  constexpr std::size_t kAroundEach = 40;
  std::size_t bytes = 0;
  for (const CallSetting& setting : settings) {
    bytes += kAroundEach + setting.name().size() + 2 * requestSize({&setting.value(), 1});
  }
  return bytes;
}

/// Returns how many of the steps it sent. It stops behind one that may change the session.
std::size_t sendAhead(Channel& channel, std::span<ExchangeStep> steps, bool separates) {
  std::size_t ready = 0;
  std::size_t bytes = 0;
  for (const ExchangeStep& step : steps) {
    bytes += requestSize(step.values) + sizeOf(step.settings);
    if (bytes > kMostBytesAhead || !statementOf(step).getReady(step.values)) break;
    ++ready;
    if (statementOf(step).mayChangeSession()) break;
  }
  if (ready == 0) return 0;
  channel.applyUnguardedChanges();
  std::size_t sent = 0;
  channel.cork(true);
  try {
    for (; sent < ready; ++sent) {
      if (separates) channel.variables().want(steps[sent].settings);
      if (!statementOf(steps[sent]).trySendAhead(steps[sent].values)) break;
    }
  } catch (...) {
    channel.markBroken();
    throw;
  }
  if (sent == 0) channel.cork(false);
  return sent;
}

/// Reads every answer, and counts those before the first that is missing. Where the steps are
/// separate, an answer behind a change of the session counts as missing. Returns the first error.
std::exception_ptr readAnswers(Channel& channel, Exchange& exchange, std::size_t count) {
  const std::uint64_t changes = channel.changes();
  std::exception_ptr firstError;
  bool complete = true;
  for (ExchangeStep& step : exchange.steps.subspan(exchange.answered, count)) {
    channel.setAnswersBehind(--count);
    if (exchange.separates && channel.changes() != changes) complete = false;
    *step.out = {};
    try {
      complete = statementOf(step).readAnswer(*step.out) && complete;
    } catch (const Error&) {
      if (channel.broken()) throw;
      if (std::exchange(complete, false)) firstError = std::current_exception();
    }
    exchange.answered += complete ? 1 : 0;
  }
  return firstError;
}

void runNextAlone(Channel& channel, Exchange& exchange, Waiter& waiter) {
  ExchangeStep& step = exchange.steps[exchange.answered];
  *step.out = {};
  if (exchange.separates) {
    statementOf(step).startLoan();
    channel.variables().want(step.settings);
  }
  step.statement->execute(step.values, *step.out, waiter);
  ++exchange.answered;
}

/// Sends as many steps of an open or pending transaction as it can, and the COMMIT with the last.
void sendPartOfTransaction(Channel& channel, Exchange& exchange, Waiter& waiter) {
  constexpr std::string_view kEnd = "COMMIT";
  const auto rest = exchange.steps.subspan(exchange.answered);
  const std::size_t sent = sendAhead(channel, rest, exchange.separates);
  if (sent == 0) {
    runNextAlone(channel, exchange, waiter);
    return;
  }
  const bool ends = sent == rest.size();
  if (ends) channel.sendText(kEnd);
  channel.setIgnoresStatus(true);
  const std::exception_ptr error = readAnswers(channel, exchange, sent);
  channel.setIgnoresStatus(false);
  if (ends) {
    channel.readSets(kEnd, Tracking::on);
  } else if (error) {
    channel.rollback();
  }
  if (error) std::rethrow_exception(error);
  exchange.committed = ends && exchange.answered == exchange.steps.size();
  // A statement must be prepared again, and the others' snapshot has gone.
  if (ends && !exchange.committed) exchange.answered = 0;
}

}  // namespace

void sendReads(Channel& channel, Exchange& exchange, Waiter& waiter) {
  const Channel::Call call{channel, waiter};
  // A bad one must show before anything is sent.
  for (const ExchangeStep& step : exchange.steps) CallVariables::check(step.settings);
  channel.applyChanges();
  const std::uint64_t changes = channel.changes();
  while (exchange.answered < exchange.steps.size()) {
    if (exchange.separates && channel.changes() != changes) return;
    const auto rest = exchange.steps.subspan(exchange.answered);
    // In a transaction, an error must be followed by a question about what is left of it.
    const std::size_t sent =
        channel.autocommits() ? sendAhead(channel, rest, exchange.separates) : 0;
    if (sent == 0) {
      runNextAlone(channel, exchange, waiter);
    } else if (const std::exception_ptr error = readAnswers(channel, exchange, sent)) {
      std::rethrow_exception(error);
    }
  }
}

void sendReadTransaction(Channel& channel, Exchange& exchange, const std::string& begin,
                         Waiter& waiter) {
  const Channel::Call call{channel, waiter};
  try {
    while (exchange.answered < exchange.steps.size()) {
      if (!channel.inTransaction()) channel.beginWithNextStatement(begin);
      sendPartOfTransaction(channel, exchange, waiter);
    }
  } catch (...) {
    exchange.begun = channel.takePendingBegin().empty();
    throw;
  }
  exchange.begun = true;
  if (!exchange.committed) channel.commit(false);
  exchange.committed = true;
}

}  // namespace hads::detail::mariadb
