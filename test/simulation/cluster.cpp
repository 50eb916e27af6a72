#include "simulation/cluster.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <deque>
#include <utility>

#include "support/contains.hpp"

namespace hads::test::sim {
namespace {

using Kind = Request::Kind;

constexpr int kOverflow = 2;
constexpr nanoseconds kRoundTrip = microseconds{300};
constexpr nanoseconds kLogin = milliseconds{8};
constexpr nanoseconds kSlowServerDelay = milliseconds{40};
/// After this long, a server finds out by itself that the client of a silent link has gone.
constexpr nanoseconds kKeepAliveLimit = seconds{3};

bool matches(const Trap& trap, const Request& request) {
  return trap.kind == request.kind &&
         (contains(request.text, trap.text) || std::ranges::count(request.values, trap.text) > 0);
}

}  // namespace

struct Cluster::Session {
  SessionId id = 0;
  std::size_t server = 0;
  std::string pool;
  std::shared_ptr<Socket> socket;
  bool pooled = false;
  bool silent = false;
  bool ended = false;
  std::optional<TimePoint> hungUpAt;

  /// The first is the one that is running, or will at `due`.
  std::deque<Request> requests;
  TimePoint due;
  /// Set once that has run.
  std::optional<Reply> reply;
  /// A COMMIT is answered once a replica has this much of the log.
  std::size_t awaitedLength = 0;
  /// Those that the client has not read.
  std::deque<Reply> replies;

  TransactionState transaction = TransactionState::idle;
  Changes changes;
  std::string lastCommit;
  /// The transfers whose statements the client has sent since it last ended a transaction.
  std::vector<int> uncommitted;

