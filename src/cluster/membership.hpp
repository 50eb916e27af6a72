#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "cluster/outlier_detector.hpp"
#include "cluster/topology.hpp"
#include "endpoint/endpoint.hpp"
#include "hads/node_listener.hpp"

namespace hads::detail {

/// Decides which nodes there are: it opens, replaces and closes their pools, and tells the
/// topology. Safe from any thread.
class Membership final : public PoolUpdater {
 public:
  /// Checks a node without connecting. Throws `ConfigError`.
  using Check = std::function<CheckedNode(const NodeConfig&)>;
  /// A pool that the application made itself.
  struct Child {
    NodeConfig config;
    CheckedNode checked;
    std::shared_ptr<Pool> pool;
    /// Keeps the pool open.
    std::shared_ptr<const void> owner;
  };

  Membership(std::shared_ptr<Runtime> runtime, std::shared_ptr<Topology> topology,
             std::shared_ptr<OutlierDetector> outliers, const Config& config, Check check);

  /// Adds the nodes and children that were given in code. Throws `ConfigError`.
  void addFixed(const std::vector<NodeConfig>& nodes, std::vector<Child> children);
  /// Closes the topology and every pool but the children's.
  void close() noexcept;

  void apply(const std::vector<NodeEvent>& events) override;
  void replaceAll(const std::vector<NodeConfig>& nodes) override;
  void reconfigure(const RoutingChange& change) override;
  void report(Severity severity, std::string message) override;
  bool answers(std::string_view name) const override;
  bool allowsEmpty() const noexcept override { return allowsEmpty_; }

 private:
  struct Wanted {
    NodeConfig config;
    CheckedNode checked;
    /// For one of the hosts of a URL, the name of the node that has the URL. Otherwise empty.
    std::string owner{};

    /// The name by which the application or the listener knows it.
    const std::string& givenName() const { return owner.empty() ? config.name : owner; }
  };
  struct Member {
    Wanted wanted;
    Listing listing;
    /// It was given in code, so the listener has no say in it.
    bool fixed = false;
    /// It was removed, but stays until another node arrives.
    bool removed = false;
  };
  /// What is left to do, under no lock, after the members have changed.
  struct PendingWork {
    std::vector<std::shared_ptr<Node>> started;
    std::vector<std::pair<std::shared_ptr<Node>, PoolConfig>> resized;
    std::vector<Listing> leaving;
    bool changed = false;
  };

  /// What is wanted, by the names that were given.
  using WantedNodes = std::map<std::string, std::vector<Wanted>, std::less<>>;

  /// One entry for each host of the node's URL. Throws `ConfigError`.
  std::vector<Wanted> check(const NodeConfig& node) const;
  /// A host that was the node's only one so far keeps the node's plain name, and so its pool.
  void keepFormerName(const std::string& name, std::vector<NodeConfig>& hosts) const;
  std::optional<NodeConfig> configOf(std::string_view member) const;
  /// The members that were given under this name. The caller holds the lock.
  std::vector<const Member*> membersGivenAs(std::string_view name) const;
  /// Reports a node that is invalid, and leaves it out.
  void checkInto(WantedNodes& valid, const NodeConfig& node);
  /// As one change, removes the members for whose given name `goes` holds, and puts `wanted`.
  void change(WantedNodes wanted, const std::function<bool(std::string_view)>& goes);
  void reportFixed(std::string_view name);
  void put(Wanted wanted, PendingWork& pending);
  void dropRemoved(PendingWork& pending);
  std::shared_ptr<Node> makeNode(std::shared_ptr<Pool> pool, const CheckedNode& checked) const;
  std::shared_ptr<Node> openNode(const Wanted& wanted) const;
  Listing listingFor(std::shared_ptr<Node> node, const Wanted& wanted) const;
  void finish(std::unique_lock<std::mutex>& lock, const PendingWork& pending);

  const std::shared_ptr<Runtime> runtime_;
  const std::shared_ptr<Topology> topology_;
  const std::shared_ptr<OutlierDetector> outliers_;
  const Check check_;
  const Hooks hooks_;
  const HealthConfig health_;
  const std::string prefix_;
  const bool allowsEmpty_;
  const bool monitorsStatements_;

  mutable std::mutex mutex_;
  std::map<std::string, Member, std::less<>> members_;
  /// Here rather than in their nodes, which a thread's old snapshot may keep for long.
  std::vector<Child> children_;
  bool hadNodes_ = false;
  bool closed_ = false;
};

}  // namespace hads::detail
