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

/// The access whose nodes a plain borrow then uses, if there is one.
std::optional<Access> accessFor(BorrowFrom from) noexcept {
  if (from == BorrowFrom::primary) return Access::write;
  return from == BorrowFrom::preferReplica ? std::optional{Access::read} : std::nullopt;
}

}  // namespace

Snapshot::Snapshot(std::shared_ptr<const TopologyView> view,
                   std::shared_ptr<const Selection> selection)
    : view_{std::move(view)}, selection_{std::move(selection)}, routes_(directory().scopes()) {
  // A node is in five scopes at most, each with three routes.
  entries_.reserve(15 * view_->ranks.size());
  for (Directory::Scope scope = 0; scope < routes_.size(); ++scope) {
    for (const Access access : {Access::any, Access::read, Access::write}) {
      routes_[scope][static_cast<std::size_t>(access)] = build({}, scope, access, entries_);
    }
  }
}

std::optional<Directory::Scope> Snapshot::scopeOf(std::string_view target) const noexcept {
  if (target.empty()) target = selection_->defaultTarget;
  if (target.empty()) return Directory::kAll;
  const auto* entry = directory().find(target);
  return entry != nullptr ? std::optional{entry->second} : std::nullopt;
}

Route Snapshot::routeAmong(const NodeFilter& keep, Directory::Scope scope, Access access,
                           std::vector<Route::Entry>& storage) const {
  storage.clear();
  storage.reserve(directory().members(scope).size());
  return build(keep, scope, access, storage);
}

const NodeRanks* Snapshot::ranksOf(const Pool& pool) const noexcept {
  const Listing* const listing = directory().findNode(pool.host().nodeName);
  if (listing == nullptr || listing->node->pool().get() != &pool) return nullptr;
  return &view_->ranks[static_cast<std::size_t>(listing - directory().listings().data())];
}

bool Snapshot::isWriter(const Pool& pool) const noexcept {
  const NodeRanks* const ranks = ranksOf(pool);
  return ranks != nullptr && ranks->of(Access::write).health != Rank::unusable;
}

bool Snapshot::expectsPrimary(Directory::Scope scope) const noexcept {
  return std::ranges::any_of(directory().members(scope), [this](std::uint32_t member) {
    return view_->ranks[member].leads || view_->ranks[member].mayLead;
  });
}

/// A URL has a say unless the setting has been changed.
BorrowFrom Snapshot::borrowFrom(Directory::Scope scope) const noexcept {
  if (view_->borrowFrom != BorrowFrom::preferPrimary) return view_->borrowFrom;
  for (const std::uint32_t member : directory().members(scope)) {
    if (const auto asked = directory().listings()[member].borrowFrom) return *asked;
  }
  return view_->borrowFrom;
}

bool Snapshot::allowsSerializable(Directory::Scope scope) const noexcept {
  return std::ranges::any_of(directory().members(scope), [this](std::uint32_t member) {
    return !view_->ranks[member].refusesSerializable;
  });
}

Route Snapshot::build(const NodeFilter& keep, Directory::Scope scope, Access access,
                      std::vector<Route::Entry>& storage) const {
  if (directory().spansClusters(scope) || !whyMixed(scope).empty()) return {};
  const auto members = directory().members(scope);
  const auto anyIs = [&](bool NodeRanks::* what) {
    return std::ranges::any_of(members, [&](std::uint32_t i) { return view_->ranks[i].*what; });
  };
  // A plain borrow that names its node gets that node.
  const BorrowFrom from =
      access == Access::any && !directory().isNode(scope) ? borrowFrom(scope) : BorrowFrom::any;
  access = accessFor(from).value_or(access);
  const bool prefersPrimary = from == BorrowFrom::preferPrimary;
  if (prefersPrimary && anyIs(&NodeRanks::mayLead)) return {};
  const bool onlyLeaders = prefersPrimary && anyIs(&NodeRanks::leads);
  const auto rankOf = [&](std::uint32_t member) {
    const NodeRanks& ranks = view_->ranks[member];
    const bool excluded = (ranks.onlyByName && !directory().isNode(scope)) ||
                          (onlyLeaders && !ranks.leads) ||
                          (keep && !keep(*directory().listings()[member].node->pool(), ranks));
    return excluded ? Rank{} : ranks.of(access);
  };
  Rank best;
  for (const std::uint32_t member : members) best = std::min(best, rankOf(member));
  if (best.health == Rank::unusable || best.awaited) return {};
  const auto isProvisional = [&](std::uint32_t member) {
    return view_->ranks[member].provisional && rankOf(member) == best;
  };
  if (!directory().isNode(scope) && std::ranges::any_of(members, isProvisional)) return {};

  const std::size_t first = storage.size();
  std::vector<double> weights;
  bool mayLag = false;
  for (const std::uint32_t member : members) {
    if (rankOf(member) != best) continue;
    const Listing& listing = directory().listings()[member];
    Pool& pool = *listing.node->pool();
    storage.push_back({.slots = SlotView{pool.slots()}, .pool = &pool, .listing = &listing});
    mayLag |= view_->ranks[member].standing != Standing::alone;
    if (members.size() > 1) weights.push_back(view_->ranks[member].weight);
  }
  const auto entries = std::span{storage}.subspan(first);
  if (entries.size() > 1) spreadWeights(entries, std::move(weights));
  return {entries, best, mayLag};
}

}  // namespace hads::detail
