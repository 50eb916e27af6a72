#include "routing/snapshot.hpp"

#include <algorithm>
#include <numeric>

namespace hads::detail {
namespace {

/// Vose's way of building the alias table.
void spreadWeights(std::span<Route::Entry> entries, std::vector<double> shares) {
  constexpr double kWholeRange = 4294967296.0;
  const double mean =
      std::reduce(shares.begin(), shares.end()) / static_cast<double>(shares.size());
  std::vector<std::uint32_t> light;
  std::vector<std::uint32_t> heavy;
  for (std::uint32_t i = 0; i < shares.size(); ++i) {
    entries[i].alias = i;
    shares[i] /= mean;
    (shares[i] < 1 ? light : heavy).push_back(i);
  }
  while (!light.empty() && !heavy.empty()) {
    const std::uint32_t taker = light.back();
    const std::uint32_t giver = heavy.back();
    light.pop_back();
    entries[taker].keep = static_cast<std::uint32_t>(std::max(shares[taker], 0.0) * kWholeRange);
    entries[taker].alias = giver;
    shares[giver] -= 1 - shares[taker];
    if (shares[giver] < 1) {
      heavy.pop_back();
      light.push_back(giver);
    }
  }
}

}  // namespace

Snapshot::Snapshot(std::shared_ptr<const Directory> directory, std::vector<Standing> standings,
                   std::shared_ptr<const Selection> selection)
    : directory_{std::move(directory)},
      standings_{std::move(standings)},
      selection_{std::move(selection)},
      routes_(directory_->scopes()) {
  // A node is in three scopes at most, each with three routes.
  entries_.reserve(9 * standings_.size());
  for (Directory::Scope scope = 0; scope < routes_.size(); ++scope) {
    for (const Access access : {Access::any, Access::read, Access::write}) {
      routes_[scope][static_cast<std::size_t>(access)] = build(scope, access, nullptr, entries_);
    }
  }
}

std::optional<Directory::Scope> Snapshot::scopeOf(std::string_view target) const noexcept {
  if (target.empty()) target = selection_->defaultTarget;
  if (target.empty()) return Directory::kAll;
  const auto* entry = directory_->find(target);
  return entry != nullptr ? std::optional{entry->second} : std::nullopt;
}

Route Snapshot::routeWithout(const Pool& pool, Directory::Scope scope, Access access,
                             std::vector<Route::Entry>& storage) const {
  storage.clear();
  storage.reserve(directory_->members(scope).size());
  return build(scope, access, &pool, storage);
}

bool Snapshot::isWriter(const Pool& pool) const noexcept {
  const auto scope = scopeOf(pool.host().nodeName);
  if (!scope) return false;
  const auto writers = route(*scope, Access::write).entries;
  return std::ranges::find(writers, &pool, &Route::Entry::pool) != writers.end();
}

Route Snapshot::build(Directory::Scope scope, Access access, const Pool* without,
                      std::vector<Route::Entry>& storage) const {
  const auto members = directory_->members(scope);
  const auto rankOf = [&](std::uint32_t member) {
    const bool excluded = (standings_[member].onlyByName && !directory_->isNode(scope)) ||
                          directory_->listings()[member].node->pool().get() == without;
    return excluded ? Rank{} : standings_[member].ranks[static_cast<std::size_t>(access)];
  };
  Rank best;
  for (const std::uint32_t member : members) best = std::min(best, rankOf(member));
  if (best.health == Rank::unusable || best.awaited) return {};

  const std::size_t first = storage.size();
  std::vector<double> weights;
  for (const std::uint32_t member : members) {
    if (rankOf(member) != best) continue;
    const Listing& listing = directory_->listings()[member];
    Pool& pool = *listing.node->pool();
    storage.push_back({.slots = pool.firstSlots(), .pool = &pool, .listing = &listing});
    if (members.size() > 1) weights.push_back(standings_[member].weight);
  }
  const auto entries = std::span{storage}.subspan(first);
  if (entries.size() > 1) spreadWeights(entries, std::move(weights));
  return {entries, best.health != Rank::silent, best.health < Rank::doubted};
}

}  // namespace hads::detail
