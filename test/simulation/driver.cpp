#include "simulation/driver.hpp"

#include <poll.h>

#include <map>
#include <utility>

#include "hads/driver.hpp"

namespace hads::test::sim {
namespace {

using Kind = Request::Kind;

/// The client's end of one session.
class Wire {
 public:
  Wire(std::shared_ptr<Cluster> cluster, const Endpoint& endpoint, Bug bug)
      : cluster_{std::move(cluster)},
        session_{cluster_->accept(std::stoul(endpoint.database), endpoint.parameters.back().second,
                                  socket_)},
        bug_{bug} {
    if (!session_) throw ConnectError{"connection refused", ConnectError::Reason::refused};
    descriptor_ = openDescriptor(socket_);
  }
  Wire(const Wire&) = delete;
  Wire& operator=(const Wire&) = delete;
  ~Wire() {
    if (bug_ != Bug::leaksSessions) closeDescriptor(descriptor_);
  }

  void logIn(const std::string& password, Waiter& waiter) {
    try {
      ask({.kind = Kind::login, .text = password}, waiter);
    } catch (const SqlError& error) {
      throw ConnectError{error.what(), ConnectError::Reason::credentials};
    } catch (const ConnectionLost& error) {
      throw ConnectError{error.what(), ConnectError::Reason::unreachable};
    }
  }

  void send(std::vector<Request> requests) {
    if (broken_) throw ConnectionLost{"the link is broken"};
    cluster_->send(session_, std::move(requests));
  }

  /// The next reply, which may be a refusal.
  Reply receive(Waiter& waiter) {
    broken_ = true;
    while (socket_->unread == 0 && !socket_->hungUp && bug_ == Bug::ignoresWaiter)
      block(socket_.get());
    if (socket_->unread == 0 && !waiter.wait(descriptor_, POLLIN))
      throw ConnectionLost{"the wait was given up"};
    if (socket_->unread == 0) throw ConnectionLost{"the server hung up"};
    --socket_->unread;
    broken_ = false;
    Reply reply = Cluster::takeReply(*session_);
    transaction = reply.transaction;
    sessionChanged = reply.sessionChanged;
    return reply;
  }

  Reply ask(Request request, Waiter& waiter) {
    send({std::move(request)});
    Reply reply = receive(waiter);
    if (reply.error) throw SqlError{*reply.error};
    return reply;
  }

  int descriptor() const { return descriptor_; }
  bool broken() const { return broken_; }
  SessionId id() const { return Cluster::idOf(*session_); }
  const std::shared_ptr<Cluster>& cluster() const { return cluster_; }

  bool readOnly = false;
  std::int64_t tenant = 0;
  TransactionState transaction = TransactionState::idle;
  bool sessionChanged = false;

 private:
  std::shared_ptr<Cluster> cluster_;
  std::shared_ptr<Socket> socket_ = std::make_shared<Socket>();
  std::shared_ptr<Cluster::Session> session_;
  int descriptor_ = -1;
  Bug bug_;
  bool broken_ = false;
};

std::int64_t tenantOf(std::span<const CallSetting> settings) {
  return settings.empty() ? 0 : settings.front().value().asInteger();
}

void writeResult(const Reply& reply, ResultWriter& out) {
  out.addAffected(reply.affected);
  if (!reply.number) return;
  static const auto columns =
      std::make_shared<const Columns>(std::vector<Column>{{"number", Type::integer, "int"},
                                                          {"server", Type::text, "text"},
                                                          {"tenant", Type::integer, "int"}});
  out.beginResult(columns);
  out.add(Value::integer(*reply.number));
  out.add(Value::text(reply.text));
  out.add(Value::integer(reply.tenant));
}

class SimulatedStatement final : public DriverStatement {
 public:
  SimulatedStatement(Wire& wire, std::string sql) : wire_{wire}, sql_{std::move(sql)} {}

  Request requestFor(std::span<const Value> parameters) const {
    Request request{
        .kind = Kind::statement, .text = sql_, .readOnly = wire_.readOnly, .tenant = wire_.tenant};
    for (const Value& value : parameters) request.values.push_back(toString(value));
    return request;
  }

  void execute(std::span<const Value> parameters, ResultWriter& out, Waiter& waiter) override {
    writeResult(wire_.ask(requestFor(parameters), waiter), out);
  }

  // A stream gives its row twice, the second time after a further round trip.

