#include "cluster/marks.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "base/unique_number.hpp"
#include "runtime/runtime.hpp"

namespace hads::detail {
namespace {

constexpr std::size_t kMostMarks = 16'384;
constexpr std::size_t kMostCuts = 64;
constexpr std::ptrdiff_t kMarksAtOnce = 64;
/// How long marks are kept for a replica that lacks them, and a server that is no longer heard.
constexpr Duration kMarksLast = std::chrono::minutes{5};
constexpr Duration kServersLast = std::chrono::minutes{1};
constexpr Duration kTidyGap = std::chrono::milliseconds{100};

constinit std::atomic<Ticket> lastTicket{0};

void raiseTo(std::atomic<Ticket>& known, Ticket ticket) noexcept {
  for (Ticket seen = known; seen < ticket && !known.compare_exchange_weak(seen, ticket);) {
  }
}

}  // namespace

Ticket newTicket() noexcept { return ++lastTicket; }

Marks::Marks(std::shared_ptr<Runtime> runtime, std::shared_ptr<Freshness> freshness)
    : runtime_{std::move(runtime)},
      freshness_{std::move(freshness)},
      id_{uniqueNumber()},
      readIndex_{*this, runtime_} {}

void Marks::setCircumstances(Circumstances circumstances) {
  const std::lock_guard lock{mutex_};
  if (circumstances.term != circumstances_.term) {
    // They may lie in a part of the log that the cluster has lost.
    cuts_.clear();
    judged_ = 0;
  }
  circumstances_ = std::move(circumstances);
}

std::uint64_t Marks::term() const {
  const std::lock_guard lock{mutex_};
  return circumstances_.term;
}

// Writes

void Marks::add(const CommitReport& commit, bool onPrimary, bool asynchronous) {
  Mark mark{.at = Clock::now()};
  mark.placedAt = mark.at;
  if (!commit.isExact && !asynchronous) mark.sentAt = commit.sentAt;
  if (!commit.position.empty())
    mark.positions = std::make_shared<std::vector<std::string>>(1, commit.position);
  std::unique_lock lock{mutex_};
  if (onPrimary) mark.term = circumstances_.term;
  const bool getsCut = circumstances_.hasCopies && circumstances_.whyNoPosition.empty();
  // A group may have accepted a write that got no answer before this member has applied it.
  const bool hadAll = !commit.acknowledged.empty() && commit.server != nullptr &&
                      commit.server->ownWrites >= lastMark_;
  for (std::size_t i = 0; i < std::max<std::size_t>(commit.acknowledged.size(), 1); ++i) {
    lastMark_ = mark.ticket = newTicket();
    if (!commit.acknowledged.empty()) mark.acknowledged = commit.acknowledged[i];
    if (marks_.size() == kMostMarks) forgetFirst();
    if (mark.positions || getsCut) {
      marks_.push_back(mark);
    } else {
      forgotten_ = lastMark_;
    }
  }
  if (hadAll) commit.server->ownWrites = lastMark_;
  raiseTo(freshness_->lastWrite, lastMark_);
  lock.unlock();
  if (!mark.positions && getsCut) readIndex_.askSoon();
}

void Marks::forgetFirst() {
  forgotten_ = std::max(forgotten_, marks_.front().ticket);
  marks_.pop_front();
}

void Marks::addCut(Ticket ticket, std::uint64_t term, std::vector<std::string> positions) {
  const Mark cut{ticket, std::make_shared<std::vector<std::string>>(std::move(positions)),
                 Clock::now()};
  const std::lock_guard lock{mutex_};
  if (term != circumstances_.term) return;
  for (auto mark = firstAfter(marks_, cuts_.empty() ? 0 : cuts_.back().ticket);
       mark != marks_.end() && mark->ticket < ticket; ++mark) {
    if (mark->positions) continue;
    mark->positions = cut.positions;
    mark->placedAt = cut.at;
  }
  if (cuts_.size() == kMostCuts) cuts_.pop_front();
  cuts_.push_back(cut);
}

std::deque<Marks::Mark>::iterator Marks::firstAfter(std::deque<Mark>& marks, Ticket ticket) {
  return std::ranges::upper_bound(marks, ticket, {}, &Mark::ticket);
}

// What servers have

void Marks::attach(std::shared_ptr<ServerProgress>& known, const DriverConnection& connection,
                   TimePoint connectedAt) {
  if (known && known->owner == id_) [[likely]]
    return;
  known.reset();
  const std::string identity = connection.serverIdentity();
  const std::lock_guard lock{mutex_};
  // A server can go back after a crash and keep its identity. But a crash ends every connection, so
  // what it has said since this one was opened still holds.
  const auto found = servers_.find(identity);
  if (found != servers_.end() && found->second->askedAt >= connectedAt) known = found->second;
}

void Marks::learn(std::shared_ptr<ServerProgress>& known, const Evidence& evidence) {
  const ServerStatus& said = evidence.server;
  if (said.position.empty()) return;
  const auto place = std::make_shared<ServerProgress::Place>(said.position, said.epoch);
  const auto newServer = [this] {
    auto server = std::make_shared<ServerProgress>();
    server->owner = id_;
    return server;
  };
  std::unique_lock lock{mutex_};
  if (!known && said.identity.empty()) known = newServer();
  if (!known) {
    std::shared_ptr<ServerProgress>& listed = servers_[said.identity];
    if (!listed) listed = newServer();
    known = listed;
    if (const auto before = known->place; before && known->heardAt < evidence.connectedAt) {
      lock.unlock();
      const bool wentBack =
          evidence.driver.compare(said.position, before->position) >= Reach::behind;
      lock.lock();
      if (wentBack) std::exchange(known, servers_[said.identity] = newServer())->owner = 0;
    }
  }
  known->isCopy = evidence.isCopy;
  known->heardAt = Clock::now();
  const bool isNewest = evidence.askedAt >= known->askedAt;
  if (isNewest) known->place = place;
  lock.unlock();
  advance(*known, said.position, evidence.driver);
  lock.lock();
  known->askedAt = std::max(known->askedAt, evidence.askedAt);
}

void Marks::review(ServerProgress& server, const Driver& driver) {
  if (const auto place = placeOf(server)) advance(server, place->position, driver);
}

std::shared_ptr<const ServerProgress::Place> Marks::placeOf(const ServerProgress& server) const {
  const std::lock_guard lock{mutex_};
  return server.place;
}

bool Marks::reaches(const Driver& driver, const std::string& position, const Positions& wanted) {
  return wanted && std::ranges::all_of(*wanted, [&](const std::string& one) {
           return driver.compare(position, one) == Reach::reached;
         });
}

void Marks::advance(ServerProgress& server, const std::string& position, const Driver& driver) {
  const auto isReached = [&](const Mark& mark) {
    return reaches(driver, position, mark.positions);
  };
  std::unique_lock lock{mutex_};
  std::vector<Mark> part{firstAfter(cuts_, server.allWrites), cuts_.end()};
  if (!part.empty()) {
    lock.unlock();
    const auto end = std::ranges::partition_point(part, isReached);
    lock.lock();
    if (end != part.begin()) raiseTo(server.allWrites, std::prev(end)->ticket);
  }
  while (std::max<Ticket>(server.ownWrites, server.allWrites) >= forgotten_) {
    const auto first = firstAfter(marks_, server.ownWrites);
    if (first == marks_.end()) {
      raiseTo(server.ownWrites, lastTicket);
      return;
    }
    part.assign(first, first + std::min(marks_.end() - first, kMarksAtOnce));
    lock.unlock();
    const auto end = std::ranges::find_if_not(part, isReached);
    lock.lock();
    if (end != part.begin()) raiseTo(server.ownWrites, std::prev(end)->ticket);
    if (end != part.end()) return;
  }
}

std::optional<Marks::Shortfall> Marks::shortfall(ServerProgress* server, const Demand& demand) {
  const Ticket own = server != nullptr ? server->ownWrites.load() : 0;
  const Ticket all = server != nullptr ? server->allWrites.load() : 0;
  const std::lock_guard lock{mutex_};
  const auto first = firstAfter(marks_, own);
  const auto end = firstAfter(marks_, demand.ticket);
  const bool lacksForgotten = own < demand.ticket && std::max(own, all) < forgotten_;
  const bool lacksOwn = lacksForgotten || first < end;
  // The writes in between were other clusters'.
  if (!lacksOwn && server != nullptr) raiseTo(server->ownWrites, demand.ticket);
  const bool lacksOthers = demand.latest && all < demand.ticket;
  if (!lacksOwn && !lacksOthers) return std::nullopt;

  Shortfall gap{.unprovable = !circumstances_.whyNoPosition.empty()};
  if (server != nullptr) gap.askedAt = server->askedAt;
  if (first < end) {
    if (first->positions) gap.since = first->at;
    gap.newestWrite = std::prev(end)->at;
    gap.needsCut = !first->positions;
    gap.positions = first->positions;
  }
  if (lacksForgotten || lacksOthers) {
    if (const auto cut = firstAfter(cuts_, all); cut != cuts_.end() && cut->at < gap.since) {
      gap.since = cut->at;
      gap.positions = cut->positions;
    }
    const Ticket wanted = lacksOthers ? demand.ticket : forgotten_;
    gap.needsCut = gap.needsCut || cuts_.empty() || cuts_.back().ticket < wanted;
  }
  return gap;
}

bool Marks::startAsking(ServerProgress& server, TimePoint until) {
  std::unique_lock lock{mutex_};
  if (!std::exchange(server.beingAsked, true)) return true;
  answered_.waitUntil(lock, until, [&] { return !server.beingAsked; });
  return false;
}

void Marks::endAsking(ServerProgress& server) noexcept {
  {
    const std::lock_guard lock{mutex_};
    server.beingAsked = false;
  }
  answered_.notifyAll();
}

void Marks::probed(const Evidence& evidence) {
  std::shared_ptr<ServerProgress> server;
  if (!evidence.server.identity.empty()) learn(server, evidence);
  // So that a later read finds the server proven.
  const auto gap =
      server && evidence.isCopy ? shortfall(server.get(), {freshness_->lastWrite}) : std::nullopt;
  if (gap && gap->needsCut && !gap->unprovable) readIndex_.askSoon();
  readIndex_.closeIfIdle();

  const TimePoint now = Clock::now();
  const std::lock_guard lock{mutex_};
  if (now < tidiedAt_ + kTidyGap) return;
  tidiedAt_ = now;
  std::erase_if(servers_, [&](const auto& entry) {
    const bool gone = entry.second->heardAt < now - kServersLast;
    if (gone) entry.second->owner = 0;
    return gone;
  });
  std::optional<Ticket> everywhere;
  for (const auto& entry : servers_) {
    const Ticket has = entry.second->ownWrites;
    if (entry.second->isCopy) everywhere = std::min(everywhere.value_or(has), has);
  }
  while (!marks_.empty() &&
         (marks_.front().ticket <= everywhere || marks_.front().at < now - kMarksLast))
    forgetFirst();
}

void Marks::warnOfNoPosition(const std::string& node, const std::string& whyOfNode) {
  std::unique_lock lock{mutex_};
  if (std::exchange(warned_, true)) return;
  const std::string why = whyOfNode.empty() ? circumstances_.whyNoPosition : whyOfNode;
  lock.unlock();
  runtime_->raise(Severity::warning, EventKind::configuration, node,
                  fmt::format("nothing can show that it has a write, so reads that must see one go "
                              "to the primary: {}; with consistency=eventual they use replicas",
                              why));
}

}  // namespace hads::detail
