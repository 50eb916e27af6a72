#pragma once

#include <chrono>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "hads/event.hpp"
#include "hads/export.hpp"
#include "hads/options.hpp"

// Plain structs, copied by the data source that is given them. docs/settings.md describes each
// setting. A duration of zero turns its feature off, except for `maxWait` and the timeouts of
// connecting, validating and probing.

namespace hads {

class DataSourceSelector;
class Filter;
class NodeListener;
class PooledDataSource;
class Tracer;

using Properties = std::map<std::string, std::string>;

struct Credentials {
  std::string username{};
  std::string password{};

  bool operator==(const Credentials&) const = default;
};

enum class ResetOnReturn { automatic, always, never };

/// The settings of one node's pool.
struct PoolConfig {
  int maxActive = 8;
  int minIdle = 0;
  std::optional<int> maxIdle{};
  int initialSize = 0;

  Duration maxWait = std::chrono::seconds{30};
  std::optional<int> maxWaiters{};
  Duration connectTimeout = std::chrono::seconds{5};
  Duration queryTimeout{};

  /// Closes idle connections beyond `minIdle`.
  Duration idleTimeout = std::chrono::minutes{10};
  /// Closes any idle connection; `minIdle` is then refilled.
  Duration maxIdleTime{};
  Duration maxLifetime = std::chrono::minutes{30};
  std::optional<int> maxUses{};
  Duration keepAlive = std::chrono::minutes{2};

  bool testOnBorrow = false;
  bool testOnReturn = false;
  /// Validates, on borrow, a connection that has been idle this long.
  Duration testAfterIdle{};
  /// Empty for the driver's ping.
  std::string validationQuery{};
  Duration validationTimeout = std::chrono::seconds{5};
  /// How many failed validations one borrow puts up with, beyond those of a full pool.
  int badConnectionTolerance = 3;

  /// Reports a connection that has been held this long.
  Duration leakThreshold{};
  /// Takes a connection from a borrower who has held it this long.
  Duration reclaimAfter{};
  /// Reclaims only while another borrower is waiting.
  bool reclaimOnlyWhenFull = false;

  bool autoCommit = true;
  bool readOnly = false;
  Isolation isolation = Isolation::serverDefault;
  std::string catalog{};
  std::string schema{};
  std::vector<std::string> initSql{};
  ResetOnReturn resetOnReturn = ResetOnReturn::automatic;
  /// Prepared statements kept per connection. With zero, each is prepared for one run.
  int statementCacheSize = 256;
  /// Reports, as an event, each statement that takes this long.
  Duration slowQueryThreshold{};

  bool operator==(const PoolConfig&) const = default;
};

/// The application's own code. It is called under no lock, often from background threads.
struct Hooks {
  /// Asked for each new connection to a node that has no password of its own. A user name that
  /// the node has is kept.
  std::function<Credentials(std::string_view node)> credentials{};
  std::vector<std::shared_ptr<Filter>> filters{};
  /// Both get every event, one at a time and in order. `log` may be empty, for silence.
  EventCallback onEvent{};
  EventCallback log = logToStandardError;
  std::shared_ptr<Tracer> tracer{};
};

enum class Role { automatic, primary, replica };

/// Where a node's text came from, which decides how far it is trusted.
enum class Origin {
  code,    ///< Taken literally.
  file,    ///< `${env:..}` and `${file:..}` are expanded, again for each new connection.
  remote,  ///< Taken literally, and may not name a local file.
};

struct NodeConfig {
  std::string name{};
  /// A URL with several hosts makes a node for each, named as in `db@host:port`.
  std::string url{};
  std::string username{};
  std::string password{};
  /// A scheme or a JDBC class name. Empty to go by the URL.
  std::string driver{};
  Properties driverOptions{};

  /// Its share of its tier's traffic. With zero it serves only when no other node can.
  int weight = 1;
  std::string group{};
  /// Lower tiers serve first.
  int priority = 0;
  Role role = Role::automatic;

  /// Pool settings for this node alone, as in a file: `{{"maxActive", "4"}}`.
  Properties pool{};

