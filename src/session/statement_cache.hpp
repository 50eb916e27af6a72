#pragma once

#include <cstddef>
#include <list>
#include <memory>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>

#include "hads/driver.hpp"
#include "sqltext/scanner.hpp"

namespace hads::detail {

struct StatementTally;

/// All that a session knows about one SQL text.
struct CachedStatement {
  std::string sql;
  SqlScan scan;
  /// Whether `scan` took a backslash in a string for an escape.
  bool backslashEscapes = false;
  /// False if it is dropped after one run.
  bool reusable = false;
  /// Made when it first runs.
  std::unique_ptr<DriverStatement> prepared{};
  /// Made when it is first reported.
  std::string redacted{};
  /// Found when it first runs with the node's `StatementMonitor` on.
  std::shared_ptr<StatementTally> tally{};
};

/// The most recently used statements of one session.
class StatementCache {
 public:
  StatementCache(std::size_t capacity, SqlDialect dialect) noexcept
      : capacity_{capacity}, dialect_{dialect} {}

  /// Keeps every entry for as long as it lives.
  class Hold {
   public:
    explicit Hold(StatementCache& cache) noexcept : cache_{cache} { cache.held_ = true; }
    Hold(const Hold&) = delete;
    Hold& operator=(const Hold&) = delete;
    ~Hold() {
      cache_.held_ = false;
      cache_.shrinkTo(cache_.capacity_);
    }

   private:
    StatementCache& cache_;
  };

  /// Finds or scans `sql`. The entry lasts until the next call.
  CachedStatement& get(std::string_view sql, bool backslashEscapes);
  /// Keeps an entry that runs once, and that no text finds, until the next call.
  CachedStatement& holdOnce(CachedStatement entry) {
    return uncached_.emplace_back(std::move(entry));
  }
  /// Drops `entry`, which has run, unless it is reusable.
  void release(const CachedStatement& entry) noexcept {
    if (!entry.reusable) shrinkTo(capacity_);
  }
  void clear() noexcept;

 private:
  using Entries = std::list<CachedStatement>;

  CachedStatement& add(std::string_view sql, bool backslashEscapes);
  /// Unless they are held, drops the entries that are not reusable and the oldest others.
  void shrinkTo(std::size_t size) noexcept;

  std::size_t capacity_;
  SqlDialect dialect_;
  /// The most recently used first.
  Entries entries_;
  std::unordered_map<std::string_view, Entries::iterator> index_;
  Entries uncached_;
  bool held_ = false;
};

}  // namespace hads::detail
