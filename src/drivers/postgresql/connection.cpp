#include "drivers/postgresql/connection.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <optional>
#include <utility>

#include "drivers/postgresql/call_settings.hpp"
#include "drivers/postgresql/canceller.hpp"
#include "drivers/postgresql/copy.hpp"
#include "drivers/postgresql/errors.hpp"
#include "drivers/postgresql/inquiry.hpp"
#include "drivers/postgresql/inspector.hpp"
#include "drivers/postgresql/native.hpp"
#include "drivers/postgresql/notifications.hpp"
#include "drivers/postgresql/pipeline.hpp"
#include "drivers/postgresql/script.hpp"
#include "drivers/postgresql/session_identity.hpp"
#include "drivers/postgresql/statement.hpp"
#include "sqltext/names.hpp"

namespace hads::detail::pg {
namespace {

/// The settings that PgBouncer carries from session to session for its client.
constexpr std::array kSetByPooler{"client_encoding", "DateStyle", "TimeZone",
                                  "standard_conforming_strings", "application_name"};

std::string beginSql(const TransactionOptions& options) {
  // Never READ WRITE, which would override a server that has been made read-only.
  std::string sql = options.readOnly ? "BEGIN READ ONLY" : "BEGIN";
  if (options.isolation != Isolation::serverDefault) {
    sql.append(" ISOLATION LEVEL ").append(isolationName(options.isolation));
  }
  return sql;
}

class PostgresConnection final : public DriverConnection,
                                 public CopySupport,
                                 public NativeSupport,
                                 public NotificationSupport {
 public:
  PostgresConnection(const Target& target, std::shared_ptr<Refusals> refusals, Waiter& waiter)
      : CopySupport{backend_},
        NativeSupport{backend_},
        NotificationSupport{backend_},
        backend_{dial(target, waiter)},
        target_{std::make_shared<const Target>(dialled(target))},
        refusals_{std::move(refusals)},
        keepsState_{target.keepsState},
        alwaysReadOnly_{target.readOnly} {
    backend_.wanted.readOnly = alwaysReadOnly_;
    // A busy pooler accepts a login at once but queues a query, so connecting sends it none.
    if (announcesMadeUpPid(backend_.wire)) {
      backend_.keeper.share();
    } else {
      introduce(waiter);
    }
  }

  Copying* copying() noexcept override { return this; }
  Notifying* notifying() noexcept override { return this; }
  NativeAccess* nativeAccess() noexcept override { return this; }
  SessionKeeping* sessionKeeping() noexcept override { return &backend_.keeper; }
  Inspection* inspection() noexcept override { return &inspector_; }

  std::unique_ptr<DriverStatement> prepare(std::string sql, std::size_t parameters, bool reusable,
                                           Waiter&) override {
    if (parameters > kMostParameters) {
      throw UsageError{fmt::format("PostgreSQL takes {} parameters at most", kMostParameters)};
    }
    backend_.screen(sql);
    auto query = std::make_unique<Query>(backend_, std::move(sql), reusable && keepsPlans());
    // The server objects to too few arguments, but ignores those that no placeholder uses.
    if (parameters > query->placeholders()) {
      throw UsageError{fmt::format("the number of placeholders is {}, and that of arguments is {}",
                                   query->placeholders(), parameters)};
    }
    return query;
  }

  void executeScript(std::string_view sql, ResultWriter& out, Waiter& waiter) override {
    backend_.screen(sql);
    makeDueSettings(waiter);
    if (maySetParserSetting(sql)) backend_.plans.noteSettingChange();
    runScript(backend_, sql, out, waiter);
  }

  void refuseWrites(bool on, Waiter& waiter) override {
    backend_.keeper.avoidHold(waiter);
    const bool before = std::exchange(backend_.wanted.readOnly, on || alwaysReadOnly_);
    if (on && !before && transactionState() == TransactionState::open) {
      backend_.wire.run("SET TRANSACTION READ ONLY", waiter);
    }
    makeDueSettings(waiter);
  }

  void begin(const TransactionOptions& options, Waiter& waiter) override {
    const ScopedOptions scoped{backend_, aheadOfBegin(options)};
    backend_.keeper.expected = Command::opening;
    try {
      Query{backend_, beginSql(options), false}.run({}, waiter);
    } catch (const SqlError&) {
      if (transactionState() == TransactionState::failed) rollback(waiter);
      throw;
    }
    backend_.keeper.expected = Command::query;
  }

  void commit(Waiter& waiter) override {
    // The server reports success in both of these cases.
    if (transactionState() == TransactionState::idle) {
      throw SqlError{"there is no transaction to commit", SqlErrorKind::transactionAborted,
                     "25P01"};
    }
    Wire& wire = backend_.wire;
    const Prelude prelude = backend_.takePreludeOfCommit();
    wire.start(!prelude.empty());
    backend_.queue(prelude);
    wire.queue("COMMIT");
    backend_.send(prelude, waiter);
    const Result result = backend_.pass(prelude, waiter) ? wire.next(waiter) : nullptr;
    if (const Result refusal = wire.finish(waiter)) {
      if (leavesCommitUnknown(refusal.get())) throw toOutcomeUnknown(refusal.get());
      throw toSqlError(refusal.get());
    }
    if (!result || std::string_view{PQcmdStatus(result.get())} != "COMMIT") {
      throw SqlError{"the transaction was rolled back, because a statement in it had failed",
                     SqlErrorKind::transactionAborted, "25P02"};
    }
    backend_.plans.observe("COMMIT");
  }

  void rollback(Waiter& waiter) override { backend_.rollback(waiter); }

  TransactionState transactionState() const noexcept override {
    return backend_.transactionState();
  }

  void configure(const SessionDefaults& defaults, Waiter& waiter) override {
    const std::string_view database = PQdb(backend_.wire.get());
    if (!defaults.catalog.empty() && defaults.catalog != database) {
      throw ConnectError{fmt::format("the catalog is {}, but a PostgreSQL connection cannot leave "
                                     "its database, {}",
                                     defaults.catalog, database),
                         ConnectError::Reason::rejected};
    }
    if (!introduction_) introduce(waiter);
    alwaysReadOnly_ |= defaults.readOnly;
    backend_.wanted.readOnly = alwaysReadOnly_;
    keepsState_ &= defaults.keepsState;

    const bool pooled = introduction_ && introduction_->pooled;
    const bool inDoubt = !address_ && (!keepsState_ || announcesMadeUpPid(backend_.wire));
    Baseline baseline{.isolation = defaults.isolation, .perTransaction = pooled || inDoubt};
    if (baseline.perTransaction) {
      for (const char* const name : kSetByPooler) {
        baseline.fromPooler.emplace_back(name, backend_.wire.reported(name));
      }
      std::erase_if(baseline.fromPooler, [](const auto& set) { return set.second.empty(); });
    }
    const std::string path = defaults.schema.empty()
                                 ? target_->searchPath
                                 : quotedName(defaults.schema, SqlDialect::postgresql);
    if (!path.empty()) baseline.settings.emplace_back("search_path", path);
    if (introduction_ && introduction_->roundsFloats)
      baseline.settings.emplace_back("extra_float_digits", "3");
    if (!backend_.wire.reported("DateStyle").starts_with("ISO")) {
      baseline.settings.emplace_back("DateStyle", "ISO");
    }
    backend_.keeper.configure(std::move(baseline), waiter);
    backend_.own.mayPrepare = keepsPlans();
  }

  bool reset(Waiter& waiter) override {
    backend_.keeper.reset(waiter);
    return true;
  }

  void ping(Waiter& waiter) override { backend_.wire.run("", waiter); }

  ServerStatus probe(Waiter& waiter) override {
    const ScopedOptions scoped{backend_, {.isolation = Isolation::readCommitted}};
    const WithoutSettings plain{backend_};
    backend_.keeper.expected = Command::query;
    ServerStatus status = askStatus(backend_, *refusals_, waiter);
    applyOwnSettings(status);
    return status;
  }

  ServerStatus progress(Waiter& waiter) override {
    const std::optional<ServerStatus>& known = backend_.known.status;
    if (!knowsStatus(backend_) || !known || known->serializableByDefault ||
        backend_.baseline().isolation == Isolation::serializable) {
      return probe(waiter);
    }
    std::optional<ServerStatus> status;
    {
      // On a primary, the driver's own read-only mode would hide the server's.
      const ScopedOptions scoped{
          backend_, known->refusesSerializable ? backend_.wanted : TransactionOptions{}};
      const WithoutSettings plain{backend_};
      status = progressIn(question(progressQuestion_, progressSql(true)).run({}, waiter), true,
                          backend_);
    }
    if (!status) return probe(waiter);
    applyOwnSettings(*status);
    return std::move(*status);
  }

  std::string serverIdentity() const override {
    const std::string session = sessionId();
    return session.substr(session.rfind(' ') + 1);
  }

  void useSettings(std::span<const CallSetting> settings) override {
    requireSettable(settings);
    backend_.settings.assign(settings.begin(), settings.end());
    backend_.settingsAreDue = !settings.empty();
  }

  bool pipelines(const Exchange& exchange) const override {
    // Only a transaction can hold a shared session for a statement that may change it.
    const bool inTransaction =
        exchange.begin || exchange.separates || transactionState() != TransactionState::idle;
    if (backend_.baseline().perTransaction && (exchange.probes || !inTransaction)) return false;
    return !exchange.probes ||
           (!refusals_->lacksStartTime && refusals_->why(Question::position).empty());
  }

  void send(Exchange& exchange, Waiter& waiter) override {
    if (!pipelines(exchange)) {
      DriverConnection::send(exchange, waiter);
      return;
    }
    if (exchange.asksPosition && !backend_.known.commit) {
      exchange.asksPosition = !backend_.known.commitRefused &&
                              refusals_->why(Question::commitPosition).empty() &&
                              refusals_->why(Question::position).empty();
    }
    const ScopedOptions scoped{backend_,
                               exchange.begin ? aheadOfBegin(*exchange.begin) : backend_.wanted};
    sendPipeline(backend_, exchange, exchange.begin ? beginSql(*exchange.begin) : "", waiter);
    if (exchange.server) applyOwnSettings(*exchange.server);
  }

  std::string commitPosition(Waiter& waiter) override {
    const WithoutSettings plain{backend_};
    return askCommitPosition(question(endQuestion_, commitPositionSql(false)), *refusals_, waiter);
  }

  bool broken() const noexcept override { return backend_.wire.broken(); }
  bool failedCleanly() const noexcept override { return backend_.wire.failedCleanly(); }
  int socket() const noexcept override { return PQsocket(backend_.wire.get()); }

  bool backslashEscapes() const noexcept override { return backend_.wire.backslashEscapes(); }

  std::function<void(Waiter&)> canceller(bool endSession) const override {
    if (!address_) return {};
    return [address = address_, endSession](Waiter& waiter) {
      signalBackend(*address, endSession, waiter);
    };
  }

  std::function<void(Waiter&)> cancellerSparingCommit(CancelTarget target) const override {
    if (!address_) return {};
    return [address = address_, target](Waiter& waiter) {
      signalSparingCommit(*address, target, waiter);
    };
  }

  bool sessionChanged() const noexcept override { return backend_.keeper.changed(); }
  std::size_t retainedBytes() const noexcept override { return backend_.wire.bufferBytes(); }

  std::string sessionId() const override { return introduction_ ? introduction_->sessionId : ""; }

  SessionActivity activityOf(std::string_view sessionId, Waiter& waiter) override {
    return askActivity(backend_.wire, *refusals_, sessionId, waiter);
  }

  std::function<void(Waiter&)> poolerCheck() const override {
    if (introduction_ && !introduction_->pooled) return {};
    return [target = target_](Waiter& waiter) { checkPooler(*target, waiter); };
  }

 private:
  /// Replaces the options for new transactions until the end of a scope.
  class ScopedOptions {
   public:
    ScopedOptions(Backend& backend, TransactionOptions options) noexcept
        : wanted_{backend.wanted}, before_{std::exchange(backend.wanted, options)} {}
    ~ScopedOptions() { wanted_ = before_; }
    ScopedOptions(const ScopedOptions&) = delete;
    ScopedOptions& operator=(const ScopedOptions&) = delete;

   private:
    TransactionOptions& wanted_;
    TransactionOptions before_;
  };

  /// Keeps a call's settings from a question of the driver's own, until the end of a scope.
  class WithoutSettings {
   public:
    explicit WithoutSettings(Backend& backend) noexcept
        : settings_{backend.settings}, kept_{std::exchange(backend.settings, {})} {}
    ~WithoutSettings() { settings_ = std::move(kept_); }
    WithoutSettings(const WithoutSettings&) = delete;
    WithoutSettings& operator=(const WithoutSettings&) = delete;

   private:
    std::vector<CallSetting>& settings_;
    std::vector<CallSetting> kept_;
  };

  Query& question(std::optional<Query>& kept, const char* sql) {
    backend_.keeper.expected = Command::query;
    return kept ? *kept : kept.emplace(backend_, sql, keepsPlans());
  }

  /// For a transaction that hads has begun with statements of its own.
  void makeDueSettings(Waiter& waiter) {
    if (!backend_.settingsAreDue || transactionState() != TransactionState::open) [[likely]]
      return;
    backend_.settingsAreDue = false;
    backend_.noteSettings(backend_.settings);
    backend_.wire.start(true);
    queueSettings(backend_.own, backend_.settings);
    backend_.wire.send(waiter);
    backend_.wire.finishOrThrow(waiter);
  }

  /// A pooler would leave a named statement on a session that others get.
  bool keepsPlans() const noexcept { return keepsState_ && !backend_.baseline().perTransaction; }

  /// Settings for each transaction are queries that run ahead of the BEGIN, and fix the level.
  TransactionOptions aheadOfBegin(const TransactionOptions& options) const noexcept {
    return {backend_.baseline().perTransaction ? options.isolation : Isolation::serverDefault,
            backend_.wanted.readOnly};
  }

  void applyOwnSettings(ServerStatus& status) const noexcept {
    status.writable &= !target_->readOnly;
    if (const Isolation level = backend_.baseline().isolation; level != Isolation::serverDefault) {
      status.serializableByDefault = level == Isolation::serializable;
    }
  }

  /// The target, narrowed to the address that this connection used.
  Target dialled(Target target) const {
    if (const std::string_view used = PQhostaddr(backend_.wire.get()); !used.empty()) {
      target.keywords["hostaddr"] = used;
    }
    return target;
  }

  void introduce(Waiter& waiter) {
    introduction_ = askIntroduction(backend_.wire, *refusals_, waiter);
    if (introduction_->pooled) backend_.keeper.share();
    if (introduction_->started == 0) return;
    address_ = std::make_shared<const BackendAddress>(
        BackendAddress{*target_, introduction_->pid, introduction_->started,
                       backend_.wire.comment(), introduction_->sessionId});
  }

  Backend backend_;
  std::optional<Query> progressQuestion_;
  std::optional<Query> endQuestion_;
  std::shared_ptr<const Target> target_;
  std::shared_ptr<Refusals> refusals_;
  /// Behind a pooler it is empty until `configure`.
  std::optional<Introduction> introduction_;
  /// Null unless the server process is known to be this connection's alone.
  std::shared_ptr<const BackendAddress> address_;
  bool keepsState_;
  bool alwaysReadOnly_;
  Inspector inspector_{backend_, *this};
};

}  // namespace

std::unique_ptr<DriverConnection> openConnection(const Target& target,
                                                 std::shared_ptr<Refusals> refusals,
                                                 Waiter& waiter) {
  try {
    return std::make_unique<PostgresConnection>(target, std::move(refusals), waiter);
  } catch (const ConnectionLost& loss) {
    throw ConnectError{loss.what(), ConnectError::Reason::unreachable};
  }
}

}  // namespace hads::detail::pg
