#include "config/dialects.hpp"

#include <algorithm>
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
constexpr std::string_view kNoCallback = "it names Java code; Hooks::credentials takes its place";

/// The longest wait for a reply, in ms. Without probes, nothing else ends the wait for a frozen
/// server.
constexpr DialectKey networkTimeout(std::string_view key) {
  return {.setting = "queryTimeout", .alias = {key, kMs, kOff}, .onlyShortens = true};
}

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
    networkTimeout("socketTimeout"),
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

constexpr auto kDruidSkippedKeys = std::to_array<SkippedKeys>({
    {"maxIdle numTestsPerEvictionRun", "Druid ignores it too"},
    {"useUnfairLock notFullTimeoutRetryCount maxCreateTaskCount onFatalErrorMaxActive", kOwnOrder},
    {"killWhenSocketReadTimeout", "a statement that runs out of time is always cancelled"},
    {"transactionQueryTimeout", "queryTimeout is the one limit, inside transactions too"},
    {"sharePreparedStatements useOracleImplicitCache", "statements are cached for each connection"},
    {"usePingMethod mysql.usePingMethod validConnectionChecker validConnectionCheckerClassName",
     "validation uses validationQuery, or else the driver's ping"},
    {"useLocalSessionState keepConnectionUnderlyingTransactionIsolation",
     "resetOnReturn decides what a return clears"},
    {"passwordCallback passwordCallbackClassName userCallback userCallbackClassName", kNoCallback},
    {"enable", "a source serves until it is closed"},
    {"targetDataSource", "Options::target names the node for each borrow"},
    {"connectionErrorRetryAttempts timeBetweenConnectErrorMillis breakAfterAcquireFailure failFast "
     "init asyncInit initExceptionThrow",
     kKeepsTrying},
    {"exceptionSorter exceptionSorterClassName", kDriverKnows},
    {"dbType dbTypeName oracle", "the URL names the database"},
    {"logAbandoned", kNamesBorrower},
    {"filters filter. proxyFilters clearFiltersEnable wall. log.",
     "Druid's filters, its SQL firewall too, do not run"},
    {"stat. timeBetweenLogStatsMillis resetStatEnable useGlobalDataSourceStat "
     "useGloalDataSourceStat checkExecuteTime statViewServlet. webStatFilter. aopPatterns "
     "statLogger statLoggerClassName transactionThresholdMillis dupCloseLogEnable "
     "logDifferentThread objectName",
     kOwnMetrics},
    {"accessToUnderlyingConnectionAllowed initVariants initGlobalVariants load.spifilter.skip "
     "loadSpifilterSkip asyncCloseConnectionEnable createScheduler destroyScheduler "
     "driverClassLoader logWriter dataSourceMap dataSourceSelector nodeListener",
     kNoJava},
    {"config.decrypt config.decrypt.key",
     "hads decrypts no password; give it as ${env:..} or ${file:..}", true},
});

constexpr auto kHikariKeys = std::to_array<DialectKey>({
    {"url", {"jdbcUrl"}},
    {"driver", {"dataSourceClassName"}},
    {"name", {"poolName"}},
    {"maxActive", {"maximumPoolSize"}},
    {"minIdle", {"minimumIdle", {}, kKeep}},
    {"maxWait", {"connectionTimeout", kMs, {}, kForEver}},
    {"connectTimeout", {"loginTimeout", kSec, kKeep, kKeep}},
    {"validationQuery", {"connectionTestQuery"}},
    {"validationTimeout", {"validationTimeout", kMs}},
    {"keepAlive", {"keepaliveTime", kMs, kOff}},
    {"idleTimeout", {"idleTimeout", kMs}},
    {"maxLifetime", {"maxLifetime", kMs, kKeep}},
    {"leakThreshold", {"leakDetectionThreshold", kMs, kOff}},
    {"autoCommit", {"autoCommit"}},
    {"readOnly", {"readOnly"}},
    {"isolation", {"transactionIsolation"}},
    {"catalog", {"catalog"}},
    {"schema", {"schema"}},
    {"initSql", {"connectionInitSql"}},
});

