#include "config/settings.hpp"

namespace hads::detail {
namespace {

constexpr Duration kMillis = std::chrono::milliseconds{1};
constexpr Duration kSeconds = std::chrono::seconds{1};
constexpr Setting::Range kAnyValue{};
constexpr Setting::Range kOneOrMore{.min = 1};
constexpr Setting::Range kAMilliOrMore{.min = kMillis.count()};
constexpr Setting::Range kPoolSize{0, 10'000};

}  // namespace

SettingTable nodeSettings(NodeConfig& node) {
  return {
      {"url",
       &node.url,
       "The database, on [one host or several](#several-hosts-in-one-url). It makes `NAME` a node.",
       kAnyValue,
       {"jdbcUrl"}},
      {"username", &node.username, "Wins over the URL's.", kAnyValue, {"user"}},
      {"password", &node.password, "Wins over the URL's."},
      {"driver",
       &node.driver,
       "A scheme or JDBC class name, if the URL does not tell.",
       kAnyValue,
       {"driverClassName"}},
      {"weight",
       &node.weight,
       "Its share within its priority; 0 is a last resort.",
       {0, 1'000'000}},
      {"group", &node.group, "A target that several nodes share."},
      {"priority",
       &node.priority,
       "The lowest that can serve gets all calls.",
       {-1'000'000, 1'000'000}},
      {"role", &node.role, "With `auto`, hads asks the server."},
      {"cluster", &node.cluster, "Names its [cluster](#several-clusters)."},
  };
}

SettingTable poolSettings(PoolConfig& pool) {
  return {
      {"maxActive",
       &pool.maxActive,
       "The most connections to one node, apart from an overflow of two.",
       {1, kPoolSize.max}},
      {"minIdle", &pool.minIdle, "Idle connections kept ready.", kPoolSize},
      {"maxIdle", &pool.maxIdle, "The most idle connections kept.", kPoolSize},
      {"initialSize", &pool.initialSize, "Connections opened in the background at start.",
       kPoolSize},
      {"maxWait",
       &pool.maxWait,
       "The longest wait for a connection.",
       kAnyValue,
       {"maxWait", kMillis}},
      {"maxWaiters",
       &pool.maxWaiters,
       "The most borrowers that may queue.",
       kAnyValue,
       {"maxWaitThreadCount"}},
      {"connectTimeout",
       &pool.connectTimeout,
       "The limit on opening one connection.",
       kAMilliOrMore,
       {"connectTimeout", kMillis}},
      {"queryTimeout",
       &pool.queryTimeout,
       "The limit on one statement.",
       kAnyValue,
       {"queryTimeout", kSeconds}},
      {"idleTimeout",
       &pool.idleTimeout,
       "Closes idle connections beyond `minIdle`.",
       kAnyValue,
       {"minEvictableIdleTimeMillis", kMillis}},
      {"maxIdleTime",
       &pool.maxIdleTime,
       "Closes any idle connection; `minIdle` is refilled.",
       kAnyValue,
       {"maxEvictableIdleTimeMillis", kMillis}},
      {"maxLifetime",
       &pool.maxLifetime,
       "Retires a connection of about this age, once idle.",
       kAnyValue,
       {"phyTimeoutMillis", kMillis, "0"}},
      {"maxUses",
       &pool.maxUses,
       "Retires a connection after this many borrows.",
       kOneOrMore,
       {"phyMaxUseCount"}},
      {"keepAlive",
       &pool.keepAlive,
       "Validates, in the background, a connection idle this long.",
       kAnyValue,
       {"keepAliveBetweenTimeMillis", kMillis}},
      {"testOnBorrow", &pool.testOnBorrow, "Validates on every borrow."},
      {"testOnReturn", &pool.testOnReturn, "Validates on every return."},
      {"testAfterIdle", &pool.testAfterIdle, "Validates, on borrow, a connection idle this long."},
      {"validationQuery", &pool.validationQuery, "Used instead of the driver's ping."},
      {"validationTimeout",
       &pool.validationTimeout,
       "The limit on one validation.",
       kAMilliOrMore,
       {"validationQueryTimeout", kSeconds}},
      {"badConnectionTolerance", &pool.badConnectionTolerance,
       "How many failed validations a borrow tolerates, beyond one for each connection.",
       kPoolSize},
      {"leakThreshold", &pool.leakThreshold,
       "Reports a connection held this long, with its borrower."},
      {"reclaimAfter", &pool.reclaimAfter,
       "Takes back a connection held this long, and rolls back its work."},
      {"reclaimOnlyWhenFull", &pool.reclaimOnlyWhenFull,
       "Reclaims only while another borrower waits."},
      {"autoCommit",
       &pool.autoCommit,
       "Whether each statement commits by itself.",
       kAnyValue,
       {"defaultAutoCommit"}},
      {"readOnly",
       &pool.readOnly,
       "Makes the database refuse writes.",
       kAnyValue,
       {"defaultReadOnly"}},
      {"isolation",
       &pool.isolation,
       "The level of transactions that name none.",
       kAnyValue,
       {"defaultTransactionIsolation"}},
      {"catalog",
       &pool.catalog,
       "The database that a connection starts in.",
       kAnyValue,
       {"defaultCatalog"}},
      {"schema", &pool.schema, "The schema that a connection starts in."},
      {"initSql",
       Script{&pool.initSql},
       "Runs on each new connection.",
       kAnyValue,
       {"initConnectionSqls"}},
      {"resetOnReturn", &pool.resetOnReturn, "`auto` resets only a session that may have changed."},
      {"statementCacheSize",
       &pool.statementCacheSize,
       "Prepared statements kept per connection.",
       {0, 100'000},
       {"maxPoolPreparedStatementPerConnectionSize"}},
      {"slowQueryThreshold", &pool.slowQueryThreshold,
       "Reports each statement that takes this long."},
  };
}

SettingTable routingSettings(Settings& settings) {
  Config& config = settings.config;
  return {
      {"selector", &settings.selector, "How a node is [chosen](selectors.md)."},
      {"stickyPeriod", &settings.stickyPeriod, "How long `stickyRandom` keeps a thread on a node.",
       kAMilliOrMore},
      {"consistency", &config.consistency, "Which writes a read [must see](consistency.md)."},
      {"maxLag", &config.maxLag, "A replica that is further behind gets no reads."},
      {"borrowFrom", &config.borrowFrom, "Which nodes a plain `getConnection` uses."},
      {"multiPrimary", &config.multiPrimary, "Allows writes while several servers are writable."},
      {"commitTable", &config.commitTable,
       "The [commit table](failover.md#writes-that-run-exactly-once), as `name` or `schema.name`."},
      {"commitRetention", &config.commitRetention, "How long markers and idempotency keys last."},
  };
}

SettingTable healthSettings(HealthConfig& health) {
  return {
      {"probeInterval",
       &health.probeInterval,
       "How often a node is probed.",
       kAMilliOrMore,
       {"druid.ha.random.checkingIntervalSeconds", kSeconds}},
      {"recoveryInterval",
       &health.recoveryInterval,
       "How often a node that is down is probed.",
       kAMilliOrMore,
       {"druid.ha.random.recoveryIntervalSeconds", kSeconds}},
      {"suspectAfter", &health.suspectAfter,
       "The silence that makes a node suspect; more on a slow link.", kAMilliOrMore},
      {"downAfter", &health.downAfter, "The silence that marks a node down.", kAMilliOrMore},
      {"failureThreshold",
       &health.failureThreshold,
       "Failed probes in a row that mark a node down.",
       kOneOrMore,
       {"druid.ha.random.blacklistThreshold"}},
      {"rampUp", &health.rampUp, "How long a returning node takes to reach full weight."},
      {"maxFlapPenalty", &health.maxFlapPenalty, "The longest that a flapping node is kept out."},
      {"hedging", &health.hedging, "Sends a late statement of a `read` to a second node too."},
      {"outlierDetection", &health.outlierDetection,
       "Avoids a node that serves reads far worse than another."},
  };
}

SettingTable fileSettings(Settings& settings) {
  return {
      {"prefix",
       &settings.config.prefix,
       "With `ha`, only `ha.*` are nodes, and `db1` also finds `ha.db1`.",
       kAnyValue,
       {"propertyPrefix"}},
      {"username", &settings.credentials.username,
       "For nodes without a user. One from ZooKeeper or DNS must lack a password too."},
      {"password", &settings.credentials.password, "For nodes without a password."},
      {"allowEmptyPoolWhenUpdate", &settings.config.allowEmptyPoolWhenUpdate,
       "Lets a change remove the last node."},
      {"placeholders", &settings.placeholders,
       "Whether Spring's `${NAME:default}` is [expanded](#placeholders)."},
      {"requireEnd", &settings.requireEnd, "Refuses the file unless its last key is `hads.end`."},
      {"end", &settings.end, "Marks the end of the file."},
  };
}

SettingTable controlSettings(ControlConfig& control) {
  return {
      {"control",
       &control.endpoint,
       "`ipc://PATH` or `tcp://ADDRESS:PORT`, for the `hads` command. `${pid}` is the "
       "process id.",
       kAnyValue,
       {"control.endpoint"}},
      {"control.keyFile", &control.keyFile,
       "For `tcp://`: the file with the application's key pair."},
      {"control.allowedKeys", Words{&control.allowedKeys},
       "For `tcp://`: the clients' public keys."},
  };
}

SettingTable allSettings(Settings& settings) {
  SettingTable all = poolSettings(settings.config.pool);
  for (const SettingTable& part :
       {routingSettings(settings), healthSettings(settings.config.health), fileSettings(settings),
        controlSettings(settings.config.control)})
    all.insert(all.end(), part.begin(), part.end());
  for (ListenerSettings& listener : settings.listeners)
    for (const Setting& setting : listener.rows(listener.values)) all.push_back(setting);
  return all;
}

std::string_view whyWithoutEffect(std::string_view name) {
  if (name == "poolPurgeIntervalSeconds")
    return "a removed node's pool closes as soon as its last connection returns";
  if (name == "druid.ha.random.validationSleepSeconds")
    return "each node is probed independently, so probes need no pause between them";
  return {};
}

}  // namespace hads::detail
