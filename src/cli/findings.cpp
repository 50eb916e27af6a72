#include "cli/findings.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "pool/overflow.hpp"

namespace hads::cli {
namespace {

using detail::Finding;

/// What a process opens to a node besides its pool: the overflow, the probe's connection and the
/// read index's.
constexpr auto kBesidePool = static_cast<std::int64_t>(detail::kOverflowSize) + 2;

void addFinding(std::vector<SharedFinding>& all, const std::string& node, Finding finding) {
  auto same = std::ranges::find_if(all, [&finding](const SharedFinding& known) {
    return known.finding.problem == finding.problem && known.finding.advice == finding.advice;
  });
  if (same == all.end()) same = all.insert(same, {std::move(finding)});
  same->nodes.push_back(node);
}

bool shareServer(const Examination& one, const Examination& other) {
  return &one == &other ||
         (!one.server.identity.empty() && one.server.identity == other.server.identity);
}

void judgeRoom(const Examination& node, const std::vector<Examination>& all, int processes,
               std::vector<Finding>& findings) {
  const detail::ServerReview& review = node.review;
  const std::int64_t limit = review.connectionLimit;
  if (review.pooled || review.limitedBy.empty()) return;
  std::int64_t pools = 0;
  std::int64_t each = 0;
  for (const Examination& other : all) {
    if (!shareServer(node, other)) continue;
    ++pools;
    each += other.node.pool.maxActive + kBesidePool;
  }
  if (each * processes > limit) {
    const std::int64_t fitting = limit / (processes * pools) - kBesidePool;
    findings.push_back(
        {"connections",
         fmt::format("{} {} may open {} connections (maxActive, {} of overflow and a probe for "
                     "each node), but {} leaves this user {}",
                     processes, processes == 1 ? "process" : "processes", each * processes,
                     detail::kOverflowSize, review.limitedBy, limit),
         fmt::format("Raise {} by {}{}.", review.limitedBy, each * processes - limit,
                     fitting > 0 ? fmt::format(", or lower maxActive to {}", fitting) : "")});
  }
  if (review.connections * 10 >= limit * 9) {
    findings.push_back({"connections",
                        fmt::format("the server is nearly full: {} of the {} connections that {} "
                                    "leaves this user are open",
                                    review.connections, limit, review.limitedBy),
                        fmt::format("End idle sessions, or raise {}.", review.limitedBy)});
  }
}

void judgeReplication(const Examination& node, std::vector<Finding>& findings) {
  if (!node.whyCommitsStall.empty()) {
    findings.push_back(
        {"stalledCommits", node.whyCommitsStall, "Bring a replica back. Until then, writes hang."});
  }
  if (!node.whyNotReplicating.empty()) {
    findings.push_back({"stoppedReplica", "it is not replicating: " + node.whyNotReplicating,
                        "Start its replication again. Until then, its reads grow stale."});
  }
  if (node.node.role != Role::replica || !node.server.writable || !node.server.syncGroup.empty())
    return;
  findings.push_back({"writableReplica",
                      "it is a replica but accepts writes, so another client can make it diverge",
                      node.dialect == SqlDialect::mysql
                          ? "Set read_only = ON, and on MySQL super_read_only = ON."
                          : "Make it a standby, or set default_transaction_read_only = on."});
}

void judgeLink(const Examination& node, std::vector<Finding>& findings) {
  if (node.review.pooled) {
    findings.push_back({"pooler",
                        "a pooler or a proxy is in between, so hads cannot ask the server about a "
                        "call, nor check its limit on connections",
                        "hads is a pool itself: give it the server's own address if you can."});
  }
  if (node.reachesSeveral) {
    findings.push_back({"balancer",
                        "its address leads to several servers, which hads cannot drain, hedge or "
                        "measure one by one",
                        "List each server as a node of its own."});
  }
  if (!node.review.tlsParameters.empty() && node.overNetwork) {
    findings.push_back({"tls", "the login uses a password, and the connection is not encrypted",
                        fmt::format("Turn TLS on in the server, and add {} to the URL.",
                                    node.review.tlsParameters)});
  }
}

std::vector<Finding> judgeNode(const Examination& node, const std::vector<Examination>& all,
                               const Demands& demands) {
  std::vector<Finding> findings;
  if (node.isFull) {
    findings.push_back({"connections",
                        node.failure.empty() ? "the server is full: it refuses further connections"
                                             : "the server is full: " + node.failure,
                        "End idle sessions, or raise max_connections or the user's own limit."});
  } else if (!node.failure.empty()) {
    findings.push_back({"unchecked", "its settings could not be checked: " + node.failure,
                        "Cure that, or give a longer --timeout."});
  }
  if (!node.reviewed) return findings;
  judgeReplication(node, findings);
  findings.insert(findings.end(), node.review.findings.begin(), node.review.findings.end());
  judgeRoom(node, all, demands.processes, findings);
  judgeLink(node, findings);
  if (!node.commitTableFault.empty()) {
    findings.push_back({"commitTable",
                        fmt::format("the commit table {} cannot be read: {}", demands.commitTable,
                                    node.commitTableFault),
                        "Create it, or let the first write do so. The user needs SELECT, INSERT, "
                        "UPDATE and DELETE on it."});
  }
  return findings;
}

}  // namespace

std::vector<SharedFinding> findingsOf(const std::vector<Examination>& examinations,
                                      const Demands& demands) {
  std::vector<SharedFinding> all;
  for (const Examination& node : examinations) {
    for (Finding& finding : judgeNode(node, examinations, demands))
      addFinding(all, node.node.name, std::move(finding));
  }
  const bool writes = std::ranges::any_of(examinations, [](const Examination& node) {
    return node.reviewed && node.node.role == Role::primary;
  });
  if (writes && demands.commitTable.empty()) {
    all.push_back({{"commitTable",
                    "there is no commit table, so a write whose COMMIT gets no answer has an "
                    "unknown outcome",
                    "Set hads.commitTable=hads_commits."}});
  }
  return all;
}

}  // namespace hads::cli
