#include "cluster/membership.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "base/text.hpp"
#include "endpoint/host_list.hpp"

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
      allowsEmpty_{config.allowEmptyPoolWhenUpdate},
      monitorsStatements_{!config.control.endpoint.empty()} {}

void Membership::addFixed(const std::vector<NodeConfig>& nodes, std::vector<Child> children) {
  std::vector<Wanted> wanted;
  wanted.reserve(children.size() + nodes.size());
  for (const Child& child : children) wanted.push_back({child.config, child.checked});
  std::string faults;
  for (const NodeConfig& node : nodes) {
    try {
      for (Wanted& host : check(node)) wanted.push_back(std::move(host));
    } catch (const ConfigError& error) {
      faults += fmt::format("{}{}", faults.empty() ? "" : "\n", error.what());
    }
  }
  if (!faults.empty()) throw ConfigError{faults};
  std::set<std::string_view> names;
  const auto claim = [&names](const std::string& name) {
    if (!names.insert(name).second)
      throw ConfigError{fmt::format("two nodes are called '{}'", name), name};
  };
  for (const Child& child : children) claim(child.config.name);
  for (const NodeConfig& node : nodes) claim(node.name);
  for (const Wanted& node : wanted) {
    if (!node.owner.empty()) claim(node.config.name);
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
      members_[name] = {wanted[i], listingFor(std::move(node), wanted[i])};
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
  WantedNodes wanted;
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
  WantedNodes wanted;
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

void Membership::reconfigure(const RoutingChange& change) { topology_->reconfigure(change); }

void Membership::report(Severity severity, std::string message) {
  runtime_->raise(severity, EventKind::configuration, {}, std::move(message));
}

bool Membership::answers(std::string_view name) const {
  const std::lock_guard lock{mutex_};
  return std::ranges::any_of(membersGivenAs(name), [](const Member* member) {
    const NodeState state = member->listing.node->monitor().verdict().state;
    return state == NodeState::up || state == NodeState::suspect;
  });
}

std::optional<NodeConfig> Membership::configOf(std::string_view member) const {
  const std::lock_guard lock{mutex_};
  const auto entry = members_.find(member);
  return entry == members_.end() ? std::nullopt : std::optional{entry->second.wanted.config};
}

void Membership::keepFormerName(const std::string& name, std::vector<NodeConfig>& hosts) const {
  const std::optional<NodeConfig> former = configOf(name);
  if (!former) return;
  const std::vector<NodeConfig> formerHosts = nodesOfHosts(*former);
  if (formerHosts.size() != 1) return;
  for (NodeConfig& host : hosts) {
    if (connectionPart(host) != connectionPart(formerHosts.front())) continue;
    host.name = name;
    host.url = former->url;
  }
}

std::vector<const Membership::Member*> Membership::membersGivenAs(std::string_view name) const {
  std::vector<const Member*> found;
  if (const auto entry = members_.find(name); entry != members_.end())
    found.push_back(&entry->second);
  const std::string start = nameOfHost(name, "");
  for (auto entry = members_.lower_bound(start);
       entry != members_.end() && entry->first.starts_with(start); ++entry) {
    if (entry->second.wanted.owner == name) found.push_back(&entry->second);
  }
  return found;
}

std::vector<Membership::Wanted> Membership::check(const NodeConfig& node) const {
  std::vector<NodeConfig> hosts = nodesOfHosts(node);
  std::vector<Wanted> wanted;
  // The last host that is left of a list keeps its name, and so its pool.
  if (hosts.size() > 1 || (hosts.size() == 1 && configOf(hosts.front().name))) {
    keepFormerName(node.name, hosts);
    for (const NodeConfig& host : hosts) wanted.push_back({host, check_(host), node.name});
  } else {
    wanted.push_back({node, check_(node)});
  }
  if (node.name.empty()) {
    throw ConfigError{
        fmt::format("the node at {} needs a name", wanted.front().checked.displayUrl)};
  }
  return wanted;
}

void Membership::checkInto(WantedNodes& valid, const NodeConfig& node) {
  try {
    valid.insert_or_assign(node.name, check(node));
  } catch (const ConfigError& error) {
    report(Severity::error, error.what());
  }
}

void Membership::change(WantedNodes wanted, const std::function<bool(std::string_view)>& goes) {
  PendingWork pending;
  std::unique_lock lock{mutex_};
  if (closed_) return;
  bool lostOne = false;
  for (auto& entry : members_) {
    Member& member = entry.second;
    // Of a node that is wanted anew, `put` keeps the hosts that its URL still lists.
    const std::string& name = member.wanted.givenName();
    if (!member.fixed && (goes(name) || wanted.contains(name)))
      lostOne = !std::exchange(member.removed, true) || lostOne;
  }
  for (auto& [name, hosts] : wanted) {
    if (std::ranges::any_of(membersGivenAs(name), &Member::fixed)) {
      reportFixed(name);
      continue;
    }
    for (Wanted& host : hosts) put(std::move(host), pending);
  }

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

void Membership::reportFixed(std::string_view name) {
  report(Severity::error,
         fmt::format("'{}' is given in code, so the listener cannot change it", name));
}

void Membership::put(Wanted wanted, PendingWork& pending) {
  const std::string name = wanted.config.name;
  Member& member = members_[name];
  if (member.fixed) {
    reportFixed(name);
    return;
  }
  member.removed = false;
  std::shared_ptr<Node> node = member.listing.node;
  if (node && member.wanted.config == wanted.config && member.wanted.owner == wanted.owner) return;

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
  member.listing = listingFor(std::move(node), wanted);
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
  host.statements.turn(monitorsStatements_);
  node->checkLogins();
  return node;
}

std::shared_ptr<Node> Membership::openNode(const Wanted& wanted) const {
  return makeNode(Pool::open(runtime_, wanted.config, wanted.checked, hooks_), wanted.checked);
}

Listing Membership::listingFor(std::shared_ptr<Node> node, const Wanted& wanted) const {
  const NodeConfig& config = wanted.config;
  const Isolation isolation = node->pool()->host().settings.isolation;
  return {
      std::move(node), config.group,   config.weight, config.priority, config.role,
      !hadNodes_,      config.cluster, isolation,     wanted.owner,    wanted.checked.borrowFrom};
}

void Membership::finish(std::unique_lock<std::mutex>& lock, const PendingWork& pending) {
  if (!pending.changed) return;
  hadNodes_ = true;
  std::vector<Listing> listings;
  listings.reserve(members_.size());
  for (const auto& entry : members_) listings.push_back(entry.second.listing);
  for (const auto& [node, sizes] : pending.resized) node->pool()->resize(sizes);
  // Under the lock, so that two changes take effect in the order in which they were made.
  topology_->setDirectory(std::make_shared<Directory>(std::move(listings), prefix_),
                          pending.leaving);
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
