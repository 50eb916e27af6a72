#pragma once

#include <functional>
#include <future>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "hads/driver.hpp"
#include "runtime/deadline_waiter.hpp"
#include "support/database_server.hpp"

namespace hads::test {

using Values = std::vector<Value>;

Driver& postgresDriver();

/// With the ordinary user's credentials, unless the URL has its own.
Endpoint endpointOf(const std::string& url);

/// A waiter that gives up only on what hangs.
detail::DeadlineWaiter patientWaiter();

/// Runs `check` on the shared server of each version of PostgreSQL. It offers TLS.
void onEachPostgres(const std::function<void(DatabaseServer&)>& check);

/// A connection of the driver itself, which keeps each statement that it has run.
class Client {
 public:
  explicit Client(const std::string& url, const SessionDefaults& defaults = {});
  explicit Client(const Endpoint& endpoint, const SessionDefaults& defaults = {});

  DriverConnection* operator->() const { return link_.get(); }
  Waiter& waiter();

  DriverStatement& statement(const std::string& sql);
  void forgetStatements() { statements_.clear(); }

  ResultSet query(const std::string& sql, const Values& values = {});
  /// The first cell, as `toString` shows it.
  std::string value(const std::string& sql, const Values& values = {});
  Results script(const std::string& sql);
  /// The SQLSTATE with which the statement is refused; empty if it is not.
  std::string refusal(const std::string& sql, const Values& values = {});

 private:
  std::optional<detail::DeadlineWaiter> waiter_;
  std::unique_ptr<DriverConnection> link_;
  bool reusable_;
  std::map<std::string, std::unique_ptr<DriverStatement>> statements_;
};

/// Starts a statement on another thread, and returns once the server shows that it is waiting for
/// `event`. The future gives what `Client::refusal` does.
std::future<std::string> startWaiting(const DatabaseServer& server, Client& client,
                                      const std::string& sql, const std::string& event);

/// Runs a canceller or a like job with a patient waiter.
void runJob(const std::function<void(Waiter&)>& job);

/// The `SqlError` that `work` throws; one without an SQLSTATE if it throws none.
SqlError errorOf(const std::function<void()>& work);

}  // namespace hads::test
