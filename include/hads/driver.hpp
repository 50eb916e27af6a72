#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "hads/config.hpp"
#include "hads/error.hpp"
#include "hads/export.hpp"
#include "hads/options.hpp"
#include "hads/result_set.hpp"
#include "hads/value.hpp"

// What a database driver implements. An application needs none of this.
//
// A driver reports a refused statement as `SqlError` and a dead link as `ConnectionLost`. hads adds
// the node's name, and decides between `ConnectionLost`, `Timeout`, `Cancelled` and
// `OutcomeUnknown`.

namespace hads {

class Copying;
class Notifying;

namespace detail {
class Inspection;
class NativeAccess;
class SessionKeeping;
}  // namespace detail

/// Where and how to connect: a node's URL taken apart, with its credentials.
struct Endpoint {
  /// The URL as given, for a driver with a syntax of its own. It may hold a password.
  std::string url;
  /// In lower case, without `jdbc:`.
  std::string scheme;
  /// Whether the URL began with `jdbc:`.
  bool jdbc = false;
  /// Without the brackets of an IPv6 address. May be empty.
  std::string host;
  std::optional<std::uint16_t> port;
  /// The database; for a URL without `//`, the text between the scheme and `?`.
  std::string database;
  std::string username;
  std::string password;
  /// The driver options, then the URL's parameters, decoded. A later entry wins.
  std::vector<std::pair<std::string, std::string>> parameters;
  /// Where relative paths start. Empty for the working directory.
  std::string directory;
  /// The URL came over the network: refuse whatever would read or send a local file.
  bool remote = false;
  /// Looks the node's user name and password up again. A driver that logs in later, as a canceller
  /// does, asks it when the ones above are rejected. It may block or throw, and may be empty.
  std::function<Credentials()> currentCredentials{};
};

/// What a driver makes of an `Endpoint` without connecting.
struct EndpointReport {
  /// Parameters that have no meaning here and are skipped.
  std::vector<std::string> skipped;
  /// Limits that the URL states. They win over the pool's settings.
  std::optional<Duration> connectTimeout;
  std::optional<Duration> queryTimeout;
};

/// The state that a connection has when it is lent. Empty text leaves the server's default.
struct SessionDefaults {
  bool readOnly = false;
  Isolation isolation = Isolation::serverDefault;
  std::string catalog;
  std::string schema;
  /// False when a proxy may give each transaction another server session: keep no state there.
  bool keepsState = true;
};

/// Why a connection could not be opened.
class HADS_API ConnectError : public Error {
 public:
  enum class Reason {
    unreachable,  ///< No answer, an unknown host or a broken handshake.
    refused,      ///< A closed port, a server that is starting or stopping, a missing file.
    full,         ///< The server is alive and has no room.
    credentials,  ///< The user or the password was rejected.
    rejected,     ///< Another cause that waiting cannot cure: no such database, a TLS failure.
  };

  ConnectError(const std::string& message, Reason reason) : Error{message}, reason_{reason} {}

  Reason reason() const noexcept { return reason_; }

 private:
  Reason reason_;
};

/// The only way in which a driver blocks. It applies deadlines, cancellation and node health, all
/// on the calling thread. It is valid for the call that it is passed to.
class HADS_API Waiter {
 public:
  virtual ~Waiter() = default;

  /// Blocks until `socket` has one of the poll(2) `events`, or an error. On false the driver
  /// counts the connection as broken and throws at once.
  virtual bool wait(int socket, short events) noexcept = 0;

