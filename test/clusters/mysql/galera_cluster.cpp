#include <fmt/format.h>

#include <array>
#include <cstdlib>
#include <filesystem>
#include <stdexcept>

#include "clusters/mysql/sync_group.hpp"
#include "support/paths.hpp"
#include "support/ports.hpp"
#include "support/server_user.hpp"

namespace hads::test {
namespace {

/// Servers look for the script of a state transfer on PATH. They may not be able to read the
/// checkout, so they get a copy.
void installTransferScript() {
  static const TempDir folder;
  const std::string script = folder.file("wsrep_sst_local");
  if (std::filesystem::exists(script)) return;
  std::filesystem::copy(sourceDir() + "/test/clusters/mysql/wsrep_sst_local.sh", script);
  giveToServerUser(folder.path());
  const char* const path = secure_getenv("PATH");
  // NOLINTNEXTLINE(concurrency-mt-unsafe): no data source is open, so no other thread reads it.
  setenv("PATH", fmt::format("{}:{}", folder.path(), path != nullptr ? path : "").c_str(), 1);
}

ServerSettings galeraSettings(int groupPort, const std::string& seeds) {
  // Unless each is given an address, Galera's two listeners take every interface.
  const std::string provider = fmt::format(
      "base_host=127.0.0.1;base_port={0};gmcast.listen_addr=tcp://127.0.0.1:{0};"
      "ist.recv_addr=127.0.0.1:{1};ist.recv_bind=127.0.0.1:{1};gcache.size=16M;"
      "evs.suspect_timeout=PT3S",
      groupPort, freePort());
  return {{"wsrep_on", "ON"},
          {"wsrep_provider", "/usr/lib/galera/libgalera_smm.so"},
          {"wsrep_provider_options", provider},
          {"wsrep_cluster_address", seeds},
          {"wsrep_node_name", fmt::format("member{}", groupPort)},
          {"wsrep_node_address", fmt::format("127.0.0.1:{}", groupPort)},
          {"wsrep_sst_receive_address", "127.0.0.1"},
          {"wsrep_sst_method", "local"},
          {"innodb_autoinc_lock_mode", "2"}};
}

}  // namespace

GaleraCluster::GaleraCluster() {
  installTransferScript();
  const std::array ports{freePort(), freePort(), freePort()};
  const std::string seeds =
      fmt::format("gcomm://127.0.0.1:{},127.0.0.1:{},127.0.0.1:{}", ports[0], ports[1], ports[2]);
  // One at a time, since a donor serves one joiner.
  for (int member = 0; member < kMembers; ++member) {
    ServerSettings settings = galeraSettings(ports.at(member), member == 0 ? "gcomm://" : seeds);
    if (member == 0) settings.emplace_back("skip_log_bin", "ON");
    add(std::make_unique<MysqlServer>(ServerKind::mariadb, ServerOptions{.settings = settings}));
    awaitSynced(member);
  }
  (*this)[0].setOnRestart("wsrep_cluster_address", seeds);
}

void GaleraCluster::cutOff(int member) {
  (*this)[member].sql("SET GLOBAL wsrep_provider_options = 'gmcast.isolate=1'");
}

void GaleraCluster::rejoin(int member) {
  MysqlServer& server = (*this)[member];
  if (server.running()) {
    server.sql("SET GLOBAL wsrep_provider_options = 'gmcast.isolate=0'");
  } else {
    server.start();
  }
  awaitSynced(member);
}

void GaleraCluster::awaitSynced(int member) const {
  const MysqlServer& server = (*this)[member];
  std::string lastError;
  const auto synced = [&] {
    try {
      return server.value(
                 "SELECT count(*) FROM information_schema.global_status "
                 "WHERE (variable_name, variable_value) IN (('wsrep_ready', 'ON'), "
                 "('wsrep_local_state_comment', 'Synced'))") == "2";
    } catch (const std::runtime_error& error) {
      // A member that is still joining may close a new connection.
      lastError = error.what();
      return false;
    }
  };
  if (!eventually(synced, 2 * kPatience))
    throw std::runtime_error{"a Galera member did not sync: " + lastError + "\n" + server.log()};
}

}  // namespace hads::test
