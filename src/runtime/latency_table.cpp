#include "runtime/latency_table.hpp"

namespace hads::detail {

LatencyTable::Entry* LatencyTable::entryFor(std::uint64_t key) noexcept {
  constexpr std::size_t kPlacesPerKey = 4;
  try {
    std::call_once(allocated_,
                   [this] { entries_ = std::vector<Entry>(settings_.capacity + kPlacesPerKey); });
  } catch (...) {
    return nullptr;
  }
  Entry* const first = &entries_[(key >> 32U) * settings_.capacity >> 32U];
  Entry* oldest = first;
  for (Entry* entry = first; entry != first + kPlacesPerKey; ++entry) {
    if (entry->key.load(std::memory_order_relaxed) == key) return entry;
    if (entry->lastSample.load(std::memory_order_relaxed) <
        oldest->lastSample.load(std::memory_order_relaxed)) {
      oldest = entry;
    }
  }
  return oldest;
}

bool LatencyTable::holds(const Entry& entry, std::uint64_t key, TimePoint now) const noexcept {
  return entry.key.load(std::memory_order_relaxed) == key && entry.profile.samples() > 0 &&
         now - entry.lastSample.load(std::memory_order_relaxed) < settings_.memory;
}

bool LatencyTable::add(std::uint64_t key, Duration elapsed, TimePoint now) noexcept {
  Entry* const entry = entryFor(key);
  if (entry == nullptr) return false;
  const std::unique_lock lock{entry->mutex, std::try_to_lock};
  if (!lock) return false;
  const bool isNew = !holds(*entry, key, now);
  if (isNew) {
    entry->key.store(key, std::memory_order_relaxed);
    entry->profile = {};
  }
  entry->lastSample.store(now, std::memory_order_relaxed);
  entry->profile.add(elapsed, settings_.window);
  return isNew;
}

LatencyTable::Found LatencyTable::find(std::uint64_t key, TimePoint now) noexcept {
  Entry* const entry = entryFor(key);
  if (entry == nullptr) return {};
  const std::lock_guard lock{entry->mutex};
  if (!holds(*entry, key, now)) return {};
  return {entry->profile, entry->lastSample.load(std::memory_order_relaxed)};
}

}  // namespace hads::detail
