#include "control/server_look.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <set>
#include <utility>

#include "base/text.hpp"
#include "runtime/deadline_waiter.hpp"
#include "session/statement_tally.hpp"

namespace hads::detail::control {
namespace {

/// A younger call would probably have ended before the server is asked, and is not worth a login.
constexpr Duration kWorthAsking = std::chrono::milliseconds{100};
constexpr Duration kServerTime = std::chrono::seconds{2};
constexpr std::size_t kMostBlockers = 10;
/// In the order of `RunningStatement::Phase`.
constexpr std::array kPhaseNames{"running", "committing", "paused"};

std::string noAnswerNote() {
  return "The server did not say within " + describe(kServerTime) + " what the calls wait for";
}

}  // namespace

std::string lineText(std::source_location where) {
  return where.line() == 0 ? "" : fmt::format("{}:{}", where.file_name(), where.line());
}

ServerLook::ServerLook(std::shared_ptr<PoolHost> host)
    : host_{std::move(host)}, sessions_{host_->statements.busySessions()} {
  for (const BusySession& session : sessions_) {
    if (!session.id.empty()) askedAbout_.push_back(session.id);
  }
  const bool worthIt = std::ranges::any_of(sessions_, [this](const BusySession& session) {
    return !session.id.empty() && hasLasted(session);
  });
  if (!worthIt) askedAbout_.clear();
}

std::shared_ptr<ServerLook> ServerLook::start(Runtime& runtime, std::shared_ptr<PoolHost> host,
                                              const ServerLook* stuck) {
  auto look = std::make_shared<ServerLook>(std::move(host));
  if (stuck != nullptr) {
    look->asking_ = stuck->asking_;
  } else if (!look->askedAbout_.empty()) {
    look->deadline_ = look->taken_ + kServerTime;
    *look->asking_ = true;
    if (!runtime.post([look, stop = runtime.stopping()] { look->ask(stop); })) {
      *look->asking_ = false;
    }
  }
  return look;
}

bool ServerLook::hasLasted(const BusySession& session) const noexcept {
  return taken_ - session.statements.front().since >= kWorthAsking;
}

bool ServerLook::isPending() const noexcept { return *asking_ && Clock::now() < deadline_; }

void ServerLook::ask(const std::stop_token& stop) noexcept {
  DeadlineWaiter waiter{deadline_, stop};
  try {
    const auto link = host_->connect(waiter);
    if (Inspection* const inspection = link->inspection()) {
      reports_ = inspection->reportOn(askedAbout_, waiter);
    }
  } catch (...) {
    reports_.withheld = {waiter.gaveUp() ? noAnswerNote()
                                         : "The server cannot be asked what the calls wait for: " +
                                               describe(std::current_exception())};
  }
  answered_ = true;
  *asking_ = false;
}

void ServerLook::explain(RunningCall& call, const std::string& sessionId) const {
  const std::vector<SessionReport>& reports = reports_.sessions;
  const auto own = std::ranges::find(reports, sessionId, &SessionReport::sessionId);
  if (own == reports.end()) {
    if (reports_.withheld.empty()) call.activity = "is not on the server that answered";
    return;
  }
  call.session = own->number;
  call.activity = own->activity;
  std::set<std::int64_t> seen{own->number};
  std::vector<const SessionReport*> blocked{&*own};
  for (std::size_t next = 0; next < blocked.size(); ++next) {
    const SessionReport& victim = *blocked[next];
    for (const std::int64_t number : victim.blockedBy) {
      const auto blocker = std::ranges::find(reports, number, &SessionReport::number);
      if (call.blockers.size() == kMostBlockers) return;
      if (blocker == reports.end() || !seen.insert(number).second) continue;
      const auto ours = std::ranges::find(sessions_, blocker->sessionId, &BusySession::id);
      const bool isOurs = ours != sessions_.end() && !ours->id.empty();
      call.blockers.push_back({number, victim.number, blocker->owner, blocker->activity,
                               isOurs ? lineText(ours->statements.front().where) : ""});
      blocked.push_back(&*blocker);
    }
  }
}

void ServerLook::addTo(Activity& activity) const {
  const std::string& node = host_->nodeName;
  const bool answered = answered_;
  bool behindPooler = false;
  for (const BusySession& session : sessions_) {
    RunningCall call{.node = node};
    if (answered && hasLasted(session) && !session.id.empty()) explain(call, session.id);
    behindPooler = behindPooler || (hasLasted(session) && session.id.empty());
    for (const RunningStatement& statement : session.statements) {
      call.sql = statement.tally->sql;
      call.where = lineText(statement.where);
      call.phase = kPhaseNames.at(static_cast<std::size_t>(statement.phase));
      call.age = std::max(taken_ - statement.since, Duration{});
      call.whyHere = statement.whyHere;
      activity.running.push_back(call);
    }
  }
  if (answered) {
    for (const std::string& message : reports_.withheld) activity.notes.push_back({node, message});
  } else if (!askedAbout_.empty()) {
    activity.notes.push_back({node, noAnswerNote()});
  }
  if (behindPooler && host_->capabilities.groupsReads) {
    activity.notes.push_back(
        {node, "A pooler or a proxy hides which of the server's sessions runs a call"});
  }
}

}  // namespace hads::detail::control
