#include <fmt/format.h>

#include <optional>
#include <span>
#include <vector>

#include "drivers/built_in.hpp"
#include "drivers/mariadb/channel.hpp"
#include "drivers/mariadb/hidden_watch.hpp"
#include "drivers/mariadb/inspector.hpp"
#include "drivers/mariadb/internals.hpp"
#include "drivers/mariadb/native.hpp"
#include "drivers/mariadb/other_sessions.hpp"
#include "drivers/mariadb/pipeline.hpp"
#include "drivers/mariadb/position.hpp"
#include "drivers/mariadb/redial.hpp"
#include "drivers/mariadb/reply.hpp"
#include "drivers/mariadb/server_facts.hpp"
#include "drivers/mariadb/statement.hpp"

namespace hads::detail {
namespace mariadb {
namespace {

std::string_view isolationWords(Isolation isolation) {
  switch (isolation) {
    case Isolation::readUncommitted:
      return "READ UNCOMMITTED";
    case Isolation::readCommitted:
      return "READ COMMITTED";
    case Isolation::repeatableRead:
      return "REPEATABLE READ";
    default:
      return "SERIALIZABLE";
  }
}

std::string setNamesSql(const ConnectOptions& options) {
  return "SET NAMES utf8mb4" + (options.collation.empty() ? "" : " COLLATE " + options.collation);
}

/// What the driver relies on, whatever the server's defaults are, and what the URL asks for. It
/// suits both servers: only MariaDB runs `/*M!` comments, and only MySQL those for version 5.7.
std::string setUpSql(const Channel& channel, const ConnectOptions& options) {
  std::string sql = setNamesSql(options);
  sql += ", time_zone = '+00:00', autocommit = 1, completion_type = 0";
  if (internals::serverTracksSessions(channel.handle())) {
    sql +=
        ", session_track_state_change = 1, session_track_transaction_info = STATE"
        " /*M! , session_track_system_variables = 'last_gtid,time_zone' */"
        " /*!50700 , session_track_system_variables = 'time_zone', session_track_gtids = OWN_GTID "
        "*/";
  }
  // The line break ends a comment.
  for (const std::string& list : options.sessionVariables) sql += "; SET " + list + "\n";
  if (options.isolation != Isolation::serverDefault)
    sql.append("; SET SESSION TRANSACTION ISOLATION LEVEL ")
        .append(isolationWords(options.isolation));
  return sql;
}

SessionFacts setUpSession(Channel& channel, const ConnectOptions& options, Waiter& waiter) {
  const Channel::Call call{channel, waiter};
  return learnSession(channel, setUpSql(channel, options));
}

std::string beginSql(const TransactionOptions& options) {
  std::string sql;
  if (options.isolation != Isolation::serverDefault)
    sql = fmt::format("SET TRANSACTION ISOLATION LEVEL {}; ", isolationWords(options.isolation));
  // With sql_mode=ORACLE, BEGIN would open a block.
  return sql + (options.readOnly ? "START TRANSACTION READ ONLY" : "START TRANSACTION");
}

class MariadbConnection final : public DriverConnection, public NativeSupport {
 public:
  MariadbConnection(std::shared_ptr<const ConnectOptions> options, Dialled dialled, Waiter& waiter)
      : NativeSupport{channel_},
        options_{std::move(options)},
        address_{std::move(dialled.address)},
        channel_{std::move(dialled.handle), options_->zeroDates},
        facts_{setUpSession(channel_, *options_, waiter)},
        watch_{channel_,
               fmt::format("{} {} ", facts_.name.server, quoteName(options_->user)),
               {setNamesSql(*options_), !options_->sessionVariables.empty()}} {
    watch_.noteSetUp(facts_.database);
    channel_.setShared(!facts_.direct);
    // A proxy may not expect it, Aurora hangs, compressed packets share a buffer, and a member of a
    // group may refuse a BEGIN at any time.
    channel_.setPipelines(options_->pipelines && facts_.direct && !facts_.aurora &&
                          !options_->compress && facts_.syncGroup.empty());
  }

  std::unique_ptr<DriverStatement> prepare(std::string sql, std::size_t /*parameters*/,
                                           bool reusable, Waiter& /*waiter*/) override {
    return std::make_unique<PreparedStatement>(channel_, watch_, std::move(sql), reusable);
  }

  void executeScript(std::string_view sql, ResultWriter& out, Waiter& waiter) override {
    const Channel::Call call{channel_, waiter};
    channel_.checkSize(sql.size() + 1);
    Profile script{sql, channel_.backslashEscapes()};
    watch_.before(script, {}, sql.size());
    channel_.applyChanges();
    channel_.sendText(sql);
    watch_.starts(script);
    channel_.awaitAnswer();
    RowFormat format{Protocol::text, channel_.zeroDates()};
    try {
      Reply{channel_, format, sql, Tracking::on}.readAll(out);
    } catch (const Error&) {
      if (!channel_.broken()) watch_.ended(script, false);
      throw;
    }
    watch_.ended(script, format.width() == 0);
  }

