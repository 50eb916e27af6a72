#include <doctest/doctest.h>

#include "config/node_check.hpp"
#include "config/recipe.hpp"
#include "unit/config/reading.hpp"

namespace hads::test {
namespace {

/// Every fault, warning, notice and URL that the text makes hads show.
std::string everythingShown(const std::string& text) {
  std::string shown;
  const auto show = [&shown](const detail::FileContent& content) {
    shown += linesOf(content.warnings);
    for (const NodeConfig& node : content.nodes) {
      const detail::CheckedNode checked = detail::checkNode(node, {});
      shown += node.name + checked.displayUrl + checked.notice;
    }
  };
  const std::string asFile = faultOf([&] { show(contentOf(text)); });
  const std::string asRecipe = faultOf([&] {
    show(detail::readRecipe(detail::parseEntries(text, "db"), {.name = "db"},
                            {.dialect = SettingsDialect::druid})
             .content);
  });
  return shown + asFile + asRecipe;
}

TEST_CASE("a password in a URL is never shown, whatever it holds") {
  constexpr std::string_view kMarks = "@/?#:%[]();,= '\"+";
  for (const char mark : kMarks) {
    const std::string password = std::string{"tiger"} + mark + "tiger";
    for (const std::string& url :
         {"postgresql://app:" + password + "@db.example/shop",
          "postgresql://app:" + password + "@db.example:x",
          "jdbc:mysql://db.example/shop?password=" + password,
          "jdbc:mysql://db.example/shop&password=" + password,
          "jdbc:mysql://db.example;password=" + password,
          "jdbc:oracle:thin:app/" + password + "@db.example:1521:shop",
          "app:" + password + "@db.example/shop", "sqlite:a.db;password=" + password,
          "host=db.example password=" + password}) {
      INFO(url);
      CHECK(everythingShown("a.url=" + url) != Holds{"tiger"});
      CHECK(everythingShown("url=" + url) != Holds{"tiger"});
    }
  }
}

TEST_CASE("a password on a damaged line is never shown") {
  for (const std::string text : {
           "a.url=sqlite:a\na.passwordtiger",
           "a.url=sqlite:a\na.password-tiger",
           "a.url=sqlite:a\na.password=\ntiger",
           "a.url=sqlite:a\na.pasword=tiger",
           "a.url=sqlite:a\nhads.passwordtiger",
           "a.url=sqlite:a\na.password=tiger\na.password=tiger",
           "a.url=sqlite:a\na.password=tiger\na.weight=tiger",
           "a.url=sqlite:a\na.weight=1\\\na.password=tiger",
           "a.url=sqlite:a\na.group=east\\\na.password=tiger",
           "a.url=sqlite:a\\\na.password=tiger",
           "a.url=sqlite:a\na.password=tiger\\u12",
           "a.url=sqlite:a\na.password=${env:A:-tiger}",
           "a.url=mysql://h/d?password=a&tiger",
           "a.ulr=mysql://app:tiger@h/d",
           "mysql://app:tiger@h/d",
           "url=sqlite:a\nconnectionProperties=password=a;tiger",
           R"({"a": {"url": "sqlite:a", "password": tiger}})",
           R"({"a": {"url": "sqlite:a", "password": "tiger)",
           R"({"a": {"url": "sqlite:a", "password": "a"tiger"}})",
           R"({"a": {"url": "sqlite:a", "password" "tiger"}})",
           R"({"a": {"url": "sqlite:a", "password": "tiger\q"}})",
           R"({"a": {"url": "sqlite:a", "password": ["tiger"]}})",
       }) {
    INFO(text);
    CHECK(everythingShown(text) != Holds{"tiger"});
  }
}

TEST_CASE("no single lost character makes a file show its passwords") {
  for (const std::string text :
       {"a.url=mysql://app:tiger@db.example:3306/shop\nb.url=jdbc:postgresql://h/d?user=app&"
        "password=tiger\nb.username=app\nb.password=tiger\nb.weight=2\n",
        R"({"a": {"url": "mysql://app:tiger@h/d", "password": "tiger", "weight": 2}})"}) {
    for (std::size_t at = 0; at < text.size(); ++at) {
      const std::string damaged = std::string{text}.erase(at, 1);
      INFO(damaged);
      CHECK(everythingShown(damaged) != Holds{"tiger"});
    }
  }
}

TEST_CASE("a message cannot steer a terminal or forge a line") {
  const std::string fault = faultOfText("a\\u001B[2J\\nb.url=x:\nhads.\\u001B=1", "a\nb");
  CHECK(fault != Holds{"\x1B"});
  CHECK(fault != Holds{"\nb"});
  CHECK(fault == Holds{"a\\nb:1: "});
}

}  // namespace
}  // namespace hads::test
