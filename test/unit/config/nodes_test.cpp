#include <doctest/doctest.h>

#include <sys/stat.h>

#include "config/node_check.hpp"
#include "support/temp_dir.hpp"
#include "unit/config/reading.hpp"

namespace hads::test {
namespace {

TEST_CASE("a node takes its own keys, driver options and any pool setting") {
  const NodeConfig node = contentOf(
                              "a.url=postgresql://db.example/shop\na.user=app\na.weight=3\n"
                              "a.group=east\na.priority=-1\na.role=replica\na.maxWait=100\n"
                              "a.driver.sslmode=require\na.driverClassName=org.postgresql.Driver\n")
                              .nodes.at(0);
  CHECK((node == NodeConfig{.name = "a",
                            .url = "postgresql://db.example/shop",
                            .username = "app",
                            .driver = "org.postgresql.Driver",
                            .driverOptions = {{"sslmode", "require"}},
                            .weight = 3,
                            .group = "east",
                            .priority = -1,
                            .role = Role::replica,
                            .pool = {{"maxWait", "100ms"}},
                            .origin = Origin::file,
                            .directory = "/conf"}));
}

TEST_CASE("a node takes Spring's spellings of its URL and its driver") {
  const auto plain = contentOf("a.url=jdbc:sqlite:a\na.driver=org.sqlite.JDBC").nodes;
  for (const char* text : {
           "a.jdbc-url=jdbc:sqlite:a\na.driver-class-name=org.sqlite.JDBC",
           "a.driver-class-name=org.sqlite.JDBC\na.jdbcUrl=jdbc:sqlite:a",
           R"({"a": {"jdbc-url": "jdbc:sqlite:a", "driver-class-name": "org.sqlite.JDBC"}})",
       }) {
    const detail::FileContent content = contentOf(text);
    CHECK((content.nodes == plain));
    CHECK(linesOf(content.warnings).empty());
  }
  CHECK(namesOf(recipeOf(SettingsDialect::hads, "a.jdbc-url=sqlite:a\nb.jdbcUrl=sqlite:b")
                    .content.nodes) == "a b");
  CHECK(namesOf(contentOf("a.url=tcp://h/d\na.driver-class-name=postgresql").nodes) == "a");
  CHECK(faultOfText(R"({"a": {"jdbc-url": ["sqlite:a"]}})") == Holds{"cannot be a list"});
}

TEST_CASE("of two spellings of a node's key the later one wins, with a warning") {
  const detail::FileContent content = contentOf(
      "a.url=sqlite:old\na.jdbc-url=sqlite:new\n"
      "a.driver-class-name=org.postgresql.Driver\na.driverClassName=org.sqlite.JDBC");
  REQUIRE(namesOf(content.nodes) == "a");
  CHECK(content.nodes[0].url == "sqlite:new");
  CHECK(content.nodes[0].driver == "org.sqlite.JDBC");
  CHECK(linesOf(content.warnings) == Holds{"a.jdbc-url replaces url, set on line 1"});
  CHECK(linesOf(content.warnings) == Holds{"a.driverClassName replaces driver, set on line 3"});
}

TEST_CASE("shared credentials fill in whichever part a node lacks") {
  std::vector<std::string> logins;
  for (const NodeConfig& node :
       contentOf("hads.username=app\nhads.password=shared\na.url=mysql://h/d\n"
                 "b.url=mysql://h/d\nb.password=own\nc.url=mysql://admin:inUrl@h/d\n")
           .nodes) {
    const Endpoint endpoint = detail::resolveEndpoint(node);
    logins.push_back(endpoint.username + ":" + endpoint.password);
  }
  CHECK(linesOf(logins) == "app:shared\napp:own\nadmin:inUrl");
}

TEST_CASE("other applications' keys are left alone") {
  const detail::FileContent content = contentOf(
      "db.url=sqlite:a\napi.url=https://api.example\napi.password=${env:HADS_TEST_UNSET}\n"
      "cache.url=redis://cache.example\nserver.port=x\nserver.port=y\nmaxActive=many\n");
  CHECK(namesOf(content.nodes) == "db");
  CHECK(linesOf(content.warnings).empty());
}

TEST_CASE("a slip of the hand is a fault, so that no node or setting drops out unseen") {
  for (const auto& [line, cause] : Properties{
           {"b.URL=sqlite:b", "did you mean 'b.url'?"},
           {"b.jdbc_url=sqlite:b", "did you mean 'b.url'?"},
           {"b.jdbc-url=sqlite:b # spare", "a comment needs a line of its own"},
           {"b.jdbcUrl\u00A0=sqlite:b", "invisible character"},
           {"b.urlsqlite:b", "did you mean 'b.url'?"},
           {"b.url=postgressql://h/d", "no driver for 'postgressql'"},
           {"b.url=", "the URL is empty"},
           {"b.url=\"sqlite:b\"", "quotes count as part of a value"},
           {"b.url=sqlite:b # spare", "a comment needs a line of its own"},
           {"b.url\u00A0=sqlite:b", "invisible character"},
           {"\uFEFFb.url=sqlite:b", "invisible character"},
           {";b.url=sqlite:b", "a comment starts with # or !"},
           {".url=sqlite:b", "needs a name"},
           {"a.pasword=x", "did you mean 'a.password'?"},
           {"a.wieght=2", "did you mean 'a.weight'?"},
           {"had.maxActive=2", "did you mean 'hads.maxActive'?"},
           {"hads.pool.maxActive=2", "did you mean 'hads.maxActive'?"},
           {"hads.maxWait=5s # short", "a comment needs a line of its own"},
       }) {
    const std::string fault = faultOfText("a.url=sqlite:a\n" + line);
    CHECK(fault == Holds{"db.properties:2: "});
    CHECK(fault == Holds{cause});
  }
}

TEST_CASE("what is doubtful but has a meaning in Java is kept, with a warning") {
  for (const auto& [line, warning] : Properties{
           {"db1.password=pw ", "ends in a blank"},
           {"db1.password=\"pw\"", "is in quotes"},
           {"db1.comment=old", "is no setting of the node db1"},
           {"db2.username=app", "db2 is no node, as there is no db2.url"},
           {"hads.zookeeper.path=/db", "no effect while hads.zookeeper.connect is empty"},
       })
    CHECK(linesOf(contentOf("db1.url=sqlite:a\n" + line).warnings) == Holds{warning});
  CHECK(contentOf("a.url=sqlite:a\na.password=pw ").nodes.at(0).password == "pw ");
  CHECK(contentOf("a.url=sqlite:a\na.password=pw\\ ").warnings.empty());
}

TEST_CASE("a file that yields no node says why") {
  CHECK(faultOfText(" \r\n") == "db.properties: the file is empty");
  CHECK(faultOfText("# none") == "db.properties: no node: a node is a key such as db1.url");
  CHECK(faultOfText("url=sqlite:a") == Holds{"'url' on line 1 lacks a node's name"});
  CHECK(faultOfText("a.address=jdbc:sqlite:a") == Holds{"does not end in .url"});
  CHECK(faultOfText("jdbc-url=sqlite:a") == Holds{"'jdbc-url' on line 1 lacks a node's name"});
  CHECK(faultOfText("hads.prefix=ha\nhab.a.url=sqlite:a") == Holds{"is outside that prefix"});
  CHECK(faultOfText("a.url=https://a.example") == Holds{"is not the URL of a database"});
}

TEST_CASE("with an end marker, no part of a properties file passes for the whole") {
  const std::string head = "hads.requireEnd=true\n";
  const std::string rest = "a.url=sqlite:a.db\nb.url=sqlite:b.db\nhads.end=true";
  CHECK(namesOf(contentOf(head + rest).nodes) == "a b");
  for (std::size_t size = 0; size < rest.size(); ++size)
    CHECK(faultOfText(head + rest.substr(0, size)) == Holds{"the file is incomplete"});
}

TEST_CASE("a path that is no readable file is refused without blocking") {
  const TempDir dir;
  REQUIRE(::mkfifo(dir.file("pipe").c_str(), 0600) == 0);
  for (const auto& [path, cause] : Properties{{dir.file("pipe"), "not a regular file"},
                                              {dir.file("gone"), "gone: No such file"},
                                              {dir.path(), "it is a folder"},
                                              {"", "is empty"}})
    CHECK(faultOf([&given = path] { Config::fromFile(given); }) == Holds{cause});
}

}  // namespace
}  // namespace hads::test