  void refuseWrites(bool on, Waiter& /*waiter*/) override {
    channel_.refuseWrites(on);
    watch_.forgetEndedTransaction();
  }

  void prepareHandle(Waiter& waiter) override {
    {
      const Channel::Call call{channel_, waiter};
      watch_.beforeNative();
    }
    NativeSupport::prepareHandle(waiter);
  }

  void begin(const TransactionOptions& options, Waiter& waiter) override {
    const Channel::Call call{channel_, waiter};
    watch_.beforeBegin(options.readOnly);
    const bool refuses = channel_.shared() && channel_.mustRefuseWrites();
    begun_ = {options.isolation, options.readOnly || refuses};
    channel_.begin(beginSql(begun_));
  }

  /// The server goes on after an error, so nothing may follow a statement that writes.
  bool pipelines(const Exchange& exchange) const override {
    if (!channel_.pipelines() || exchange.probes || exchange.asksPosition) return false;
    if (exchange.commits) return exchange.readOnly && exchange.begin && !exchange.steps.empty();
    return exchange.begin ? exchange.steps.size() <= 1 : exchange.readOnly;
  }

  void send(Exchange& exchange, Waiter& waiter) override {
    if (!pipelines(exchange)) {
      DriverConnection::send(exchange, waiter);
      return;
    }
    if (!exchange.begin) {
      sendReads(channel_, exchange, waiter);
      return;
    }
    if (exchange.commits) {
      sendReadTransaction(channel_, exchange, beginSql(*exchange.begin), waiter);
      return;
    }
    ExchangeStep& step = exchange.steps.front();
    if (step.hasFixedTypes) static_cast<PreparedStatement&>(*step.statement).noteFixedTypes();
    channel_.beginWithNextStatement(beginSql(*exchange.begin));
    try {
      step.statement->execute(step.values, *step.out, waiter);
    } catch (...) {
      exchange.begun = channel_.takePendingBegin().empty();
      throw;
    }
    exchange.begun = true;
    exchange.answered = 1;
  }

  void commit(Waiter& waiter) override {
    const Channel::Call call{channel_, waiter};
    channel_.commit(watch_.guardsCommit());
  }

  void rollback(Waiter& waiter) override {
    const Channel::Call call{channel_, waiter};
    channel_.rollback();
  }

  TransactionState transactionState() const noexcept override {
    return channel_.transactionState();
  }

  void configure(const SessionDefaults& defaults, Waiter& waiter) override {
    const std::string& database = defaults.catalog.empty() ? defaults.schema : defaults.catalog;
    if (!database.empty()) facts_.database = database;
    if (defaults.readOnly) defaultsSql_ += "; SET SESSION TRANSACTION READ ONLY";
    if (defaults.isolation != Isolation::serverDefault) {
      defaultsSql_ += "; SET SESSION TRANSACTION ISOLATION LEVEL ";
      defaultsSql_ += isolationWords(defaults.isolation);
    }
    channel_.setReadOnlyByDefault(defaults.readOnly);
    if (database.empty() && defaultsSql_.empty()) return;
    const Channel::Call call{channel_, waiter};
    channel_.command((database.empty() ? "DO 0" : "USE " + quoteName(database)) + defaultsSql_);
    watch_.noteSetUp(facts_.database);
  }

  bool reset(Waiter& waiter) override {
    const Channel::Call call{channel_, waiter};
    channel_.resetSession();
    watch_.noteSetUp(facts_.database);
    std::string sql = setUpSql(channel_, *options_) + defaultsSql_;
    if (!facts_.role.empty()) sql += "; SET ROLE " + facts_.role;
    if (!facts_.database.empty()) {
      channel_.command(sql + "; USE " + quoteName(facts_.database));
      return true;
    }
    // No statement goes back to having no database, so the reset fails if one was chosen.
    sql += "; SELECT 1 FROM DUAL WHERE DATABASE() IS NOT NULL LIMIT 1";
    const std::vector<ResultSet> sets = channel_.command(sql);
    return !sets.empty() && sets.back().empty();
  }

  void ping(Waiter& waiter) override {
    const Channel::Call call{channel_, waiter};
    if (mysql_ping(channel_.handle()) != 0) channel_.fail(std::string_view{});
  }

  ServerStatus probe(Waiter& waiter) override {
    const Channel::Call call{channel_, waiter};
    return describeServer(channel_, facts_, Inquiry::full);
  }

  ServerStatus catchUp(Waiter& waiter) override {
    const Channel::Call call{channel_, waiter};
    return describeServer(channel_, facts_, Inquiry::catchUp);
  }

  ServerStatus progress(Waiter& waiter) override {
    const Channel::Call call{channel_, waiter};
    return describeServer(channel_, facts_, Inquiry::progress);
  }

  std::string serverIdentity() const override { return facts_.direct ? facts_.name.server : ""; }

  /// A Galera member's GTIDs mean nothing to the others.
  std::string reportedCommit() const override {
    return channel_.mayBeGalera() ? "" : channel_.committed();
  }

  void useSettings(std::span<const CallSetting> settings) override {
    channel_.variables().want(settings);
  }

