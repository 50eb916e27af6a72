#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "hads/config.hpp"

namespace hads::detail {

class Node;

/// Above zero, and never the same twice in a process.
std::uint64_t uniqueNumber() noexcept;

/// A node, with those of its settings that can change without a new pool.
struct Listing {
  std::shared_ptr<Node> node;
  std::string group;
  int weight = 1;
  int priority = 0;
  Role role = Role::automatic;
  /// It was there when the data source started.
  bool founding = false;
};

/// The listed nodes, and what each target means. It never changes.
class Directory {
 public:
  /// Some of the nodes: all of them, one, or a group.
  using Scope = std::uint32_t;
  static constexpr Scope kAll = 0;

  Directory() : Directory{{}, {}} {}
  /// `listings` are in order of name.
  Directory(std::vector<Listing> listings, std::string_view prefix);
  Directory(const Directory&) = delete;
  Directory& operator=(const Directory&) = delete;

  const std::vector<Listing>& listings() const noexcept { return listings_; }
  std::size_t scopes() const noexcept { return 1 + listings_.size() + groups_.size(); }
  /// Places in `listings`, in order.
  std::span<const std::uint32_t> members(Scope scope) const noexcept;
  bool isNode(Scope scope) const noexcept { return scope != kAll && scope <= listings_.size(); }

  /// A node's name wins over a group's, and that over a name without the prefix. The text that
  /// comes with the scope equals `target`, and lasts as long as this object.
  const std::pair<const std::string_view, Scope>* find(std::string_view target) const noexcept;
  /// The node of that name, with or without the prefix.
  const Listing* findNode(std::string_view name) const noexcept;
  /// The message for a name that was not found.
  std::string whyUnknown(std::string_view what, std::string_view name) const;

 private:
  std::vector<Listing> listings_;
  std::vector<std::uint32_t> everyone_;
  std::vector<std::vector<std::uint32_t>> groups_;
  std::unordered_map<std::string_view, Scope> targets_;
};

}  // namespace hads::detail
