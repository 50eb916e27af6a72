#include "cluster/directory.hpp"

#include <fmt/format.h>

#include <atomic>
#include <numeric>

#include "base/text.hpp"
#include "cluster/node.hpp"

namespace hads::detail {

std::uint64_t uniqueNumber() noexcept {
  static std::atomic<std::uint64_t> last{0};
  return ++last;
}

Directory::Directory(std::vector<Listing> listings, std::string_view prefix)
    : listings_{std::move(listings)}, everyone_(listings_.size()) {
  std::iota(everyone_.begin(), everyone_.end(), 0U);
  targets_.reserve(listings_.size());
  for (const std::uint32_t i : everyone_) targets_.emplace(listings_[i].node->name(), 1 + i);

  const auto firstGroup = static_cast<Scope>(1 + listings_.size());
  for (const std::uint32_t i : everyone_) {
    if (listings_[i].group.empty()) continue;
    const auto [entry, added] = targets_.emplace(listings_[i].group, static_cast<Scope>(scopes()));
    if (added) groups_.emplace_back();
    if (entry->second >= firstGroup) groups_[entry->second - firstGroup].push_back(i);
  }

  if (prefix.empty()) return;
  const std::string start = fmt::format("{}{}", prefix, prefix.ends_with('.') ? "" : ".");
  for (const std::uint32_t i : everyone_) {
    const std::string_view name = listings_[i].node->name();
    if (name.starts_with(start)) targets_.emplace(name.substr(start.size()), 1 + i);
  }
}

std::span<const std::uint32_t> Directory::members(Scope scope) const noexcept {
  if (scope == kAll) return everyone_;
  if (isNode(scope)) return std::span{everyone_}.subspan(scope - 1, 1);
  return groups_[scope - 1 - listings_.size()];
}

const std::pair<const std::string_view, Directory::Scope>* Directory::find(
    std::string_view target) const noexcept {
  const auto entry = targets_.find(target);
  return entry == targets_.end() ? nullptr : &*entry;
}

const Listing* Directory::findNode(std::string_view name) const noexcept {
  const auto* entry = find(name);
  return entry != nullptr && isNode(entry->second) ? &listings_[entry->second - 1] : nullptr;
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
