#include "calls/group.hpp"

#include <algorithm>
#include <utility>

#include "base/error_pointer.hpp"
#include "base/text.hpp"

namespace hads::detail {

Group::Group(CallContext& shared, AsyncCalls::Calls calls, Pool& pool)
    : context{shared},
      async{*shared.async},
      lender{pool.shared_from_this()},
      members(calls.size()) {
  for (std::size_t i = 0; i < members.size(); ++i) {
    Member& member = members[i];
    member.call = std::move(calls[i]);
    member.sql = member.call->task->statements.list.front();
    member.attempt = {member.call->call.trace.asParent(),
                      {SpanKind::attempt, pool.host().nodeName}};
  }
  kind = Kind::group;
  whyHere = members.front().call->call.kind == Call::Kind::read ? "grouped with other reads"
                                                                : "grouped with other writes";
  stop = &async.aborted();
  adviseAt = started + kLookGap;
}

void Group::use(Slot& slot) noexcept {
  try {
    std::optional<Connection> connection = members.front().call->call.lend(slot);
    if (!connection || !node) return;
    ConnectionAccess::setScope(*connection, this);
    exchangeOn(*connection);
  } catch (const SqlError&) {
    refused = true;
    error = std::current_exception();
  } catch (...) {
    error = std::current_exception();
  }
}

void Group::send(Connection& connection) {
  std::erase_if(members, [](const Member& member) { return member.left; });
  if (members.empty()) return;
  std::vector<StatementKey> statements;
  statements.reserve(members.size());
  steps_.reserve(members.size());
  for (Member& member : members) {
    const Sql& sql = member.sql.value();  // NOLINT(bugprone-unchecked-optional-access)
    steps_.push_back({.sql = sql.text(),
                      .values = sql.arguments(),
                      .out = &member.out,
                      .settings = member.call->call.options.settings});
    statements.push_back(member.call->statement);
  }
  exchange.steps = steps_;
  // The driver is left with the last one's settings, which the end of the loan must take away.
  ConnectionAccess::sessionOf(connection).useSettings({});
  const TimePoint sentAt = Clock::now();
  guardOf(connection).statements().send(exchange);
  const Duration took = Clock::now() - sentAt;
  if (exchange.answered == 0 || took >= lateAfter) return;
  async.noteCosts(statements, std::max(took - node->latency(), Duration{}) /
                                  static_cast<Duration::rep>(exchange.answered));
}

std::source_location Group::lineOf(std::size_t step) const noexcept {
  return step < members.size() ? members[step].call->call.where : std::source_location{};
}

void Group::sendBack(Member& member, bool alone) noexcept {
  member.call->alone = alone;
  if (error && classify(error) == Failure::linkLost) {
    // Each gets an error of its own, since they may end on different threads.
    leave(member, {.error = errorPointer<ConnectionLost>(describe(error), lender->host().nodeName),
                   .workStarted = started,
                   .brokeLink = progress.linkBroke});
    return;
  }
  member.left = true;
  member.attempt.end(error);
  member.call->call.returned(true);
  async.park(member.call);
}

void Group::leave(Member& member, event::Failed failure) noexcept {
  Call& call = member.call->call;
  member.left = true;
  member.attempt.end(failure.error);
  failure.node = call.indexOf(*lender);
  call.failed(std::move(failure));
  async.park(member.call);
}

void Group::succeed(Member& member) {
  member.attempt.end(nullptr, member.out.rows());
  *member.call->task->statements.results = member.out.takeFirst();
  context.countSuccess();
  member.call->call.succeeded();
  async.goOn(member.call);
}

}  // namespace hads::detail