  void openStream(std::span<const Value> parameters, Waiter& waiter) override {
    streamed_ = wire_.ask(requestFor(parameters), waiter);
    fetched_ = false;
  }
  bool fetch(ResultWriter& out, Waiter& waiter) override {
    if (fetched_) closeStream(waiter);
    writeResult(streamed_, out);
    return !std::exchange(fetched_, true);
  }
  void closeStream(Waiter& waiter) override { wire_.ask({Kind::fetch}, waiter); }

 private:
  Wire& wire_;
  std::string sql_;
  Reply streamed_;
  bool fetched_ = false;
};

class MinimalConnection : public DriverConnection {
 public:
  MinimalConnection(std::shared_ptr<Cluster> cluster, const Endpoint& endpoint, Bug planted,
                    Waiter& waiter)
      : wire{std::move(cluster), endpoint, planted}, bug{planted}, endpoint_{endpoint} {
    wire.logIn(endpoint.password, waiter);
  }

  std::unique_ptr<DriverStatement> prepare(std::string sql, std::size_t, bool, Waiter&) override {
    return std::make_unique<SimulatedStatement>(wire, std::move(sql));
  }
  void executeScript(std::string_view sql, ResultWriter& out, Waiter& waiter) override {
    SimulatedStatement{wire, std::string{sql}}.execute({}, out, waiter);
  }
  void refuseWrites(bool on, Waiter&) override { wire.readOnly = on; }
  void useSettings(std::span<const CallSetting> settings) override {
    wire.tenant = tenantOf(settings);
  }

  void begin(const TransactionOptions&, Waiter& waiter) override {
    wire.ask({Kind::begin}, waiter);
  }
  void commit(Waiter& waiter) override { wire.ask({Kind::commit}, waiter); }
  void rollback(Waiter& waiter) override { wire.ask({Kind::rollback}, waiter); }
  TransactionState transactionState() const noexcept override { return wire.transaction; }

  void configure(const SessionDefaults&, Waiter& waiter) override {
    wire.ask({Kind::configure}, waiter);
  }
  bool sessionChanged() const noexcept override {
    return wire.sessionChanged && bug != Bug::hidesSessionChange;
  }
  bool reset(Waiter& waiter) override {
    wire.ask({Kind::reset}, waiter);
    return true;
  }

  void ping(Waiter& waiter) override { probe(waiter); }
  ServerStatus probe(Waiter& waiter) override {
    return wire.ask({Kind::probe}, waiter).status.value_or(ServerStatus{});
  }
  std::string commitPosition(Waiter& waiter) override {
    return wire.ask({Kind::position}, waiter).text;
  }

  bool broken() const noexcept override { return wire.broken(); }
  bool failedCleanly() const noexcept override { return bug == Bug::deniesLostCommits; }
  int socket() const noexcept override { return wire.descriptor(); }

  std::string sessionId() const override { return std::to_string(wire.id()); }
  SessionActivity activityOf(std::string_view session, Waiter& waiter) override {
    const SessionId other = std::stoull(std::string{session});
    return wire.ask({.kind = Kind::activity, .other = other}, waiter).activity;
  }

  std::function<void(Waiter&)> canceller(bool endSession) const override {
    return fromOutside({.kind = endSession ? Kind::terminate : Kind::cancel, .other = wire.id()});
  }
  std::function<void(Waiter&)> cancellerSparingCommit(CancelTarget target) const override {
    constexpr std::array kKinds{Kind::cancel, Kind::terminate, Kind::terminateIfIdle};
    return fromOutside({.kind = kKinds.at(static_cast<std::size_t>(target)),
                        .other = wire.id(),
                        .sparesCommit = true});
  }

 protected:
  Wire wire;
  const Bug bug;

 private:
  std::function<void(Waiter&)> fromOutside(const Request& request) const {
    return [request, cluster = wire.cluster(), endpoint = endpoint_](Waiter& waiter) {
      Wire other{cluster, endpoint, Bug::none};
      try {
        other.logIn(endpoint.password, waiter);
      } catch (const ConnectError& error) {
        if (error.reason() != ConnectError::Reason::credentials) throw;
        if (!endpoint.currentCredentials) throw;
        other.logIn(endpoint.currentCredentials().password, waiter);
      }
      other.ask(request, waiter);
    };
  }

  Endpoint endpoint_;
};

class PipeliningConnection final : public MinimalConnection {
 public:
  PipeliningConnection(std::shared_ptr<Cluster> cluster, const Endpoint& endpoint, Bug planted,
                       bool stopsAtError, Waiter& waiter)
      : MinimalConnection{std::move(cluster), endpoint, planted, waiter},
        stopsAtError_{stopsAtError} {}

