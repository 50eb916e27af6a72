#include "clusters/patroni/patroni_cluster.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <sstream>
#include <stdexcept>
#include <thread>
#include <utility>

#include "support/ports.hpp"
#include "support/server_user.hpp"
#include "support/tcp.hpp"

namespace hads::test {
namespace {

constexpr auto kClusterPatience = 4 * kPatience;

// The watchdog is off, or Patroni would open /dev/watchdog. Each member has its own pgpass, or they
// would share one in the home folder. Without a fast checkpoint, a clone waits for a spread one.
constexpr const char* kPatroniFile = R"(
scope: shop
name: {name}
tags: {tags}
zookeeper:
  hosts: ["{zookeeper}"]
restapi:
  listen: 127.0.0.1:{apiPort}
  connect_address: 127.0.0.1:{apiPort}
watchdog:
  mode: "off"
bootstrap:
  initdb: [no-sync, encoding: UTF8, locale: C]
  dcs:
    ttl: {ttl}
    loop_wait: {loopWait}
    retry_timeout: {retryTimeout}
    synchronous_mode: true
    synchronous_mode_strict: true
    postgresql:
      use_pg_rewind: true
      remove_data_directory_on_rewind_failure: true
      parameters:
        wal_keep_size: 512MB
postgresql:
  listen: 127.0.0.1:{port}
  connect_address: 127.0.0.1:{port}
  data_dir: {home}/data
  bin_dir: {prefix}/bin
  pgpass: {home}/pgpass
  basebackup: [checkpoint: fast, no-sync]
  authentication:
    superuser: {{username: postgres, password: unused}}
    replication: {{username: replicator, password: unused}}
  pg_hba:
    - local all all trust
    - host all {user} 127.0.0.1/32 scram-sha-256
    - host all all 127.0.0.1/32 trust
    - host replication all 127.0.0.1/32 trust
  parameters:
    unix_socket_directories: {home}
    fsync: "off"
    autovacuum: "off"
    jit: "off"
    shared_buffers: 16MB
    dynamic_shared_memory_type: mmap
    wal_init_zero: "off"
    wal_retrieve_retry_interval: 200ms
)";

std::vector<pid_t> childProcessesOf(pid_t parent) {
  std::istringstream listed{run({"pgrep", "-P", std::to_string(parent)}).out};
  std::vector<pid_t> children;
  for (pid_t child = 0; listed >> child;) children.push_back(child);
  return children;
}

}  // namespace

PatroniMember::PatroniMember(std::string name, const ZookeeperServer& zookeeper,
                             const PatroniTimings& timings, const std::string& tags)
    : PostgresServer{Empty{}, ServerKind::postgres, {}},
      name_{std::move(name)},
      apiPort_{freePort()} {
  using fmt::arg;
  file_ = home().write(
      "patroni.yml",
      fmt::format(fmt::runtime(kPatroniFile), arg("name", name_), arg("tags", tags),
                  arg("zookeeper", zookeeper.connectString()), arg("apiPort", apiPort_),
                  arg("ttl", timings.ttl), arg("loopWait", timings.loopWait),
                  arg("retryTimeout", timings.retryTimeout), arg("port", port()),
                  arg("home", home().path()), arg("prefix", installPrefix(kind())),
                  arg("user", kUser)));
  giveToServerUser(file_);
}

// Patroni detaches the postmaster from itself. tini adopts it, so that it is killed with the rest.
Argv PatroniMember::prepareStart() {
  return {"env", "HOME=" + home().path(), "tini", "-s", "--", "patroni", file_};
}

bool PatroniMember::leads() const {
  return exchangeWith(apiPort_, "GET /primary HTTP/1.0\r\n\r\n").starts_with("HTTP/1.0 200");
}

// The health check /sync would not do: it fails on a member with the tag `noloadbalance`.
bool PatroniMember::isSyncStandby() const {
  const std::string status = exchangeWith(apiPort_, "GET /patroni HTTP/1.0\r\n\r\n");
  return status.find(R"("sync_standby": true)") != std::string::npos;
}

