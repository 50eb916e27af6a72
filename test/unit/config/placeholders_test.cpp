#include <doctest/doctest.h>

#include "endpoint/endpoint.hpp"
#include "unit/config/reading.hpp"

namespace hads::test {
namespace {

constexpr const char* kSpringFile = R"(
other.key=${HADS_TEST_UNSET}
spring.datasource.url=${HADS_TEST_URL:jdbc:postgresql://db.example:5433/shop}
spring.datasource.password=${HADS_TEST_PASSWORD:tiger}
spring.datasource.hikari.maximum-pool-size=${hads.test.size:4}
spring.datasource.hikari.health-check-properties.a=${HADS_TEST_UNSET}
)";

detail::FileContent springContent(const std::string& more) {
  return recipeOf(SettingsDialect::hikari, kSpringFile + more, "spring.datasource").content;
}

std::string passwordAfter(const std::string& lines) {
  return detail::resolveEndpoint(contentOf("a.url=sqlite:a\n" + lines).nodes.at(0)).password;
}

TEST_CASE("placeholders take the environment's value, or else their default") {
  const std::string turnOn = "spring.datasource.hads.placeholders=true";
  const detail::FileContent defaults = springContent(turnOn);
  CHECK(defaults.nodes.at(0).url == "jdbc:postgresql://db.example:5433/shop");
  CHECK(defaults.nodes.at(0).password == "tiger");
  CHECK(defaults.settings.config.pool.maxActive == 4);

  const Variable url{"HADS_TEST_URL", "jdbc:mysql://h/d"};
  const Variable password{"HADS_TEST_PASSWORD", "${A:b}${file:x}"};
  const Variable size{"HADS_TEST_SIZE", "7"};
  const detail::FileContent given = springContent(turnOn);
  CHECK(given.nodes.at(0).url == "jdbc:mysql://h/d");
  CHECK(detail::resolveEndpoint(given.nodes.at(0)).password == "${A:b}${file:x}");
  CHECK(given.settings.config.pool.maxActive == 7);
}

TEST_CASE("placeholders nest, name other keys, and leave references and templates alone") {
  const Variable user{"HADS_TEST_USER", "ada"};
  for (const auto& [text, expected] :
       Properties{{"${HADS_TEST_UNSET:}", ""},
                  {"${HADS_TEST_UNSET:${HADS_TEST_USER}:{b}}!", "ada:{b}!"},
                  {"${other}", "x-ada"},
                  {"${HADS_TEST_UNSET:${env:HADS_TEST_USER}}", "ada"},
                  {R"(\\${other})", "${other}"},
                  {"a${b", "a${b"}})
    CHECK(passwordAfter("hads.placeholders=true\nother=x-${HADS_TEST_USER}\na.password=" + text) ==
          expected);
  const std::string zookeeper =
      "hads.zookeeper.connect=zk.example\nhads.zookeeper.urlTemplate=mysql://${host}:${port}/d\n";
  CHECK(contentOf(zookeeper).warnings.empty());
  CHECK(contentOf(zookeeper + "hads.placeholders=true").warnings.empty());
}

TEST_CASE("a placeholder that cannot be filled is a fault that shows no secret") {
  const auto fault = [](const std::string& password) {
    return faultOfText("hads.placeholders=true\na.url=sqlite:a\nb=${b}${b}\na.password=" +
                       password);
  };
  CHECK(fault("${HADS_TEST_UNSET}") == Holds{":4: a.password has a placeholder without a default, "
                                             "and HADS_TEST_UNSET is not set"});
  CHECK(fault("x${tiger}") == Holds{"its variable is not set"});
  CHECK(fault("${b}") == Holds{"name each other"});
}

TEST_CASE("a Spring file that has not turned placeholders on is told how to") {
  const std::string fault = faultOf([] { springContent(""); });
  CHECK(fault == Holds{":3: url has a ${..} placeholder"});
  CHECK(fault == Holds{":4: password has a ${..} placeholder"});
  CHECK(fault == Holds{"set spring.datasource.hads.placeholders=true"});
  CHECK(fault != Holds{"tiger"});
  CHECK(fault != Holds{"scheme"});
}

TEST_CASE("in a node file a password that looks like a placeholder stays as it is") {
  const Variable variable{"tiger", "lion"};
  const std::string line = "a.password=${tiger:x}\n";
  CHECK(passwordAfter(line) == "${tiger:x}");
  CHECK(passwordAfter(line + "hads.placeholders=false") == "${tiger:x}");
  const std::string warning = linesOf(contentOf("a.url=sqlite:a\n" + line).warnings);
  CHECK(warning == Holds{"set hads.placeholders=true"});
  CHECK(warning != Holds{"tiger"});
  CHECK(contentOf("a.url=sqlite:a\nhads.placeholders=false\n" + line).warnings.empty());
  CHECK(faultOfText("a.url=${HADS_TEST_URL:sqlite:a}") == Holds{"set hads.placeholders=true"});
}

}  // namespace
}  // namespace hads::test
