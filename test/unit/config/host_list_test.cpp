#include "endpoint/host_list.hpp"

#include <doctest/doctest.h>
#include <fmt/format.h>

#include "config/node_check.hpp"
#include "support/temp_dir.hpp"
#include "unit/config/reading.hpp"

// The addresses here are parsed, never dialled.

namespace hads::test {
namespace {

/// Each node as `name=user:password@host:port/database&parameter=value`.
std::string placesOf(const std::vector<NodeConfig>& nodes) {
  std::string text;
  for (const NodeConfig& node : nodes) {
    const Endpoint at = detail::resolveEndpoint(node);
    text += fmt::format("{}{}={}:{}@{}:{}/{}", text.empty() ? "" : " ", node.name, at.username,
                        at.password, at.host, at.port.value_or(0), at.database);
    for (const auto& [name, value] : at.parameters) text += fmt::format("&{}={}", name, value);
  }
  return text;
}

void checkPlaces(const Properties& cases) {
  for (const auto& [url, places] : cases) {
    INFO(url);
    CHECK(placesOf(Config::fromUrl(url).nodes) == places);
  }
}

std::vector<NodeConfig> hostsInFile(const std::string& text) {
  return detail::nodesOfHosts(contentOf(text).nodes.at(0));
}

TEST_CASE("the URLs of libpq and pgjdbc give a node for each host") {
  checkPlaces({
      {"postgresql://u:p%2C@a:1,b/d?sslmode=require",
       "a:1=u:p,@a:1/d&sslmode=require b=u:p,@b:0/d&sslmode=require"},
      {"postgres://u:p,q@r@[::1]:1,[::2]", "[::1]:1=u:p,q@r@::1:1/ ::2=u:p,q@r@::2:0/"},
      {"postgresql://a,b:2/d", "a=:@a:0/d b:2=:@b:2/d"},
      {"postgresql://a,b/d?port=7", "a:7=:@a:7/d b:7=:@b:7/d"},
      {"postgresql://x:7/d?host=a,b", "a:7=:@a:7/d b:7=:@b:7/d"},
      {"postgresql:///d?host=a,/run/pg&port=1,2", "a:1=:@a:1/d /run/pg:2=:@/run/pg:2/d"},
      {"postgresql://%2Frun%2Fpg,%40pg/d", "/run/pg=:@/run/pg:0/d @pg=:@@pg:0/d"},
      {"postgresql://a,b,a/d", "a=:@a:0/d b=:@b:0/d"},
      {"jdbc:postgresql://a:1,b:2/d?user=u&password=p+q%2B", "a:1=u:p q+@a:1/d b:2=u:p q+@b:2/d"},
      {"jdbc:postgresql:d?PGHOST=a,b&PGPORT=1,2", "a:1=:@a:1/d b:2=:@b:2/d"},
  });
}

TEST_CASE("libpq's key=value strings give a node for each host") {
  checkPlaces({
      {"host=a,b port=1 dbname=d user=u", "a:1=u:@a:1/d b:1=u:@b:1/d"},
      {"host=a,b port=,2", "a=:@a:0/ b:2=:@b:2/"},
      {R"( host = a  password = 'p \'q\\'dbname=my\ d user='')", R"(a=:p 'q\@a:0/my d)"},
      {"host=x host=::1,/run/pg\n\tport=1", "[::1]:1=:@::1:1/ /run/pg:1=:@/run/pg:1/"},
      {"host=a,a hostaddr=192.0.2.1,::1",
       "192.0.2.1=:@a:0/&hostaddr=192.0.2.1 ::1=:@a:0/&hostaddr=::1"},
      {"hostaddr=192.0.2.1", "192.0.2.1=:@192.0.2.1:0/&hostaddr=192.0.2.1"},
      {"dbname=d options='-c a=b&c'", "default=:@:0/d&options=-c a=b&c"},
  });
}

TEST_CASE("the URLs of both Connector/J give a node for each host") {
  for (const std::string start :
       {"mysql:", "jdbc:mysql:", "jdbc:mysql:loadbalance:", "jdbc:mysql:replication:",
        "jdbc:mariadb:failover:", "jdbc:mariadb:sequential:", "jdbc:mariadb:load-balance-read:"})
    checkPlaces({{start + "//a:1, [::1]/d?user=u", "a:1=u:@a:1/d ::1=u:@::1:0/d"}});
  checkPlaces({
      {"jdbc:mysql:replication://a/d", "a=:@a:0/d"},
      {"jdbc:mysql://u:p@[a:1,b:2]/d", "a:1=u:p@a:1/d b:2=u:p@b:2/d"},
      {"jdbc:mysql://u:p@a,v:q@[b,c]/d", "a=u:p@a:0/d b=v:q@b:0/d c=v:q@c:0/d"},
      {"jdbc:mysql://u:p@q,r@a/d", "a=u:p@q,r@a:0/d"},
      {"jdbc:mysql://(host=a,port=1,user=v,password=%29),b/d?user=u", "a:1=v:)@a:1/d b=u:@b:0/d"},
      {"jdbc:mysql://u:p@[address=(host=a)(port=1),(host=::1)]/d", "a:1=u:p@a:1/d ::1=u:p@::1:0/d"},
      {"jdbc:mariadb://address=(localSocket=/run/s)(sslMode=disable),b/d?sslMode=trust",
       "/run/s=:@:0/d&sslMode=trust&localSocket=/run/s&sslMode=disable b=:@b:0/d&sslMode=trust"},
  });
}

TEST_CASE("a URL of one host, or of SQLite, is a whole configuration too") {
  checkPlaces({{" mysql://u@a:1/d\n", "a:1=u:@a:1/d"}, {"sqlite:a,b.db", "default=:@:0/a,b.db"}});
}

TEST_CASE("neither the order of the hosts nor their types fix a role") {
  const Config config = Config::fromUrl(
      "jdbc:mysql:replication://address=(type=source)(host=a)(protocol=tcp),"
      "address=(host=b)(type=replica)/d");
  CHECK(placesOf(config.nodes) == "a=:@a:0/d b=:@b:0/d");
  for (const NodeConfig& node : config.nodes) {
    CHECK(node.role == Role::automatic);
    CHECK(node.priority == 0);
  }
}

TEST_CASE("a parameter that asks for a role sets borrowFrom") {
  for (const auto& [url, wanted] :
       {std::pair{"host=a,b target_session_attrs=read-write", BorrowFrom::primary},
        {"host=a,b target_session_attrs=prefer-standby", BorrowFrom::preferReplica},
        {"host=a,b", BorrowFrom::preferPrimary},
        {"jdbc:postgresql://a,b/d?targetServerType=primary", BorrowFrom::primary},
        {"jdbc:postgresql://a,b/d?targetServerType=any", BorrowFrom::any}}) {
    const detail::CheckedNode checked = detail::checkNode(Config::fromUrl(url).nodes.at(1), {});
    CHECK(checked.borrowFrom.value_or(BorrowFrom::preferPrimary) == wanted);
    CHECK(checked.notice.empty());
  }
}

TEST_CASE("a malformed list of hosts is refused with its cause") {
  for (const auto& [url, cause] : Properties{
           {"", "the URL is empty"},
           {"host=a,b,c port=1,2", "3 values for host but 2 for port"},
           {"host=a hostaddr=::1,::2", "1 values for host but 2 for hostaddr"},
           {"host='a", "closing quote"},
           {"host=a b", "a word without ="},
           {"host=a,b port=x", "no number from 1 to 65535"},
           {"host=a,b sslmod=require", "sslmod"},
           {"host=a&b", "other characters"},
           {"host=a hostaddr=x=y", "malformed address"},
           {"host=a:5432,b:5432", "port inside the name of a host"},
           {"postgresql:///d?host=a:5432,b", "port inside the name of a host"},
           {"jdbc:mysql://(host=a:3306),b/d", "port inside the name of a host"},
           {"jdbc:mariadb://a,[:802]:/d", "port inside the name of a host"},
           {"postgresql://a,b:0/d", "no number from 1 to 65535"},
           {"postgresql://a,[::1/d", "closing bracket"},
           {"postgresql://a" + std::string(100, ','), "limit of 100 hosts"},
           {"jdbc:mysql:fabric://a,b/d", "unknown mode"},
           {"jdbc:mysql://address=(host=a/d", "address=(host=NAME)"},
           {"jdbc:mysql://(host=a,port)/d", "without a value"},
           {"jdbc:mariadb://address=(pipe=p)/d", "named pipe"},
           {"jdbc:mysql://(host=a,user=u),(host=a,user=v)/d", "one host twice"},
           {"jdbc:mysql+srv://a/d", "no driver for 'mysql+srv'"},
       }) {
    INFO(url);
    CHECK(faultOf([&text = url] { Config::fromUrl(text); }) == Holds{cause});
  }
}

TEST_CASE("no name or message from a list of hosts shows a password") {
  const auto shownOf = [](const std::string& url) {
    std::string shown;
    const std::string fault = faultOf([&] {
      for (const NodeConfig& node : Config::fromUrl(url).nodes) {
        const detail::CheckedNode checked = detail::checkNode(node, {});
        shown += node.name + checked.displayUrl + checked.notice;
      }
    });
    return shown + fault;
  };
  for (const std::string form :
       {"postgresql://app:{}@a:1,b:2/d", "jdbc:mysql:replication://app:{}@a,b/d",
        "jdbc:mysql://app:{0}@a,app:{0}@b/d", "jdbc:mysql://(host=a,password={}),b/d",
        "jdbc:mysql://address=(host=a)(password={}),b/d", "host=a,b user=app password={} dbname=d",
        "host=a,b dbname='d' password='{}'", "dbname=postgresql://app:{}@a/d"}) {
    for (const char mark : std::string_view{"@/?#:%[]();,= '\"+\\&"}) {
      const std::string url = fmt::format(fmt::runtime(form), fmt::format("tiger{}tiger", mark));
      CHECK_MESSAGE((shownOf(url) != Holds{"tiger"}), url);
    }
    const std::string whole = fmt::format(fmt::runtime(form), "tiger");
    for (std::size_t at = 0; at < whole.size(); ++at) {
      const std::string damaged = std::string{whole}.erase(at, 1);
      CHECK_MESSAGE((shownOf(damaged) != Holds{"tiger"}), damaged);
    }
  }
}

TEST_CASE("the hosts of a URL in a file share the node's other keys") {
  for (const char* text :
       {"o1.url=postgresql://a,b:2/"
        "d\no1.cluster=orders\no1.username=u\no1.weight=3\no1.maxActive=2",
        R"({"o1": {"url": "host=a,b port=,2 dbname=d", "cluster": "orders", "username": "u",
                   "weight": 3, "maxActive": 2}})"}) {
    const std::vector<NodeConfig> nodes = hostsInFile(text);
    CHECK(placesOf(nodes) == "o1@a=u:@a:0/d o1@b:2=u:@b:2/d");
    for (const NodeConfig& node : nodes) {
      CHECK(node.cluster == "orders");
      CHECK(node.weight == 3);
      CHECK(node.pool.at("maxActive") == "2");
    }
  }
  CHECK(faultOfText("\no1.url=host=a,b sslmode=x") ==
        Holds{":2: node o1: the parameter 'sslmode'"});
}

