#include <doctest/doctest.h>

#include <algorithm>

#include "base/ascii.hpp"
#include "config/dialects.hpp"
#include "config/node_check.hpp"
#include "config/recipe.hpp"
#include "unit/config/reading.hpp"

namespace hads::test {
namespace {

using enum SettingsDialect;

/// `keys` are separated by spaces.
detail::FileContent contentWith(SettingsDialect dialect, std::string keys) {
  std::ranges::replace(keys, ' ', '\n');
  return recipeOf(dialect, "url=sqlite:a\n" + keys).content;
}

/// Each row has some keys, and all that they change.
void checkMeanings(SettingsDialect dialect, const Properties& rows) {
  const PoolConfig defaults = contentWith(dialect, "").settings.config.pool;
  for (const auto& row : rows) {
    INFO(row.first);
    CHECK(changes(defaults, contentWith(dialect, row.first).settings.config.pool) == row.second);
  }
}

TEST_CASE("Druid's keys have Druid's units and meanings") {
  checkMeanings(
      druid,
      {{"maxActive=20 minIdle=2 initialSize=3 maxIdle=1", "initialSize=3 maxActive=20 minIdle=2"},
       {"maxWait=2000", "maxWait=2s"},
       {"maxWait=-1", "maxWait=365d"},
       {"maxWait=0", "maxWait=365d"},
       {"druid.maxWaitThreadCount=4", "maxWaiters=4"},
       {"druid.maxWaitThreadCount=-1 druid.phyMaxUseCount=-1 connectTimeout=0", ""},
       {"connectTimeout=1500", "connectTimeout=1500ms"},
       {"druid.loginTimeout=2 druid.queryTimeout=3", "connectTimeout=2s queryTimeout=3s"},
       {"validationQuery=q validationQueryTimeout=2", "validationQuery=q validationTimeout=2s"},
       {"validationQueryTimeout=-1", ""},
       {"testOnBorrow=true testOnReturn=true", "testOnBorrow=true testOnReturn=true"},
       {"testWhileIdle=true", "testAfterIdle=1m"},
       {"timeBetweenEvictionRunsMillis=5000", "testAfterIdle=5s"},
       {"testWhileIdle=false timeBetweenEvictionRunsMillis=5000", ""},
       {"druid.keepAlive=true druid.keepAliveBetweenTimeMillis=9000", "keepAlive=9s"},
       {"druid.keepAlive=false", "keepAlive=0"},
       {"minEvictableIdleTimeMillis=1000", "idleTimeout=1s"},
       {"maxEvictableIdleTimeMillis=2000", "maxIdleTime=2s"},
       {"phyTimeoutMillis=-1 druid.phyMaxUseCount=9", "maxLifetime=0 maxUses=9"},
       {"removeAbandoned=true", "reclaimAfter=5m"},
       {"removeAbandoned=true removeAbandonedTimeout=7", "reclaimAfter=7s"},
       {"removeAbandoned=true druid.removeAbandonedTimeoutMillis=7", "reclaimAfter=7ms"},
       {"removeAbandonedTimeout=7", ""},
       {"defaultAutoCommit=false defaultReadOnly=true", "autoCommit=false readOnly=true"},
       {"defaultTransactionIsolation=8 defaultCatalog=c", "catalog=c isolation=serializable"},
       {"initConnectionSqls=a;b", "initSql=a;b"},
       {"poolPreparedStatements=false", "statementCacheSize=0"},
       {"poolPreparedStatements=true maxOpenPreparedStatements=9", "statementCacheSize=9"},
       {"maxOpenPreparedStatements=9", ""},
       {"poolPreparedStatements=false maxPoolPreparedStatementPerConnectionSize=9",
        "statementCacheSize=9"},
       {"connectionProperties=druid.stat.logSlowSql=true;druid.stat.slowSqlMillis=500",
        "slowQueryThreshold=500ms"}});
}

TEST_CASE("HikariCP's keys have HikariCP's units and meanings") {
  CHECK(changes({}, contentWith(hikari, "").settings.config.pool) == "maxActive=10 minIdle=10");
  checkMeanings(
      hikari,
      {{"maximumPoolSize=4", "maxActive=4 minIdle=4"},
       {"maximumPoolSize=40 minimumIdle=1", "maxActive=40 minIdle=1"},
       {"connectionTimeout=250", "maxWait=250ms"},
       {"connectionTimeout=0", "maxWait=365d"},
       {"connectionTestQuery=q validationTimeout=2000", "validationQuery=q validationTimeout=2s"},
       {"keepaliveTime=30000 idleTimeout=10000", "idleTimeout=10s keepAlive=30s"},
       {"maxLifetime=0 leakDetectionThreshold=2000", "leakThreshold=2s maxLifetime=0"},
       {"autoCommit=false readOnly=true", "autoCommit=false readOnly=true"},
       {"transactionIsolation=TRANSACTION_REPEATABLE_READ", "isolation=repeatableRead"},
       {"catalog=c schema=s connectionInitSql=q", "catalog=c initSql=q schema=s"}});
}

TEST_CASE("DBCP's keys have DBCP's units and meanings") {
  checkMeanings(
      dbcp,
      {{"maxTotal=9 minIdle=1 maxIdle=2 initialSize=3",
        "initialSize=3 maxActive=9 maxIdle=2 minIdle=1"},
       {"maxTotal=-1 maxIdle=-1", "maxActive=10000"},
       {"maxWaitMillis=0", "maxWait=0"},
       {"maxWaitMillis=-1", "maxWait=365d"},
       {"defaultQueryTimeout=2 validationQueryTimeout=3", "queryTimeout=2s validationTimeout=3s"},
       {"testOnBorrow=true testOnReturn=true", "testOnBorrow=true testOnReturn=true"},
       {"testWhileIdle=true timeBetweenEvictionRunsMillis=5000", "keepAlive=5s"},
       {"timeBetweenEvictionRunsMillis=5000", ""},
       {"minEvictableIdleTimeMillis=1000", "maxIdleTime=1s"},
       {"softMinEvictableIdleTimeMillis=1000", "idleTimeout=1s"},
       {"maxConnLifetimeMillis=4000", "maxLifetime=4s"},
       {"removeAbandonedOnBorrow=true removeAbandonedTimeout=7", "reclaimAfter=7s"},
       {"removeAbandonedOnMaintenance=true", "reclaimAfter=5m reclaimOnlyWhenFull=false"},
       {"defaultSchema=s connectionInitSqls[0]=a connectionInitSqls[1]=b",
        "initSql=a;\nb schema=s"},
       {"poolPreparedStatements=true maxOpenPreparedStatements=-1", ""}});
}

TEST_CASE("c3p0's keys have c3p0's units and meanings") {
  CHECK(changes({}, contentWith(c3p0, "").settings.config.pool) ==
        "initialSize=3 maxActive=15 minIdle=3");
  checkMeanings(
      c3p0, {{"c3p0.maxPoolSize=2", "initialSize=2 maxActive=2 minIdle=2"},
             {"minPoolSize=1 initialPoolSize=5", "initialSize=5 minIdle=1"},
             {"checkoutTimeout=500", "maxWait=500ms"},
             {"checkoutTimeout=0", "maxWait=365d"},
             {"preferredTestQuery=q connectionIsValidTimeout=2",
              "validationQuery=q validationTimeout=2s"},
             {"testConnectionOnCheckout=true", "testOnBorrow=true"},
             {"testConnectionOnCheckin=true", "testOnReturn=true"},
             {"idleConnectionTestPeriod=30 maxConnectionAge=60", "keepAlive=30s maxLifetime=1m"},
             {"maxIdleTime=9 maxIdleTimeExcessConnections=4", "idleTimeout=4s maxIdleTime=9s"},
             {"unreturnedConnectionTimeout=7", "reclaimAfter=7s"},
             {"maxStatementsPerConnection=9", "statementCacheSize=9"}});
}

TEST_CASE("MyBatis's keys have MyBatis's units and meanings") {
  CHECK(changes({}, contentWith(mybatis, "").settings.config.pool) ==
        "maxActive=10 reclaimOnlyWhenFull=true");
  checkMeanings(
      mybatis,
      {{"poolMaximumActiveConnections=4 poolMaximumIdleConnections=2", "maxActive=4 maxIdle=2"},
       {"poolMaximumCheckoutTime=20000 poolTimeToWait=1", "reclaimAfter=20s"},
       {"poolMaximumLocalBadConnectionTolerance=5", "badConnectionTolerance=5"},
       {"poolPingEnabled=true poolPingQuery=q", "testAfterIdle=1ms validationQuery=q"},
       {"poolPingEnabled=true poolPingConnectionsNotUsedFor=3000", "testAfterIdle=3s"},
       {"poolPingConnectionsNotUsedFor=3000", ""},
       {"autoCommit=false defaultTransactionIsolationLevel=2",
        "autoCommit=false isolation=readCommitted"}});
}

TEST_CASE("a network timeout limits statements, unless a shorter limit is set") {
  checkMeanings(druid, {{"socketTimeout=2000", "queryTimeout=2s"},
                        {"socketTimeout=0", ""},
                        {"socketTimeout=-1 queryTimeout=3", "queryTimeout=3s"},
                        {"socketTimeout=2000 queryTimeout=3", "queryTimeout=2s"},
                        {"socketTimeout=4000 queryTimeout=3", "queryTimeout=3s"},
                        {"socketTimeout=2000 hads.queryTimeout=9s", "queryTimeout=9s"}});
  checkMeanings(mybatis, {{"defaultNetworkTimeout=1500", "queryTimeout=1500ms"}});
}

TEST_CASE("DBCP 1's keys have DBCP 1's meanings") {
  checkMeanings(dbcp, {{"maxActive=20 maxWait=1500", "maxActive=20 maxWait=1500ms"},
                       {"maxActive=-1 maxWait=0", "maxActive=10000 maxWait=365d"},
                       {"removeAbandoned=true removeAbandonedTimeout=7", "reclaimAfter=7s"},
                       {"initConnectionSqls=a", "initSql=a"}});
}

TEST_CASE("a value that its pool would correct is corrected in the same way, with a warning") {
  struct Row {
    SettingsDialect dialect;
    std::string given;
    std::string sameAs;
  };
  for (const Row& row : std::vector<Row>{
           {hikari, "minimumIdle=20 maximumPoolSize=5", "maximumPoolSize=5"},
           {hikari, "maxLifetime=1800", ""},
           {hikari, "keepaliveTime=29999", "keepaliveTime=0"},
           {hikari, "maxLifetime=60000 keepaliveTime=60000", "maxLifetime=60000 keepaliveTime=0"},
           {hikari, "leakDetectionThreshold=1999", ""},
           {hikari, "leakDetectionThreshold=1800001", ""},
           {hikari, "minimumIdle=1 idleTimeout=600", "minimumIdle=1"},
           {hikari, "minimumIdle=1 idleTimeout=1799001", "minimumIdle=1 idleTimeout=0"},
           {dbcp, "minIdle=5 maxIdle=2", "minIdle=2 maxIdle=2"},
           {dbcp, "maxTotal=2 initialSize=5", "maxTotal=2 initialSize=2"},
           {c3p0, "minPoolSize=20", "minPoolSize=15"},
           {c3p0, "initialPoolSize=20", "initialPoolSize=15"}}) {
    INFO(row.given);
    const detail::FileContent corrected = contentWith(row.dialect, row.given);
    const detail::FileContent expected = contentWith(row.dialect, row.sameAs);
    CHECK(changes(expected.settings.config.pool, corrected.settings.config.pool).empty());
    CHECK(corrected.warnings.size() == 1);
    CHECK(expected.warnings.empty());
  }
  CHECK(linesOf(contentWith(hikari, "maxLifetime=1800").warnings) ==
        Holds{":2: maxLifetime is below 30000 ms; 30m is used instead"});
  checkMeanings(hikari, {{"maxLifetime=1800 hads.maxLifetime=2s", "maxLifetime=2s"}});
  // Druid refuses to start with these.
  CHECK(faultOf([] { contentWith(druid, "minIdle=9 maxActive=2"); }) == Holds{"is above"});
}

TEST_CASE("each dialect names the database, the user and the driver's options in its own way") {
  const std::map<SettingsDialect, std::string> texts{
      {hads, "url=jdbc:mysql://h/d\nusername=u\npassword=p\ndriver.useSSL=true"},
      {druid,
       "druid.url=jdbc:mysql://h/d\nusername=u\npassword=p\nconnectionProperties=useSSL=true;"},
      {hikari, "jdbcUrl=jdbc:mysql://h/d\ndataSource.user=u\npassword=p\ndataSource.useSSL=true"},
      {dbcp, "url=jdbc:mysql://h/d\nconnectionProperties=user=u; password=p; useSSL=true"},
      {c3p0, "c3p0.jdbcUrl=jdbc:mysql://h/d\nuser=u\npassword=p\nproperties.useSSL=true"},
      {mybatis,
       "driver=com.mysql.jdbc.Driver\nurl=jdbc:mysql://h/d\nusername=u\npassword=p\n"
       "driver.useSSL=true\ntype=POOLED"}};
  for (const auto& [dialect, text] : texts) {
    const Endpoint url = detail::resolveEndpoint(recipeOf(dialect, text).content.nodes.at(0));
    CHECK(url.host + url.database + url.username + url.password == "hdup");
    CHECK((url.parameters == decltype(url.parameters){{"useSSL", "true"}}));
  }
}

TEST_CASE("HikariCP's parts of an address make a URL in which they stay text") {
  const Endpoint url =
      detail::resolveEndpoint(recipeOf(hikari,
                                       "dataSourceClassName=org.postgresql.ds.PGSimpleDataSource\n"
                                       "dataSource.serverName=::1\ndataSource.portNumber=5433\n"
                                       "dataSource.databaseName=a?b=c")
                                  .content.nodes.at(0));
  CHECK(url.host == "::1");
  CHECK(url.port == 5433);
  CHECK(url.database == "a?b=c");
  CHECK(url.parameters.empty());
}

TEST_CASE("a Spring Boot file is read under its prefix, with dashed keys") {
  const detail::Recipe recipe = recipeOf(druid, R"(
server.port=8080
spring.datasource.type=com.alibaba.druid.pool.DruidDataSource
spring.datasource.url=jdbc:mysql://db.example/shop?useSSL=false&serverTimezone=GMT%2B8
spring.datasource.driver-class-name=com.mysql.cj.jdbc.Driver
spring.datasource.druid.max-active=20
spring.datasource.druid.stat-view-servlet.url-pattern=/druid/*
spring.datasource.druid.web-stat-filter.enabled=true
spring.datasource.hads.maxWait=2s
)",
                                         "spring.datasource");
  CHECK(changes({}, recipe.content.settings.config.pool) == "maxActive=20 maxWait=2s");
  CHECK(recipe.content.warnings.size() == 2);
  CHECK(faultOf([] { recipeOf(druid, "url=sqlite:a", "spring"); }) ==
        "db.properties: no key is under the prefix 'spring'");
}

TEST_CASE("every known key that has no sense here gets one notice and changes nothing") {
  for (const SettingsDialect dialect : {druid, hikari, dbcp, c3p0, mybatis}) {
    const PoolConfig defaults = contentWith(dialect, "").settings.config.pool;
    for (const detail::SkippedKeys& row : detail::dialectOf(dialect).skippedKeys) {
      for (const std::string_view stem : detail::ascii::words(row.keys)) {
        const std::string key = std::string{stem} + (stem.ends_with('.') ? "any" : "");
        const detail::FileContent content = contentWith(dialect, key + "=1");
        CHECK(linesOf(content.warnings) ==
              "db.properties:2: " + key + " has no effect: " + std::string{row.why});
        CHECK(changes(defaults, content.settings.config.pool).empty());
      }
    }
  }
}

TEST_CASE("an unknown key, another dialect's, or one that cannot be done without is a fault") {
  const auto fault = [](SettingsDialect dialect, const char* keys) {
    return faultOf([&] { contentWith(dialect, keys); });
  };
  CHECK(fault(hikari, "maximumPoolSiz=1") == Holds{"did you mean 'maximumPoolSize'?"});
  CHECK(fault(hikari, "maxActive=1") == Holds{"did you mean 'hads.maxActive'?"});
  CHECK(fault(hads, "maximumPoolSize=1") == Holds{"'maximumPoolSize' is unknown"});
  CHECK(fault(druid, "testWhileIdle=yes") == Holds{"'yes' is not false or true"});
  CHECK(fault(druid, "connectionProperties=config.decrypt=true") == Holds{"cannot be true"});
  CHECK(fault(c3p0, "autoCommitOnClose=true") == Holds{"cannot be true"});
}

TEST_CASE("Druid's high-availability source keeps its keys") {
  const detail::Recipe recipe = recipeOf(druid, R"(
type=com.alibaba.druid.pool.ha.HighAvailableDataSource
selector=stickyRandom
propertyPrefix=ha
allowEmptyPoolWhenUpdate=true
poolPurgeIntervalSeconds=60
connectionProperties=druid.ha.random.checkingIntervalSeconds=3;druid.ha.random.blacklistThreshold=2
)");
  const Config& config = recipe.content.settings.config;
  CHECK(recipe.nodeFile == "/conf/ha-datasource.properties");
  CHECK(recipe.content.settings.selector == detail::SelectorKind::stickyRandom);
  CHECK(config.prefix == "ha");
  CHECK(config.allowEmptyPoolWhenUpdate);
  CHECK(config.health.probeInterval == std::chrono::seconds{3});
  CHECK(config.health.failureThreshold == 2);
  CHECK(recipe.content.warnings.size() == 1);
}

}  // namespace
}  // namespace hads::test
