// The keys that other pools and Spring Boot read, as their own sources list them.

#include <doctest/doctest.h>

#include "base/ascii.hpp"
#include "endpoint/endpoint.hpp"
#include "unit/config/reading.hpp"

namespace hads::test {
namespace {

/// The setters of DruidAbstractDataSource and DruidDataSource, and what DruidDataSourceFactory and
/// configFromProperties read, in Druid 1.2.
constexpr std::string_view kDruidList =
    "name defaultAutoCommit defaultReadOnly defaultTransactionIsolation defaultCatalog "
    "maxActive maxIdle minIdle initialSize maxWait testOnBorrow testOnReturn "
    "timeBetweenEvictionRunsMillis numTestsPerEvictionRun minEvictableIdleTimeMillis "
    "maxEvictableIdleTimeMillis phyTimeoutMillis testWhileIdle password username "
    "validationQuery validationQueryTimeout initConnectionSqls "
    "accessToUnderlyingConnectionAllowed removeAbandoned removeAbandonedTimeout logAbandoned "
    "poolPreparedStatements maxOpenPreparedStatements connectionProperties filters "
    "exceptionSorter exception-sorter-class-name init driverClassName useGlobalDataSourceStat "
    "useGloalDataSourceStat asyncInit timeBetweenLogStatsMillis stat.sql.MaxSize "
    "clearFiltersEnable resetStatEnable notFullTimeoutRetryCount maxWaitThreadCount failFast "
    "phyMaxUseCount keepAlive keepAliveBetweenTimeMillis initVariants initGlobalVariants "
    "useUnfairLock killWhenSocketReadTimeout connectProperties "
    "maxPoolPreparedStatementPerConnectionSize load.spifilter.skip checkExecuteTime "
    "connectionErrorRetryAttempts timeBetweenConnectErrorMillis breakAfterAcquireFailure "
    "removeAbandonedTimeoutMillis queryTimeout connectTimeout socketTimeout "
    "transactionQueryTimeout loginTimeout wall.tenantColumn wall.selelctAllow "
    "useLocalSessionState keepConnectionUnderlyingTransactionIsolation statLogger "
    "statLoggerClassName oracle useOracleImplicitCache dupCloseLogEnable objectName "
    "transactionThresholdMillis sharePreparedStatements validConnectionChecker "
    "validConnectionCheckerClassName usePingMethod dbType connectionInitSqls passwordCallback "
    "passwordCallbackClassName userCallback driverClassLoader logWriter driver proxyFilters "
    "initExceptionThrow asyncCloseConnectionEnable maxCreateTaskCount createScheduler "
    "destroyScheduler onFatalErrorMaxActive enable logDifferentThread loadSpifilterSkip";

/// What Druid's Spring Boot starter adds, one key for each group.
constexpr std::string_view kDruidStarterList =
    "aopPatterns statViewServlet.loginUsername webStatFilter.urlPattern filter.stat.mergeSql "
    "filter.wall.config.dropTableAllow filter.slf4j.enabled";

/// The setters of HikariConfig and HikariDataSource 2.7, and what HikariCP has gained up to 7.
constexpr std::string_view kHikariList =
    "allowPoolSuspension autoCommit catalog connectionInitSql connectionTestQuery "
    "connectionTimeout dataSource dataSourceClassName dataSourceJNDI dataSourceProperties "
    "driverClassName healthCheckProperties healthCheckRegistry idleTimeout "
    "initializationFailFast initializationFailTimeout isolateInternalQueries "
    "jdbc4ConnectionTest jdbcUrl leakDetectionThreshold maxLifetime maximumPoolSize "
    "metricRegistry metricsTrackerFactory minimumIdle password poolName readOnly registerMbeans "
    "scheduledExecutor scheduledExecutorService schema threadFactory transactionIsolation "
    "username validationTimeout logWriter loginTimeout keepaliveTime credentials "
    "credentialsProvider credentialsProviderClassName exceptionOverride "
    "exceptionOverrideClassName";

/// BasicDataSource and its factory in DBCP 1.4.
constexpr std::string_view kDbcp1List =
    "accessToUnderlyingConnectionAllowed connectionInitSqls connectionProperties "
    "defaultAutoCommit defaultCatalog defaultReadOnly defaultTransactionIsolation "
    "driverClassLoader driverClassName initialSize logAbandoned logWriter loginTimeout "
    "maxActive maxIdle maxOpenPreparedStatements maxWait minEvictableIdleTimeMillis minIdle "
    "numTestsPerEvictionRun password poolPreparedStatements removeAbandoned "
    "removeAbandonedTimeout testOnBorrow testOnReturn testWhileIdle "
    "timeBetweenEvictionRunsMillis username validationQuery validationQueryTimeout "
    "initConnectionSqls";

/// What DBCP 2 adds.
constexpr std::string_view kDbcp2List =
    "abandonedLogWriter abandonedUsageTracking autoCommitOnReturn cacheState "
    "clearStatementPoolOnReturn connectionFactoryClassName defaultQueryTimeout defaultSchema "
    "disconnectionSqlCodes driver enableAutoCommitOnReturn evictionPolicyClassName "
    "fastFailValidation jmxName lifo logExpiredConnections maxConnLifetimeMillis maxTotal "
    "maxWaitMillis removeAbandonedOnBorrow removeAbandonedOnMaintenance rollbackOnReturn "
    "softMinEvictableIdleTimeMillis testOnCreate factory scope singleton auth "
    "disconnectionIgnoreSqlCodes registerConnectionMBean maxConn durationBetweenEvictionRuns "
    "minEvictableIdle softMinEvictableIdle";

/// ComboPooledDataSource and C3P0Defaults, in c3p0 0.9 and later.
constexpr std::string_view kC3p0List =
    "acquireIncrement acquireRetryAttempts acquireRetryDelay autoCommitOnClose "
    "automaticTestTable breakAfterAcquireFailure checkoutTimeout connectionCustomizerClassName "
    "connectionTesterClassName debugUnreturnedConnectionStackTraces description driverClass "
    "factoryClassLocation forceIgnoreUnresolvedTransactions idleConnectionTestPeriod "
    "initialPoolSize jdbcUrl maxAdministrativeTaskTime maxConnectionAge maxIdleTime "
    "maxIdleTimeExcessConnections maxPoolSize maxStatements maxStatementsPerConnection "
    "minPoolSize overrideDefaultPassword overrideDefaultUser password preferredTestQuery "
    "properties propertyCycle testConnectionOnCheckin testConnectionOnCheckout "
    "unreturnedConnectionTimeout user userOverridesAsString usesTraditionalReflectiveProxies "
    "statementCacheNumDeferredCloseThreads taskRunnerFactoryClassName contextClassLoaderSource "
    "forceUseNamedDriverClass numHelperThreads privilegeSpawnedThreads dataSourceName "
    "forceSynchronousCheckins extensions markSessionBoundaries connectionIsValidTimeout "
    "attemptResurrectOnCheckin loginTimeout";

/// PooledDataSource and UnpooledDataSource in MyBatis 3.5.
constexpr std::string_view kMybatisList =
    "loginTimeout logWriter driver username password defaultAutoCommit autoCommit "
    "defaultTransactionIsolationLevel driverProperties driverClassLoader defaultNetworkTimeout "
    "poolMaximumActiveConnections poolMaximumIdleConnections "
    "poolMaximumLocalBadConnectionTolerance poolMaximumCheckoutTime poolTimeToWait "
    "poolPingQuery poolPingEnabled poolPingConnectionsNotUsedFor";

/// PoolProperties of Tomcat 9's pool, for which there is no dialect.
constexpr std::string_view kTomcatList =
    "abandonWhenPercentageFull accessToUnderlyingConnectionAllowed alternateUsernameAllowed "
    "commitOnReturn connectionProperties dataSource dataSourceJNDI dbProperties "
    "defaultAutoCommit defaultCatalog defaultReadOnly defaultTransactionIsolation fairQueue "
    "ignoreExceptionOnPreLoad initSQL initialSize jdbcInterceptors jmxEnabled logAbandoned "
    "logValidationErrors maxActive maxAge maxIdle maxWait minEvictableIdleTimeMillis minIdle "
    "numTestsPerEvictionRun propagateInterruptState removeAbandoned removeAbandonedTimeout "
    "rollbackOnReturn suspectTimeout testOnBorrow testOnConnect testOnReturn testWhileIdle "
    "timeBetweenEvictionRunsMillis useDisposableConnectionFacade useEquals useLock "
    "useStatementFacade validationInterval validationQuery validationQueryTimeout validator "
    "validatorClassName";

/// What Spring Boot 1 to 3 reads under spring.datasource and gives to no pool.
constexpr std::string_view kSpringBootList =
    "continue-on-error data data[0] data-username data-password embedded-database-connection "
    "generate-unique-name initialization-mode initialize jmx-enabled jndi-name platform schema "
    "schema[1] schema-username schema-password separator sql-script-encoding xa.data-source-"
    "class-name xa.properties.url tomcat.max-active tomcat.url oracleucp.max-pool-size";

/// Spring's usual spelling: `max-active` for `maxActive`.
std::string dashed(std::string_view key) {
  std::string out;
  for (const char c : key) {
    if (c != detail::ascii::lower(c) && !out.ends_with('.')) out += '-';
    out += detail::ascii::lower(c);
  }
  return out;
}

detail::Recipe springRecipe(SettingsDialect dialect, const std::string& lines) {
  std::string text;
  for (const std::string_view line : detail::ascii::words(lines))
    text.append("spring.datasource.").append(line).append("\n");
  return recipeOf(dialect, text, "spring.datasource");
}

/// Whether the key is accepted with a value of one of the types that keys have.
bool isAccepted(const std::string& key, const std::function<void(const std::string&)>& read) {
  return std::ranges::any_of(
      std::array{"=8", "=false", "=sqlite", "=sqlite:a", "=a=b"},
      [&](const char* value) { return faultOf([&] { read(key + value); }) == "no fault"; });
}

void checkKnown(SettingsDialect dialect, const std::string& section, std::string_view list) {
  for (const std::string_view key : detail::ascii::words(list)) {
    INFO(std::string{key});
    CHECK(isAccepted(std::string{key},
                     [&](const std::string& line) { recipeOf(dialect, "url=sqlite:a\n" + line); }));
    CHECK(isAccepted(section + dashed(key), [&](const std::string& line) {
      springRecipe(dialect, "url=sqlite:a " + line);
    }));
  }
}

TEST_CASE("every key that a pool reads is known, in its own spelling and in Spring's") {
  checkKnown(SettingsDialect::druid, "druid.", kDruidList);
  checkKnown(SettingsDialect::druid, "druid.", kDruidStarterList);
  checkKnown(SettingsDialect::hikari, "hikari.", kHikariList);
  checkKnown(SettingsDialect::dbcp, "dbcp.", kDbcp1List);
  checkKnown(SettingsDialect::dbcp, "dbcp2.", kDbcp2List);
  checkKnown(SettingsDialect::c3p0, "c3p0.", kC3p0List);
  checkKnown(SettingsDialect::mybatis, "", kMybatisList);
}

TEST_CASE("each of Spring Boot's own keys gets a notice and changes nothing, in every dialect") {
  using enum SettingsDialect;
  for (const SettingsDialect dialect : {hads, druid, hikari, dbcp, c3p0, mybatis}) {
    const detail::FileContent plain = springRecipe(dialect, "url=sqlite:a").content;
    for (const std::string_view key : detail::ascii::words(kSpringBootList)) {
      INFO(std::string{key});
      const detail::FileContent content =
          springRecipe(dialect, "url=sqlite:a " + std::string{key} + "=tiger").content;
      REQUIRE(content.warnings.size() == 1);
      CHECK(content.warnings[0] == Holds{"has no effect"});
      CHECK(content.warnings[0] != Holds{"tiger"});
      CHECK(changes(plain.settings.config.pool, content.settings.config.pool).empty());
      CHECK((content.nodes == plain.nodes));
    }
  }
}

TEST_CASE("Spring Boot 1 had every pool's keys directly under its prefix") {
  for (const SettingsDialect dialect : {SettingsDialect::hikari, SettingsDialect::dbcp})
    for (const std::string_view list : {kTomcatList, kHikariList, kDbcp1List, kDbcp2List})
      for (const std::string_view key : detail::ascii::words(list))
        CHECK_MESSAGE(isAccepted(dashed(key),
                                 [&](const std::string& line) {
                                   springRecipe(dialect, "url=sqlite:a " + line);
                                 }),
                      std::string{key});
  CHECK(faultOf([] { springRecipe(SettingsDialect::hikari, "url=sqlite:a usrname=a"); }) ==
        Holds{"did you mean 'username'?"});
}

TEST_CASE("schema is a script for Spring Boot, and a schema for the pool") {
  const auto schemaOf = [](const std::string& prefix, const std::string& line) {
    return recipeOf(SettingsDialect::hikari, prefix + "url=sqlite:a\n" + prefix + line, prefix)
        .content.settings.config.pool.schema;
  };
  CHECK(schemaOf("spring.datasource.", "schema=classpath:tables.sql").empty());
  CHECK(schemaOf("app.datasource.", "schema=tables.sql").empty());
  CHECK(schemaOf("app.datasource.", "schema=shop") == "shop");
  CHECK(schemaOf("spring.datasource.", "hikari.schema=shop") == "shop");
  CHECK(schemaOf("spring.datasource.hikari.", "schema=shop") == "shop");
  CHECK(schemaOf("spring.datasource.", "hads.schema=shop") == "shop");
}

TEST_CASE("Spring Boot's keys also get a notice when its file is read as a node file") {
  const detail::FileContent content = contentOf(
      "spring.datasource.url=sqlite:a\nspring.datasource.initialize=true\n"
      "spring.datasource.schema=classpath:tables.sql");
  CHECK(content.nodes.at(0).pool.empty());
  CHECK(content.warnings.size() == 2);
}

TEST_CASE("in a Spring file the pool's own section wins, in any order and spelling") {
  const detail::FileContent content =
      springRecipe(SettingsDialect::druid,
                   "druid.url=sqlite:a url=sqlite:b druid.MAX_ACTIVE=3 hikari.maximum-pool-size=9")
          .content;
  CHECK(content.nodes.at(0).url == "sqlite:a");
  CHECK(content.settings.config.pool.maxActive == 3);
  CHECK(content.warnings.size() == 2);
}

}  // namespace
}  // namespace hads::test
