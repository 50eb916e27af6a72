#include "drivers/mariadb/errors.hpp"

#include <fmt/format.h>

#include <filesystem>
#include <future>

#include "fixture.hpp"
#include "support/janitor.hpp"

namespace hads::test {
namespace {

using detail::mariadb::Flavour;

/// The numbers that mean something to the driver or to the client library, and their neighbours.
std::vector<unsigned> meaningfulNumbers() {
  return {1,    1021, 1030, 1037, 1047, 1053, 1114, 1146, 1152,  1153, 1158, 1161,
          1180, 1184, 1194, 1205, 1213, 1243, 1290, 1295, 1317,  1461, 1615, 1792,
          1927, 1969, 2000, 2002, 2006, 2013, 2014, 2026, 2027,  2057, 2999, 3024,
          3100, 3101, 3169, 4031, 5000, 5013, 5500, 5999, 65534, 65535};
}

TEST_CASE("a SIGNAL with any number is the application's error, and leaves the link sound") {
  onEach(oddServer, [](DatabaseServer& server) {
    server.sql(
        "CREATE FUNCTION raises(number INT) RETURNS INT DETERMINISTIC BEGIN IF number > 0 THEN "
        "SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = number, MESSAGE_TEXT = '--read-only? Not so "
        "long "
        "as this message is much longer than its first character says'; END IF; RETURN 0; END;"
        "CREATE TABLE raised (id INT PRIMARY KEY, n INT); INSERT INTO raised VALUES (1, 0), (2, "
        "1)");
    Direct link{server.url()};
    for (const unsigned number : meaningfulNumbers()) {
      CAPTURE(number);
      // MariaDB keeps this number for progress reports.
      if (number == 65535 && server.kind() == ServerKind::mariadb) continue;
      const std::string afterRow = fmt::format("SELECT raises(n * {}) FROM raised", number);
      const std::vector<std::function<void()>> ways{
          [&] { link.run(fmt::format("SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = {}", number)); },
          [&] { link.run("DO 0; " + afterRow + "; DO 0"); }, [&] { link.execute(afterRow); },
          [&] { link.execute("UPDATE raised SET n = raises(?)", {Value::integer(number)}); }};
      for (const auto& way : ways) {
        const SqlError error = refusalOf(way);
        CHECK(error.vendorCode() == number);
        CHECK(error.sqlState() == "45000");
        CHECK(error.kind() == SqlErrorKind::other);
        REQUIRE(link.value("SELECT 7") == "7");
      }
    }
  });
}

TEST_CASE("the number of a killed connection means a lost link only if the link is lost") {
  onEach(oddServer, [](DatabaseServer& server) {
    Direct link{server.url()};
    CHECK_THROWS_AS(link.run("SIGNAL SQLSTATE '70100' SET MYSQL_ERRNO = 1927"), SqlError);
    CHECK_THROWS_AS(link.run("SIGNAL SQLSTATE '08S01' SET MYSQL_ERRNO = 1053"), SqlError);
    CHECK_FALSE(link->broken());
    if (server.kind() != ServerKind::mariadb) return;
    CHECK_THROWS_WITH_AS(link.run("KILL CONNECTION_ID()"), doctest::Contains{"error 1927"},
                         ConnectionLost);
  });
}

TEST_CASE("an option that forbids a statement means read-only only if it is that option") {
  const auto kindFor = [](const std::string& option) {
    return kindOf({1290, "HY000", "The server is running with the " + option + " option"},
                  Flavour::mysql);
  };
  CHECK(kindFor("--read-only") == SqlErrorKind::readOnly);
  CHECK(kindFor("--super-read-only") == SqlErrorKind::readOnly);
  CHECK(kindFor("--skip-grant-tables") == SqlErrorKind::other);
  onEach(oddServer, [](DatabaseServer& server) {
    server.sql(
        "CREATE USER exporter IDENTIFIED BY 'its-s3cret';"
        "GRANT FILE, SELECT ON *.* TO exporter");
    Endpoint endpoint = endpointAt(server.url());
    endpoint.username = "exporter";
    endpoint.password = "its-s3cret";
    Direct link{endpoint};
    const std::string outside = janitor::scratchDir() + "-absent/exported";
    const SqlError error = refusalOf([&] { link.run("SELECT 1 INTO OUTFILE '" + outside + "'"); });
    CHECK(error.vendorCode() == 1290);
    CHECK(error.kind() == SqlErrorKind::other);
  });
}

TEST_CASE("a missing tablespace, a damaged table and a full one are the server's faults") {
  onEach(oddServer, [](DatabaseServer& server) {
    server.sql(
        "CREATE TABLE spaceless (n INT); ALTER TABLE spaceless DISCARD TABLESPACE;"
        "CREATE TABLE damaged (n INT) ENGINE=MyISAM; INSERT INTO damaged VALUES (1), (2);"
        "CREATE TABLE fileless (n INT) ENGINE=MyISAM; FLUSH TABLES damaged, fileless;"
        "SET max_heap_table_size = 16384; CREATE TABLE cramped (v CHAR(255)) ENGINE=MEMORY");
    const std::string folder = server.value("SELECT @@datadir") + "/shop/";
    std::filesystem::resize_file(folder + "damaged.MYI", 10);
    std::filesystem::remove(folder + "fileless.MYD");
    Direct link{server.url()};
    for (const std::string sql :
         {"SELECT * FROM spaceless", "SELECT * FROM damaged", "SELECT * FROM fileless",
          "INSERT INTO cramped WITH RECURSIVE s (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM s "
          "WHERE n < 900) SELECT a.n FROM s a, s b"}) {
      const SqlError error = refusalOf([&] { link.execute(sql); });
      INFO(sql, ": ", error.vendorCode(), " ", error.sqlState(), " ", std::string{error.what()});
      CHECK(error.kind() == SqlErrorKind::serverFault);
    }
    server.sql("DROP TABLE spaceless, cramped");
  });
}

TEST_CASE("a commit that the server interrupts has an unknown outcome") {
  onEach(oddServer, [](DatabaseServer& server) {
    server.sql("CREATE TABLE doubted (n INT)");
    Direct holder{server.url()};
    for (const bool asText : {false, true}) {
      Direct link{server.url()};
      const std::string id = link.value("SELECT CONNECTION_ID()");
      link.run("BEGIN; INSERT INTO doubted VALUES (1)");
      holder.run("DO GET_LOCK('doubt', 100)");
      auto backup = std::async(std::launch::async, [&] {
        server.sql("FLUSH TABLES WITH READ LOCK; DO GET_LOCK('doubt', 100)");
      });
      REQUIRE(eventually([&] { return hasSession(server, "state = 'User lock'"); }));
      auto commit = std::async(std::launch::async, [&] {
        asText ? void(link.run("COMMIT")) : link->commit(link.waiter());
      });
      REQUIRE(
          eventually([&] { return hasSession(server, "id = " + id + " AND state LIKE '%lock'"); }));
      server.sql("KILL QUERY " + id);
      CHECK_THROWS_AS(commit.get(), OutcomeUnknown);
      CHECK(link->transactionState() == TransactionState::idle);
      holder.run("DO RELEASE_LOCK('doubt')");
      backup.get();
    }
  });
}

TEST_CASE("only a known refusal shows that a commit did not happen") {
  using detail::mariadb::refusesCommit;
  const std::string hook = "Error on observer while running replication hook ";
  CHECK(refusesCommit({1213, "40001", ""}, Flavour::mariadb));
  CHECK(refusesCommit({3101, "40000", ""}, Flavour::mysql));
  CHECK(refusesCommit({3100, "HY000", hook + "'before_commit'."}, Flavour::mysql));
  CHECK_FALSE(refusesCommit({3100, "HY000", hook + "'after_commit'."}, Flavour::mysql));
  CHECK(kindOf({3100, "HY000", hook + "'before_commit'."}, Flavour::mysql) ==
        SqlErrorKind::notReady);
  CHECK(refusesCommit({1047, "08S01", ""}, Flavour::mariadb));
  for (const unsigned code : {1026, 1030, 1105, 1180, 1598})
    CHECK_FALSE(refusesCommit({code, "HY000", ""}, Flavour::mariadb));
}

}  // namespace
}  // namespace hads::test
