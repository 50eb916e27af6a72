#include <doctest/doctest.h>

#include "drivers/postgresql/target.hpp"
#include "integration/postgresql/client.hpp"

namespace hads::test {
namespace {

using namespace std::chrono_literals;
using detail::pg::Target;
using detail::pg::translate;

Target fromJdbc(const std::string& query) {
  return translate(endpointOf("jdbc:postgresql://db.example/shop?" + query));
}

Target fromNative(const std::string& query) {
  return translate(endpointOf("postgresql://db.example/shop?" + query));
}

Target fromRemote(const std::string& url) {
  Endpoint endpoint = endpointOf(url);
  endpoint.remote = true;
  return translate(endpoint);
}

TEST_CASE("JDBC parameters are translated, with their units") {
  const Target target = fromJdbc(
      "connectTimeout=3&socketTimeout=20&ApplicationName=till&currentSchema=a,b&tcpKeepAlive=false"
      "&readOnly=true&prepareThreshold=0&channelBinding=require");
  CHECK(target.report.connectTimeout == 3s);
  CHECK(target.report.queryTimeout == 20s);
  CHECK(target["application_name"] == "till");
  CHECK(target["keepalives"] == "0");
  CHECK(target["channel_binding"] == "require");
  CHECK(target.searchPath == "a,b");
  CHECK(target.readOnly);
  CHECK_FALSE(target.keepsState);
  CHECK(target.report.skipped.empty());

  CHECK(fromJdbc("loginTimeout=1.5&connectTimeout=9").report.connectTimeout == 1500ms);
  CHECK(fromNative("connect_timeout=1").report.connectTimeout == 1s);
  CHECK_FALSE(fromJdbc("connectTimeout=0").report.connectTimeout);
}

TEST_CASE("Java-only parameters are skipped by name, and libpq's URLs allow no unknown one") {
  const std::vector<std::string> skipped{"reWriteBatchedInserts", "madeUp"};
  CHECK(fromJdbc("reWriteBatchedInserts=true&madeUp=1").report.skipped == skipped);
  CHECK(fromNative("target_session_attrs=read-write").report.skipped.size() == 1);
  CHECK_THROWS_WITH_AS(fromNative("madeUp=1"), doctest::Contains("madeUp"), ConfigError);
}

TEST_CASE("the Java driver's values are understood in any case, its defaults included") {
  CHECK(fromJdbc("gssEncMode=REQUIRE")["gssencmode"] == "require");
  CHECK(fromJdbc("gssEncMode=allow&sslmode=require")["gssencmode"] == "disable");
  CHECK(fromJdbc("PGPORT=5433&PGDBNAME=till")["dbname"] == "till");
  CHECK(fromJdbc("queryTimeout=2&socketTimeout=2147484").report.queryTimeout == 2s);
  CHECK_FALSE(fromJdbc("readOnly=true&readOnlyMode=ignore").readOnly);
  CHECK_FALSE(fromJdbc("preferQueryMode=simple").keepsState);
  CHECK_FALSE(fromJdbc("preparedStatementCacheQueries=0&prepareThreshold=5").keepsState);
  CHECK(fromJdbc("preferQueryMode=extended&preparedStatementCacheQueries=256").keepsState);

  const std::string url = "jdbc:" + sharedServer(ServerKind::postgres).url() + "?";
  for (const char* query :
       {"gssEncMode=allow", "gssEncMode=Prefer", "gssEncMode=disable", "channelBinding=PREFER",
        "sslNegotiation=postgres", "gsslib=auto&gssResponseTimeout=5000&useSpnego=false",
        "sslfactory=org.postgresql.ssl.LibPQFactory&sslfactoryarg=&socketFactory=",
        "sslhostnameverifier=org.postgresql.ssl.PGjdbcHostnameVerifier", "replication=false",
        "sslcert=&sslkey=&ssl=false", "protocolVersion=3&stringtype=varchar&loginTimeout=0"}) {
    INFO(std::string{query});
    CHECK(Client{url + query}.value("SELECT 1") == "1");
  }
}

TEST_CASE("a bad value is refused") {
  for (const char* query :
       {"connectTimeout=soon", "connectTimeout=-1", "socketTimeout=nan", "socketTimeout=1e30",
        "ssl=yes", "sslmode=always", "sslmode=", "keepalives_idle=5s", "port=70000", "host=a,b",
        "client_encoding=LATIN1", "replication=database", "service=shop", "gssEncMode=maybe",
        "channelBinding=1"}) {
    INFO(query);
    CHECK_THROWS_AS(fromJdbc(query), ConfigError);
  }
}

TEST_CASE("a request for TLS is honoured or refused") {
  CHECK(fromJdbc("ssl=true")["sslmode"] == "verify-full");
  CHECK(fromJdbc("ssl")["sslmode"] == "verify-full");
  CHECK(fromJdbc("sslMode=VERIFY-CA")["sslmode"] == "verify-ca");
  CHECK(fromJdbc("sslmode=require&ssl=false")["sslmode"] == "require");
  CHECK(fromJdbc("ssl=true&sslfactory=org.postgresql.ssl.NonValidatingFactory")["sslmode"] ==
        "require");
  CHECK(fromNative("ssl=true")["sslmode"] == "require");
  CHECK(fromNative("sslrootcert=ca.crt")["sslmode"] == "verify-ca");
  CHECK(fromNative("sslmode=require")["gssencmode"] == "disable");

  for (const char* query :
       {"ssl=true&sslmode=prefer", "useSSL=true", "sslhostnameverifier=a.B", "socketFactory=a.B",
        "sslfactory=org.postgresql.ssl.DefaultJavaSSLFactory", "sslmode=require&host=/run"}) {
    INFO(query);
    CHECK_THROWS_AS(fromJdbc(query), ConfigError);
  }
}

TEST_CASE("relative paths start at the endpoint's folder") {
  Endpoint endpoint = endpointOf("postgresql://db.example/shop?sslrootcert=ca.crt&sslkey=/k");
  endpoint.directory = "/etc/shop";
  const Target target = translate(endpoint);
  CHECK(target["sslrootcert"] == "/etc/shop/ca.crt");
  CHECK(target["sslkey"] == "/k");
}

TEST_CASE("a remote URL may name no file, socket or second address") {
  const std::string url = "postgresql://db.example/shop?";
  CHECK(fromRemote(url + "sslmode=verify-full&ApplicationName=a&connectTimeout=2").demandsTls());
  for (const char* query : {"passfile=x", "sslcert=x", "sslKey=x", "sslrootcert=x", "sslcrl=x",
                            "sslcrldir=x", "service=x", "host=x", "hostaddr=x", "options=x"}) {
    INFO(query);
    CHECK_THROWS_WITH_AS(fromRemote(url + query), doctest::Contains("network"), ConfigError);
  }
  CHECK_THROWS_AS(fromRemote("postgresql://%2Frun/shop"), ConfigError);
  CHECK_THROWS_AS(fromRemote("postgresql:///shop"), ConfigError);
}

}  // namespace
}  // namespace hads::test
