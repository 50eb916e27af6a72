#include <fmt/format.h>

#include <future>
#include <stdexcept>

#include "clusters/mysql/sync_group.hpp"

namespace hads::test {
namespace {

ServerOptions groupOptions() {
  // The default stack, XCOM, listens on every interface. MYSQL uses the server's own port, and
  // needs TLS to log in.
  return {.settings = {{"plugin_load_add", "group_replication.so"},
                       {"performance_schema", "ON"},
                       {"report_host", "127.0.0.1"},
                       {"sql_generate_invisible_primary_key", "ON"},
                       {"group_replication_group_name", "5a0c4bd6-1f0e-4c58-9d53-7b1e60a2c911"},
                       {"group_replication_start_on_boot", "OFF"},
                       {"group_replication_communication_stack", "MYSQL"},
                       {"group_replication_ssl_mode", "REQUIRED"},
                       {"group_replication_recovery_use_ssl", "ON"},
                       {"group_replication_recovery_reconnect_interval", "1"},
                       {"group_replication_autorejoin_tries", "0"},
                       {"group_replication_member_expel_timeout", "0"}},
          .tls = Tls::on};
}

}  // namespace

ReplicationGroup::ReplicationGroup() {
  if (installPrefix(ServerKind::mysql).empty())
    throw std::runtime_error{"HADS_TEST_MYSQL is not set: run scripts/test --all-servers"};
  const auto start = [] {
    auto server = std::make_unique<MysqlServer>(ServerKind::mysql, groupOptions());
    // A GTID made outside the group would keep the member out of it.
    server->sql(fmt::format(
        "SET sql_log_bin = 0; GRANT CONNECTION_ADMIN, GROUP_REPLICATION_STREAM ON *.* TO copier;"
        "CHANGE REPLICATION SOURCE TO SOURCE_USER = 'copier', SOURCE_PASSWORD = '{}' "
        "FOR CHANNEL 'group_replication_recovery'",
        DatabaseServer::kPassword));
    return server;
  };
  // The first one makes the template that the others copy.
  add(start());
  auto second = std::async(std::launch::async, start);
  add(start());
  add(second.get());

  const MysqlServer& first = (*this)[0];
  configure(0);
  first.sql(
      "SET GLOBAL group_replication_bootstrap_group = ON; START GROUP_REPLICATION;"
      "SET GLOBAL group_replication_bootstrap_group = OFF");
  if (!eventually([&] { return first.value("SELECT @@super_read_only") == "0"; }))
    throw std::runtime_error{"the group got no primary:\n" + first.log()};
  for (int member = 1; member < kMembers; ++member) join(member);
}

void ReplicationGroup::cutOff(int member) { (*this)[member].freeze(); }

// It leaves the group and closes its connections within 5 s. If a COMMIT was under way, it then
// idles for another 50 s before it exits.
void ReplicationGroup::stop(int member) { (*this)[member].stopOrKill(std::chrono::seconds{8}); }

void ReplicationGroup::rejoin(int member) {
  MysqlServer& server = (*this)[member];
  const bool frozen = server.running();
  if (!frozen) server.start();
  // A member that asks to join before its earlier run has been expelled can hang for minutes.
  const auto others = [&] {
    return (*this)[(member + 1) % kMembers].value(
        "SELECT count(*) FROM performance_schema.replication_group_members");
  };
  if (!eventually([&] { return std::stoi(others()) < kMembers; }, 2 * kPatience))
    throw std::runtime_error{"the group never expelled a member:\n" + server.log()};
  if (frozen) {
    server.thaw();
    // It takes a moment to learn that it was expelled, and then ends even a login that is under
    // way.
    const auto leaves = [&] {
      try {
        if (stateOf(member) == "ONLINE") return false;
        server.sql("STOP GROUP_REPLICATION");
        return true;
      } catch (const std::runtime_error&) {
        return false;
      }
    };
    if (!eventually(leaves))
      throw std::runtime_error{"a member never left its group:\n" + server.log()};
  }
  join(member);
  // An expelled member turns this on, and only an administrator turns it off.
  server.sql("SET GLOBAL offline_mode = OFF");
}

void ReplicationGroup::configure(int member) const {
  const SyncGroup& group = *this;
  group[member].sql(fmt::format(
      "SET GLOBAL group_replication_local_address = '127.0.0.1:{}';"
      "SET GLOBAL group_replication_group_seeds = '127.0.0.1:{},127.0.0.1:{},127.0.0.1:{}'",
      group[member].port(), group[0].port(), group[1].port(), group[2].port()));
}

void ReplicationGroup::join(int member) const {
  const MysqlServer& server = (*this)[member];
  configure(member);
  const auto starts = [&] {
    try {
      server.sql("START GROUP_REPLICATION");
      return true;
    } catch (const std::runtime_error&) {
      // The group refuses a member while another change of members is under way.
      return false;
    }
  };
  if (!eventually(starts, 2 * kPatience) ||
      !eventually([&] { return stateOf(member) == "ONLINE"; }, 2 * kPatience)) {
    throw std::runtime_error{"a member did not join its group:\n" + server.log()};
  }
}

std::string ReplicationGroup::stateOf(int member) const {
  return (*this)[member].value(
      "SELECT max(member_state) FROM performance_schema.replication_group_members "
      "WHERE member_id = @@server_uuid");
}

}  // namespace hads::test
