#pragma once

#include <cstdint>
#include <map>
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

/// A node, with those of its settings that can change without a new pool.
struct Listing {
  std::shared_ptr<Node> node;
  std::string group;
  int weight = 1;
  int priority = 0;
  Role role = Role::automatic;
  /// It was there when the data source started.
  bool fromStart = false;
  std::string cluster{};
  /// The level that its connections are set to.
  Isolation isolation = Isolation::serverDefault;
  /// For one of the hosts of a URL, the name of the node that has the URL. Otherwise empty.
  std::string owner{};
  /// What its URL asks for.
  std::optional<BorrowFrom> borrowFrom{};
};

/// The listed nodes, and what each target means. It never changes.
class Directory {
 public:
  /// Some of the nodes: all of them, one, the hosts of one URL, a group or a cluster.
  using Scope = std::uint32_t;
  static constexpr Scope kAll = 0;

  Directory() : Directory{{}, {}} {}
  /// `listings` are in order of name.
  Directory(std::vector<Listing> listings, std::string_view prefix);
  Directory(const Directory&) = delete;
  Directory& operator=(const Directory&) = delete;

  const std::vector<Listing>& listings() const noexcept { return listings_; }
  std::size_t scopes() const noexcept { return 1 + listings_.size() + sets_.size(); }
  /// Places in `listings`, in order.
  std::span<const std::uint32_t> members(Scope scope) const noexcept;
  bool isNode(Scope scope) const noexcept { return scope != kAll && scope <= listings_.size(); }

  /// The scope of each cluster, by name.
  const std::map<std::string_view, Scope>& clusters() const noexcept { return clusters_; }
  bool spansClusters(Scope scope) const noexcept;
  /// The whole cluster that the first of these nodes is in.
  Scope clusterOf(Scope scope) const noexcept;

  /// A node's name wins over a group's, that over a name without the prefix, and that over a
  /// cluster's. The text that comes with the scope equals `target`, and lasts as long as this
  /// object.
  const std::pair<const std::string_view, Scope>* find(std::string_view target) const noexcept;
  /// The node of that name, with or without the prefix.
  const Listing* findNode(std::string_view name) const noexcept;
  /// The message for a name that was not found.
  std::string whyUnknown(std::string_view what, std::string_view name) const;

 private:
  /// Makes a target of each name that the listings have in that member.
  void addSets(std::string Listing::* name);
  void addNamesWithout(std::string_view prefix);
  void addClusters();

  std::vector<Listing> listings_;
  std::vector<std::uint32_t> everyone_;
  /// The members of each URL with several hosts, then of each group, then of each cluster.
  std::vector<std::vector<std::uint32_t>> sets_;
  std::map<std::string_view, Scope> clusters_;
  std::unordered_map<std::string_view, Scope> targets_;
};

}  // namespace hads::detail
