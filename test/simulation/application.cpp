#include "simulation/application.hpp"

#include <algorithm>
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
  void setFailing(Hook hook, bool failing) { failing_[hook] = failing; }
  void setPassword(const std::string& cluster, std::string password) {
    passwords_[cluster] = std::move(password);
  }

  void run(Hook hook) {
    if (failing_[hook]) throw std::runtime_error{kHookFailure};
  }
  Credentials credentialsOf(std::string_view node) {
    run(Hook::credentials);
    const std::string cluster{node.substr(0, node.size() - 1)};
    return {"teller", passwords_.at(cluster)};
  }

  void beforeConnect(std::string_view) override { run(Hook::beforeConnect); }
  void afterConnect(std::string_view, const Outcome&) override { run(Hook::observers); }
  void onBorrow(std::string_view, const std::source_location&) override { run(Hook::onBorrow); }
  void onReturn(std::string_view) override { run(Hook::observers); }
  void beforeExecute(const StatementInfo&) override { run(Hook::beforeExecute); }
  void afterExecute(const StatementInfo&, const Outcome&) override { run(Hook::observers); }

 private:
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

Application::Application(std::vector<std::shared_ptr<Cluster>> clusters, History& history)
    : clusters_{std::move(clusters)},
      history_{history},
      callbacks_{std::make_shared<Callbacks>()},
      listeners_{std::make_shared<Listener>(), std::make_shared<Listener>()} {
  Config plain = configFor(0);
  plain.maxLag = milliseconds{500};
  sources_[0] = std::make_unique<HighAvailableDataSource>(std::move(plain));

  Config exact = configFor(1);
  exact.commitTable = kCommitTable;
  exact.commitRetention = {};
  exact.selector = leastBusySelector();
  sources_[1] = std::make_unique<HighAvailableDataSource>(std::move(exact));

  for (const auto& cluster : clusters_) {
    learnPassword(*cluster);
    for (std::size_t i = 0; i < Cluster::kMembers; ++i) list(*cluster, i);
  }
}

Config Application::configFor(std::size_t source) const {
  Config config;
  config.listener = listeners_.at(source);
  config.pool.maxActive = clusters_.front()->poolSize;
  // What bounds a call keeps its default. The rest is shorter, so that a round takes few calls.
  config.health = {.probeInterval = milliseconds{250},
                   .recoveryInterval = milliseconds{60},
                   .downAfter = seconds{1},
                   .rampUp = milliseconds{100},
                   .maxFlapPenalty = milliseconds{100}};
  config.hooks = {
      .credentials = [hooks = callbacks_](auto node) { return hooks->credentialsOf(node); },
      .filters = {callbacks_},
      .onEvent =
          [hooks = callbacks_, &history = history_, source](const Event& event) {
            history.note((source == 0 ? "plain " : "exact ") + toString(event));
            hooks->run(Hook::onEvent);
          },
      .log = nullptr};
  return config;
}

const Cluster& Application::cluster(std::string_view name) const {
  return **std::ranges::find(clusters_, name, [](const auto& cluster) { return cluster->name(); });
}

void Application::setFailing(Hook hook, bool failing) { callbacks_->setFailing(hook, failing); }

void Application::learnPassword(const Cluster& cluster) {
  callbacks_->setPassword(cluster.name(), cluster.password());
}

void Application::list(const Cluster& cluster, std::size_t server) {
  const std::string name = nodeName(cluster, server);
  nodes_.try_emplace(
      name, NodeConfig{.name = name,
                       .url = "simulated://" + cluster.name() + "/" + std::to_string(server),
                       .cluster = cluster.name()});
  std::string& pool = nodes_.at(name).driverOptions["pool"];
  if (pool.empty()) pool = std::to_string(++pools_);
  publish();
}

void Application::unlist(const Cluster& cluster, std::size_t server) {
  nodes_.erase(nodeName(cluster, server));
  publish();
}

void Application::replace(const Cluster& cluster, std::size_t server) {
  list(cluster, server);
  nodes_.at(nodeName(cluster, server)).driverOptions["pool"] = std::to_string(++pools_);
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
  for (const auto& listener : listeners_) {
    // Each data source has pools of its own.
    for (NodeConfig& node : nodes) node.driverOptions["pool"] += "'";
    listener->publish(nodes);
  }
}

std::string Application::whyNotRecovered() const {
  for (const auto& source : sources_) {
    const Status status = source->status();
    for (const NodeStatus& node : status.nodes) {
      if (!node.listed) return node.name + " was removed, and is still open";
      if (node.state != NodeState::up) return node.name + " is not up: " + node.reason;
      if (node.outlier) return node.name + " is still an outlier";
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

}  // namespace hads::test::sim
