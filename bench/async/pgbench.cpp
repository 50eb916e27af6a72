#include "async/pgbench.hpp"

#include <algorithm>
#include <random>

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

double Pgbench::run(const std::string& script, int port, int clients, std::chrono::seconds length) {
  const std::string report =
      pgbench(port, {"-n", "-b", script, "-M", "prepared", "-c", std::to_string(clients), "-j",
                     std::to_string(std::min(clients, 2)), "-T", std::to_string(length.count())});
  const std::size_t rate = report.find("tps = ");
  require(rate != std::string::npos, "a rate from pgbench");
  return 1e9 / std::stod(report.substr(rate + 6));
}

int randomUpTo(int most) {
  thread_local std::minstd_rand random{std::random_device{}()};
  return 1 + static_cast<int>(random() % static_cast<unsigned>(most));
}

}  // namespace hads::bench
