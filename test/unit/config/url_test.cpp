#include <doctest/doctest.h>

#include "config/node_check.hpp"
#include "endpoint/expansion.hpp"
#include "endpoint/url.hpp"
#include "support/temp_dir.hpp"
#include "unit/config/reading.hpp"

namespace hads::test {
namespace {

std::string partsOf(const Endpoint& url) {
  std::string parts = url.scheme + "|" + url.username + "|" + url.password + "|" + url.host + "|" +
                      (url.port ? std::to_string(*url.port) : "") + "|" + url.database;
  for (const auto& [name, value] : url.parameters)
    parts.append("|").append(name).append("=").append(value);
  return parts;
}

TEST_CASE("a URL is taken apart") {
  for (const auto& [url, parts] : Properties{
           {"postgresql://app:p%40ss@db.example:5432/shop",
            "postgresql|app|p@ss|db.example|5432|shop"},
           {"postgres://app:p@s#s@db.example/shop", "postgres|app|p@s#s|db.example||shop"},
           {"JDBC:MySQL://[::1]:3306/?user=u&password=a%26b&x=1", "mysql|u|a&b|::1|3306||x=1"},
           {"mariadb://[fe80::1%25eth0]/d", "mariadb|||fe80::1%eth0||d"},
           {"postgresql://%2Frun%2Fpg/shop", "postgresql|||/run/pg||shop"},
           {"jdbc:postgresql:shop", "postgresql|||||shop"},
           {"jdbc:postgresql://h/d?x=a+b", "postgresql|||h||d|x=a b"},
           {"postgresql://h/d?x=a+b", "postgresql|||h||d|x=a+b"},
           {"sqlite:my data/100%.db?mode=rwc", "sqlite|||||my data/100%.db|mode=rwc"},
           {"jdbc:sqlite:file:a%20b.db", "sqlite|||||a b.db"},
           {"sqlite:///var/a.db", "sqlite|||||/var/a.db"},
       })
    CHECK(partsOf(detail::parseUrl(url)) == parts);
}

TEST_CASE("a malformed URL is refused with its cause") {
  for (const auto& [url, cause] : Properties{
           {"db.example/shop", "does not start with a scheme"},
           {"postgresql:/db.example/shop", "needs // before its host"},
           {"postgresql://h:65536/d", "no number from 1 to 65535"},
           {"postgresql://h:0/d", "no number from 1 to 65535"},
           {"postgresql://::1/d", "needs brackets"},
           {"postgresql://[::1/d", "closing bracket"},
           {"postgresql://a%2Cb/d", "malformed list of hosts"},
           {"mysql://h/d?a=1&amp;b=2", "&amp;"},
           {"mysql://h/d&a=1", "without a ? before them"},
           {"mysql://h/d%00", "NUL"},
           {"mysql://h/d%2", "write % as %25"},
           {"mysql://h/d\n", "control character"},
           {"sqlite:file://host/a.db", "a local file"},
       })
    CHECK(faultOf([&text = url] { detail::parseUrl(text); }) == Holds{cause});
}

TEST_CASE("credentials come from the node, else from the URL, else from the driver options") {
  NodeConfig node{.url = "mysql://h/d", .driverOptions = {{"user", "c"}, {"password", "C"}}};
  CHECK(partsOf(detail::resolveEndpoint(node)) == "mysql|c|C|h||d");
  node.url = "mysql://b:B@h/d";
  CHECK(partsOf(detail::resolveEndpoint(node)) == "mysql|b|B|h||d");
  node.username = "a";
  node.password = "A";
  CHECK(partsOf(detail::resolveEndpoint(node)) == "mysql|a|A|h||d");
}

TEST_CASE("references expand in local files only, and are read again each time") {
  const TempDir dir;
  const Variable user{"HADS_TEST_USER", "app"};
  NodeConfig node{.url = "mysql://h/d",
                  .username = "${env:HADS_TEST_USER}",
                  .password = "${file:secret}",
                  .origin = Origin::file,
                  .directory = dir.path()};
  dir.write("secret", "\xEF\xBB\xBFone \r\n");
  CHECK(partsOf(detail::resolveEndpoint(node)) == "mysql|app|one |h||d");
  dir.write("secret", "tiger \r\n  \r\n");
  CHECK(detail::resolveEndpoint(node).password == "tiger ");
  dir.write("secret", "${env:HADS_TEST_USER}");
  CHECK(detail::resolveEndpoint(node).password == "${env:HADS_TEST_USER}");
  for (const Origin origin : {Origin::code, Origin::remote}) {
    node.origin = origin;
    CHECK(detail::resolveEndpoint(node).password == "${file:secret}");
  }
}

TEST_CASE("an expanded password cannot change the rest of its URL") {
  const Variable password{"HADS_TEST_PASSWORD", "a@b/c?d&e=%+"};
  const Variable whole{"HADS_TEST_URL", "mysql://h:1/d?x=1"};
  const auto parts = [](const char* url) {
    return partsOf(detail::resolveEndpoint({.url = url, .origin = Origin::file}));
  };
  CHECK(parts("mysql://u:${env:HADS_TEST_PASSWORD}@h/d") == "mysql|u|a@b/c?d&e=%+|h||d");
  CHECK(parts("jdbc:mysql://h/d?password=${env:HADS_TEST_PASSWORD}") == "mysql||a@b/c?d&e=%+|h||d");
  CHECK(parts("${env:HADS_TEST_URL}") == "mysql|||h|1|d|x=1");
}

TEST_CASE("a reference that cannot be read says why") {
  const TempDir dir;
  const auto fault = [&](const char* text) {
    return faultOf([&] { detail::expand(text, dir.path()); });
  };
  CHECK(fault("${env:HADS_TEST_UNSET}") == "the environment variable HADS_TEST_UNSET is not set");
  CHECK(fault("${env:A:-b}") == Holds{"no default"});
  CHECK(fault("${env:A") == Holds{"closing }"});
  CHECK(fault("${file:gone}") == Holds{"gone: No such file"});
  CHECK(fault("${file:.}") == Holds{"it is a folder"});
  CHECK(detail::expand("$${env:A} ${a} $$", "") == "${env:A} ${a} $$");
}

}  // namespace
}  // namespace hads::test
