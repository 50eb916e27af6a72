#include <doctest/doctest.h>

#include "drivers/postgresql/refusals.hpp"
#include "integration/postgresql/client.hpp"
#include "support/relay.hpp"
#include "support/withheld_functions.hpp"

namespace hads::test {
namespace {

ServerStatus probeOf(Client& client) { return client->probe(client.waiter()); }

/// Does all that makes the driver ask the server about itself, on a new connection.
void askEverything(const std::string& url, Client& observer) {
  Client client{url};
  probeOf(client);
  client->commitPosition(client.waiter());
  CHECK(client->canceller(false));
  CHECK(observer->activityOf(client->sessionId(), observer.waiter()) != SessionActivity::unknown);
}

TEST_CASE("whatever is withheld, a server has one identity, and a refusal is not repeated") {
  onEachPostgres([](DatabaseServer& server) {
    const Relay otherAddress{server.port()};
    std::vector<std::vector<std::string>> choices{controlFunctions()};
    for (const std::string& function : controlFunctions()) choices.push_back({function});
    for (const auto& functions : choices) {
      INFO(functions.size(), " withheld, first ", functions.front());
      const WithheldFunctions withheld{server, functions};
      Client client{server.url()};
      Client other{server.url(otherAddress.port())};
      const ServerStatus status = probeOf(client);
      CHECK(status.writable);
      CHECK_FALSE(status.identity.empty());
      CHECK(probeOf(other).identity == status.identity);
      CHECK(status.position.empty() == !status.whyNoPosition.empty());

      askEverything(server.url(), client);
      const int refusals = refusalsLoggedBy(server);
      askEverything(server.url(), client);
      CHECK(probeOf(client).identity == status.identity);
      CHECK(refusalsLoggedBy(server) == refusals);
    }
  });
}

TEST_CASE("a server that withholds its position says why, and stays the same server") {
  onEachPostgres([](DatabaseServer& server) {
    Client client{server.url()};
    const std::string identity = probeOf(client).identity;
    const WithheldFunctions withheld{server, {"pg_control_system"}};
    const ServerStatus status = probeOf(client);
    CHECK(status.identity == identity);
    CHECK(status.position.empty());
    CHECK(status.whyNoPosition.find("pg_control_system") != std::string::npos);
    CHECK(client->commitPosition(client.waiter()).empty());
  });
}

TEST_CASE("without its start time a server still has a position, and a grant is seen at once") {
  onEachPostgres([](DatabaseServer& server) {
    Client client{server.url()};
    const std::string identity = probeOf(client).identity;
    {
      const WithheldFunctions withheld{server, {"pg_postmaster_start_time"}};
      CHECK_FALSE(probeOf(client).position.empty());
      const WithheldFunctions also{server, {"pg_stat_get_recovery_prefetch"}};
      CHECK(probeOf(client).identity.empty());
    }
    CHECK(probeOf(client).identity == identity);
  });
}

TEST_CASE("without its start time a server's restart still changes its identity") {
  for (const ServerKind kind : postgresKinds()) {
    const auto server = startServer(kind);
    const WithheldFunctions withheld{*server, controlFunctions()};
    const auto identity = [&] {
      Client client{server->url()};
      return probeOf(client).identity;
    };
    // The port and the files are the same, as on two machines that are made from one image.
    const std::string before = identity();
    server->stop();
    server->start();
    CHECK(identity() != before);
  }
}

TEST_CASE("a refused question is asked again after a minute, and other errors are passed on") {
  using detail::pg::Question;
  using detail::pg::Refusals;
  Refusals refusals;
  const detail::TimePoint start{};
  std::string code = "42501";
  int asked = 0;
  const auto ask = [&] {
    ++asked;
    if (!code.empty()) throw SqlError{"denied", SqlErrorKind::other, code};
    return true;
  };
  CHECK_FALSE(refusals.attempt(Question::position, ask, start));
  code.clear();
  CHECK_FALSE(refusals.attempt(Question::position, ask, start + Refusals::kRetryDelay / 2));
  CHECK(asked == 1);
  CHECK(refusals.why(Question::position).find("denied") != std::string::npos);
  CHECK(refusals.attempt(Question::position, ask, start + Refusals::kRetryDelay));
  CHECK(refusals.why(Question::position).empty());
  code = "53200";
  CHECK_THROWS_AS(refusals.attempt(Question::position, ask, start), SqlError);
}

}  // namespace
}  // namespace hads::test