  /// For work done inside this process: ask every few milliseconds. On false the driver stops
  /// the statement and throws an `SqlError` of kind `interrupted`.
  virtual bool keepGoing() noexcept = 0;
};

/// How a database spells things, as far as hads reads or writes its SQL.
enum class SqlDialect { standard, sqlite, postgresql, mysql };

enum class TransactionState {
  idle,
  open,
  failed,  ///< Begun, then ruined by an error: only a rollback is left.
};

/// Where a server's data comes from. An *origin* names a server in the logs of its cluster.
struct Replication {
  /// It applies another server's log, or is trying to.
  bool active = false;
  /// And it is known, or taken, to have a link to that server.
  bool connected = false;
  /// Its own origin. Empty where logs name no servers.
  std::string origin{};
  /// The origins that it replicates from or, where the server will not say, may do.
  std::vector<std::string> sources{};
  /// How much it has applied of each origin's writes. A key is an origin, perhaps with `/` and
  /// more.
  std::map<std::string, std::uint64_t> applied{};
  /// Where its log ends, and where its epoch began in that log. Zero if unknown.
  std::uint64_t logEnd = 0;
  std::uint64_t epochStart = 0;
};

/// What a probe learns.
struct ServerStatus {
  bool writable = true;
  /// Equal for two addresses of one running server, and only for those. Empty if unknown.
  std::string identity;
  /// Servers with the same history share a cluster. Among them a higher epoch is a later primary.
  std::string cluster;
  std::uint64_t epoch = 0;
  /// How far its log is written or applied, for `Driver::compare`. Empty if unknown.
  std::string position;
  /// Why `position` is empty.
  std::string whyNoPosition;
  /// It cannot run serializable transactions, as a PostgreSQL standby cannot.
  bool refusesSerializable = false;
  /// A transaction of this user that names no level is serializable.
  bool serializableByDefault = false;
  /// Why it should get no work although it answers, as when it has left its group. Else empty.
  std::string whyUnfit{};
  /// In spite of `whyUnfit`, it may serve when no other node can.
  bool lastResort = false;
  /// Names its synchronous group, such as a Galera cluster, whose members agree on every commit.
  /// Several of them may be writable at once. Empty if it is in none.
  std::string syncGroup{};
  /// In seconds of Unix time, or zero. Of a group's writable members, the oldest takes the writes.
  std::uint64_t startedAt = 0;
  /// The connection's database. Empty if unknown.
  std::string database{};
  Replication replication{};
};

/// What a server says that one of its sessions is doing.
enum class SessionActivity {
  unknown,
  working,           ///< It runs a statement, or waits for a lock, a disk or a replica.
  waitingForClient,  ///< It is idle, or blocked in reading from or writing to its client.
  gone,
};

/// What a job from `DriverConnection::cancellerSparingCommit` stops.
enum class CancelTarget {
  statement,
  session,
  idleSession,  ///< The session, only if it is waiting for its client.
};

/// Whether a server has what was written up to some position.
enum class Reach {
  reached,
  probablyReached,  ///< Far enough along, but it cannot show that the history is the same.
  behind,
  lost,  ///< It is writable, and its history went on without that write.
};

/// One statement of one connection, which outlives it. Its destructor must not block.
class HADS_API DriverStatement {
 public:
  virtual ~DriverStatement() = default;

  /// Runs it and writes every result. It must still work after a change of schema.
  virtual void execute(std::span<const Value> parameters, ResultWriter& out, Waiter& waiter) = 0;

  /// Runs it for each of `rows` rows in `parameters`, inside a transaction that hads has opened.
  /// Returns the rows affected. By default a loop over `execute`.
  virtual std::uint64_t executeBatch(std::span<const Value> parameters, std::size_t rows,
                                     Waiter& waiter);

  /// Starts a query whose rows `fetch` will read. By default it throws `UsageError`.
  virtual void openStream(std::span<const Value> parameters, Waiter& waiter);
  /// Begins a result and writes the next few hundred rows. False with the last of them.
  virtual bool fetch(ResultWriter& out, Waiter& waiter);
  /// Discards the rows that `fetch` has not read. Not called after `fetch` threw or gave false.
  virtual void closeStream(Waiter& waiter);
};

/// One statement of an `Exchange`. It only reads or changes rows, and leaves the session alone.
struct ExchangeStep {
  /// As the application wrote it.
  std::string_view sql{};
  std::span<const Value> values{};
  ResultWriter* out = nullptr;
  /// This connection has prepared it.
  DriverStatement* statement = nullptr;
  /// It names only a table of hads's own, whose columns keep their types.
  bool hasFixedTypes = false;
  /// In an exchange that `separates`, these take the place of the connection's `useSettings`.
  std::span<const CallSetting> settings{};
};

/// Commands that a driver may send without waiting for each other's replies. They take effect in
/// the order of these members.
struct Exchange {
  /// As `DriverConnection::progress`, and before the first statement takes its snapshot.
  bool probes = false;
  std::optional<TransactionOptions> begin{};
  std::span<ExchangeStep> steps{};
  /// Has the results sent before the commit starts, so that they outlive a crash during it.
  bool sendsResultsFirst = false;
  bool commits = false;
  /// As `DriverConnection::commitPosition`.
  bool asksPosition = false;
  /// The steps are the reads of different callers. Each needs a transaction of its own, and must
  /// find nothing that those before it left in the session. The driver may stop after any of them.
  /// Unless it is `readOnly` they are writes. Each is then committed before it counts as answered,
  /// and is refused if it would keep the others waiting.
  bool separates = false;
  /// Writes are refused.
  bool readOnly = false;