  Origin origin = Origin::code;
  /// Where relative paths start. Empty for the working directory.
  std::string directory{};

  /// The nodes of one cluster hold the same data and have one primary. Those that name none are
  /// one cluster too.
  std::string cluster{};

  bool operator==(const NodeConfig&) const = default;
};

struct HealthConfig {
  Duration probeInterval = std::chrono::seconds{1};
  /// How often a node that is down is probed.
  Duration recoveryInterval = std::chrono::milliseconds{250};
  /// The silence that makes a node suspect, on a link that is usually fast.
  Duration suspectAfter = std::chrono::milliseconds{200};
  Duration downAfter = std::chrono::seconds{5};
  int failureThreshold = 3;
  /// How long a node that returns takes to reach its full weight.
  Duration rampUp = std::chrono::seconds{2};
  Duration maxFlapPenalty = std::chrono::seconds{30};
  /// Sends a statement of a `read` to a second node when it is far later than usual.
  bool hedging = true;
  /// Takes the traffic off a node that is far slower than another, or fails where that does not.
  bool outlierDetection = true;
};

struct ControlConfig {
  /// `ipc://PATH` or `tcp://ADDRESS:PORT`. Empty for no control channel. In the file name of
  /// `PATH`, `${pid}` stands for the process id.
  std::string endpoint{};
  /// For `tcp://`: the file with the application's key pair, and the clients' public keys.
  std::string keyFile{};
  std::vector<std::string> allowedKeys{};
};

/// Which nodes a `getConnection` may use that names no `Access`.
enum class BorrowFrom {
  preferPrimary,  ///< The primary if one answers, and else any node.
  primary,
  preferReplica,  ///< Those that `read` would use.
  any,
};

/// The settings that can change while a data source runs. Those left empty stay as they are.
struct RoutingChange {
  std::optional<Consistency> consistency{};
  std::optional<Duration> maxLag{};
  std::optional<bool> requireKnownLag{};
  std::optional<BorrowFrom> borrowFrom{};
};

/// Everything that a `HighAvailableDataSource` is made from.
struct Config {
  static constexpr Duration kDefaultMaxLag = std::chrono::seconds{10};

  /// Reads a `.properties` or JSON file and sets `listener` to follow it (or ZooKeeper or DNS, if
  /// the file says so). Throws `ConfigError` with every fault found.
  HADS_API static Config fromFile(const std::string& path);
  /// Makes a node for each host of a URL or of libpq's `key=value` string. The text is taken
  /// literally. Throws `ConfigError`.
  HADS_API static Config fromUrl(std::string_view text);

  std::vector<NodeConfig> nodes{};
  /// Ready-made pools, each a node with the name, weight, group, priority and role that it was
  /// made with. A pool serves one router at a time, and stays open when that closes.
  std::vector<std::shared_ptr<PooledDataSource>> children{};
  /// Supplies further nodes. A listener serves one data source at a time.
  std::shared_ptr<NodeListener> listener{};
  /// With `ha`, the target `db1` also finds the node `ha.db1`.
  std::string prefix{};
  bool allowEmptyPoolWhenUpdate = false;

  /// Null for `randomSelector()`.
  std::shared_ptr<DataSourceSelector> selector{};
  PoolConfig pool{};
  HealthConfig health{};

  Duration maxLag = kDefaultMaxLag;
  bool multiPrimary = false;
  /// The table whose marker rows make writes run exactly once. Empty for none.
  std::string commitTable{};
  Duration commitRetention = std::chrono::hours{24};

  ControlConfig control{};
  Hooks hooks{};

  /// For tests: runs the function of every `read` and `write` twice, to expose work that is not
  /// safe to repeat. A write's first run is rolled back. Work that a failure would not repeat runs
  /// once.
  bool runWorkTwice = false;
  Consistency consistency = Consistency::ownWrites;
  BorrowFrom borrowFrom = BorrowFrom::preferPrimary;
  /// Reads prefer the primary to a replica whose lag is unknown. That also holds with any `maxLag`
  /// but the default, and with one that a file states.
  bool requireKnownLag = false;
};

HADS_API std::string_view toString(Role role) noexcept;

}  // namespace hads