TEST_CASE("a secret in a list of hosts is read again for each connection, and stays text") {
  const TempDir dir;
  const std::string secret = "${file:" + dir.file("secret") + "}";
  for (const std::string& url :
       {"postgresql://u:" + secret + "@a,b/d", "host=a,b user=u password=" + secret + " dbname=d",
        "host=a,b user=u password='" + secret + "' dbname=d"}) {
    INFO(url);
    dir.write("secret", "");
    const std::vector<NodeConfig> nodes = hostsInFile("n.url=" + url);
    CHECK(placesOf(nodes) == "n@a=u:@a:0/d n@b=u:@b:0/d");
    dir.write("secret", R"(x' host=c\@,&)");
    CHECK(placesOf({nodes.at(1)}) == R"(n@b=u:x' host=c\@,&@b:0/d)");
    // The node does not depend on the other hosts, so it keeps its pool when they change.
    std::string edited = url;
    CHECK(hostsInFile("n.url=" + edited.replace(edited.rfind("a,b"), 3, "c,b")).at(1) ==
          hostsInFile("n.url=" + url).at(1));
  }
}

TEST_CASE("a reference may supply the whole list of hosts") {
  const TempDir dir;
  dir.write("url", "postgresql://u:old@a,b/d\n");
  const std::vector<NodeConfig> nodes = hostsInFile("n.url=${file:" + dir.file("url") + "}");
  dir.write("url", "postgresql://u:new@b,a/d\n");
  CHECK(placesOf(nodes) == "n@a=u:new@a:0/d n@b=u:new@b:0/d");
}

TEST_CASE("a list of hosts from the network may not name a socket") {
  for (const char* url : {"host=a,/run/pg", "host=a,@pg", "host=a,b passfile=/etc/x",
                          "jdbc:mariadb://a,address=(localSocket=/run/s)/d"})
    CHECK(faultOf([url] { detail::checkEachHost({.url = url, .origin = Origin::remote}, {}); }) ==
          Holds{"came over the network"});
}

TEST_CASE("the factory makes a router for a URL with several hosts, and a pool refuses one") {
  using enum detail::SourceKind;
  CHECK(recipeOf(SettingsDialect::hikari, "jdbcUrl=jdbc:postgresql://a,b/d").kind == highAvailable);
  CHECK(recipeOf(SettingsDialect::hads, "url=host=a dbname=d").kind == pooled);
  CHECK(faultOf([] { recipeOf(SettingsDialect::hads, "type=pooled\nurl=mysql://a,b/d"); }) ==
        Holds{"a pool connects to one"});
}

}  // namespace
}  // namespace hads::test
