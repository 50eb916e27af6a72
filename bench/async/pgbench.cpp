#include "async/pgbench.hpp"

#include <algorithm>
#include <random>

#include "common/setup.hpp"

namespace hads::bench {
namespace {

using test::DatabaseServer;

std::string pgbench(int port, test::Argv arguments) {
  arguments.insert(arguments.begin(),
                   {test::installPrefix(test::ServerKind::postgres) + "/bin/pgbench", "-h",
                    "127.0.0.1", "-p", std::to_string(port), "-U", DatabaseServer::kUser});
  arguments.emplace_back(DatabaseServer::kDatabase);
  return test::runOrThrow(
      arguments, {.environment = {std::string{"PGPASSWORD="} + DatabaseServer::kPassword}});
}

}  // namespace

Pgbench::Pgbench()
    : server_{test::startServer(test::ServerKind::postgres,
                                {.settings = {{"shared_buffers", "256MB"}}})} {
  pgbench(server_->port(), {"-i", "-q", "-s", std::to_string(kBranches)});
}

const DatabaseServer& Pgbench::standby() {
  if (!standby_) standby_ = server_->startReplica();
  standby_->catchUpWith(*server_);
  return *standby_;
}

std::vector<NodeConfig> Pgbench::nodes() {
  return {serverNode(server_->url(), "primary"), serverNode(standby().url(), "standby")};
}

double Pgbench::run(const std::string& script, int port, int clients, std::chrono::seconds length) {
  const test::TempDir folder;
  const bool isText = script.ends_with(';');
  const std::string report = pgbench(
      port, {"-n", isText ? "-f" : "-b", isText ? folder.write("script.sql", script) : script, "-M",
             "prepared", "-c", std::to_string(clients), "-j", std::to_string(std::min(clients, 2)),
             "-T", std::to_string(length.count())});
  const std::size_t rate = report.find("tps = ");
  require(rate != std::string::npos, "a rate from pgbench");
  return 1e9 / std::stod(report.substr(rate + 6));
}

Sql accountRead(int /*caller*/) {
  return {"SELECT abalance FROM pgbench_accounts WHERE aid = ?", randomUpTo(Pgbench::kAccounts)};
}

int randomUpTo(int most) {
  thread_local std::minstd_rand random{std::random_device{}()};
  return 1 + static_cast<int>(random() % static_cast<unsigned>(most));
}

}  // namespace hads::bench
