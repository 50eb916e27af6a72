#include "drivers/mariadb/pipeline.hpp"

#include <exception>

#include "drivers/mariadb/statement.hpp"

namespace hads::detail::mariadb {
namespace {

/// The library does not read while it writes, and a server that is blocked in writing stops
/// reading. So no more is sent ahead than any socket's buffer holds.
constexpr std::size_t kMostBytesAhead = 8192;

PreparedStatement& statementOf(const PipelineStep& step) noexcept {
  return static_cast<PreparedStatement&>(*step.statement);
}

/// Returns how many of the steps it sent.
std::size_t sendAhead(Channel& channel, std::span<PipelineStep> steps) {
  std::size_t sent = 0;
  std::size_t bytes = 0;
  channel.cork(true);
  try {
    for (; sent < steps.size(); ++sent) {
      bytes += requestSize(steps[sent].values);
      if (bytes > kMostBytesAhead || !statementOf(steps[sent]).trySendAhead(steps[sent].values))
        break;
    }
  } catch (...) {
    channel.markBroken();
    throw;
  }
  channel.cork(false);
  return sent;
}

/// Reads every answer, and counts those before the first that is missing.
void readAnswers(Channel& channel, std::span<PipelineStep> steps, std::size_t& answered) {
  std::exception_ptr firstError;
  bool complete = true;
  std::size_t behind = steps.size();
  for (PipelineStep& step : steps) {
    channel.setAnswersBehind(--behind);
    step.out = {};
    try {
      complete = statementOf(step).readAnswer(step.out) && complete;
    } catch (const Error&) {
      if (channel.broken()) throw;
      if (std::exchange(complete, false)) firstError = std::current_exception();
    }
    answered += complete ? 1 : 0;
  }
  if (firstError) std::rethrow_exception(firstError);
}

}  // namespace

void sendReads(Channel& channel, Pipeline& pipeline, Waiter& waiter) {
  const Channel::Call call{channel, waiter};
  channel.applyChanges();
  while (pipeline.answered < pipeline.steps.size()) {
    const auto rest = std::span{pipeline.steps}.subspan(pipeline.answered);
    // In a transaction, an error must be followed by a question about what is left of it.
    if (const std::size_t sent = channel.autocommits() ? sendAhead(channel, rest) : 0; sent > 0) {
      readAnswers(channel, rest.first(sent), pipeline.answered);
      continue;
    }
    rest.front().out = {};
    rest.front().statement->execute(rest.front().values, rest.front().out, waiter);
    ++pipeline.answered;
  }
}

}  // namespace hads::detail::mariadb
