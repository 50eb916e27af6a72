#include "calls/commit_table.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>

#include "base/sha256.hpp"
#include "platform/clock.hpp"
#include "platform/random.hpp"

namespace hads::detail {
namespace {

/// Markers sort by age, so that pruning is a range of the primary key.
std::string markerStamp(Duration ago) {
  const auto time = wallNow().time_since_epoch() - ago;
  const auto milliseconds = std::chrono::floor<std::chrono::milliseconds>(time).count();
  return fmt::format("{:013}", std::max<std::int64_t>(milliseconds, 0));
}

constexpr std::size_t kStampSize = 13;
constexpr std::size_t kHashSize = 20;
constexpr std::size_t kKeyedMarkerSize = 40;

/// Five bits in each character, of one case, since a collation may ignore the case.
std::string toLetters(std::span<const std::uint32_t> words, std::size_t count) {
  constexpr std::string_view kDigits = "0123456789abcdefghijklmnopqrstuv";
  std::string text;
  for (std::size_t i = 0; i < count; ++i) text += kDigits[words[i / 5] >> (27 - i % 5 * 5) & 31U];
  return text;
}

/// It sorts behind every marker, so that no release prunes it as one.
std::string keyRowOf(std::string_view marker) {
  return fmt::format("k{}", marker.substr(kStampSize, kHashSize));
}

/// The seconds since 2020, which fit the table's integer until 2088.
std::int64_t secondsOf(std::string_view stamp) {
  constexpr std::int64_t kStartOf2020 = 1'577'836'800;
  std::int64_t milliseconds = 0;
  stamp = stamp.substr(0, kStampSize);
  std::from_chars(stamp.begin(), stamp.end(), milliseconds);
  return milliseconds / 1000 - kStartOf2020;
}

}  // namespace

CommitTable::CommitTable(const std::string& name, Duration retention)
    : name_{name},
      insertSql_{fmt::format("INSERT INTO {} (id) VALUES (?)", name)},
      retention_{retention} {}

CommitTable::Marker CommitTable::newMarker(std::string_view key) {
  std::array<std::uint32_t, 3> random{};
  fillWithRandom(std::as_writable_bytes(std::span{random}));
  if (!key.empty()) {
    return {markerStamp({}) + toLetters(sha256(key), kHashSize) +
                toLetters(random, kKeyedMarkerSize - kStampSize - kHashSize),
            Clock::now()};
  }
  return {fmt::format("{}{:08x}{:08x}{:08x}", markerStamp({}), random[0], random[1], random[2]),
          Clock::now()};
}

bool CommitTable::claimKey(Connection& connection, const Marker& marker) const {
  try {
    connection.execute(fmt::format("INSERT INTO {} (id, confirmations) VALUES (?, ?)", name_),
                       keyRowOf(marker.id), secondsOf(marker.id));
    return true;
  } catch (const SqlError& error) {
    if (error.kind() != SqlErrorKind::uniqueViolation) throw;
    return false;
  }
}

bool CommitTable::confirm(Connection& connection, const Marker& marker) const {
  return connection.execute(
             fmt::format("UPDATE {} SET confirmations = confirmations + 1 WHERE id = ?", name_),
             marker.id) == 1;
}

bool CommitTable::fence(Connection& connection, const Marker& marker) const {
  try {
    connection.execute(fmt::format("INSERT INTO {} (id, confirmations) VALUES (?, -1)", name_),
                       marker.id);
    return true;
  } catch (const SqlError& error) {
    if (error.kind() == SqlErrorKind::undefinedTable) return false;
    if (error.kind() != SqlErrorKind::uniqueViolation) throw;
  }
  // An earlier fence may have been committed without an answer.
  return connection.queryOptional<int>(
             fmt::format("SELECT confirmations FROM {} WHERE id = ?", name_), marker.id) == -1;
}

bool CommitTable::surelyNotPruned(const Marker& marker) const {
  // Only half the retention is trusted, since other hosts prune too and their clocks may be ahead.
  return retention_ == Duration::zero() || Clock::now() - marker.madeAt < retention_ / 2;
}

void CommitTable::create(Connection& connection, SqlDialect dialect) const {
  connection.execute(
      fmt::format("CREATE TABLE IF NOT EXISTS {} (id VARCHAR(40) NOT NULL PRIMARY KEY, "
                  "confirmations INTEGER DEFAULT 0 NOT NULL){}",
                  name_, dialect == SqlDialect::mysql ? " ENGINE=InnoDB" : ""));
  connection.commit();
}

bool CommitTable::startPruning(std::uint64_t node) {
  if (retention_ == Duration::zero()) return false;
  const TimePoint now = coarseNow();
  const std::lock_guard lock{mutex_};
  std::erase_if(pruneAt_, [now](const auto& entry) { return entry.second <= now; });
  return pruneAt_.try_emplace(node, kNever).second;
}

void CommitTable::pruningEnded(std::uint64_t node) {
  const std::lock_guard lock{mutex_};
  pruneAt_[node] = coarseNow() + std::min<Duration>(retention_ / 10, std::chrono::minutes{1});
}

/// Deletes the rows of the keys whose markers sort before `before`.
void CommitTable::pruneKeys(Connection& connection, const std::string& before) const {
  std::vector<std::string> rows;
  for (const Row& row :
       connection.query(fmt::format("SELECT id FROM {} WHERE id < ?", name_), before)) {
    const auto marker = row.get<std::string>(0);
    if (marker.size() == kKeyedMarkerSize) rows.push_back(keyRowOf(marker));
  }
  if (rows.empty()) return;
  // Another process may have pruned one a moment ago, and a new write have taken its key.
  connection.execute(fmt::format("DELETE FROM {} WHERE id IN (?) AND confirmations <= ?", name_),
                     List{rows}, secondsOf(before));
}

bool CommitTable::prunePart(Connection& connection, SqlDialect dialect) const {
  constexpr int kRowsInAPart = 2000;
  const std::string expiredBefore = markerStamp(retention_);
  std::optional<std::string> partEnd;
  // Of another database, hads does not know how it spells LIMIT.
  if (dialect != SqlDialect::standard) {
    partEnd = connection.queryOptional<std::string>(
        fmt::format("SELECT id FROM {} WHERE id < ? ORDER BY id LIMIT 1 OFFSET {}", name_,
                    kRowsInAPart),
        expiredBefore);
  }
  pruneKeys(connection, partEnd.value_or(expiredBefore));
  const std::uint64_t deleted = connection.execute(
      fmt::format("DELETE FROM {} WHERE id < ?", name_), partEnd.value_or(expiredBefore));
  connection.commit();
  return partEnd && deleted > 0;
}

}  // namespace hads::detail
