#include "drivers/mariadb/position.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <map>
#include <optional>
#include <vector>

#include "base/ascii.hpp"

namespace hads::detail::mariadb {
namespace {

struct PositionParts {
  bool writable = false;
  bool allVisible = false;
  std::string_view flavour{};
  std::string_view self{};
  std::string_view logged{};
  std::string_view applied{};
};

/// The text of a commit goes into `logged`, and leaves `flavour` empty.
PositionParts partsOf(std::string_view text) {
  if (!ascii::contains(text, "/")) return {.logged = text};
  const auto next = [&] { return ascii::takeUntil(text, '/'); };
  const std::string_view state = next();
  return {state == "w" || state == "v", state == "v", next(), next(), next(), text};
}

std::optional<std::uint64_t> wholeNumber(std::string_view text) {
  std::uint64_t value = 0;
  const auto [stop, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  return error == std::errc{} && stop == text.data() + text.size() ? std::optional{value}
                                                                   : std::nullopt;
}

/// A writable server takes no more from other servers, so what it lacks of theirs is lost.
Reach lacking(const PositionParts& server, bool itsOwn) {
  return server.writable && !itsOwn ? Reach::lost : Reach::behind;
}

// MariaDB: domain-server-sequence. Sequence numbers rise within a domain, and are used again by a
// server that was promoted without the last of them.

struct Gtid {
  std::uint64_t domain;
  std::uint64_t server;
  std::uint64_t sequence;
};
using Gtids = std::vector<Gtid>;

bool appendGtids(std::string_view text, Gtids& gtids) {
  while (!text.empty()) {
    std::string_view item = ascii::trim(ascii::takeUntil(text, ','));
    const auto domain = wholeNumber(ascii::takeUntil(item, '-'));
    const auto server = wholeNumber(ascii::takeUntil(item, '-'));
    const auto sequence = wholeNumber(item);
    if (!domain || !server || !sequence) return false;
    gtids.push_back({*domain, *server, *sequence});
  }
  return true;
}

Reach reachOf(const Gtid& wanted, const PositionParts& server, const Gtids& logged,
              const Gtids& applied) {
  const auto sameSource = [&](const Gtid& gtid) {
    return gtid.domain == wanted.domain && gtid.server == wanted.server;
  };
  const auto farEnough = [&](const Gtid& gtid) {
    return gtid.domain == wanted.domain && gtid.sequence >= wanted.sequence;
  };
  const auto includes = [&](const Gtid& gtid) { return sameSource(gtid) && farEnough(gtid); };
  if (std::ranges::any_of(applied, includes)) return Reach::reached;

  const bool itsOwn = wholeNumber(server.self) == wanted.server;
  const bool passed = std::ranges::any_of(applied, farEnough);
  if (std::ranges::any_of(logged, includes)) {
    if (itsOwn || passed || server.allVisible) return Reach::reached;
    // A replica logs a transaction a moment before it becomes visible, even if it is writable.
    return server.writable ? Reach::probablyReached : Reach::behind;
  }
  if (passed && std::ranges::none_of(logged, sameSource)) return Reach::probablyReached;
  return lacking(server, itsOwn);
}

Reach compareMariadb(const PositionParts& server, const PositionParts& wanted) {
  Gtids logged;
  Gtids applied;
  Gtids asked;
  if (!appendGtids(server.logged, logged) || !appendGtids(server.applied, applied) ||
      !appendGtids(wanted.logged, asked) || !appendGtids(wanted.applied, asked))
    return Reach::behind;

  std::map<std::uint64_t, Gtid> lastOfDomain;
  for (const Gtid& gtid : asked) {
    Gtid& last = lastOfDomain.try_emplace(gtid.domain, gtid).first->second;
    if (gtid.sequence > last.sequence) last = gtid;
  }
  Reach worst = Reach::reached;
  for (const auto& [domain, last] : lastOfDomain)
    worst = std::max(worst, reachOf(last, server, logged, applied));
  return worst;
}

// MySQL: uuid:1-5:8:tag:1-3, and more such after commas. No GTID is ever used twice.

struct GtidRange {
  std::string_view uuid;
  std::string_view tag;
  std::uint64_t first;
  std::uint64_t last;
};

bool appendRanges(std::string_view text, std::vector<GtidRange>& ranges) {
  constexpr std::size_t kUuidSize = 36;
  while (!text.empty()) {
    std::string_view item = ascii::trim(ascii::takeUntil(text, ','));
    const std::string_view uuid = ascii::takeUntil(item, ':');
    if (uuid.size() != kUuidSize || item.empty() || !ascii::isDigit(item.back())) return false;
    for (std::string_view tag; !item.empty();) {
      std::string_view part = ascii::takeUntil(item, ':');
      if (!part.empty() && !ascii::isDigit(part.front())) {
        if (item.empty()) return false;
        tag = part;
        continue;
      }
      const auto first = wholeNumber(ascii::takeUntil(part, '-'));
      const auto last = part.empty() ? first : wholeNumber(part);
      if (!first || !last || *last < *first) return false;
      ranges.push_back({uuid, tag, *first, *last});
    }
  }
  return true;
}

Reach compareMysql(const PositionParts& server, const PositionParts& wanted) {
  std::vector<GtidRange> executed;
  std::vector<GtidRange> asked;
  if (!appendRanges(server.logged, executed) || !appendRanges(wanted.logged, asked) ||
      !wanted.applied.empty())
    return Reach::behind;

  Reach worst = Reach::reached;
  for (const GtidRange& range : asked) {
    // The server joins neighbouring ranges.
    const auto covers = [&](const GtidRange& has) {
      return has.first <= range.first && range.last <= has.last && has.uuid == range.uuid &&
             has.tag == range.tag;
    };
    if (std::ranges::none_of(executed, covers))
      worst = std::max(worst, lacking(server, range.uuid == server.self));
  }
  return worst;
}

Reach compareGtids(std::string_view server, std::string_view wanted) {
  const PositionParts has = partsOf(server);
  const PositionParts needs = partsOf(wanted);
  const bool ofCommit = !wanted.empty() && needs.logged.size() == wanted.size();
  if (!ofCommit && needs.flavour != has.flavour) return Reach::behind;
  if (has.flavour == "mariadb") return compareMariadb(has, needs);
  return has.flavour == "mysql" ? compareMysql(has, needs) : Reach::behind;
}

// Galera: progress:uuid:sequence. All members give a transaction the same sequence number, whereas
// by default each counts its GTIDs by itself.

struct GaleraPlace {
  GaleraProgress progress;
  std::string_view cluster;
  std::uint64_t sequence;
};

std::optional<GaleraPlace> galeraPlaceOf(std::string_view text) {
  const std::string_view progress = ascii::takeUntil(text, ':');
  const std::string_view cluster = ascii::takeUntil(text, ':');
  const auto sequence = wholeNumber(text);
  if (progress.size() != 1 || !sequence) return std::nullopt;
  return GaleraPlace{static_cast<GaleraProgress>(progress.front()), cluster, *sequence};
}

Reach compareInCluster(const GaleraPlace& server, const GaleraPlace& wanted) {
  if (server.sequence < wanted.sequence)
    return server.progress == GaleraProgress::caughtUp ? Reach::lost : Reach::behind;
  return server.progress == GaleraProgress::ordered ? Reach::probablyReached : Reach::reached;
}

}  // namespace

std::string mariadbPosition(bool writable, std::string_view serverId, std::string_view logged,
                            std::string_view applied) {
  return fmt::format("{}/mariadb/{}/{}/{}", writable ? 'w' : 'r', serverId, logged, applied);
}

bool mayStillBeApplying(std::string_view position) {
  const PositionParts server = partsOf(position);
  Gtids logged;
  Gtids applied;
  if (!appendGtids(server.logged, logged) || !appendGtids(server.applied, applied)) return false;
  return std::ranges::any_of(logged, [&](const Gtid& gtid) {
    return reachOf(gtid, server, logged, applied) == Reach::probablyReached;
  });
}

void markAllVisible(std::string& position) {
  if (position.starts_with("w/")) position.front() = 'v';
}

std::string mysqlPosition(bool writable, std::string_view serverUuid, std::string_view executed) {
  std::string text = fmt::format("{}/mysql/{}/{}/", writable ? 'w' : 'r', serverUuid, executed);
  std::erase(text, '\n');
  return text;
}

std::string galeraPosition(std::string_view gtids, GaleraProgress progress,
                           std::string_view clusterUuid, std::string_view sequence) {
  if (!wholeNumber(sequence)) return {};
  return fmt::format("{}@{}:{}:{}", gtids, static_cast<char>(progress), clusterUuid, sequence);
}

Reach comparePositions(std::string_view server, std::string_view wanted) {
  const std::string_view serverGtids = ascii::takeUntil(server, '@');
  const std::string_view wantedGtids = ascii::takeUntil(wanted, '@');
  const auto has = galeraPlaceOf(server);
  const auto needs = galeraPlaceOf(wanted);
  if (has && needs && has->cluster == needs->cluster) return compareInCluster(*has, *needs);

  const Reach byGtids = compareGtids(serverGtids, wantedGtids);
  // A read-only member may be the replica of a server outside its cluster.
  if (!has || serverGtids.starts_with("r/")) return byGtids;
  if (byGtids <= Reach::probablyReached) return Reach::probablyReached;
  if (has->progress != GaleraProgress::caughtUp) return Reach::behind;
  // A token of hads 0.1 names no cluster. If its write was made in this one, the member has it.
  return needs ? Reach::lost : Reach::probablyReached;
}

}  // namespace hads::detail::mariadb
