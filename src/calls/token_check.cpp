#include "calls/token_check.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "calls/write_token.hpp"

namespace hads::detail {
namespace {

bool hasWrite(const ServerStatus& server, const Pool& pool, const std::string& position,
              const TokenFacts& facts) {
  const bool primary = server.writable && facts.isWriter;
  if (position.empty() || server.position.empty()) return primary;
  const Reach reach = pool.connector().driver().compare(server.position, position);
  // A replica that still follows an old primary may have a write that the cluster has lost.
  if (!primary) return reach == Reach::reached && server.epoch >= facts.primaryEpoch;
  // Beside other primaries, it may be about to receive the write from one of them.
  if (facts.multiPrimary && server.syncGroup.empty()) return reach == Reach::reached;
  if (reach != Reach::lost) return reach != Reach::behind;
  const std::string& name = pool.host().nodeName;
  throw WriteLost{
      fmt::format("a failover lost the token's write: the primary, {}, went on without it", name),
      name};
}

/// A member of a synchronous group gets every write soon. Waiting for the group costs a round trip,
/// so if this member is clearly behind, read from the writer instead.
bool shouldCatchUp(const ServerStatus& server, const Pool& pool, const std::string& position,
                   const TokenFacts& facts) {
  if (server.syncGroup.empty() || server.position.empty()) return false;
  const Reach reach = pool.connector().driver().compare(server.position, position);
  return reach == Reach::probablyReached || (reach != Reach::reached && facts.isWriter);
}

/// A PostgreSQL primary describes itself by how far its log is flushed, as standbys get no more.
/// But it shows a commit made with `synchronous_commit=off` before that. Its `commitPosition` is
/// the very end of its log.
bool showsUnflushedCommits(const Pool& pool) noexcept {
  return pool.host().capabilities.showsUnflushedCommits;
}

std::string visiblePosition(Link& link, const Pool& pool, const TokenFacts& facts) {
  if (!facts.isWriter || !showsUnflushedCommits(pool)) {
    // It may be a primary that has not yet been chosen for the writes.
    ServerStatus server = link.ask(&DriverConnection::progress);
    if (!server.writable || !showsUnflushedCommits(pool)) return std::move(server.position);
  }
  const std::string end = link.ask(&DriverConnection::commitPosition);
  return !end.empty() ? end : link.ask(&DriverConnection::progress).position;
}

}  // namespace

Positions positionsOf(const WriteToken* one, const WriteToken* other) {
  Positions positions;
  for (const WriteToken* token : {one, other == one ? nullptr : other}) {
    if (token != nullptr && !token->text().empty()) positions.push_back(positionOf(*token));
  }
  return positions;
}

TokenFacts tokenFactsOf(const Snapshot& snapshot, const Pool& pool) noexcept {
  const NodeRanks* const ranks = snapshot.ranksOf(pool);
  // Of a node that is no longer listed, nothing is trusted.
  if (ranks == nullptr) return {.primaryEpoch = UINT64_MAX};
  return {snapshot.isWriter(pool), ranks->primaryEpoch, ranks->multiPrimary};
}

bool hasWrites(Link& link, const Pool& pool, const Positions& positions, const TokenFacts& facts) {
  return positions.empty() ||
         hasWrites(link.ask(&DriverConnection::progress), link, pool, positions, facts);
}

bool hasWrites(ServerStatus server, Link& link, const Pool& pool, const Positions& positions,
               const TokenFacts& facts) {
  if (std::ranges::any_of(positions, [&](const std::string& position) {
        return shouldCatchUp(server, pool, position, facts);
      })) {
    server = link.ask(&DriverConnection::catchUp);
  }
  const auto hasAll = [&] {
    return std::ranges::all_of(positions, [&](const std::string& position) {
      return hasWrite(server, pool, position, facts);
    });
  };
  if (hasAll()) return true;
  if (!server.writable || !facts.isWriter || !showsUnflushedCommits(pool)) return false;
  server.position = link.ask(&DriverConnection::commitPosition);
  return !server.position.empty() && hasAll();
}

WriteToken tokenOfCommit(const std::optional<std::string>& position, Link& link) {
  try {
    return tokenFor(position ? *position : link.ask(&DriverConnection::commitPosition));
  } catch (...) {
    return tokenFor("");
  }
}

std::optional<WriteToken> tokenOfReads(const Router& router, std::string_view target,
                                       Connection& connection, const Pool& pool) {
  const auto snapshot = router.table().snapshot();
  std::string seen;
  try {
    const Session::Guard session = guardOf(connection);
    session.statements().requireNoStream();
    seen = visiblePosition(session.link(), pool, tokenFactsOf(*snapshot, pool));
  } catch (...) {
    // The read has succeeded, so nothing may fail it any more.
    seen.clear();
  }
  // A token without a position leads to the primary, which alone surely has all that the read saw.
  // Where there is none, such a token would fail every read.
  const auto scope = snapshot->scopeOf(target);
  const bool hasPrimary = scope && !snapshot->route(*scope, Access::write).entries.empty();
  return !seen.empty() || hasPrimary ? std::optional{tokenFor(seen)} : std::nullopt;
}

}  // namespace hads::detail
