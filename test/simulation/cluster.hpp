#pragma once

#include <array>
#include <climits>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "simulation/checker.hpp"
#include "simulation/platform/network.hpp"
#include "simulation/server.hpp"

namespace hads::test::sim {

/// A fault that waits for one step of a call, and then strikes once.
struct Trap {
  enum class Moment {
    /// The server does not get the request.
    onArrival,
    /// The server has run it. No replica has a COMMIT yet.
    onceApplied,
    /// The reply is ready. A replica has a COMMIT.
    beforeReply,
  };
  enum class Effect {
    cut,
    /// Nothing passes on the link any more, not even a close. The server keeps the session.
    silence,
    /// The primary crashes, and a replica is promoted.
    failover,
  };

  Request::Kind kind = Request::Kind::commit;
  /// For a statement: a part of its SQL, or one of its values.
  std::string text{};
  Moment moment = Moment::onArrival;
  Effect effect = Effect::cut;
};

/// A primary, two replicas of which one must have each commit, and a spare replica that is never
/// promoted. A request outlives the client that sent it, as on a real server. It has no thread:
/// timers, and whoever changes something, run the requests that can then go on.
class Cluster {
 public:
  static constexpr std::size_t kMembers = 3;
  static constexpr std::size_t kSpare = kMembers;

  /// What becomes of the old primary when a replica is promoted.
  enum class OldPrimary { crashes, isFenced, staysWritable };
  struct Session;

  /// `checker` hears of queries, and of too many sessions.
  Cluster(std::string name, Checker& checker);

  const std::string& name() const { return name_; }

  /// The `maxActive` of each pool that uses it, and the most sessions that a server takes.
  int poolSize = 4;
  int connectionLimit = INT_MAX;

  // For the driver.

  /// Each reply is one unit of input on `socket`. Null if the server is not running, and throws
  /// `ConnectError` if it is full.
  std::shared_ptr<Session> accept(std::size_t server, const std::string& pool,
                                  const std::shared_ptr<Socket>& socket);
  static SessionId idOf(const Session& session);
  /// One round trip.
  void send(const std::shared_ptr<Session>& session, std::vector<Request> requests);
  static Reply takeReply(Session& session);

  // For the faults.

  void crash(std::size_t server);
  void start(std::size_t server);
  void set(std::size_t server, bool Ailments::* ailment, bool on);
  /// Returns the old primary, which must be rebuilt.
  std::size_t failOver(OldPrimary fate);
  void rebuild(std::size_t server);
  /// Both spare the sessions of probes.
  void endPooledSessions(std::size_t server);
  void silencePooledLinks(std::size_t server);
  /// They stay silent until hads gives them up, which may be in a later round.
  bool hasSilentPooledLinks(std::size_t server) const;
  void setPassword(std::string password);
  /// Returns a number for `struckOn`.
  int arm(Trap trap);
  /// The server on which the trap has struck, if it has.
  std::optional<std::size_t> struckOn(int trap) const;

  // For the checker.

  std::size_t primary() const;
  /// Whether a former primary still calls itself one.
  bool hasUnfencedPrimary() const;
  std::string password() const;
  BankRecord::Books books() const;
  int sessionsOn(std::size_t server) const;
  int mostSessionsOn(std::size_t server) const { return mostSessions_.at(server); }
  /// How many round trips have carried the queries of several calls.
  std::uint64_t groups() const { return groups_; }

 private:
  /// Runs the requests that can go on: those of `first`, if there is one, and of stalled sessions.
  void settle(Session* first = nullptr);
  void noteSent(Session& session, const std::vector<Request>& requests);
  void checkSessions(const Session& added);
  void replicate();
  std::size_t replicatedLength() const;
  /// True if the session got further.
  bool advance(Session& session);
  std::optional<Reply> execute(Session& session, const Request& request);
  std::optional<Reply> runStatement(Session& session, const Request& request);
  Reply commit(Session& session);
  Reply actOnOther(const Session& session, const Request& request);
  void answer(Session& session);
  void spring(Session& session, const Request& request, Trap::Moment moment);
  void endTransaction(Session& session, bool committed = false);
  void end(Session& session);
  void stop(std::size_t server);
  std::size_t promote(OldPrimary fate);

  const std::string name_;
  Checker& checker_;
  std::vector<Server> servers_;
  std::size_t primary_ = 0;
  std::uint64_t epoch_ = 1;
  std::string password_ = "first";
  std::map<SessionId, std::shared_ptr<Session>> sessions_;
  SessionId lastSession_ = 0;
  std::map<int, Trap> traps_;
  std::map<int, std::size_t> struck_;
  int lastTrap_ = 0;
  std::set<int> commitsSent_;
  std::uint64_t groups_ = 0;
  std::array<int, kSpare + 1> mostSessions_{};
  /// The sessions that wait for a lock, a replica or a frozen server.
  std::set<SessionId> stalled_;
};

}  // namespace hads::test::sim