std::string PatroniMember::control(const Argv& arguments) const {
  Argv argv{"patronictl", "-c", file_};
  argv.insert(argv.end(), arguments.begin(), arguments.end());
  const RunResult result = run(argv);
  return result.out + result.err;
}

void PatroniMember::createDatabase() const {
  execute(fmt::format("CREATE ROLE {} LOGIN PASSWORD '{}'", kUser, kPassword), Login::bootstrap);
  execute(fmt::format("CREATE DATABASE {} OWNER {}", kDatabase, kUser), Login::bootstrap);
  sql(fmt::format("ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO {}", kUser));
}

void PatroniMember::loseMachine() {
  // Frozen, the postmaster starts no further process and reaps none, so the numbers stay valid.
  freeze();
  for (const pid_t child : childProcessesOf(process().pid())) {
    for (const pid_t grandchild : childProcessesOf(child)) ::kill(grandchild, SIGKILL);
  }
  crash();
}

PatroniCluster::PatroniCluster(const PatroniTimings& timings) : timings_{timings} {
  addMember("{noloadbalance: true}");
  addMember();
  addMember();
  // In strict synchronous mode nothing commits before there is a standby.
  syncStandby();
  leader().createDatabase();
  settle();
}

PatroniMember& PatroniCluster::addMember(const std::string& tags) {
  const std::string name = fmt::format("pg{}", members_.size() + 1);
  members_.push_back(std::make_unique<PatroniMember>(name, zookeeper_, timings_, tags));
  members_.back()->start();
  return *members_.back();
}

// Patroni refuses either request while it is busy with the member, so they are repeated.
void PatroniCluster::switchOver() const {
  const PatroniMember& before = leader();
  std::string said;
  const auto hasMoved = [&] {
    if (&leader() != &before) return true;
    said = before.control({"switchover", "shop", "--master", before.name(), "--candidate",
                           syncStandby().name(), "--force"});
    return false;
  };
  const bool moved = eventually(hasMoved, kClusterPatience);
  expect(moved, "switch over: " + said);
}

void PatroniCluster::restart(const PatroniMember& member) const {
  std::string said;
  const auto succeeds = [&] {
    said = member.control({"restart", "shop", member.name(), "--force"});
    return said.find("Success") != std::string::npos;
  };
  const bool restarted = eventually(succeeds, kClusterPatience);
  expect(restarted, "restart " + member.name() + ": " + said);
}

void PatroniCluster::settle() const {
  expect(eventually([this] { return isSettled(); }, kClusterPatience), "settle");
}

bool PatroniCluster::isSettled() const {
  // Each look costs several processes, and Patroni acts only once a second.
  std::this_thread::sleep_for(std::chrono::milliseconds{200});
  try {
    const Rows standbys = leader().sql(
        "SELECT application_name, sync_state FROM pg_stat_replication "
        "WHERE state = 'streaming' ORDER BY sync_state DESC");
    if (standbys.size() + 1 != members_.size() || standbys[0][1] != "sync") return false;
    // Patroni promotes only the standby that it has recorded as synchronous.
    if (syncStandby().name() != standbys[0][0]) return false;
    for (const auto& member : members_) member->releaseSharedMemory();
    return true;
  } catch (const std::runtime_error&) {
    return false;  // A server is restarting.
  }
}

PatroniMember& PatroniCluster::awaitMember(bool (PatroniMember::*hasRole)() const,
                                           const std::string& role) const {
  auto found = members_.end();
  const auto exists = [&] {
    found = std::ranges::find_if(members_, hasRole);
    if (found == members_.end()) std::this_thread::sleep_for(std::chrono::milliseconds{200});
    return found != members_.end();
  };
  expect(eventually(exists, kClusterPatience), "get a " + role);
  return **found;
}

void PatroniCluster::expect(bool happened, const std::string& what) const {
  if (happened) return;
  constexpr std::size_t kShown = 4000;
  std::string message = "Patroni did not " + what;
  for (const auto& member : members_) {
    const std::string log = member->log();
    message +=
        "\n" + member->name() + ":\n" + log.substr(log.size() - std::min(log.size(), kShown));
  }
  throw std::runtime_error{message};
}

}  // namespace hads::test