  /// Where the server goes on after an error, nothing may follow a statement that writes.
  bool pipelines(const Exchange& shape) const override {
    if (shape.separates && !shape.readOnly) return false;
    if (stopsAtError_) return true;
    if (shape.probes || shape.asksPosition) return false;
    return shape.readOnly || (shape.begin && shape.steps.size() <= 1 && !shape.commits);
  }

  void send(Exchange& exchange, Waiter& waiter) override {
    if (!pipelines(exchange)) {
      MinimalConnection::send(exchange, waiter);
      return;
    }
    const std::vector<Request> requests = requestsFor(exchange);
    wire.send(requests);
    std::optional<SqlError> error;
    bool counts = true;
    for (const Request& request : requests) {
      const Reply reply = wire.receive(waiter);
      if (reply.error && std::exchange(counts, false)) error = reply.error;
      if (error && stopsAtError_) break;
      if (counts) record(exchange, request.kind, reply);
      // The next caller's read has found a changed session.
      if (exchange.separates && !stopsAtError_ && reply.sessionChanged) counts = false;
    }
    if (exchange.separates && wire.transaction != TransactionState::idle) rollback(waiter);
    if (error) throw SqlError{*error};
  }

 private:
  std::vector<Request> requestsFor(const Exchange& exchange) const {
    const bool shares = exchange.separates && bug == Bug::sharesTransaction;
    // A rollback also undoes a change of the session.
    const bool wrapsEach = exchange.separates && stopsAtError_ && !shares;
    std::vector<Request> requests;
    if (exchange.probes) requests.push_back({Kind::probe});
    if (exchange.begin || shares) requests.push_back({Kind::begin});
    for (const ExchangeStep& step : exchange.steps) {
      if (wrapsEach) requests.push_back({Kind::begin});
      requests.push_back(static_cast<SimulatedStatement&>(*step.statement).requestFor(step.values));
      if (exchange.separates) requests.back().tenant = tenantOf(step.settings);
      if (wrapsEach) requests.push_back({Kind::rollback});
    }
    if (exchange.commits) requests.push_back({Kind::commit});
    if (exchange.asksPosition) requests.push_back({Kind::position});
    for (Request& request : requests) request.skippedAfterError = stopsAtError_;
    return requests;
  }

  static void record(Exchange& exchange, Kind kind, const Reply& reply) {
    if (kind == Kind::probe) exchange.server = reply.status;
    if (kind == Kind::begin) exchange.begun = exchange.begin.has_value();
    if (kind == Kind::statement) writeResult(reply, *exchange.steps[exchange.answered++].out);
    if (kind == Kind::commit) exchange.committed = true;
    if (kind == Kind::position) exchange.position = reply.text;
  }

  const bool stopsAtError_;
};

class SimulatedDriver final : public Driver {
 public:
  SimulatedDriver(const std::vector<std::shared_ptr<Cluster>>& clusters, Pipelining pipelining,
                  Bug bug)
      : pipelining_{pipelining}, bug_{bug} {
    for (const auto& cluster : clusters) clusters_[cluster->name()] = cluster;
  }

  DriverCapabilities capabilities() const noexcept override {
    return {.groupsReads = pipelining_ != Pipelining::minimal};
  }

  std::unique_ptr<DriverConnection> connect(const Endpoint& endpoint, Waiter& waiter) override {
    const std::shared_ptr<Cluster>& cluster = clusters_.at(endpoint.host);
    if (pipelining_ == Pipelining::minimal)
      return std::make_unique<MinimalConnection>(cluster, endpoint, bug_, waiter);
    return std::make_unique<PipeliningConnection>(cluster, endpoint, bug_,
                                                  pipelining_ == Pipelining::likePostgres, waiter);
  }

  Reach compare(std::string_view server, std::string_view wanted) const override {
    return bug_ == Bug::ignoresPositions ? Reach::reached : Server::compare(server, wanted);
  }

 private:
  std::map<std::string, std::shared_ptr<Cluster>> clusters_;
  Pipelining pipelining_;
  Bug bug_;
};

}  // namespace

void registerDriverFor(const std::vector<std::shared_ptr<Cluster>>& clusters, Pipelining pipelining,
                       Bug bug) {
  registerDriver("simulated", std::make_shared<SimulatedDriver>(clusters, pipelining, bug));
}

}  // namespace hads::test::sim
