// The name under which a server shows our connections.

#include <doctest/doctest.h>

#include "hads/hads.hpp"
#include "support/database_server.hpp"

namespace hads::test {
namespace {

constexpr const char* kThisProgram = "integration_router";

std::optional<std::string> answerAt(const std::string& url, const std::string& sql) {
  HighAvailableDataSource db{{.nodes = {{.name = "db",
                                         .url = url,
                                         .username = DatabaseServer::kUser,
                                         .password = DatabaseServer::kPassword}},
                              .hooks = {.log = nullptr}}};
  return db.getConnection().queryOptional<std::string>(sql);
}

TEST_CASE("PostgreSQL sees the program's name, unless the user gave another") {
  const auto nameWith = [](const std::string& parameters) {
    return answerAt(sharedServer(ServerKind::postgres).url() + parameters, "SHOW application_name");
  };
  CHECK(nameWith("") == kThisProgram);
  for (const char* given : {"?application_name=till", "?fallback_application_name=till",
                            "?options=-c%20application_name%3Dtill"}) {
    CHECK(nameWith(given) == "till");
  }
  CHECK(nameWith("?application_name=") == "");
}

TEST_CASE("MariaDB and MySQL see the program's name, unless the user gave another") {
  for (const ServerKind kind : mysqlKinds()) {
    const auto server = startServer(kind, {.settings = {{"performance_schema", "ON"}}});
    server->sql("GRANT SELECT ON performance_schema.* TO app");
    const auto attribute = [&](const std::string& name, const std::string& parameters) {
      return answerAt(server->url() + parameters,
                      "SELECT attr_value FROM performance_schema.session_connect_attrs WHERE "
                      "processlist_id = connection_id() AND attr_name = '" +
                          name + "'");
    };
    CHECK(attribute("program_name", "") == kThisProgram);
    CHECK(attribute("program_name", "?connectionAttributes=zone:a") == kThisProgram);
    CHECK(attribute("program_name", "?connectionAttributes=zone:a,program_name:till") == "till");
    CHECK(attribute("zone", "?connectionAttributes=zone:a:b,,empty") == "a:b");
    CHECK(!attribute("program_name", "?connectionAttributes=none"));
  }
}

}  // namespace
}  // namespace hads::test