  /// Of the session, of the session when the transaction began, and of the transaction alone.
  int tenant = 0;
  int tenantAtBegin = 0;
  int localTenant = 0;
};

Cluster::Cluster(std::string name, Checker& checker) : name_{std::move(name)}, checker_{checker} {
  for (std::size_t i = 0; i <= kSpare; ++i) {
    servers_.emplace_back(name_, i, i == primary_ ? Server::Duty::primary : Server::Duty::replica);
  }
}

void Cluster::settle(Session* first) {
  if (first != nullptr) stalled_.insert(first->id);
  for (bool again = true; again;) {
    replicate();
    again = false;
    for (const SessionId id : std::exchange(stalled_, {})) {
      const auto found = sessions_.find(id);
      if (found == sessions_.end()) continue;
      const std::shared_ptr<Session> session = found->second;
      while (advance(*session)) again = true;
      if (!session->ended && (!session->requests.empty() || session->hungUpAt)) stalled_.insert(id);
    }
  }
}

std::shared_ptr<Cluster::Session> Cluster::accept(std::size_t server, const std::string& pool,
                                                  const std::shared_ptr<Socket>& socket) {
  if (!servers_.at(server).running) return nullptr;
  const int sessions = sessionsOn(server) + 1;
  if (sessions > connectionLimit)
    throw ConnectError{"too many connections", ConnectError::Reason::full};
  mostSessions_.at(server) = std::max(mostSessions_.at(server), sessions);
  auto session = std::make_shared<Session>();
  session->id = ++lastSession_;
  session->server = server;
  session->pool = pool;
  session->socket = socket;
  socket->onEndOfRequests = [this, weak = std::weak_ptr{session}] {
    const auto closed = weak.lock();
    if (!closed) return;
    closed->hungUpAt = now();
    if (closed->silent) at(now() + kKeepAliveLimit, [this] { settle(); });
    settle(closed.get());
  };
  return sessions_[session->id] = session;
}

int Cluster::sessionsOn(std::size_t server) const {
  return static_cast<int>(std::ranges::count_if(
      sessions_, [server](const auto& entry) { return entry.second->server == server; }));
}

/// A pool keeps `maxActive` sessions open at most, and its overflow. Beside them are its probes and
/// cancels, and sessions that it has closed and the server has not yet ended.
void Cluster::checkSessions(const Session& added) {
  int open = 0;
  int all = 0;
  for (const auto& [id, session] : sessions_) {
    if (session->server != added.server || session->pool != added.pool || session->silent) continue;
    open += session->pooled && !session->hungUpAt ? 1 : 0;
    ++all;
  }
  if (open <= poolSize + kOverflow && all <= 4 * (poolSize + kOverflow)) return;
  checker_.report(fmt::format("{}{} has {} sessions of the pool {}, {} of them pooled and open",
                              name_, added.server, all, added.pool, open));
}

SessionId Cluster::idOf(const Session& session) { return session.id; }

void Cluster::noteSent(Session& session, const std::vector<Request>& requests) {
  std::set<int> callers;
  for (const Request& request : requests) {
    if (request.text.starts_with("SELECT * FROM")) callers.insert(std::stoi(request.values.at(0)));
    if (request.text.starts_with("INSERT INTO ledger"))
      session.uncommitted.push_back(std::stoi(request.values.at(0)));
    if (request.kind == Kind::commit)
      commitsSent_.insert(session.uncommitted.begin(), session.uncommitted.end());
    if (request.kind == Kind::commit || request.kind == Kind::rollback) session.uncommitted.clear();
  }
  for (const int caller : callers) checker_.sent(caller);
  groups_ += callers.size() > 1 ? 1 : 0;
}

void Cluster::send(const std::shared_ptr<Session>& session, std::vector<Request> requests) {
  noteSent(*session, requests);
  if (session->ended || session->silent) return;
  const nanoseconds usual = requests.front().kind == Kind::login ? kLogin : kRoundTrip;
  session->due = now() + usual + upTo(usual);
  if (servers_[session->server].ailments.slow) session->due += kSlowServerDelay;
  for (const Request& request : requests) {
    if (request.text == kSleep) session->due += milliseconds{std::stoi(request.values.at(1))};
  }
  session->requests.assign(std::make_move_iterator(requests.begin()),
                           std::make_move_iterator(requests.end()));
  at(session->due, [this, session] { settle(session.get()); });
}

Reply Cluster::takeReply(Session& session) {
  Reply reply = std::move(session.replies.front());
  session.replies.pop_front();
  return reply;
}

void Cluster::replicate() {
  const Server& primary = servers_[primary_];
  for (std::size_t i = 0; i < servers_.size(); ++i) {
    Server& replica = servers_[i];
    if (replica.duty != Server::Duty::replica || !replica.responsive()) continue;
    // The spare is never ahead of the replica that would be promoted.
    const std::size_t length = i == kSpare ? replicatedLength() : primary.logLength();
    if (primary.responsive()) replica.receive(primary, length);
    if (!replica.ailments.lagging) replica.applyLog();
  }
}

std::size_t Cluster::replicatedLength() const {
  std::size_t length = 0;
  for (std::size_t i = 0; i < kMembers; ++i) {
    if (servers_[i].duty == Server::Duty::replica)
      length = std::max(length, servers_[i].logLength());
  }
  return length;
}

bool Cluster::advance(Session& session) {
  if (session.ended || servers_[session.server].ailments.frozen) return false;
  if (session.requests.empty()) {
    if (!session.hungUpAt) return false;
    if (!session.silent || now() >= *session.hungUpAt + kKeepAliveLimit) end(session);
    return session.ended;
  }
  const Request& request = session.requests.front();
  if (!session.reply) {
    if (now() < session.due) return false;
    const bool wasSilent = session.silent;
    spring(session, request, Trap::Moment::onArrival);
    if (session.silent && !wasSilent) session.requests.clear();
    if (session.ended || session.requests.empty()) return true;
    session.reply = execute(session, request);
    if (session.reply) spring(session, request, Trap::Moment::onceApplied);
    return session.reply.has_value();
  }
  if (session.awaitedLength != 0) {
    if (session.server != primary_ || replicatedLength() < session.awaitedLength) return false;
    endTransaction(session, true);
  }
  answer(session);
  return true;
}

std::optional<Reply> Cluster::execute(Session& session, const Request& request) {
  switch (request.kind) {
    case Kind::login:
      checkSessions(session);
      return request.text == password_ ? Reply{}
                                       : refusal(kWrongPassword, SqlErrorKind::permissionDenied);
    case Kind::configure:
      session.pooled = true;
      checkSessions(session);
      return Reply{};
    case Kind::reset:
      session.tenant = 0;
      return Reply{};
    case Kind::fetch:
      return Reply{};
    case Kind::probe:
      return Reply{.status = servers_[session.server].status()};
    case Kind::begin:
      session.transaction = TransactionState::open;
      session.tenantAtBegin = session.tenant;
      return Reply{};
    case Kind::statement:
      return runStatement(session, request);
    case Kind::commit:
      return commit(session);
    case Kind::rollback:
      endTransaction(session);
      return Reply{};
    case Kind::position:
      return Reply{.text = session.lastCommit};
    default:
      return actOnOther(session, request);
  }
}

std::optional<Reply> Cluster::runStatement(Session& session, const Request& request) {
  const bool mayWrite = session.transaction == TransactionState::open;
  if (!mayWrite && !request.text.starts_with("SELECT")) {
    return refusal("a write was sent outside a sound transaction", SqlErrorKind::other);
  }
  std::optional<Reply> reply = servers_[session.server].run(request, session.id, session.changes);
  if (!reply || !reply->number) return reply;
  reply->tenant = session.localTenant != 0 ? session.localTenant : session.tenant;
  if (request.tenant != 0) reply->tenant = request.tenant;
  const int caller = std::stoi(request.values.at(0));
  if (request.text == kLogIn) session.tenant = caller;
  if (request.text == kEnterTenant && mayWrite) session.localTenant = caller;
  return reply;
}

Reply Cluster::commit(Session& session) {
  Server& server = servers_[session.server];
  const bool wrote = !session.changes.transfers.empty() || !session.changes.markers.empty() ||
                     !session.changes.balances.empty();
  Reply reply;
  if (session.transaction == TransactionState::failed) {
    reply = refusal("the transaction was aborted", SqlErrorKind::transactionAborted);
  } else if (wrote && !server.writable()) {
    reply = refusal("it is read-only", SqlErrorKind::readOnly);
  } else if (wrote) {
    // The locks are held until a replica has it.
    server.commit(session.changes);
    session.awaitedLength = server.logLength();
    session.lastCommit = server.position();
    return reply;
  }
  endTransaction(session, !reply.error);
  return reply;
}

Reply Cluster::actOnOther(const Session& session, const Request& request) {
  const auto found = sessions_.find(request.other);
  if (found == sessions_.end() || found->second->ended || found->second->server != session.server) {
    return {.activity = SessionActivity::gone};
  }
  const std::shared_ptr<Session> kept = found->second;
  Session& other = *kept;
  const bool works = !other.requests.empty();
  const bool spared = request.sparesCommit && other.awaitedLength != 0;
  if ((request.kind == Kind::terminate && !spared) ||
      (request.kind == Kind::terminateIfIdle && !works))
    end(other);
  if (request.kind == Kind::cancel && works && !other.reply &&
      other.requests.front().kind == Kind::statement) {
    other.reply = refusal("the statement was cancelled", SqlErrorKind::interrupted);
    stalled_.insert(other.id);
  }
  return {.activity = works ? SessionActivity::working : SessionActivity::waitingForClient};
}

void Cluster::answer(Session& session) {
  Reply reply = std::exchange(session.reply, std::nullopt).value_or(Reply{});
  const Request request = std::move(session.requests.front());
  session.requests.pop_front();
  if (reply.error && request.skippedAfterError) session.requests.clear();
  if (reply.error && session.transaction == TransactionState::open)
    session.transaction = TransactionState::failed;
  reply.transaction = session.transaction;
  reply.sessionChanged = session.tenant != 0;
  spring(session, request, Trap::Moment::beforeReply);
  if (session.ended || session.silent) return;
  session.replies.push_back(std::move(reply));
  session.socket->deliver();
}

void Cluster::spring(Session& session, const Request& request, Trap::Moment moment) {
  if (session.ended || session.silent) return;
  const auto found = std::ranges::find_if(traps_, [&](const auto& entry) {
    const Trap& trap = entry.second;
    return trap.moment == moment && matches(trap, request) &&
           (trap.effect != Trap::Effect::failover || session.server == primary_);
  });
  if (found == traps_.end()) return;
  const Trap::Effect effect = found->second.effect;
  struck_[found->first] = session.server;
  traps_.erase(found);
  if (effect == Trap::Effect::cut) end(session);
  if (effect == Trap::Effect::silence) session.silent = true;
  if (effect == Trap::Effect::failover) promote(OldPrimary::crashes);
}

void Cluster::endTransaction(Session& session, bool committed) {
  if (!committed && session.transaction != TransactionState::idle)
    session.tenant = session.tenantAtBegin;
  session.localTenant = 0;
  servers_[session.server].unlock(session.id);
  session.transaction = TransactionState::idle;
  session.changes = {};
  session.awaitedLength = 0;
}

void Cluster::end(Session& session) {
  servers_[session.server].unlock(session.id);
  session.ended = true;
  if (!session.silent) session.socket->hangUp();
  sessions_.erase(session.id);
}

void Cluster::stop(std::size_t server) {
  servers_.at(server).running = false;
  for (const auto& entry : std::map{sessions_}) {
    if (entry.second->server == server) end(*entry.second);
  }
}

std::size_t Cluster::promote(OldPrimary fate) {
  const std::size_t old = primary_;
  // The replica with the longest log has every commit that was acknowledged.
  const std::size_t longest = replicatedLength();
  do {
    primary_ = (primary_ + 1) % kMembers;
  } while (servers_[primary_].duty != Server::Duty::replica ||
           servers_[primary_].logLength() != longest);
  servers_[old].duty = fate == OldPrimary::isFenced ? Server::Duty::fenced : Server::Duty::deposed;
  if (fate == OldPrimary::crashes) stop(old);
  for (Server& server : servers_) {
    if (server.duty == Server::Duty::replica) server.receive(servers_[primary_], longest);
  }
  servers_[primary_].promote(++epoch_);
  return old;
}

void Cluster::crash(std::size_t server) {
  stop(server);
  settle();
}

void Cluster::start(std::size_t server) {
  if (!std::exchange(servers_.at(server).running, true)) ++servers_[server].starts;
  settle();
}

void Cluster::set(std::size_t server, bool Ailments::* ailment, bool on) {
  servers_.at(server).ailments.*ailment = on;
  settle();
}

std::size_t Cluster::failOver(OldPrimary fate) {
  const std::size_t old = promote(fate);
  settle();
  return old;
}

void Cluster::rebuild(std::size_t server) {
  stop(server);
  servers_[server].cloneFrom(servers_[primary_]);
  start(server);
}

void Cluster::endPooledSessions(std::size_t server) {
  for (const auto& [id, session] : std::map{sessions_}) {
    if (session->server == server && session->pooled) end(*session);
  }
  settle();
}

void Cluster::silencePooledLinks(std::size_t server) {
  for (const auto& [id, session] : sessions_) {
    if (session->server == server && session->pooled) session->silent = true;
  }
}

bool Cluster::hasSilentPooledLinks(std::size_t server) const {
  return std::ranges::any_of(sessions_, [server](const auto& entry) {
    const Session& session = *entry.second;
    return session.server == server && session.pooled && session.silent && !session.hungUpAt;
  });
}

void Cluster::setPassword(std::string password) { password_ = std::move(password); }

int Cluster::arm(Trap trap) {
  traps_[++lastTrap_] = std::move(trap);
  return lastTrap_;
}

std::optional<std::size_t> Cluster::struckOn(int trap) const {
  return struck_.contains(trap) ? std::optional{struck_.at(trap)} : std::nullopt;
}

bool Cluster::hasUnfencedPrimary() const {
  return std::ranges::any_of(servers_, [](const Server& server) {
    return server.running && server.duty == Server::Duty::deposed;
  });
}

std::size_t Cluster::primary() const { return primary_; }

std::string Cluster::password() const { return password_; }

BankRecord::Books Cluster::books() const {
  BankRecord::Books books = servers_[primary_].books();
  books.commitsSent = commitsSent_;
  return books;
}

}  // namespace hads::test::sim
