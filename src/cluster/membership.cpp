#include "cluster/membership.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "base/text.hpp"

namespace hads::detail {
namespace {

/// Leaves only what connections are made from.
NodeConfig connectionPart(NodeConfig node) {
  node.weight = node.priority = 0;
  node.group.clear();
  node.cluster.clear();
  node.role = Role::automatic;
  node.pool.clear();
  return node;
}

/// Leaves only what a running pool cannot change.
PoolConfig fixedPart(PoolConfig pool) {
  pool.maxActive = pool.minIdle = pool.initialSize = 0;
  if (pool.maxIdle != 0) pool.maxIdle.reset();
  return pool;
}

}  // namespace

Membership::Membership(std::shared_ptr<Runtime> runtime, std::shared_ptr<Topology> topology,
                       std::shared_ptr<OutlierDetector> outliers, const Config& config, Check check)
    : runtime_{std::move(runtime)},
      topology_{std::move(topology)},
      outliers_{std::move(outliers)},
      check_{std::move(check)},
      hooks_{config.hooks},
      health_{config.health},
      prefix_{config.prefix},
      allowsEmpty_{config.allowEmptyPoolWhenUpdate} {
  health_.probeInterval = probeIntervalFor(config);
}

void Membership::addFixed(const std::vector<NodeConfig>& nodes, std::vector<Child> children) {
  std::vector<Wanted> wanted;
  wanted.reserve(children.size() + nodes.size());
  for (const Child& child : children) wanted.push_back({child.config, child.checked});
  std::string faults;
  for (const NodeConfig& node : nodes) {
    try {
      wanted.push_back(check(node));
    } catch (const ConfigError& error) {
      faults += fmt::format("{}{}", faults.empty() ? "" : "\n", error.what());
    }
  }
  if (!faults.empty()) throw ConfigError{faults};
  std::set<std::string_view> names;
  for (const Wanted& node : wanted) {
    if (names.insert(node.config.name).second) continue;
    throw ConfigError{fmt::format("two nodes are called '{}'", node.config.name), node.config.name};
  }

  PendingWork pending;
  std::unique_lock lock{mutex_};
  children_ = std::move(children);
  for (std::size_t i = 0; i < wanted.size(); ++i) {
    const std::string name = wanted[i].config.name;
    if (i < children_.size()) {
      auto node = makeNode(children_[i].pool, wanted[i].checked);
      pending.started.push_back(node);
      pending.changed = true;
      members_[name] = {wanted[i], listingFor(std::move(node), wanted[i].config)};
    } else {
      put(std::move(wanted[i]), pending);
    }
    members_[name].fixed = true;
  }
  finish(lock, pending);
}

void Membership::close() noexcept {
  std::vector<Child> children;
  std::map<std::string, Member, std::less<>> members;
  {
    const std::lock_guard lock{mutex_};
    closed_ = true;
    children.swap(children_);
    members.swap(members_);
  }
  std::vector<std::shared_ptr<Node>> nodes = topology_->close();
  for (const auto& entry : members) nodes.push_back(entry.second.listing.node);
  for (const auto& node : nodes) {
    if (&node->pool()->host().runtime() == runtime_.get()) node->pool()->close();
    node->release();
  }
}

void Membership::apply(const std::vector<NodeEvent>& events) {
  std::map<std::string, Wanted> wanted;
  std::set<std::string_view> removed;
  for (const NodeEvent& event : events) {
    if (event.kind == NodeEvent::Kind::removed) {
      wanted.erase(event.node.name);
      removed.insert(event.node.name);
    } else {
      checkInto(wanted, event.node);
    }
  }
  change(std::move(wanted), [&](std::string_view name) { return removed.contains(name); });
}

void Membership::replaceAll(const std::vector<NodeConfig>& nodes) {
  std::map<std::string, Wanted> wanted;
  std::set<std::string_view> named;
  for (const NodeConfig& node : nodes) {
    if (named.insert(node.name).second) {
      checkInto(wanted, node);
    } else {
      report(Severity::error,
             fmt::format("two nodes are called '{}'; the first is used", printable(node.name)));
    }
  }
  change(std::move(wanted), [&](std::string_view name) { return !named.contains(name); });
}

void Membership::report(Severity severity, std::string message) {
  runtime_->raise(severity, EventKind::configuration, {}, std::move(message));
}

bool Membership::answers(std::string_view name) const {
  const std::lock_guard lock{mutex_};
  const auto entry = members_.find(name);
  if (entry == members_.end()) return false;
  const NodeState state = entry->second.listing.node->monitor().verdict().state;
  return state == NodeState::up || state == NodeState::suspect;
}

Membership::Wanted Membership::check(const NodeConfig& node) const {
  Wanted wanted{node, check_(node)};
  if (node.name.empty()) {
    throw ConfigError{fmt::format("the node at {} needs a name", wanted.checked.displayUrl)};
  }
  return wanted;
}

void Membership::checkInto(std::map<std::string, Wanted>& valid, const NodeConfig& node) {
  try {
    valid.insert_or_assign(node.name, check(node));
  } catch (const ConfigError& error) {
    report(Severity::error, error.what());
  }
}

void Membership::change(std::map<std::string, Wanted> wanted,
                        const std::function<bool(std::string_view)>& goes) {
  PendingWork pending;
  std::unique_lock lock{mutex_};
  if (closed_) return;
  bool lostOne = false;
  for (auto& [name, member] : members_) {
    if (!member.fixed && goes(name)) lostOne = !std::exchange(member.removed, true) || lostOne;
  }
  for (auto& entry : wanted) put(std::move(entry.second), pending);

  const auto stays = [](const auto& entry) { return !entry.second.removed; };
  if (allowsEmpty_ || std::ranges::any_of(members_, stays)) {
    dropRemoved(pending);
  } else if (lostOne) {
    report(Severity::warning,
           "no node would be left, so the last ones stay until another arrives; "
           "allowEmptyPoolWhenUpdate changes that");
  }
  finish(lock, pending);
}

void Membership::put(Wanted wanted, PendingWork& pending) {
  const std::string name = wanted.config.name;
  Member& member = members_[name];
  if (member.fixed) {
    report(Severity::error,
           fmt::format("'{}' is given in code, so the listener cannot change it", name));
    return;
  }
  member.removed = false;
  std::shared_ptr<Node> node = member.listing.node;
  if (node && member.wanted.config == wanted.config) return;

  if (node && connectionPart(member.wanted.config) == connectionPart(wanted.config) &&
      fixedPart(member.wanted.checked.pool) == fixedPart(wanted.checked.pool)) {
    pending.resized.emplace_back(node, wanted.checked.pool);
    runtime_->raise(Severity::info, EventKind::nodeChanged, name,
                    "its settings changed; it keeps its connections");
  } else {
    const std::shared_ptr<Node> replaced = std::exchange(node, openNode(wanted));
    pending.started.push_back(node);
    if (replaced) pending.leaving.push_back(member.listing);
    if (replaced && member.wanted.config.url == wanted.config.url) {
      node->pool()->connector().inherit(replaced->pool()->connector());
    }
    runtime_->raise(Severity::info, replaced ? EventKind::nodeChanged : EventKind::nodeAdded, name,
                    (replaced ? "replaced by a new pool, at " : "added, at ") + node->displayUrl());
    if (!wanted.checked.notice.empty()) {
      runtime_->raise(wanted.checked.noticeSeverity, EventKind::configuration, name,
                      wanted.checked.notice);
    }
  }
  member.listing = listingFor(std::move(node), wanted.config);
  member.wanted = std::move(wanted);
  pending.changed = true;
}

void Membership::dropRemoved(PendingWork& pending) {
  std::erase_if(members_, [&](const auto& entry) {
    if (!entry.second.removed) return false;
    pending.leaving.push_back(entry.second.listing);
    pending.changed = true;
    runtime_->raise(Severity::info, EventKind::nodeRemoved, entry.first,
                    "removed; it closes when its last connection is back");
    return true;
  });
}

std::shared_ptr<Node> Membership::makeNode(std::shared_ptr<Pool> pool,
                                           const CheckedNode& checked) const {
  PoolHost& host = pool->host();
  auto monitor =
      std::make_shared<Monitor>(runtime_, host.nodeName, health_, checked.pool.connectTimeout);
  auto node = std::make_shared<Node>(std::move(pool), std::move(monitor), checked.displayUrl,
                                     topology_, outliers_);
  if (!host.attach(node)) {
    throw ConfigError{fmt::format("the child '{}' serves another data source", host.nodeName),
                      host.nodeName};
  }
  return node;
}

std::shared_ptr<Node> Membership::openNode(const Wanted& wanted) const {
  return makeNode(Pool::open(runtime_, wanted.config, wanted.checked, hooks_), wanted.checked);
}

Listing Membership::listingFor(std::shared_ptr<Node> node, const NodeConfig& config) const {
  const Isolation isolation = node->pool()->host().settings.isolation;
  return {std::move(node), config.group, config.weight,  config.priority,
          config.role,     !hadNodes_,   config.cluster, isolation};
}

void Membership::finish(std::unique_lock<std::mutex>& lock, const PendingWork& pending) {
  if (!pending.changed) return;
  hadNodes_ = true;
  std::vector<Listing> listings;
  listings.reserve(members_.size());
  for (const auto& entry : members_) listings.push_back(entry.second.listing);
  // Under the lock, so that two changes take effect in the order in which they were made.
  topology_->setDirectory(std::make_shared<Directory>(std::move(listings), prefix_),
                          pending.leaving);
  for (const auto& [node, sizes] : pending.resized) node->pool()->resize(sizes);
  lock.unlock();

  for (const auto& node : pending.started) node->monitor().start(node);
  for (const Listing& listing : pending.leaving) {
    // It is probed to the end, so that calls which are stuck on it are still interrupted.
    listing.node->pool()->close(
        [weakNode = std::weak_ptr{listing.node}, weakTopology = std::weak_ptr{topology_}] {
          const auto node = weakNode.lock();
          const auto topology = weakTopology.lock();
          if (node) node->monitor().stop();
          if (node && topology) topology->forget(*node);
        });
  }
}

}  // namespace hads::detail
