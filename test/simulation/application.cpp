#include "simulation/application.hpp"

#include <algorithm>
#include <mutex>
#include <stdexcept>
#include <utility>

namespace hads::test::sim {
namespace {

std::string nodeName(const Cluster& cluster, std::size_t server) {
  return cluster.name() + std::to_string(server);
}

}  // namespace

class Application::Callbacks final : public Filter {
 public:
  void setFailing(Hook hook, bool failing) {
    const std::lock_guard lock{mutex_};
    failing_[hook] = failing;
  }
  void setPassword(const std::string& cluster, std::string password) {
    const std::lock_guard lock{mutex_};
    passwords_[cluster] = std::move(password);
  }

  void run(Hook hook) {
    const std::lock_guard lock{mutex_};
    if (failing_[hook]) throw std::runtime_error{kHookFailure};
  }
  Credentials credentialsOf(std::string_view node) {
    run(Hook::credentials);
    const std::string cluster{node.substr(0, node.size() - 1)};
    const std::lock_guard lock{mutex_};
    return {"teller", passwords_.at(cluster)};
  }

  void beforeConnect(std::string_view) override { run(Hook::beforeConnect); }
  void afterConnect(std::string_view, const Outcome&) override { run(Hook::observers); }
  void onBorrow(std::string_view, const std::source_location&) override { run(Hook::onBorrow); }
  void onReturn(std::string_view) override { run(Hook::observers); }
  void beforeExecute(const StatementInfo&) override { run(Hook::beforeExecute); }
  void afterExecute(const StatementInfo&, const Outcome&) override { run(Hook::observers); }

 private:
  std::mutex mutex_;
  std::map<Hook, bool> failing_;
  std::map<std::string, std::string> passwords_;
};

class Application::Listener final : public NodeListener {
 public:
  void start(PoolUpdater& updater) override { updater_ = &updater; }
  void stop() noexcept override { updater_ = nullptr; }
  void publish(const std::vector<NodeConfig>& nodes) { updater_->replaceAll(nodes); }

 private:
  PoolUpdater* updater_ = nullptr;
};

Application::Application(std::vector<std::shared_ptr<Cluster>> clusters, Bug bug)
    : clusters_{std::move(clusters)},
      scheme_{registerDriverFor(clusters_, bug)},
      callbacks_{std::make_shared<Callbacks>()},
      listeners_{std::make_shared<Listener>(), std::make_shared<Listener>()} {
  Config plain = configFor(listeners_[0]);
  plain.maxLag = std::chrono::milliseconds{150};
  sources_[0] = std::make_unique<HighAvailableDataSource>(std::move(plain));

  Config exact = configFor(listeners_[1]);
  exact.commitTable = kCommitTable;
  exact.commitRetention = {};
  exact.selector = leastBusySelector();
  sources_[1] = std::make_unique<HighAvailableDataSource>(std::move(exact));

  for (const auto& cluster : clusters_) {
    learnPassword(*cluster);
    for (std::size_t i = 0; i < Cluster::kMembers; ++i) list(*cluster, i);
  }
}

Config Application::configFor(std::shared_ptr<Listener> listener) const {
  using std::chrono::milliseconds;
  Config config;
  config.listener = std::move(listener);
  config.pool.maxActive = 5;
  config.health = {.probeInterval = milliseconds{60},
                   .recoveryInterval = milliseconds{15},
                   .suspectAfter = milliseconds{40},
                   .downAfter = milliseconds{250},
                   .rampUp = milliseconds{50},
                   .maxFlapPenalty = milliseconds{50}};
  config.hooks = {
      .credentials = [hooks = callbacks_](auto node) { return hooks->credentialsOf(node); },
      .filters = {callbacks_},
      .onEvent = [hooks = callbacks_](const Event&) { hooks->run(Hook::onEvent); },
      .log = nullptr};
  return config;
}

void Application::setFailing(Hook hook, bool failing) { callbacks_->setFailing(hook, failing); }

void Application::learnPassword(const Cluster& cluster) {
  callbacks_->setPassword(cluster.name(), cluster.password());
}

void Application::list(const Cluster& cluster, std::size_t server) {
  const std::string name = nodeName(cluster, server);
  nodes_.try_emplace(
      name, NodeConfig{.name = name,
                       .url = scheme_ + "://" + cluster.name() + "/" + std::to_string(server),
                       .cluster = cluster.name()});
  publish();
}

void Application::unlist(const Cluster& cluster, std::size_t server) {
  nodes_.erase(nodeName(cluster, server));
  publish();
}

void Application::replace(const Cluster& cluster, std::size_t server) {
  list(cluster, server);
  nodes_.at(nodeName(cluster, server)).driverOptions["version"] = std::to_string(++replacements_);
  publish();
}

void Application::drain(const Cluster& cluster, std::size_t server) {
  list(cluster, server);
  for (const auto& source : sources_) source->drain(nodeName(cluster, server), true);
}

void Application::resume(const Cluster& cluster, std::size_t server) {
  list(cluster, server);
  for (const auto& source : sources_) source->resume(nodeName(cluster, server));
}

void Application::publish() {
  std::vector<NodeConfig> nodes;
  nodes.reserve(nodes_.size());
  for (const auto& entry : nodes_) nodes.push_back(entry.second);
  for (const auto& listener : listeners_) listener->publish(nodes);
}

std::string Application::whyNotRecovered() const {
  for (const auto& source : sources_) {
    const Status status = source->status();
    for (const NodeStatus& node : status.nodes) {
      if (!node.listed) return node.name + " was removed, and is still open";
      if (node.state != NodeState::up) return node.name + " is not up: " + node.reason;
    }
    for (const auto& cluster : clusters_) {
      const std::string primary = nodeName(*cluster, cluster->primary());
      if (std::ranges::count(status.clusters, primary, &ClusterStatus::primary) == 0) {
        return primary + " is not known as the primary: " + status.whyNoPrimary;
      }
    }
  }
  return {};
}

bool Application::hasOutliers() const {
  return std::ranges::any_of(sources_, [](const auto& source) {
    return std::ranges::any_of(source->status().nodes, &NodeStatus::outlier);
  });
}

}  // namespace hads::test::sim
