#include "config/dialects.hpp"

#include <array>

#include "base/ascii.hpp"

namespace hads::detail {
namespace {

constexpr Duration kMs = std::chrono::milliseconds{1};
constexpr Duration kSec = std::chrono::seconds{1};
constexpr std::string_view kOff = "0";
constexpr std::string_view kNone = "none";
constexpr std::string_view kForEver = "365d";
constexpr std::string_view kKeep = Setting::Alias::kKeep;

constexpr std::string_view kNoJava = "it configures the Java runtime or names a Java class";
constexpr std::string_view kOwnMetrics = "hads has statistics and metrics of its own";
constexpr std::string_view kOwnSweep = "hads looks at every idle connection by itself";
constexpr std::string_view kKeepsTrying =
    "hads starts without the database and keeps trying to connect; maxWait bounds a borrow";
constexpr std::string_view kOwnOrder = "waiters are served in order, and the pool grows on demand";
constexpr std::string_view kDriverKnows = "the driver knows which errors end a connection";
constexpr std::string_view kNamesBorrower = "a report of a leak always names the borrowing line";
constexpr std::string_view kRollsBack = "a returned connection is always rolled back";
constexpr std::string_view kNoSocketLimit =
    "probes tell a hung node from a slow statement; queryTimeout limits statements";

constexpr auto kDruidKeys = std::to_array<DialectKey>({
    {"name", {"name"}},
    {"maxActive", {"maxActive"}},
    {"minIdle", {"minIdle"}},
    {"initialSize", {"initialSize"}},
    {"maxWait", {"maxWait", kMs, kForEver, kForEver}},
    {"maxWaiters", {"maxWaitThreadCount", {}, kNone, kNone}},
    {"connectTimeout", {"loginTimeout", kSec, kKeep, kKeep}},
    {"connectTimeout", {"connectTimeout", kMs, kKeep, kKeep}},
    {"queryTimeout", {"queryTimeout", kSec, kOff}},
    {"validationQuery", {"validationQuery"}},
    {"validationTimeout", {"validationQueryTimeout", kSec, kKeep, kKeep}},
    {"testOnBorrow", {"testOnBorrow"}},
    {"testOnReturn", {"testOnReturn"}},
    {"testAfterIdle",
     {"timeBetweenEvictionRunsMillis", kMs, "1m", "1m"},
     "testWhileIdle",
     "1m",
     true},
    {"keepAlive", {"keepAliveBetweenTimeMillis", kMs}, "keepAlive"},
    {"idleTimeout", {"minEvictableIdleTimeMillis", kMs, kOff}},
    {"maxIdleTime", {"maxEvictableIdleTimeMillis", kMs, kOff}},
    {"maxLifetime", {"phyTimeoutMillis", kMs, kOff}},
    {"maxUses", {"phyMaxUseCount", {}, kNone, kNone}},
    {"reclaimAfter", {"removeAbandonedTimeout", kSec}, "removeAbandoned", "5m"},
    {"reclaimAfter", {"removeAbandonedTimeoutMillis", kMs}, "removeAbandoned"},
    {"autoCommit", {"defaultAutoCommit"}},
    {"readOnly", {"defaultReadOnly"}},
    {"isolation", {"defaultTransactionIsolation"}},
    {"catalog", {"defaultCatalog"}},
    {"initSql", {"initConnectionSqls"}},
    {"initSql", {"connectionInitSqls"}},
    {"statementCacheSize", {"maxOpenPreparedStatements", {}, kOff}, "poolPreparedStatements"},
    {"statementCacheSize", {"maxPoolPreparedStatementPerConnectionSize", {}, kOff}},
    {"slowQueryThreshold", {"stat.slowSqlMillis", kMs}, "stat.logSlowSql", "3s"},
    {"selector", {"selector"}},
    {"prefix", {"propertyPrefix"}},
    {"zookeeper.connect", {"zkConnectString"}},
    {"zookeeper.path", {"path"}},
    {"zookeeper.urlTemplate", {"urlTemplate"}},
});

constexpr auto kDruidIdleKeys = std::to_array<IdleKeys>({
    {"maxIdle numTestsPerEvictionRun", "Druid ignores it too"},
    {"useUnfairLock notFullTimeoutRetryCount", kOwnOrder},
    {"socketTimeout killWhenSocketReadTimeout transactionQueryTimeout", kNoSocketLimit},
    {"connectionErrorRetryAttempts timeBetweenConnectErrorMillis breakAfterAcquireFailure failFast "
     "init asyncInit initExceptionThrow",
     kKeepsTrying},
    {"exceptionSorter exceptionSorterClassName", kDriverKnows},
    {"dbType", "the URL names the database"},
    {"logAbandoned", kNamesBorrower},
    {"filters filter. clearFiltersEnable wall.",
     "Druid's filters, its SQL firewall too, do not run"},
    {"stat. timeBetweenLogStatsMillis resetStatEnable useGlobalDataSourceStat "
     "useGloalDataSourceStat checkExecuteTime statViewServlet. webStatFilter. aopPatterns",
     kOwnMetrics},
    {"accessToUnderlyingConnectionAllowed initVariants initGlobalVariants load.spifilter.skip",
     kNoJava},
    {"config.decrypt config.decrypt.key",
     "hads decrypts no password; give it as ${env:..} or ${file:..}", true},
});

constexpr auto kHikariKeys = std::to_array<DialectKey>({
    {"url", {"jdbcUrl"}},
    {"driver", {"dataSourceClassName"}},
    {"name", {"poolName"}},
    {"maxActive", {"maximumPoolSize"}},
    {"minIdle", {"minimumIdle"}},
    {"maxWait", {"connectionTimeout", kMs, {}, kForEver}},
    {"validationQuery", {"connectionTestQuery"}},
    {"validationTimeout", {"validationTimeout", kMs}},
    {"keepAlive", {"keepaliveTime", kMs}},
    {"idleTimeout", {"idleTimeout", kMs}},
    {"maxLifetime", {"maxLifetime", kMs}},
    {"leakThreshold", {"leakDetectionThreshold", kMs}},
    {"autoCommit", {"autoCommit"}},
    {"readOnly", {"readOnly"}},
    {"isolation", {"transactionIsolation"}},
    {"catalog", {"catalog"}},
    {"schema", {"schema"}},
    {"initSql", {"connectionInitSql"}},
});

constexpr auto kHikariIdleKeys = std::to_array<IdleKeys>({
    {"initializationFailTimeout", kKeepsTrying},
    {"exceptionOverrideClassName exceptionOverride", kDriverKnows},
    {"registerMbeans metricRegistry metricsTrackerFactory healthCheckRegistry "
     "healthCheckProperties healthCheckProperties.",
     kOwnMetrics},
    {"allowPoolSuspension", "drain takes a node out"},
    {"isolateInternalQueries", "validation leaves no transaction open"},
    {"threadFactory scheduledExecutor dataSourceJNDI credentials", kNoJava},
});

constexpr auto kDbcpKeys = std::to_array<DialectKey>({
    {"name", {"jmxName"}},
    {"maxActive", {"maxTotal", {}, "10000"}},
    {"minIdle", {"minIdle"}},
    {"maxIdle", {"maxIdle", {}, kNone}},
    {"initialSize", {"initialSize"}},
    {"maxWait", {"maxWaitMillis", kMs, kForEver}},
    {"queryTimeout", {"defaultQueryTimeout", kSec, kOff}},
    {"validationQuery", {"validationQuery"}},
    {"validationTimeout", {"validationQueryTimeout", kSec, kKeep, kKeep}},
    {"testOnBorrow", {"testOnBorrow"}},
    {"testOnReturn", {"testOnReturn"}},
    {"keepAlive", {"timeBetweenEvictionRunsMillis", kMs, kOff}, "testWhileIdle"},
    {"idleTimeout", {"softMinEvictableIdleTimeMillis", kMs, kOff}},
    {"maxIdleTime", {"minEvictableIdleTimeMillis", kMs, kOff}},
    {"maxLifetime", {"maxConnLifetimeMillis", kMs, kOff}},
    {"reclaimAfter",
     {"removeAbandonedTimeout", kSec},
     "removeAbandonedOnBorrow removeAbandonedOnMaintenance",
     "5m"},
    {"reclaimOnlyWhenFull", {"removeAbandonedOnMaintenance", {}, {}, {}, true}},
    {"autoCommit", {"defaultAutoCommit"}},
    {"readOnly", {"defaultReadOnly"}},
    {"isolation", {"defaultTransactionIsolation"}},
    {"catalog", {"defaultCatalog"}},
    {"schema", {"defaultSchema"}},
    {"initSql", {"connectionInitSqls"}},
    {"statementCacheSize", {"maxOpenPreparedStatements", {}, kKeep}, "poolPreparedStatements"},
});

constexpr auto kDbcpIdleKeys = std::to_array<IdleKeys>({
    {"lifo", kOwnOrder},
    {"testOnCreate", "a new connection has just answered"},
    {"numTestsPerEvictionRun", kOwnSweep},
    {"disconnectionSqlCodes disconnectionIgnoreSqlCodes fastFailValidation", kDriverKnows},
    {"logAbandoned abandonedUsageTracking", kNamesBorrower},
    {"rollbackOnReturn enableAutoCommitOnReturn autoCommitOnReturn", kRollsBack},
    {"clearStatementPoolOnReturn cacheState", "resetOnReturn decides what a return clears"},
    {"registerConnectionMBean logExpiredConnections", kOwnMetrics},
    {"accessToUnderlyingConnectionAllowed evictionPolicyClassName connectionFactoryClassName "
     "driverClassLoader",
     kNoJava},
});

constexpr auto kC3p0Keys = std::to_array<DialectKey>({
    {"url", {"jdbcUrl"}},
    {"driver", {"driverClass"}},
    {"username", {"overrideDefaultUser"}},
    {"password", {"overrideDefaultPassword"}},
    {"name", {"dataSourceName"}},
    {"maxActive", {"maxPoolSize"}},
    {"minIdle", {"minPoolSize"}},
    {"initialSize", {"initialPoolSize"}},
    {"maxWait", {"checkoutTimeout", kMs, {}, kForEver}},
    {"validationQuery", {"preferredTestQuery"}},
    {"validationTimeout", {"connectionIsValidTimeout", kSec, {}, kKeep}},
    {"testOnBorrow", {"testConnectionOnCheckout"}},
    {"testOnReturn", {"testConnectionOnCheckin"}},
    {"keepAlive", {"idleConnectionTestPeriod", kSec}},
    {"idleTimeout", {"maxIdleTimeExcessConnections", kSec}},
    {"maxIdleTime", {"maxIdleTime", kSec}},
    {"maxLifetime", {"maxConnectionAge", kSec}},
    {"reclaimAfter", {"unreturnedConnectionTimeout", kSec}},
    {"statementCacheSize", {"maxStatementsPerConnection"}},
});

constexpr auto kC3p0IdleKeys = std::to_array<IdleKeys>({
    {"acquireIncrement", kOwnOrder},
    {"acquireRetryAttempts acquireRetryDelay breakAfterAcquireFailure", kKeepsTrying},
    {"automaticTestTable", "the driver's ping needs no table"},
    {"connectionTesterClassName attemptResurrectOnCheckin", kDriverKnows},
    {"propertyCycle", kOwnSweep},
    {"debugUnreturnedConnectionStackTraces", kNamesBorrower},
    {"maxStatements", "statements are cached for each connection"},
    {"forceIgnoreUnresolvedTransactions", kRollsBack},
    {"autoCommitOnClose", kRollsBack, true},
    {"connectionCustomizerClassName numHelperThreads maxAdministrativeTaskTime "
     "statementCacheNumDeferredCloseThreads forceSynchronousCheckins taskRunnerFactoryClassName "
     "privilegeSpawnedThreads userOverridesAsString extensions extensions. factoryClassLocation "
     "forceUseNamedDriverClass contextClassLoaderSource",
     kNoJava},
});

constexpr auto kMybatisKeys = std::to_array<DialectKey>({
    {"maxActive", {"poolMaximumActiveConnections"}},
    {"maxIdle", {"poolMaximumIdleConnections"}},
    {"badConnectionTolerance", {"poolMaximumLocalBadConnectionTolerance"}},
    {"validationQuery", {"poolPingQuery"}},
    {"testAfterIdle",
     {"poolPingConnectionsNotUsedFor", kMs, kOff, "1ms"},
     "poolPingEnabled",
     "1ms"},
    {"reclaimAfter", {"poolMaximumCheckoutTime", kMs}},
    {"autoCommit", {"autoCommit"}},
    {"isolation", {"defaultTransactionIsolationLevel"}},
});

constexpr auto kMybatisIdleKeys = std::to_array<IdleKeys>({
    {"poolTimeToWait", "it is no limit in MyBatis either; hads.maxWait is one"},
    {"defaultNetworkTimeout", kNoSocketLimit},
});

}  // namespace

Dialect dialectOf(SettingsDialect dialect) {
  switch (dialect) {
    case SettingsDialect::druid:
      return {"druid", "druid.",   "connectionProperties connectProperties",
              {},      kDruidKeys, kDruidIdleKeys};
    case SettingsDialect::hikari:
      return {"hikari",
              "hikari.",
              "dataSource dataSourceProperties",
              {.maxActive = 10, .minIdle = 10'000},
              kHikariKeys,
              kHikariIdleKeys};
    case SettingsDialect::dbcp:
      return {"dbcp",    "dbcp. dbcp2.", "connectionProperties", {.reclaimOnlyWhenFull = true},
              kDbcpKeys, kDbcpIdleKeys};
    case SettingsDialect::c3p0:
      return {"c3p0",       "c3p0.",
              "properties", {.maxActive = 15, .minIdle = 3, .initialSize = 3},
              kC3p0Keys,    kC3p0IdleKeys};
    case SettingsDialect::mybatis:
      return {"mybatis",          "",
              "driverProperties", {.maxActive = 10, .reclaimOnlyWhenFull = true},
              kMybatisKeys,       kMybatisIdleKeys};
    case SettingsDialect::hads:
      break;
  }
  return {"hads"};
}

const IdleKeys* findIdleKey(const Dialect& dialect, std::string_view key) {
  for (const IdleKeys& row : dialect.idleKeys)
    for (const std::string_view idle : ascii::words(row.keys))
      if (idle.ends_with('.') ? key.starts_with(idle) : key == idle) return &row;
  return nullptr;
}

std::vector<std::string_view> activeKeysOf(const Dialect& dialect) {
  std::vector<std::string_view> keys;
  for (const DialectKey& row : dialect.keys) {
    keys.push_back(row.alias.name);
    for (const std::string_view key : ascii::words(row.switches)) keys.push_back(key);
  }
  return keys;
}

}  // namespace hads::detail