constexpr auto kHikariSkippedKeys = std::to_array<SkippedKeys>({
    {"initializationFailTimeout initializationFailFast", kKeepsTrying},
    {"jdbc4ConnectionTest", "validation uses connectionTestQuery, or else the driver's ping"},
    {"credentials credentialsProvider credentialsProviderClassName", kNoCallback},
    {"exceptionOverrideClassName exceptionOverride", kDriverKnows},
    {"registerMbeans metricRegistry metricsTrackerFactory healthCheckRegistry "
     "healthCheckProperties healthCheckProperties.",
     kOwnMetrics},
    {"allowPoolSuspension", "drain takes a node out"},
    {"isolateInternalQueries", "validation leaves no transaction open"},
    {"threadFactory scheduledExecutor scheduledExecutorService dataSourceJNDI logWriter "
     "connectionCustomizer connectionCustomizerClassName",
     kNoJava},
});

constexpr auto kDbcpKeys = std::to_array<DialectKey>({
    {"name", {"jmxName"}},
    {"maxActive", {"maxActive", {}, "10000"}},
    {"maxActive", {"maxTotal", {}, "10000"}},
    {"minIdle", {"minIdle"}},
    {"maxIdle", {"maxIdle", {}, kNone}},
    {"initialSize", {"initialSize"}},
    {"maxWait", {"maxWait", kMs, kForEver, kForEver}},
    {"maxWait", {"maxWaitMillis", kMs, kForEver}},
    {"queryTimeout", {"defaultQueryTimeout", kSec, kOff}},
    {"validationQuery", {"validationQuery"}},
    {"validationTimeout", {"validationQueryTimeout", kSec, kKeep, kKeep}},
    {"testOnBorrow", {"testOnBorrow"}},
    {"testOnReturn", {"testOnReturn"}},
    {"keepAlive", {"timeBetweenEvictionRunsMillis", kMs, kOff}, "testWhileIdle"},
    {"keepAlive", {"durationBetweenEvictionRuns", kMs, kOff}, "testWhileIdle"},
    {"idleTimeout", {"softMinEvictableIdle", kMs, kOff}},
    {"maxIdleTime", {"minEvictableIdle", kMs, kOff}},
    {"maxLifetime", {"maxConn", kMs, kOff}},
    {"idleTimeout", {"softMinEvictableIdleTimeMillis", kMs, kOff}},
    {"maxIdleTime", {"minEvictableIdleTimeMillis", kMs, kOff}},
    {"maxLifetime", {"maxConnLifetimeMillis", kMs, kOff}},
    {"reclaimAfter",
     {"removeAbandonedTimeout", kSec},
     "removeAbandonedOnBorrow removeAbandonedOnMaintenance removeAbandoned",
     "5m"},
    {"reclaimOnlyWhenFull", {"removeAbandonedOnMaintenance", {}, {}, {}, true}},
    {"autoCommit", {"defaultAutoCommit"}},
    {"readOnly", {"defaultReadOnly"}},
    {"isolation", {"defaultTransactionIsolation"}},
    {"catalog", {"defaultCatalog"}},
    {"schema", {"defaultSchema"}},
    {"initSql", {"initConnectionSqls"}},
    {"initSql", {"connectionInitSqls"}},
    {"statementCacheSize", {"maxOpenPreparedStatements", {}, kKeep}, "poolPreparedStatements"},
});