  // The driver records how far it got, also when it throws.
  std::optional<ServerStatus> server{};
  bool begun = false;
  /// How many steps have their result. After an error, the next step is the one that failed.
  std::size_t answered = 0;
  bool committed = false;
  /// After a lost link: no step has run behind the first that has no answer.
  bool stopped = false;
  std::optional<std::string> position{};
};

/// One physical connection, used by one thread at a time. Its destructor must not block.
class HADS_API DriverConnection {
 public:
  virtual ~DriverConnection() = default;

  /// Makes a statement; talking to the server can wait until it runs. Placeholders are `$1`, `$2`
  /// in the PostgreSQL dialect and `?` in the others. Unless `reusable`, it runs once and must
  /// leave nothing on the server.
  virtual std::unique_ptr<DriverStatement> prepare(std::string sql, std::size_t parameters,
                                                   bool reusable, Waiter& waiter) = 0;
  /// Runs one or several statements without parameters, stopping at the first error.
  virtual void executeScript(std::string_view sql, ResultWriter& out, Waiter& waiter) = 0;

  /// While on, the database itself must refuse writes. Called before each statement and
  /// transaction, so it must cost nothing when the value stays the same.
  virtual void refuseWrites(bool on, Waiter& waiter) = 0;

  virtual void begin(const TransactionOptions& options, Waiter& waiter) = 0;
  /// Throws unless the work was committed.
  virtual void commit(Waiter& waiter) = 0;
  virtual void rollback(Waiter& waiter) = 0;
  /// Known without I/O, and right for a BEGIN sent as text too.
  virtual TransactionState transactionState() const noexcept = 0;

  /// Called once after connecting.
  virtual void configure(const SessionDefaults& defaults, Waiter& waiter) = 0;
  /// Undoes what borrowers changed, back to the state after `configure`. Statements stay usable.
  /// False if only a new connection can do that, which is the default.
  virtual bool reset(Waiter& waiter);

  /// Throws unless the database answers.
  virtual void ping(Waiter& waiter) = 0;
  /// Like `ping`, and describes the server, whatever `refuseWrites` says. By default a writable
  /// server of which nothing else is known.
  virtual ServerStatus probe(Waiter& waiter);
  /// A position that includes this connection's last commit. Empty, the default, if unknown.
  virtual std::string commitPosition(Waiter& waiter);

  /// Whether the link is dead or out of step. Known without I/O.
  virtual bool broken() const noexcept = 0;
  /// Once broken: whether the failed call surely committed nothing. By default false.
  virtual bool failedCleanly() const noexcept;
  /// The socket, which hads watches for a hang-up; -1, the default, if there is none.
  virtual int socket() const noexcept;
  /// Whether a backslash in a plain string literal is an escape at present. By default false.
  virtual bool backslashEscapes() const noexcept;

  /// A job that stops this connection's running statement from outside, or with `endSession`
  /// its whole session on the server, and never another's. hads may ask for it from within
  /// `Waiter::wait` or when the link is broken, and runs it on another thread, perhaps after this
  /// object is gone. Empty, the default, where there is no such thing.
  virtual std::function<void(Waiter&)> canceller(bool endSession) const;

  /// Whether the server has reported a change of session state since `configure` or `reset`, other
  /// than the driver's own. Known without I/O. By default false.
  virtual bool sessionChanged() const noexcept;
  /// About how much memory it keeps, for buffers, that only closing it gives back. By default zero.
  virtual std::size_t retainedBytes() const noexcept;

  /// Names this connection's session for `activityOf`, without I/O. hads may ask for it from within
  /// `Waiter::wait`. Empty, the default, if the session has no lasting name, as behind a pooler.
  virtual std::string sessionId() const;
  /// Asks the server about the session of another connection. `SessionActivity::unknown` by
  /// default, and unless this connection surely leads to the same server and may see that session.
  virtual SessionActivity activityOf(std::string_view sessionId, Waiter& waiter);
  /// For a connection through a pooler: a job that throws unless the pooler itself answers, even
  /// while all its server connections are busy. It runs as a canceller does. Empty by default.
  virtual std::function<void(Waiter&)> poolerCheck() const;
  /// For a member of a `ServerStatus::syncGroup`: waits until this connection sees all that the
  /// group has committed, and then describes the server. By default the same as `probe`.
  virtual ServerStatus catchUp(Waiter& waiter);
  /// Whether a statement of the open transaction may have stored something that no rollback undoes,
  /// as in a MyISAM table. hads asks after each call, also one that failed, and then does not run
  /// the work again. Known without I/O. By default false.
  virtual bool storedForGood() const noexcept;
  /// Takes the place of `canceller` for a call that may commit. Its job does nothing where it might
  /// end a commit's wait for a synchronous replica. By default the same as `canceller`.
  virtual std::function<void(Waiter&)> cancellerSparingCommit(CancelTarget target) const;