  std::string commitPosition(Waiter& waiter) override {
    const Channel::Call call{channel_, waiter};
    return lastCommit(channel_);
  }

  bool broken() const noexcept override { return channel_.broken(); }
  bool failedCleanly() const noexcept override { return channel_.sentNoWork(); }
  int socket() const noexcept override { return channel_.socket(); }
  bool backslashEscapes() const noexcept override { return channel_.backslashEscapes(); }

  std::function<void(Waiter&)> canceller(bool endSession) const override {
    if (!facts_.direct) return {};
    return
        [options = options_, address = address_, name = facts_.name, endSession](Waiter& waiter) {
          onServerOf(name, *options, address, waiter,
                     [&](Channel& channel) { killSession(channel, name, endSession); });
        };
  }

  std::function<void(Waiter&)> cancellerSparingCommit(CancelTarget target) const override {
    if (!facts_.direct) return {};
    return [options = options_, address = address_, name = facts_.name, target](Waiter& waiter) {
      onServerOf(name, *options, address, waiter,
                 [&](Channel& channel) { killSparingCommit(channel, name, target); });
    };
  }

  bool sessionChanged() const noexcept override { return watch_.sessionChanged(); }
  NativeAccess* nativeAccess() noexcept override { return this; }
  void forgetResults() noexcept override { watch_.leftovers().endLoan(); }
  void initSqlRan(std::span<const std::string> initSql) noexcept override {
    watch_.forgetChanges();
    initSql_ = initSql;
    watch_.leftovers().renewWith([this] { renew(); });
  }
  bool storedForGood() const noexcept override { return watch_.storedForGood(); }

  /// The library's packet buffer grows to the largest row and never shrinks. It keeps no results,
  /// because `Reply` reads the rows.
  std::size_t retainedBytes() const noexcept override {
    return internals::packetBufferSize(channel_.handle());
  }

  std::string sessionId() const override { return facts_.direct ? toText(facts_.name) : ""; }

  SessionActivity activityOf(std::string_view sessionId, Waiter& waiter) override {
    const std::optional<SessionName> name = parseSessionName(sessionId);
    if (!name || !facts_.direct || name->server != facts_.name.server)
      return SessionActivity::unknown;
    const Channel::Call call{channel_, waiter};
    return askActivity(channel_, *name);
  }

  Inspection* inspection() noexcept override { return &inspector_; }

 private:
  /// Makes the session as new, for a borrower who has at most begun a transaction.
  void renew() {
    Waiter& waiter = channel_.waiter();
    const bool open = channel_.inTransaction();
    const bool refuses = channel_.refusesWrites();
    std::string pendingBegin = channel_.takePendingBegin();
    CallVariables::Values variables = channel_.variables().suspend();
    try {
      reset(waiter);
      channel_.refuseWrites(false);
      for (const std::string& sql : initSql_) {
        ResultWriter ignored;
        executeScript(sql, ignored, waiter);
      }
      watch_.forgetChanges();
      channel_.refuseWrites(refuses);
      channel_.variables().resume(std::move(variables));
      if (open) begin(begun_, waiter);
    } catch (const Error& error) {
      channel_.failLink(fmt::format("cannot renew the session: {}", error.what()));
    }
    channel_.beginWithNextStatement(std::move(pendingBegin));
  }

  std::shared_ptr<const ConnectOptions> options_;
  std::string address_;
  Channel channel_;
  SessionFacts facts_;
  HiddenWatch watch_;
  /// Statements that apply the pool's defaults, each behind a semicolon.
  std::string defaultsSql_;
  std::span<const std::string> initSql_;
  /// Of the last `begin`.
  TransactionOptions begun_;
  Inspector inspector_{channel_, facts_, !options_->password.empty()};
};

class MariadbDriver final : public Driver {
 public:
  SqlDialect dialect() const noexcept override { return SqlDialect::mysql; }

  DriverCapabilities capabilities() const noexcept override {
    return {.speaksDialect = true, .groupsReads = true};
  }

  EndpointReport check(const Endpoint& endpoint) const override {
    return translate(endpoint).report;
  }

  std::unique_ptr<DriverConnection> connect(const Endpoint& endpoint, Waiter& waiter) override {
    try {
      const auto options = std::make_shared<const ConnectOptions>(translate(endpoint));
      return std::make_unique<MariadbConnection>(options, dial(*options, {}, waiter), waiter);
    } catch (const ConfigError& error) {
      throw ConnectError{error.what(), ConnectError::Reason::rejected};
    } catch (const ConnectionLost& error) {
      throw ConnectError{error.what(), ConnectError::Reason::unreachable};
    } catch (const SqlError& error) {
      throw ConnectError{fmt::format("cannot set the session up: {}", error.what()),
                         reasonOf(static_cast<unsigned>(error.vendorCode()), error.what())};
    }
  }

  Reach compare(std::string_view server, std::string_view wanted) const override {
    return comparePositions(server, wanted);
  }
};

}  // namespace
}  // namespace mariadb

std::shared_ptr<Driver> makeMariadbDriver() { return std::make_shared<mariadb::MariadbDriver>(); }

}  // namespace hads::detail
