#include "calls/held_connection.hpp"

#include <fmt/format.h>

#include <utility>

#include "base/error_pointer.hpp"
#include "base/text.hpp"
#include "calls/async_calls.hpp"
#include "calls/attempt.hpp"
#include "calls/call_context.hpp"
#include "calls/work.hpp"

namespace hads::detail {
namespace {

constexpr const char* kClosed = "the data source is closed";

}  // namespace

std::shared_ptr<HeldConnection> newHeldConnection() { return std::make_shared<HeldConnection>(); }

void openHeld(const std::weak_ptr<CallContext>& context, HeldConnection& held, const Sql* query,
              std::unique_ptr<AsyncTask> task, KeptOptions options, const std::stop_token& stop,
              std::source_location where) {
  const std::shared_ptr<CallContext> calls = context.lock();
  if (!calls) {
    task->complete(errorPointer<Unavailable>(kClosed));
    return;
  }
  calls->router->fork().check();
  held.open(calls, query, std::move(task), std::move(options), stop, where);
}

void startStep(const std::shared_ptr<HeldConnection>& held, HeldStep step,
               std::unique_ptr<AsyncTask> task, const std::stop_token& stop) {
  if (held) {
    // A copy, since the completion may destroy the handle before this returns.
    std::shared_ptr { held } -> start(step, std::move(task), stop);
  } else {
    task->complete(errorPointer<UsageError>(
        "the transaction or stream has been moved from, or was never begun"));
  }
}

HeldConnection::~HeldConnection() {
  if (context_ && !context_->router->fork().inChild()) context_->async->held().remove(*this);
}

// Getting the connection

void HeldConnection::open(const std::shared_ptr<CallContext>& context, const Sql* query,
                          std::unique_ptr<AsyncTask> task, KeptOptions options,
                          const std::stop_token& stop, std::source_location where) {
  Options& given = options.get();
  if (given.access == Access::any) given.access = query != nullptr ? Access::read : Access::write;
  if (query != nullptr) query_ = *query;
  context_ = context;
  timeout_ = given.timeout;
  stop_ = stop;
  token_ = given.token;
  where_ = where;
  hasKey_ = !given.idempotencyKey.empty();
  const bool writes = query == nullptr && given.access == Access::write;
  if (!writes && (token_ != nullptr || hasKey_)) {
    context->async->complete(
        std::move(task),
        errorPointer<UsageError>(
            "only a transaction that writes gives a token or takes an idempotencyKey"));
    return;
  }
  if (writes) Call::noteNestedWrite();
  task->function = {this, [](void* self, Connection& connection) {
                      static_cast<HeldConnection*>(self)->begin(connection);
                    }};
  context->async->start(Call::Kind::borrow, std::move(task), std::move(options), where);
}

void HeldConnection::begin(Connection& connection) {
  const Session::Guard session = guardOf(connection);
  node_ = std::static_pointer_cast<Node>(ConnectionAccess::peekAt(connection).host().attached());
  borrowedAt_ = Clock::now();
  if (query_) {
    session.link().limits().readOnly = true;
    ResultWriter out;
    stream_ = session.statements().openStream(query_->text(), query_->arguments(), out);
    firstRows_ = out.takeFirst();
  } else if (!hasKey_) {
    session.begin({});
  }
}

void HeldConnection::take(std::unique_ptr<Connection> connection) {
  {
    const std::lock_guard lock{mutex_};
    connection_ = std::move(connection);
  }
  if (!context_->async->held().add(*this)) abandon();
}

void HeldConnection::abandon() {
  std::unique_ptr<Connection> connection;
  const std::lock_guard lock{mutex_};
  connection = std::move(connection_);
  if (!end_) end_ = End{Failure::unavailable, kClosed};
}

// Steps

void HeldConnection::start(HeldStep step, std::unique_ptr<AsyncTask> task,
                           const std::stop_token& stop) {
  context_->router->fork().check();
  AsyncCalls& async = *context_->async;
  std::unique_lock lock{mutex_};
  const bool wasBusy = std::exchange(busy_, true);
  lock.unlock();
  if (wasBusy) {
    async.complete(
        std::move(task),
        errorPointer<UsageError>(
            "a transaction or stream takes one step at a time, and its last has not completed"));
    return;
  }
  // Shared only because a job must be copyable. The job lets go of this before the completion, so
  // that dropping the handle there ends the transaction.
  auto job =
      std::make_shared<std::pair<std::shared_ptr<HeldConnection>, std::unique_ptr<AsyncTask>>>(
          shared_from_this(), std::move(task));
  const auto runAndComplete = [job, step, stop, context = context_] {
    std::exception_ptr error = std::exchange(job->first, nullptr)->run(step, *job->second, stop);
    context->async->complete(std::move(job->second), std::move(error));
  };
  if (async.runStep(runAndComplete)) return;
  abandon();
  runAndComplete();
}

std::exception_ptr HeldConnection::run(HeldStep step, AsyncTask& task,
                                       const std::stop_token& stop) {
  std::unique_lock lock{mutex_};
  std::unique_ptr<Connection> connection = std::move(connection_);
  if (!connection) {
    busy_ = false;
    return errorAfterEnd(step);
  }
  lock.unlock();

  const EitherStop given{stop, stop_};
  const EitherStop any{given.token, context_->async->aborted()};
  CallScope scope;
  scope.stop = &any.token;
  scope.deadline = timeout_ ? after(Clock::now(), *timeout_) : kNever;
  scope.trace = {context_->tracer.get()};
  scope.progress.committedEarly = committedEarly_;
  ConnectionAccess::setScope(*connection, &scope);
  std::exception_ptr error;
  try {
    if (any.token.stop_requested() && step != HeldStep::rollback)
      throw Cancelled{"the step was cancelled"};
    carryOut(step, task, *connection);
  } catch (...) {
    error = std::current_exception();
  }
  ConnectionAccess::setScope(*connection, nullptr);
  committedEarly_ = scope.progress.committedEarly;

  // After a refusal, a transaction can go on from a savepoint, or on MySQL at once.
  const Failure failure = error ? classify(error) : Failure::other;
  const bool survives = failure > Failure::outcomeUnknown;
  if (failure == Failure::outcomeUnknown) reportUnknownOutcome(*context_, where_, error);
  const bool goesOn =
      step == HeldStep::work ? survives : step == HeldStep::fetch && !error && stream_ != 0;
  lock.lock();
  if (!goesOn) end_ = error ? End{failure, describe(error)} : End{};
  if (!end_) connection_ = std::move(connection);
  busy_ = false;
  lock.unlock();
  return error;
}

void HeldConnection::carryOut(HeldStep step, AsyncTask& task, Connection& connection) {
  switch (step) {
    case HeldStep::work: {
      const Work work = task.function.run != nullptr ? task.function : workOf(task.statements);
      work.run(work.callable, connection);
      break;
    }
    case HeldStep::commit:
      commit(connection);
      break;
    case HeldStep::rollback:
      guardOf(connection).rollback(std::nullopt, Pace::patient);
      break;
    case HeldStep::fetch:
      *task.statements.results = fetch(connection);
  }
}

void HeldConnection::commit(Connection& connection) {
  const Session::Guard session = guardOf(connection);
  const bool replaced = node_ && (node_->replacedAsPrimary || node_->replacedSince(borrowedAt_));
  if (replaced && !session.link().limits().readOnly && !committedEarly_) {
    throw ConnectionLost{node_->name() + " stopped being the primary before the commit",
                         node_->name()};
  }
  CommitPosition position;
  session.statements().commit(std::nullopt, token_ != nullptr ? &position : nullptr);
  if (token_ != nullptr) *token_ = tokenOfCommit(position, session.link());
  if (hasKey_ && node_) pruneIfDue(*context_, node_);
}

ResultSet HeldConnection::fetch(Connection& connection) {
  const Session::Guard session = guardOf(connection);
  ResultSet rows = std::exchange(firstRows_, {});
  while (rows.empty() && session.statements().hasUnreadRows()) {
    ResultWriter out;
    session.statements().fetch(stream_, out);
    rows = out.takeFirst();
  }
  if (!session.statements().hasUnreadRows()) stream_ = 0;
  return rows;
}

std::exception_ptr HeldConnection::errorAfterEnd(HeldStep step) const {
  const End end = end_.value_or(End{});
  if (step == HeldStep::rollback || (step == HeldStep::fetch && end.cause.empty())) return nullptr;
  const std::string message = fmt::format("the {} has ended{}{}", query_ ? "stream" : "transaction",
                                          end.cause.empty() ? "" : ": ", end.cause);
  const std::string node = node_ ? node_->name() : "";
  if (committedEarly_ && !end.cause.empty())
    return std::make_exception_ptr(OutcomeUnknown{message, node});
  switch (end.kind) {
    case Failure::linkLost:
      return std::make_exception_ptr(ConnectionLost{message, node});
    case Failure::timeout:
      return std::make_exception_ptr(Timeout{message, node});
    case Failure::cancelled:
      return std::make_exception_ptr(Cancelled{message, node});
    case Failure::unavailable:
      return std::make_exception_ptr(Unavailable{message, node});
    case Failure::outcomeUnknown:
      return std::make_exception_ptr(OutcomeUnknown{message, node});
    default:
      return std::make_exception_ptr(UsageError{message, node});
  }
}

bool HeldConnections::add(HeldConnection& held) {
  const std::lock_guard lock{mutex_};
  if (!closed_) all_.emplace(held.id(), held.weak_from_this());
  return !closed_;
}

void HeldConnections::remove(const HeldConnection& held) noexcept {
  const std::lock_guard lock{mutex_};
  all_.erase(held.id());
}

void HeldConnections::close() {
  std::unique_lock lock{mutex_};
  closed_ = true;
  const auto all = std::exchange(all_, {});
  lock.unlock();
  for (const auto& entry : all) {
    if (const auto held = entry.second.lock()) held->abandon();
  }
}

}  // namespace hads::detail