  /// Runs the commands, and throws the first error. No command after that may have any effect. By
  /// default a loop over the functions above, which an override can call for what it cannot send
  /// at once.
  virtual void send(Exchange& exchange, Waiter& waiter);
  /// Whether `send` takes one round trip for an exchange of that shape. Only then does hads hold a
  /// command back so as to send it with others. No I/O. By default false.
  virtual bool pipelines(const Exchange& shape) const;

  /// Like `probe`, for a check that reads make often. Only `writable`, `identity`, `epoch`,
  /// `position`, `whyNoPosition` and `syncGroup` count. By default the same as `probe`.
  virtual ServerStatus progress(Waiter& waiter);
  /// `ServerStatus::identity`, without I/O. Empty, the default, unless it is sure to stay the same.
  virtual std::string serverIdentity() const;
  /// The position of the commit that the last call has made, if the server has told it unasked.
  /// No I/O. By default empty.
  virtual std::string reportedCommit() const;
  /// Each statement sees these settings from now on, in place of the last ones. No I/O. By default
  /// it throws `UsageError` unless there are none.
  virtual void useSettings(std::span<const CallSetting> settings);

  // See <hads/driver_features.hpp>. Each is null by default, and else lives as long as this does.
  virtual Copying* copying() noexcept;
  virtual Notifying* notifying() noexcept;

  /// The pool's `initSql` has run, and what it did is no change for `sessionChanged`. The texts
  /// outlive the connection. No I/O.
  virtual void initSqlRan(std::span<const std::string> initSql) noexcept;
  /// Whatever runs next is a new borrower's, and must not learn what earlier statements did, such
  /// as their last key. No I/O.
  virtual void forgetResults() noexcept;

  // These two need the client libraries and the SQL scanner of hads's own drivers.
  virtual detail::NativeAccess* nativeAccess() noexcept;
  virtual detail::SessionKeeping* sessionKeeping() noexcept;
  /// For `hads check`, `hads statements` and stalled commits. Only hads's own drivers have it.
  virtual detail::Inspection* inspection() noexcept;
};

/// What hads must know of a driver before it has a connection.
struct DriverCapabilities {
  /// Its database really speaks the dialect. hads then leaves it to count the statements and
  /// placeholders of a doubtful text, and may query its catalog.
  bool speaksDialect = false;
  /// Its connections can usually pipeline an exchange that `separates`.
  bool groupsReads = false;
  /// Its connections have `notifying`.
  bool notifies = false;
  /// A primary may show a commit that its probe's position lacks, and `commitPosition` is the very
  /// end of its log.
  bool showsUnflushedCommits = false;
};

/// Opens connections to one kind of database. Called from many threads at once.
class HADS_API Driver {
 public:
  virtual ~Driver() = default;

  /// By default `SqlDialect::standard`.
  virtual SqlDialect dialect() const noexcept;
  /// By default none.
  virtual DriverCapabilities capabilities() const noexcept;

  /// Checks an endpoint without I/O and throws `ConfigError`. By default it accepts everything.
  virtual EndpointReport check(const Endpoint& endpoint) const;
  /// Throws `ConnectError`. Resolves the host afresh each time.
  virtual std::unique_ptr<DriverConnection> connect(const Endpoint& endpoint, Waiter& waiter) = 0;
  /// Compares a `ServerStatus::position` with another, or with a `commitPosition`. `wanted` may
  /// be any text, from a token. By default, and for text that it cannot read, `Reach::behind`.
  virtual Reach compare(std::string_view server, std::string_view wanted) const;
};

/// Makes `scheme:` URLs, and nodes whose `driver` is `scheme`, use `driver` from now on. Safe from
/// any thread. Throws `UsageError` if the scheme is taken.
HADS_API void registerDriver(std::string_view scheme, std::shared_ptr<Driver> driver);

}  // namespace hads
