#include <utility>

#include "cluster/node.hpp"
#include "hads/selector.hpp"
#include "routing/route.hpp"

namespace hads {
namespace {

// These are free functions because a shared library cannot inline one exported member into another.

inline std::size_t pickByWeight(const detail::Route& route, detail::SelectorState& state) noexcept {
  const std::uint64_t bits = std::exchange(state.drawn, state.draw());
  const std::size_t column = (bits >> 32U) * route.entries.size() >> 32U;
  const detail::Route::Entry& entry = route.entries[column];
  return static_cast<std::uint32_t>(bits) < entry.keep ? column : entry.alias;
}

inline bool isFree(const detail::Route& route, detail::SelectorState& state,
                   std::size_t node) noexcept {
  const detail::Route::Entry& entry = route.entries[node];
  return entry.slots.at(state.hint(node)).peek().available() || entry.pool->hasFree();
}

[[gnu::noinline]] std::size_t findFree(const detail::Route& route, detail::SelectorState& state,
                                       std::size_t node) noexcept {
  // Drawing again keeps to the weights; the search after it is sure to find what there is.
  constexpr int kDraws = 3;
  const std::size_t size = route.entries.size();
  if (size == 1 || isFree(route, state, node)) return node;
  for (int i = 0; i < kDraws; ++i) {
    node = pickByWeight(route, state);
    if (isFree(route, state, node)) return node;
  }
  for (std::size_t step = 1; step < size; ++step) {
    const std::size_t next = (node + step) % size;
    if (isFree(route, state, next)) return next;
  }
  return node;
}

}  // namespace

std::size_t Candidates::size() const noexcept { return route_.entries.size(); }

std::string_view Candidates::name(std::size_t node) const noexcept {
  return route_.entries[node].listing->node->name();
}

std::string_view Candidates::group(std::size_t node) const noexcept {
  return route_.entries[node].listing->group;
}

std::uint64_t Candidates::id(std::size_t node) const noexcept {
  return route_.entries[node].listing->node->id();
}

bool Candidates::hasFree(std::size_t node) const noexcept { return isFree(route_, state_, node); }

int Candidates::inUse(std::size_t node) const noexcept {
  if (now_ == detail::TimePoint{}) now_ = detail::coarseNow();
  return route_.entries[node].listing->node->inUse(now_);
}

Duration Candidates::latency(std::size_t node) const noexcept {
  return route_.entries[node].listing->node->latency();
}

std::size_t Candidates::pick() const noexcept { return pickByWeight(route_, state_); }

std::size_t Candidates::pickFree() const noexcept {
  const std::size_t node = pickByWeight(route_, state_);
  if (route_.entries[node].slots.at(state_.hint(node)).peek().available()) [[likely]]
    return node;
  return findFree(route_, state_, node);
}

std::array<std::uint64_t, 4>& Candidates::memory() const noexcept { return state_.memory; }

}  // namespace hads
