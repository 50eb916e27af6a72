#pragma once

#include <string>
#include <vector>

#include "cli/output.hpp"
#include "control/reply.hpp"
#include "hads/status.hpp"

// What `check`, `status`, `top`, `events` and `load` show people.

namespace hads::cli {

Cell stateCell(NodeState state);

/// The first columns of a table of nodes, followed by `more`.
std::vector<Heading> nodeHeadings(const Status& status, const std::vector<Heading>& more);
std::vector<Cell> nodeCells(const Status& status, const NodeStatus& node,
                            const std::vector<Cell>& more);
/// Connections in use out of the most allowed, as `3/8`.
Cell usageCell(const PoolStats& pool);

/// These give whole lines after an empty one, or nothing.
std::string reasonsText(const Status& status);
std::string holdersText(const Status& status);
/// Where writes go, and with `counts` what has happened since the start.
std::string summaryText(const Status& status, bool counts);

/// Never empty: an application without nodes reports no clusters.
std::vector<ClusterStatus> clustersOf(const Status& status);
/// Prints an error for each cluster in which no node takes writes or commits are stalled, and says
/// whether there was one. `endpoint` may be empty.
bool complainOfMissingPrimaries(const Status& status, const std::string& endpoint);

/// The message, after the endpoint unless it names that already.
std::string namingEndpoint(const std::string& endpoint, const std::string& message);
std::string staleNote(std::size_t sockets);

std::string eventLine(const detail::control::EventRecord& event);

}  // namespace hads::cli
