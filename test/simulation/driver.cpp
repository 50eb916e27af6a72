#include "simulation/driver.hpp"

#include <poll.h>
#include <sys/socket.h>

#include <array>
#include <atomic>
#include <map>
#include <utility>

namespace hads::test::sim {
namespace {

/// The client's end of one session.
class Wire {
 public:
  Wire(std::shared_ptr<Cluster> cluster, const Endpoint& endpoint) : cluster_{std::move(cluster)} {
    std::array<int, 2> ends{-1, -1};
    socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data());
    socket_ = {ends[0], "socketpair"};
    session_ = cluster_->accept(std::stoul(endpoint.database), {ends[1], "socketpair"});
    if (!session_) throw ConnectError{"connection refused", ConnectError::Reason::refused};
  }
  Wire(const Wire&) = delete;
  Wire& operator=(const Wire&) = delete;
  ~Wire() { cluster_->hangUp(*session_); }

  void logIn(const std::string& password, Waiter& waiter) {
    try {
      ask({.kind = Request::Kind::login, .text = password}, waiter);
    } catch (const SqlError& error) {
      throw ConnectError{error.what(), ConnectError::Reason::credentials};
    } catch (const ConnectionLost& error) {
      throw ConnectError{error.what(), ConnectError::Reason::unreachable};
    }
  }

  Reply ask(Request request, Waiter& waiter) {
    if (std::exchange(broken_, true)) throw ConnectionLost{"the link is broken"};
    cluster_->send(*session_, std::move(request));
    if (!waiter.wait(socket(), POLLIN)) throw ConnectionLost{"the wait was given up"};
    char byte = 0;
    if (recv(socket(), &byte, 1, MSG_DONTWAIT) != 1) throw ConnectionLost{"the server hung up"};
    broken_ = false;
    const Reply reply = cluster_->takeReply(*session_);
    transaction_ = reply.transaction;
    if (reply.error) throw SqlError{*reply.error};
    return reply;
  }

  int socket() const { return socket_.get(); }
  bool broken() const { return broken_; }
  TransactionState transaction() const { return transaction_; }
  SessionId id() const { return Cluster::idOf(*session_); }
  const std::shared_ptr<Cluster>& cluster() const { return cluster_; }

  bool readOnly = false;

 private:
  std::shared_ptr<Cluster> cluster_;
  Descriptor socket_;
  std::shared_ptr<Cluster::Session> session_;
  bool broken_ = false;
  TransactionState transaction_ = TransactionState::idle;
};

class SimulatedStatement final : public DriverStatement {
 public:
  SimulatedStatement(Wire& wire, std::string sql) : wire_{wire}, sql_{std::move(sql)} {}

  void execute(std::span<const Value> parameters, ResultWriter& out, Waiter& waiter) override {
    Request request{.kind = Request::Kind::statement, .text = sql_, .readOnly = wire_.readOnly};
    for (const Value& value : parameters) request.values.push_back(toString(value));
    const Reply reply = wire_.ask(std::move(request), waiter);
    out.addAffected(reply.affected);
    if (!reply.number) return;
    out.beginResult(std::make_shared<const Columns>(
        std::vector<Column>{{"number", Type::integer, "int"}, {"server", Type::text, "text"}}));
    out.add(Value::integer(*reply.number));
    out.add(Value::text(reply.text));
  }

 private:
  Wire& wire_;
  std::string sql_;
};

class SimulatedConnection final : public DriverConnection {
  using Kind = Request::Kind;

 public:
  SimulatedConnection(std::shared_ptr<Cluster> cluster, const Endpoint& endpoint, Bug bug,
                      Waiter& waiter)
      : wire_{std::move(cluster), endpoint}, endpoint_{endpoint}, bug_{bug} {
    wire_.logIn(endpoint.password, waiter);
  }

  std::unique_ptr<DriverStatement> prepare(std::string sql, std::size_t, bool, Waiter&) override {
    return std::make_unique<SimulatedStatement>(wire_, std::move(sql));
  }
  void executeScript(std::string_view sql, ResultWriter& out, Waiter& waiter) override {
    SimulatedStatement{wire_, std::string{sql}}.execute({}, out, waiter);
  }
  void refuseWrites(bool on, Waiter&) override { wire_.readOnly = on; }
  void begin(const TransactionOptions&, Waiter& waiter) override {
    wire_.ask({Kind::begin}, waiter);
  }
  void commit(Waiter& waiter) override { wire_.ask({Kind::commit}, waiter); }
  void rollback(Waiter& waiter) override { wire_.ask({Kind::rollback}, waiter); }
  TransactionState transactionState() const noexcept override { return wire_.transaction(); }
  void configure(const SessionDefaults&, Waiter& waiter) override {
    wire_.ask({Kind::configure}, waiter);
  }
  void ping(Waiter& waiter) override { probe(waiter); }
  ServerStatus probe(Waiter& waiter) override { return wire_.ask({Kind::probe}, waiter).status; }
  std::string commitPosition(Waiter& waiter) override {
    return wire_.ask({Kind::position}, waiter).text;
  }
  bool broken() const noexcept override { return wire_.broken(); }
  bool failedCleanly() const noexcept override { return bug_ == Bug::deniesLostCommits; }
  int socket() const noexcept override { return wire_.socket(); }
  std::string sessionId() const override { return std::to_string(wire_.id()); }
  SessionActivity activityOf(std::string_view session, Waiter& waiter) override {
    const SessionId other = std::stoull(std::string{session});
    return wire_.ask({.kind = Kind::activity, .other = other}, waiter).activity;
  }

  std::function<void(Waiter&)> canceller(bool endSession) const override {
    const Request request{.kind = endSession ? Kind::terminate : Kind::cancel, .other = wire_.id()};
    return [request, cluster = wire_.cluster(), endpoint = endpoint_](Waiter& waiter) {
      Wire wire{cluster, endpoint};
      try {
        wire.logIn(endpoint.password, waiter);
      } catch (const ConnectError& error) {
        if (error.reason() != ConnectError::Reason::credentials) throw;
        if (!endpoint.currentCredentials) throw;
        wire.logIn(endpoint.currentCredentials().password, waiter);
      }
      wire.ask(request, waiter);
    };
  }

 private:
  Wire wire_;
  Endpoint endpoint_;
  Bug bug_;
};

class SimulatedDriver final : public Driver {
 public:
  SimulatedDriver(const std::vector<std::shared_ptr<Cluster>>& clusters, Bug bug) : bug_{bug} {
    for (const auto& cluster : clusters) clusters_[cluster->name()] = cluster;
  }

  std::unique_ptr<DriverConnection> connect(const Endpoint& endpoint, Waiter& waiter) override {
    auto cluster = clusters_.at(endpoint.host).lock();
    if (!cluster) throw ConnectError{"the simulation is over", ConnectError::Reason::refused};
    return std::make_unique<SimulatedConnection>(std::move(cluster), endpoint, bug_, waiter);
  }

  Reach compare(std::string_view server, std::string_view wanted) const override {
    return bug_ == Bug::ignoresPositions ? Reach::reached : Server::compare(server, wanted);
  }

 private:
  std::map<std::string, std::weak_ptr<Cluster>> clusters_;
  Bug bug_;
};

}  // namespace

std::string registerDriverFor(const std::vector<std::shared_ptr<Cluster>>& clusters, Bug bug) {
  static std::atomic<int> registered{0};
  std::string scheme = "simulated" + std::to_string(++registered);
  registerDriver(scheme, std::make_shared<SimulatedDriver>(clusters, bug));
  return scheme;
}

}  // namespace hads::test::sim
