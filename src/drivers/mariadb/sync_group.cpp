#include "drivers/mariadb/sync_group.hpp"

#include <fmt/format.h>

#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "base/ascii.hpp"
#include "drivers/mariadb/position.hpp"

namespace hads::detail::mariadb {
namespace {

/// The rows of `kGaleraQuery`. Most are missing while the server starts or stops.
class GaleraState {
 public:
  explicit GaleraState(const ResultSet& answer) {
    for (const auto& row : answer) {
      values_[row.get<std::string>(0)] = row.get<std::optional<std::string>>(1).value_or("");
    }
  }

  std::string operator[](const std::string& name) const {
    const auto found = values_.find(name);
    return found == values_.end() ? "unknown" : found->second;
  }

  /// Empty if it is synced or desynced, in the primary component.
  std::string whyRefusing() const {
    const GaleraState& state = *this;
    if (state["on"] != "ON") return "it is a Galera member with wsrep_on=OFF";
    if (state["wsrep_cluster_status"] != "Primary") {
      return fmt::format("it is outside Galera's primary component (wsrep_cluster_status is {})",
                         state["wsrep_cluster_status"]);
    }
    if (state["reject"] != "NONE") {
      return fmt::format("it rejects queries (wsrep_reject_queries is {})", state["reject"]);
    }
    if (state["wsrep_ready"] == "ON") return {};
    return fmt::format("it is joining its Galera cluster (its state is {})",
                       state["wsrep_local_state_comment"]);
  }

  std::string position(std::string_view gtids, GaleraProgress progress) const {
    return galeraPosition(gtids, progress, (*this)["wsrep_cluster_state_uuid"],
                          (*this)["wsrep_last_committed"]);
  }

 private:
  std::map<std::string, std::string> values_;
};

void markUnfit(ServerStatus& status, std::string why) {
  status.writable = false;
  status.position.clear();
  status.whyNoPosition = why;
  status.whyUnfit = std::move(why);
}

}  // namespace

std::string syncGroupSetting(const ResultSet& answer) {
  if (answer.empty() || answer.columns().size() != 2) return {};
  std::string setting = answer[0].get<std::optional<std::string>>(1).value_or("");
  return ascii::sameIgnoringCase(setting, "none") ? "" : setting;
}

void awaitGalera(Channel& channel) {
  try {
    channel.command("SET STATEMENT wsrep_sync_wait = 1 FOR SELECT 1");
  } catch (const SqlError& error) {
    // The server reports any failure of the wait as a lock timeout.
    if (error.kind() != SqlErrorKind::lockTimeout) throw;
    throw SqlError{"it could not catch up with its Galera cluster", SqlErrorKind::notReady,
                   error.sqlState(), error.vendorCode()};
  }
}

void describeGaleraMember(ServerStatus& status, const ResultSet& answer, bool caughtUp) {
  const GaleraState state{answer};
  // The library is named in its settings, but it runs as a plain server.
  if (state["on"] != "ON" && state["wsrep_connected"] != "ON") return;
  status.syncGroup = "Galera " + state["wsrep_cluster_state_uuid"];
  if (std::string why = state.whyRefusing(); !why.empty()) {
    markUnfit(status, std::move(why));
    return;
  }
  // With a binary log, Galera counts a transaction as committed once it is queued for that log.
  const auto progress = state["logs"] == "ON" ? GaleraProgress::ordered : GaleraProgress::visible;
  status.position = state.position(status.position, caughtUp ? GaleraProgress::caughtUp : progress);
  status.whyNoPosition = status.position.empty() ? "Galera reports no sequence number" : "";
  if (const std::string name = state["wsrep_local_state_comment"]; name != "Synced") {
    status.whyUnfit =
        fmt::format("it is not in step with its Galera cluster (its state is {})", name);
    status.lastResort = true;
  }
}

std::string lastGaleraCommit(Channel& channel) {
  const std::string gtid = channel.committed();
  const std::vector<ResultSet> sets = channel.command(kGaleraQuery);
  if (sets.empty()) return {};
  const GaleraState state{sets.back()};
  return state["wsrep_cluster_status"] == "Primary" ? state.position(gtid, GaleraProgress::visible)
                                                    : "";
}

void describeGroupMember(ServerStatus& status, Channel& channel, const std::string& group) {
  constexpr int kFunctionRefused = 1123;
  status.syncGroup = "Group Replication " + group;
  try {
    // The table of members needs a grant. This function needs none, does not wait for the group,
    // and fails unless the member is ONLINE and in the majority.
    channel.command("SELECT group_replication_get_communication_protocol() LIMIT 1");
  } catch (const SqlError& error) {
    // Any other error comes from a server or a proxy that lacks the function.
    if (error.vendorCode() != kFunctionRefused) return;
    markUnfit(status, "it is not ONLINE in its replication group, or is in a minority");
  }
}

}  // namespace hads::detail::mariadb
