#include "session/statement_cache.hpp"

#include <utility>

namespace hads::detail {
namespace {

/// Longer texts are mostly generated and run once, and would make the cache's size unbounded.
constexpr std::size_t kLongestCachedSql = std::size_t{64} * 1024;

}  // namespace

CachedStatement& StatementCache::get(std::string_view sql, bool backslashEscapes) {
  if (entries_.empty() || entries_.front().sql != sql) {
    refuseLongSql(sql);
    const auto found = index_.find(sql);
    if (found == index_.end()) return add(sql, backslashEscapes);
    entries_.splice(entries_.begin(), entries_, found->second);
  }
  if (entries_.front().backslashEscapes == backslashEscapes) return entries_.front();
  index_.erase(sql);
  entries_.pop_front();
  return add(sql, backslashEscapes);
}

CachedStatement& StatementCache::add(std::string_view sql, bool backslashEscapes) {
  CachedStatement entry{std::string{sql}, scanSql(sql, dialect_, backslashEscapes),
                        backslashEscapes, capacity_ > 0 && sql.size() <= kLongestCachedSql};
  shrinkTo(entry.reusable ? capacity_ - 1 : capacity_);
  if (!entry.reusable) return uncached_.emplace_back(std::move(entry));
  entries_.push_front(std::move(entry));
  index_.emplace(entries_.front().sql, entries_.begin());
  return entries_.front();
}

void StatementCache::shrinkTo(std::size_t size) noexcept {
  if (held_) return;
  uncached_.clear();
  for (; entries_.size() > size; entries_.pop_back()) index_.erase(entries_.back().sql);
}

void StatementCache::clear() noexcept {
  index_.clear();
  entries_.clear();
  uncached_.clear();
}

}  // namespace hads::detail
