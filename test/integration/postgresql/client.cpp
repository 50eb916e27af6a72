#include "integration/postgresql/client.hpp"

#include <doctest/doctest.h>

#include "drivers/built_in.hpp"
#include "endpoint/url.hpp"

namespace hads::test {

Driver& postgresDriver() {
  static const std::shared_ptr<Driver> driver = detail::makePostgresDriver();
  return *driver;
}

Endpoint endpointOf(const std::string& url) {
  Endpoint endpoint = detail::parseUrl(url);
  if (endpoint.username.empty()) {
    endpoint.username = DatabaseServer::kUser;
    endpoint.password = DatabaseServer::kPassword;
  }
  return endpoint;
}

detail::DeadlineWaiter patientWaiter() {
  return detail::DeadlineWaiter{detail::Clock::now() + kPatience};
}

void onEachPostgres(const std::function<void(DatabaseServer&)>& check) {
  // Started within the initialiser, so that they are destroyed before the janitor is.
  static const auto servers = [] {
    std::vector<std::unique_ptr<DatabaseServer>> all;
    for (const ServerKind kind : postgresKinds())
      all.push_back(startServer(kind, {.tls = Tls::on}));
    return all;
  }();
  for (const auto& server : servers) {
    INFO(kindName(server->kind()));
    check(*server);
  }
}

Client::Client(const std::string& url, const SessionDefaults& defaults)
    : Client{endpointOf(url), defaults} {}

Client::Client(const Endpoint& endpoint, const SessionDefaults& defaults)
    : link_{postgresDriver().connect(endpoint, waiter())}, reusable_{defaults.keepsState} {
  link_->configure(defaults, waiter());
}

Waiter& Client::waiter() { return waiter_.emplace(patientWaiter()); }

DriverStatement& Client::statement(const std::string& sql) {
  auto& kept = statements_[sql];
  if (!kept) kept = link_->prepare(sql, 0, reusable_, waiter());
  return *kept;
}

ResultSet Client::query(const std::string& sql, const Values& values) {
  ResultWriter out;
  statement(sql).execute(values, out, waiter());
  return out.takeFirst();
}

std::string Client::value(const std::string& sql, const Values& values) {
  return toString(query(sql, values)[0].get<Value>(0));
}

Results Client::script(const std::string& sql) {
  ResultWriter out;
  link_->executeScript(sql, out, waiter());
  return out.takeAll();
}

std::string Client::refusal(const std::string& sql, const Values& values) {
  return errorOf([&] { query(sql, values); }).sqlState();
}

std::future<std::string> startWaiting(const DatabaseServer& server, Client& client,
                                      const std::string& sql, const std::string& event) {
  const std::string shown = "SELECT wait_event FROM pg_stat_activity WHERE pid = " +
                            client.value("SELECT pg_backend_pid()");
  auto outcome = std::async(std::launch::async, [&client, sql] { return client.refusal(sql); });
  REQUIRE(eventually([&] { return server.value(shown) == event; }));
  return outcome;
}

void runJob(const std::function<void(Waiter&)>& job) {
  detail::DeadlineWaiter waiter = patientWaiter();
  job(waiter);
}

SqlError errorOf(const std::function<void()>& work) {
  try {
    work();
  } catch (const SqlError& error) {
    return error;
  }
  return SqlError{"nothing was refused", SqlErrorKind::other};
}

}  // namespace hads::test