constexpr auto kDbcpSkippedKeys = std::to_array<SkippedKeys>({
    {"lifo", kOwnOrder},
    {"loginTimeout", "DBCP does not support it either; hads.connectTimeout is the limit"},
    {"testOnCreate", "a new connection has just answered"},
    {"numTestsPerEvictionRun", kOwnSweep},
    {"disconnectionSqlCodes disconnectionIgnoreSqlCodes fastFailValidation", kDriverKnows},
    {"logAbandoned abandonedUsageTracking", kNamesBorrower},
    {"rollbackOnReturn enableAutoCommitOnReturn autoCommitOnReturn", kRollsBack},
    {"clearStatementPoolOnReturn cacheState", "resetOnReturn decides what a return clears"},
    {"registerConnectionMBean logExpiredConnections", kOwnMetrics},
    {"accessToUnderlyingConnectionAllowed evictionPolicyClassName connectionFactoryClassName "
     "driverClassLoader logWriter abandonedLogWriter factory scope singleton auth",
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
    {"connectTimeout", {"loginTimeout", kSec, kKeep, kKeep}},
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

constexpr auto kC3p0SkippedKeys = std::to_array<SkippedKeys>({
    {"acquireIncrement", kOwnOrder},
    {"acquireRetryAttempts acquireRetryDelay breakAfterAcquireFailure", kKeepsTrying},
    {"automaticTestTable", "the driver's ping needs no table"},
    {"connectionTesterClassName attemptResurrectOnCheckin", kDriverKnows},
    {"propertyCycle", kOwnSweep},
    {"debugUnreturnedConnectionStackTraces", kNamesBorrower},
    {"maxStatements", "statements are cached for each connection"},
    {"namedConfigs. userOverrides.", "a source has one configuration and one user"},
    {"forceIgnoreUnresolvedTransactions", kRollsBack},
    {"autoCommitOnClose", kRollsBack, true},
    {"connectionCustomizerClassName numHelperThreads maxAdministrativeTaskTime "
     "statementCacheNumDeferredCloseThreads forceSynchronousCheckins taskRunnerFactoryClassName "
     "privilegeSpawnedThreads userOverridesAsString extensions extensions. factoryClassLocation "
     "forceUseNamedDriverClass contextClassLoaderSource description identityToken logWriter "
     "connectionPoolDataSource usesTraditionalReflectiveProxies markSessionBoundaries "
     "cancelAutomaticallyClosedStatements",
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
    networkTimeout("defaultNetworkTimeout"),
    {"connectTimeout", {"loginTimeout", kSec, kKeep, kKeep}},
    {"autoCommit", {"autoCommit"}},
    {"autoCommit", {"defaultAutoCommit"}},
    {"isolation", {"defaultTransactionIsolationLevel"}},
});

constexpr auto kMybatisSkippedKeys = std::to_array<SkippedKeys>({
    {"poolTimeToWait", "it is no limit in MyBatis either; hads.maxWait is one"},
    {"driverClassLoader logWriter", kNoJava},
});

}  // namespace

Dialect dialectOf(SettingsDialect dialect) {
  switch (dialect) {
    case SettingsDialect::druid:
      return {"druid", "druid.",   "connectionProperties connectProperties",
              {},      kDruidKeys, kDruidSkippedKeys};
    case SettingsDialect::hikari:
      return {"hikari",
              "hikari.",
              "dataSource dataSourceProperties",
              {.maxActive = 10, .minIdle = 10'000},
              kHikariKeys,
              kHikariSkippedKeys};
    case SettingsDialect::dbcp:
      return {"dbcp",    "dbcp. dbcp2.",  "connectionProperties", {.reclaimOnlyWhenFull = true},
              kDbcpKeys, kDbcpSkippedKeys};
    case SettingsDialect::c3p0:
      return {"c3p0",       "c3p0.",
              "properties", {.maxActive = 15, .minIdle = 3, .initialSize = 3},
              kC3p0Keys,    kC3p0SkippedKeys};
    case SettingsDialect::mybatis:
      return {"mybatis",          "",
              "driverProperties", {.maxActive = 10, .reclaimOnlyWhenFull = true},
              kMybatisKeys,       kMybatisSkippedKeys};
    case SettingsDialect::hads:
      break;
  }
  return {"hads"};
}

std::string relaxedKey(std::string_view key) {
  std::string relaxed = ascii::lower(key);
  std::erase_if(relaxed, [](char c) { return c == '-' || c == '_'; });
  return relaxed;
}

bool listsKey(std::string_view list, std::string_view key) {
  const std::string relaxed = relaxedKey(key);
  return std::ranges::any_of(ascii::words(list), [&relaxed](std::string_view listed) {
    const std::size_t length = listed.ends_with('.') ? listed.size() : relaxed.size();
    return ascii::sameIgnoringCase(std::string_view{relaxed}.substr(0, length), listed);
  });
}

const SkippedKeys* findSkippedKey(const Dialect& dialect, std::string_view key) {
  for (const SkippedKeys& row : dialect.skippedKeys)
    if (listsKey(row.keys, key)) return &row;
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
