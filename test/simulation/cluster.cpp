#include "simulation/cluster.hpp"

#include <sys/socket.h>

#include <algorithm>
#include <utility>

namespace hads::test::sim {
namespace {

using Kind = Request::Kind;

constexpr std::chrono::milliseconds kSlowServerDelay{15};
/// After this long, a server finds out by itself that the client of a silent link has gone.
constexpr std::chrono::seconds kKeepAliveLimit{3};

bool matches(const Trap& trap, const Request& request) {
  return trap.kind == request.kind &&
         (contains(request.text, trap.text) || std::ranges::count(request.values, trap.text) > 0);
}

}  // namespace

struct Cluster::Session {
  SessionId id = 0;
  std::size_t server = 0;
  Descriptor socket;
  bool pooled = false;
  bool silent = false;
  bool ended = false;
  std::optional<Clock::time_point> hungUpAt;

  /// The last request. It is `pending` from its arrival until it is answered.
  Request request;
  bool pending = false;
  Clock::time_point due;
  /// Set once the request has run.
  std::optional<Reply> reply;
  /// A COMMIT is answered once a replica has this much of the log.
  std::size_t awaitedLength = 0;

  TransactionState transaction = TransactionState::idle;
  Changes changes;
  std::string lastCommit;
};

Cluster::Cluster(std::string name) : name_{std::move(name)} {
  for (std::size_t i = 0; i <= kSpare; ++i) {
    servers_.emplace_back(name_, i, i == primary_ ? Server::Duty::primary : Server::Duty::replica);
  }
}

template <class Action>
void Cluster::change(Action action) {
  const std::lock_guard lock{mutex_};
  action();
  for (bool again = true; again;) {
    replicate();
    again = false;
    for (const auto& entry : sessions_) again = advance(*entry.second) || again;
  }
  std::erase_if(sessions_, [](const auto& entry) { return entry.second->ended; });
}

std::shared_ptr<Cluster::Session> Cluster::accept(std::size_t server, Descriptor socket) {
  const std::lock_guard lock{mutex_};
  if (!servers_.at(server).running) return nullptr;
  auto session = std::make_shared<Session>();
  session->id = ++lastSession_;
  session->server = server;
  session->socket = std::move(socket);
  return sessions_[session->id] = session;
}

SessionId Cluster::idOf(const Session& session) { return session.id; }

void Cluster::send(Session& session, Request request) {
  change([&] {
    if (request.kind == Kind::commit) {
      for (const Bank::Transfer& sent : session.changes.transfers) commitsSent_.insert(sent.id);
    }
    spring(session, request, Trap::Moment::onArrival);
    if (session.ended || session.silent) return;
    session.request = std::move(request);
    session.pending = true;
    session.reply.reset();
    session.due = {};
    if (servers_[session.server].ailments.slow) session.due = Clock::now() + kSlowServerDelay;
  });
}

Reply Cluster::takeReply(Session& session) {
  const std::lock_guard lock{mutex_};
  return session.reply.value_or(refusal("there is no reply", SqlErrorKind::other));
}

void Cluster::hangUp(Session& session) {
  change([&] { session.hungUpAt = Clock::now(); });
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
  if (!session.pending) {
    if (!session.hungUpAt) return false;
    if (!session.silent || Clock::now() > *session.hungUpAt + kKeepAliveLimit) end(session);
    return session.ended;
  }
  if (!session.reply) {
    if (Clock::now() < session.due) return false;
    session.reply = execute(session, session.request);
    if (session.reply) spring(session, session.request, Trap::Moment::onceApplied);
    return session.reply.has_value();
  }
  if (session.awaitedLength != 0) {
    if (session.server != primary_ || replicatedLength() < session.awaitedLength) return false;
    endTransaction(session);
  }
  answer(session);
  return true;
}

std::optional<Reply> Cluster::execute(Session& session, const Request& request) {
  switch (request.kind) {
    case Kind::login:
      return request.text == password_ ? Reply{}
                                       : refusal(kWrongPassword, SqlErrorKind::permissionDenied);
    case Kind::configure:
      session.pooled = true;
      return Reply{};
    case Kind::probe:
      return Reply{.status = servers_[session.server].status()};
    case Kind::begin:
      session.transaction = TransactionState::open;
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
  return servers_[session.server].run(request, session.id, session.changes);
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
  endTransaction(session);
  return reply;
}

Reply Cluster::actOnOther(const Session& session, const Request& request) {
  const auto found = sessions_.find(request.other);
  if (found == sessions_.end() || found->second->ended || found->second->server != session.server) {
    return {.activity = SessionActivity::gone};
  }
  Session& other = *found->second;
  if (request.kind == Kind::terminate) end(other);
  if (request.kind == Kind::cancel && other.pending && !other.reply &&
      other.request.kind == Kind::statement) {
    other.reply = refusal("the statement was cancelled", SqlErrorKind::interrupted);
  }
  return {.activity = other.pending ? SessionActivity::working : SessionActivity::waitingForClient};
}

void Cluster::answer(Session& session) {
  if (!session.reply) return;
  session.pending = false;
  if (session.reply->error && session.transaction == TransactionState::open) {
    session.transaction = TransactionState::failed;
  }
  session.reply->transaction = session.transaction;
  spring(session, session.request, Trap::Moment::beforeReply);
  if (!session.ended && !session.silent) ::send(session.socket.get(), "!", 1, MSG_NOSIGNAL);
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

void Cluster::endTransaction(Session& session) {
  servers_[session.server].unlock(session.id);
  session.transaction = TransactionState::idle;
  session.changes = {};
  session.awaitedLength = 0;
}

void Cluster::end(Session& session) {
  // It keeps its changes, which tell what a COMMIT that the client still sends was meant for.
  servers_[session.server].unlock(session.id);
  session.ended = true;
  if (!session.silent) session.socket = {};
}

void Cluster::stop(std::size_t server) {
  servers_.at(server).running = false;
  for (const auto& entry : sessions_) {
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

void Cluster::tick() {
  change([] {});
}

void Cluster::crash(std::size_t server) {
  change([&] { stop(server); });
}

void Cluster::start(std::size_t server) {
  change([&] {
    if (!std::exchange(servers_.at(server).running, true)) ++servers_[server].starts;
  });
}

void Cluster::set(std::size_t server, bool Ailments::* ailment, bool on) {
  change([&] { servers_.at(server).ailments.*ailment = on; });
}

std::size_t Cluster::failOver(OldPrimary fate) {
  std::size_t old = 0;
  change([&] { old = promote(fate); });
  return old;
}

void Cluster::rebuild(std::size_t server) {
  change([&] {
    stop(server);
    servers_[server].cloneFrom(servers_[primary_]);
  });
  start(server);
}

void Cluster::endPooledSessions(std::size_t server) {
  change([&] {
    for (const auto& [id, session] : sessions_) {
      if (session->server == server && session->pooled) end(*session);
    }
  });
}

void Cluster::silencePooledLinks(std::size_t server) {
  change([&] {
    for (const auto& [id, session] : sessions_) {
      if (session->server == server && session->pooled) session->silent = true;
    }
  });
}

void Cluster::setPassword(std::string password) {
  const std::lock_guard lock{mutex_};
  password_ = std::move(password);
}

int Cluster::arm(Trap trap) {
  const std::lock_guard lock{mutex_};
  traps_[++lastTrap_] = std::move(trap);
  return lastTrap_;
}

std::optional<std::size_t> Cluster::struckOn(int trap) const {
  const std::lock_guard lock{mutex_};
  return struck_.contains(trap) ? std::optional{struck_.at(trap)} : std::nullopt;
}

std::size_t Cluster::primary() const {
  const std::lock_guard lock{mutex_};
  return primary_;
}

std::string Cluster::password() const {
  const std::lock_guard lock{mutex_};
  return password_;
}

Bank::Books Cluster::books() const {
  const std::lock_guard lock{mutex_};
  Bank::Books books = servers_[primary_].books();
  books.commitsSent = commitsSent_;
  return books;
}

}  // namespace hads::test::sim
