#include "cli/status_view.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.hpp"

namespace hads::cli {
namespace {

constexpr std::size_t kHoldersShown = 5;

Cell durationCell(const std::optional<Duration>& duration) {
  if (!duration) return {"-", Style::dim};
  return {*duration == Duration{} ? "0" : detail::describe(*duration)};
}

std::string noteLine(const NodeStatus& node, Style style, std::string_view label,
                     const std::string& note) {
  return fmt::format("{} {}\n", styled(fmt::format("{} {}:", node.name, label), style),
                     paragraph(note));
}

std::string agoText(Duration age) {
  using namespace std::chrono_literals;
  if (age >= 48h) return fmt::format(" ({} days ago)", age / 24h);
  if (age >= 2h) return fmt::format(" ({} h ago)", age / 1h);
  if (age >= 2min) return fmt::format(" ({} min ago)", age / 1min);
  return age >= 1s ? fmt::format(" ({} s ago)", age / 1s) : " (just now)";
}

/// The faults that can leave a node up.
std::string hiddenFaultsText(const NodeStatus& node) {
  const PoolStats& pool = node.pool;
  std::string text;
  if (!node.whyCommitsStall.empty())
    text += noteLine(node, Style::bad, "cannot commit", node.whyCommitsStall);
  if (!node.whyNotReplicating.empty())
    text += noteLine(node, Style::warning, "is not replicating", node.whyNotReplicating);
  if (node.state != NodeState::up) return text;
  if (!pool.connectProblem.empty())
    text += noteLine(node, Style::warning, "refused a further connection", pool.connectProblem);
  if (pool.waiting > 0 && pool.active >= pool.maxActive) {
    text += noteLine(node, Style::warning, "has a full pool",
                     "borrows wait; `hads statements` shows what its connections are doing");
  }
  return text;
}

bool namesClusters(const Status& status) {
  return !std::ranges::all_of(status.clusters, &std::string::empty, &ClusterStatus::name);
}

/// One of a cluster's `primary` nodes whose commits are stalled. Null if there is none.
const NodeStatus* stalledNode(const Status& status, const std::string& primary) {
  const std::string writers = ", " + primary + ", ";
  for (const NodeStatus& node : status.nodes) {
    if (node.listed && !node.whyCommitsStall.empty() &&
        writers.find(", " + node.name + ", ") != std::string::npos)
      return &node;
  }
  return nullptr;
}

/// `where` is empty, or names the cluster.
std::string primaryLine(const Status& status, std::string_view where, const std::string& primary,
                        const std::string& whyNone) {
  if (primary.empty())
    return fmt::format("No node takes writes{}: {}\n", where, paragraph(whyNone));
  return fmt::format(
      "Writes{} go to {}{}.\n", where, styled(primary),
      stalledNode(status, primary) != nullptr ? styled(", and hang there", Style::bad) : "");
}

std::string primariesText(const Status& status) {
  if (status.clusters.size() <= 1)
    return primaryLine(status, "", status.primary, status.whyNoPrimary);
  std::string text;
  for (const ClusterStatus& cluster : status.clusters) {
    text += primaryLine(
        status, cluster.name.empty() ? " outside the clusters" : " in " + styled(cluster.name),
        cluster.primary, cluster.whyNoPrimary);
  }
  return text;
}

/// What it has taken for reads to see their writes, and what a failover has lost.
std::string freshnessText(const Status& status) {
  const ReadsOnPrimary& moved = status.readsOnPrimary;
  std::string text;
  if (status.readsWaited + moved.behind + moved.noPosition + status.readsUnproven > 0) {
    text = fmt::format(
        "Reads after a write: {} waited for a replica, {} used the primary because of lag and {} "
        "for want of a log position, {} may have been stale.\n",
        status.readsWaited, moved.behind, moved.noPosition, status.readsUnproven);
  }
  if (status.lostWrites > 0)
    text += fmt::format("Acknowledged writes lost in a failover: {}.\n", status.lostWrites);
  return text;
}

/// What was done about slow nodes and overload. Empty if nothing was.
std::string overloadText(const Status& status) {
  std::uint64_t cancels = 0;
  for (const NodeStatus& node : status.nodes) cancels += node.pool.cancelsRefused;
  std::string text;
  if (status.hedges > 0)
    text = fmt::format("Hedges: {} sent, {} won.\n", status.hedges, status.hedgesWon);
  if (status.shed + status.hedgesRefused + status.retriesRefused + cancels == 0) return text;
  return text +
         fmt::format("Refused, to limit the load: calls {}, retries {}, hedges {}, cancels {}.\n",
                     status.shed, status.retriesRefused, status.hedgesRefused, cancels);
}

}  // namespace

Cell stateCell(NodeState state) {
  Cell cell{std::string{toString(state)}, Style::warning};
  if (state == NodeState::up) cell.style = Style::good;
  if (state == NodeState::down) cell.style = Style::bad;
  return cell;
}

std::vector<Heading> nodeHeadings(const Status& status, const std::vector<Heading>& more) {
  std::vector<Heading> headings{{"NODE"}, {"STATE"}, {"ROLE"}, {"LAG", true}, {"PROBE", true}};
  if (namesClusters(status)) headings.insert(headings.begin() + 1, {"CLUSTER"});
  headings.insert(headings.end(), more.begin(), more.end());
  return headings;
}

std::vector<Cell> nodeCells(const Status& status, const NodeStatus& node,
                            const std::vector<Cell>& more) {
  const bool answered = node.latency > Duration{} && node.state != NodeState::down;
  std::vector<Cell> cells{
      node.listed ? Cell{node.name} : Cell{node.name + " (old)", Style::dim},
      stateCell(node.state),
      node.role == Role::automatic ? Cell{"-", Style::dim} : Cell{std::string{toString(node.role)}},
      durationCell(node.lag),
      durationCell(answered ? std::optional{node.latency} : std::nullopt),
  };
  if (namesClusters(status)) {
    cells.insert(cells.begin() + 1,
                 node.cluster.empty() ? Cell{"-", Style::dim} : Cell{node.cluster});
  }
  cells.insert(cells.end(), more.begin(), more.end());
  return cells;
}

Cell usageCell(const PoolStats& pool) {
  return {fmt::format("{}/{}", pool.active, pool.maxActive),
          pool.active >= pool.maxActive ? Style::warning : Style::plain};
}

std::string reasonsText(const Status& status) {
  std::string text;
  for (const NodeStatus& node : status.nodes) {
    const Cell state = stateCell(node.state);
    if (!node.reason.empty()) text += noteLine(node, state.style, "is " + state.text, node.reason);
    if (node.reason.find(node.lastError) == std::string::npos)
      text += noteLine(node, Style::dim, "last failed with",
                       node.lastError + agoText(node.lastErrorAge.value_or(Duration{})));
    if (node.state == NodeState::up && node.role == Role::replica && !node.whyNoLag.empty())
      text += noteLine(node, Style::dim, "has an unknown lag", node.whyNoLag);
    text += hiddenFaultsText(node);
  }
  return text.empty() ? text : '\n' + text;
}

std::string holdersText(const Status& status) {
  std::vector<std::pair<const Holder*, const NodeStatus*>> holders;
  for (const NodeStatus& node : status.nodes)
    for (const Holder& holder : node.pool.holders)
      if (holder.held > Duration{}) holders.emplace_back(&holder, &node);
  if (holders.empty()) return {};

  std::ranges::sort(holders, std::greater{}, [](const auto& entry) { return entry.first->held; });
  holders.resize(std::min(holders.size(), kHoldersShown));
  Table table{{{"HELD FOR", true}, {"NODE"}, {"BORROWED AT"}}};
  for (const auto& [holder, node] : holders)
    table.add({durationCell(holder->held), {node->name}, {holder->where}});
  return '\n' + table.text();
}

std::string summaryText(const Status& status, bool counts) {
  std::string text = '\n' + primariesText(status);
  if (!counts) return text;
  return text +
         fmt::format("So far: {}, {} and {} run again, {} unserved, {}.\n",
                     counted(status.failovers, "failover"), counted(status.readRetries, "read"),
                     counted(status.writeRetries, "write"), counted(status.unavailable, "call"),
                     counted(status.unknownOutcomes, "unknown outcome")) +
         freshnessText(status) + overloadText(status);
}

std::vector<ClusterStatus> clustersOf(const Status& status) {
  if (!status.clusters.empty()) return status.clusters;
  return {{.whyNoPrimary = status.whyNoPrimary}};
}

bool complainOfMissingPrimaries(const Status& status, const std::string& endpoint) {
  bool missing = false;
  for (const ClusterStatus& cluster : clustersOf(status)) {
    if (const NodeStatus* const stalled = stalledNode(status, cluster.primary)) {
      missing = true;
      complain("error", Style::bad,
               namingEndpoint(endpoint, fmt::format("writes hang on {}: {}", stalled->name,
                                                    stalled->whyCommitsStall)));
    }
    if (!cluster.primary.empty()) continue;
    missing = true;
    const std::string where = cluster.name.empty() ? "" : " in " + cluster.name;
    complain("error", Style::bad,
             namingEndpoint(
                 endpoint, fmt::format("no node takes writes{}: {}", where, cluster.whyNoPrimary)));
  }
  return missing;
}

std::string namingEndpoint(const std::string& endpoint, const std::string& message) {
  return message.find(endpoint) == std::string::npos ? endpoint + ": " + message : message;
}

std::string staleNote(std::size_t sockets) {
  return fmt::format("Skipped {} on which nothing listens.", counted(sockets, "socket"));
}

std::string eventLine(const detail::control::EventRecord& event) {
  Style style = Style::plain;
  if (event.severity == toString(Severity::warning)) style = Style::warning;
  if (event.severity == toString(Severity::error)) style = Style::bad;
  return fmt::format(
      "{} {} {}{}\n", styled(fmt::format("{:>4} {}", event.sequence, event.time), Style::dim),
      styled(fmt::format("{:<7} {:<14}", event.severity, event.kind), style),
      event.node.empty() ? "" : styled(event.node + ": ", Style::bold), styled(event.message));
}

}  // namespace hads::cli
