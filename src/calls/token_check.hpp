#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "routing/router.hpp"

// Whether the write of a token is visible on a node.

namespace hads::detail {

/// The log positions that a call must see. An empty one is satisfied by the primary alone.
using Positions = std::vector<std::string>;

/// Those of the tokens that are there and stand for a write.
Positions positionsOf(const WriteToken* one, const WriteToken* other = nullptr);

/// What the router knows of the node that is asked.
struct TokenFacts {
  bool isWriter = false;
  /// That of its cluster's primary.
  std::uint64_t primaryEpoch = 0;
  bool multiPrimary = false;
};
TokenFacts tokenFactsOf(const Snapshot& snapshot, const Pool& pool) noexcept;

/// Asks on the very connection that the work will use: a probe's answer could be another server's,
/// or from before a restart. Throws `WriteLost`.
bool hasWrites(Link& link, const Pool& pool, const Positions& positions, const TokenFacts& facts);
/// The same, given what `link` has just said of its server.
bool hasWrites(ServerStatus server, Link& link, const Pool& pool, const Positions& positions,
               const TokenFacts& facts);

/// After a commit, which nothing may fail any more. `position` is what its exchange has told.
WriteToken tokenOfCommit(const std::optional<std::string>& position, Link& link);

/// After reads on `connection`: a token for all that they may have seen. Nothing if their old ones
/// must do.
std::optional<WriteToken> tokenOfReads(const Router& router, std::string_view target,
                                       Connection& connection, const Pool& pool);

}  // namespace hads::detail
