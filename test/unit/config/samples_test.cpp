#include <doctest/doctest.h>

#include "config/node_check.hpp"
#include "listeners/zookeeper/znode_format.hpp"
#include "unit/config/reading.hpp"

// Files as they are found in use. Their addresses are parsed, never dialled.

namespace hads::test {
namespace {

const std::string kDruidFile = R"(
ha.db1.url=jdbc:mysql://localhost:3306/test?useUnicode=true&characterEncoding=utf-8&allowMultiQueries=true
ha.db1.username=app
ha.db1.password=secret
ha.db2.url=jdbc:mariadb://127.0.0.1:3307/testDb?create=true&autoReconnect=true&failOverReadOnly=false&rewriteBatchedStatements=true&zeroDateTimeBehavior=round&useCompression=true&serverTimezone=UTC&enabledTLSProtocols=TLSv1.2&allowLocalInfile=false
ha.db2.username=app
ha.db2.password=s3\:cr\=t#
ha.db3.url=jdbc\:postgresql\://[\:\:1]\:5432/shop?sslmode\=verify-full&currentSchema\=sales&ApplicationName\=till&connectTimeout\=3
ha.db3.username=app
hab.db1.url=jdbc:sqlite:other.db
hb.db1.url=jdbc:mysql://localhost/reports
logging.level.root=WARN
)";

TEST_CASE("a Druid file gives every node, or those under a prefix of whole segments") {
  CHECK(namesOf(contentOf(kDruidFile).nodes) == "ha.db1 ha.db2 ha.db3 hab.db1 hb.db1");
  for (const char* prefix : {"hads.prefix=ha", "hads.prefix=ha.", "hads.propertyPrefix=ha"})
    CHECK(namesOf(contentOf(kDruidFile + prefix).nodes) == "ha.db1 ha.db2 ha.db3");
  CHECK(linesOf(contentOf(kDruidFile).warnings).empty());
}

TEST_CASE("a Druid file keeps its escaped passwords and its requests for TLS") {
  const std::vector<NodeConfig> nodes = contentOf(kDruidFile).nodes;
  CHECK(detail::resolveEndpoint(nodes[1]).password == "s3:cr=t#");
  const std::string skipped = detail::checkNode(nodes[1], {}).notice;
  CHECK(skipped == Holds{"autoReconnect"});
  CHECK(skipped != Holds{"enabledTLSProtocols"});

  const Endpoint endpoint = detail::resolveEndpoint(nodes[2]);
  CHECK(endpoint.host == "::1");
  CHECK(endpoint.parameters.at(0).second == "verify-full");
  const detail::CheckedNode checked = detail::checkNode(nodes[2], {});
  CHECK(checked.notice.empty());
  CHECK(checked.pool.connectTimeout == std::chrono::seconds{3});
}

TEST_CASE("a file from Notepad reads like a clean one") {
  const detail::FileContent content = contentOf(
      "\xEF\xBB\xBF# Replicas for the shop\r\n\r\n"
      "east.url = jdbc:sqlite:données/east.db \r\n\r\n"
      "! second site\r\n"
      "  west.url : jdbc:sqlite:\\\r\n      donn\\u00e9es/west.db");
  REQUIRE(namesOf(content.nodes) == "east west");
  CHECK(detail::resolveEndpoint(content.nodes[0]).database == "données/east.db");
  CHECK(detail::resolveEndpoint(content.nodes[1]).database == "données/west.db");
  CHECK(detail::resolveEndpoint(content.nodes[1]).directory == "/conf");
  CHECK(content.warnings.empty());
}

TEST_CASE("of a node pasted twice the later one wins, and a warning names both lines") {
  const detail::FileContent content = contentOf(
      "db1.url=jdbc:postgresql://localhost:5432/shop\ndb1.username=app\n\n"
      "db1.url=jdbc:postgresql://localhost:5433/shop\ndb1.username=app\n");
  REQUIRE(namesOf(content.nodes) == "db1");
  CHECK(detail::resolveEndpoint(content.nodes[0]).port == 5433);
  CHECK(content.warnings.at(0) ==
        "db.properties:1: 'db1.url' is set on line 1 and again on line 4; the later one wins");
}

TEST_CASE("a file with four faults is refused with all four, and without its password") {
  const std::string fault = faultOfText(
      "db1.url=sqlite:a.db\nhads.maxActiv=4\nhads.maxWait=soon\ndb2.ulr=sqlite:b.db\n"
      "db2.username=app\ndb3.url=jdbc:oracle:thin:app/tiger@localhost:1521:shop\n");
  CHECK(fault == Holds{":2: 'hads.maxActiv' is unknown; did you mean 'hads.maxActive'?\n"});
  CHECK(fault == Holds{":3: hads.maxWait: 'soon' is no duration"});
  CHECK(fault == Holds{":4: 'db2.ulr' is unknown; did you mean 'db2.url'?\n"});
  CHECK(fault == Holds{":6: node db3: no driver for 'oracle'"});
  CHECK(std::count(fault.begin(), fault.end(), '\n') == 3);
  CHECK(fault != Holds{"tiger"});
}

NodeConfig nodeOfDruidZnode(const std::string& prefix) {
  const detail::zookeeper::ZnodeFormat format{
      {.prefix = prefix, .urlTemplate = "jdbc:mysql://${host}:${port}/${database}"}};
  const std::optional<Properties> fields = format.fieldsOf(R"(#
#Fri Dec 25 17:38:20 UTC 2026
hb.host=\:\:1
ha.database=shop
hb.username=app
ha.password=p\#ß\:w\=1 \\密
hb.password=p\#ß\:w\=1 \\密
hb.database=shop
ha.host=127.0.0.1
ha.username=app
hb.port=3306
ha.port=3306
)");
  return format.nodeOf("NodeA", fields.value_or(Properties{}));
}

TEST_CASE("a znode that Druid wrote gives its node") {
  const NodeConfig node = nodeOfDruidZnode("ha");
  CHECK(node.name == "ha.NodeA");
  CHECK(node.url == "jdbc:mysql://127.0.0.1:3306/shop");
  CHECK(node.username == "app");
  CHECK(node.password == R"(p#ß:w=1 \密)");
  CHECK(nodeOfDruidZnode("hb").url == "jdbc:mysql://[::1]:3306/shop");
}

}  // namespace
}  // namespace hads::test
