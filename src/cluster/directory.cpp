#include "cluster/directory.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "base/text.hpp"
#include "cluster/node.hpp"

namespace hads::detail {

Directory::Directory(std::vector<Listing> listings, std::string_view prefix)
    : listings_{std::move(listings)}, everyone_(listings_.size()) {
  std::iota(everyone_.begin(), everyone_.end(), 0U);
  targets_.reserve(listings_.size());
  for (const std::uint32_t i : everyone_) {
    // One of a URL's hosts may bear the name that stands for all of them.
    const std::string_view name = listings_[i].node->name();
    if (listings_[i].owner.empty() || name != listings_[i].owner) targets_.emplace(name, 1 + i);
  }
  addSets(&Listing::owner);
  addSets(&Listing::group);
  addNamesWithout(prefix);
  addClusters();
}

void Directory::addSets(std::string Listing::* name) {
  const auto first = static_cast<Scope>(scopes());
  for (const std::uint32_t i : everyone_) {
    if ((listings_[i].*name).empty()) continue;
    const auto [entry, added] = targets_.emplace(listings_[i].*name, static_cast<Scope>(scopes()));
    if (added) sets_.emplace_back();
    if (entry->second >= first) sets_[entry->second - 1 - listings_.size()].push_back(i);
  }
}

void Directory::addNamesWithout(std::string_view prefix) {
  if (prefix.empty()) return;
  const std::string start = fmt::format("{}{}", prefix, prefix.ends_with('.') ? "" : ".");
  for (const std::uint32_t i : everyone_) {
    const std::string_view owner = listings_[i].owner;
    if (owner.starts_with(start)) targets_.emplace(owner.substr(start.size()), targets_.at(owner));
    const std::string_view name = listings_[i].node->name();
    if (name.starts_with(start)) targets_.emplace(name.substr(start.size()), 1 + i);
  }
}

void Directory::addClusters() {
  if (listings_.empty()) return;
  const auto inFirst = [this](const Listing& other) {
    return other.cluster == listings_[0].cluster;
  };
  if (std::ranges::all_of(listings_, inFirst)) {
    clusters_.emplace(listings_[0].cluster, kAll);
  } else {
    for (const std::uint32_t i : everyone_) {
      const auto [entry, added] =
          clusters_.emplace(listings_[i].cluster, static_cast<Scope>(scopes()));
      if (added) sets_.emplace_back();
      sets_[entry->second - 1 - listings_.size()].push_back(i);
    }
  }
  for (const auto& cluster : clusters_) {
    if (!cluster.first.empty()) targets_.insert(cluster);
  }
}

bool Directory::spansClusters(Scope scope) const noexcept {
  const auto nodes = members(scope);
  return clusters_.size() > 1 && std::ranges::any_of(nodes, [&](std::uint32_t node) {
           return listings_[node].cluster != listings_[nodes.front()].cluster;
         });
}

Directory::Scope Directory::clusterOf(Scope scope) const noexcept {
  if (listings_.empty()) return kAll;
  return clusters_.find(listings_[members(scope).front()].cluster)->second;
}

std::span<const std::uint32_t> Directory::members(Scope scope) const noexcept {
  if (scope == kAll) return everyone_;
  if (isNode(scope)) return std::span{everyone_}.subspan(scope - 1, 1);
  return sets_[scope - 1 - listings_.size()];
}

const std::pair<const std::string_view, Directory::Scope>* Directory::find(
    std::string_view target) const noexcept {
  const auto entry = targets_.find(target);
  return entry == targets_.end() ? nullptr : &*entry;
}

const Listing* Directory::findNode(std::string_view name) const noexcept {
  const auto* entry = find(name);
  if (entry == nullptr) return nullptr;
  for (const std::uint32_t i : members(entry->second)) {
    if (isNode(entry->second) || listings_[i].node->name() == name) return &listings_[i];
  }
  return nullptr;
}

std::string Directory::whyUnknown(std::string_view what, std::string_view name) const {
  constexpr std::size_t kMostNamed = 10;
  std::string message = fmt::format("no {} is called '{}'; ", what, printable(name));
  message += listings_.empty() ? "there are no nodes" : "the nodes are ";
  for (std::size_t i = 0; i < std::min(listings_.size(), kMostNamed); ++i) {
    message += fmt::format("{}{}", i == 0 ? "" : ", ", listings_[i].node->name());
  }
  if (listings_.size() > kMostNamed) {
    message += fmt::format(" and {} more", listings_.size() - kMostNamed);
  }
  return message;
}

}  // namespace hads::detail
