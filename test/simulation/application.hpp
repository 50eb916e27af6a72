#pragma once

#include <array>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "hads/hads.hpp"
#include "simulation/driver.hpp"

namespace hads::test::sim {

inline constexpr const char* kHookFailure = "the hook is out of order";

/// The client's side of a simulation: two data sources over the same clusters, with their hooks
/// and their list of nodes.
class Application {
 public:
  enum class Hook {
    credentials,
    beforeConnect,
    onBorrow,
    beforeExecute,
    /// The filter's other hooks, whose exceptions must not reach the caller.
    observers,
    onEvent,
  };

  Application(std::vector<std::shared_ptr<Cluster>> clusters, History& history);

  HighAvailableDataSource& plain() { return *sources_[0]; }
  /// It has a commit table.
  HighAvailableDataSource& exact() { return *sources_[1]; }

  const Cluster& cluster(std::string_view name) const;

  /// Makes the hook throw, or work again.
  void setFailing(Hook hook, bool failing);
  /// From now on, the hook for credentials gives the cluster's present password.
  void learnPassword(const Cluster& cluster);

  void list(const Cluster& cluster, std::size_t server);
  void unlist(const Cluster& cluster, std::size_t server);
  /// Lists it with other connection settings, so that it gets a new pool.
  void replace(const Cluster& cluster, std::size_t server);
  void drain(const Cluster& cluster, std::size_t server);
  void resume(const Cluster& cluster, std::size_t server);

  /// Empty if each data source has all its nodes up and in service, and knows each cluster's true
  /// primary.
  std::string whyNotRecovered() const;

 private:
  class Callbacks;
  class Listener;

  Config configFor(std::size_t source) const;
  void publish();

  std::vector<std::shared_ptr<Cluster>> clusters_;
  History& history_;
  std::shared_ptr<Callbacks> callbacks_;
  std::map<std::string, NodeConfig> nodes_;
  int pools_ = 0;
  std::vector<std::shared_ptr<Listener>> listeners_;
  std::array<std::unique_ptr<HighAvailableDataSource>, 2> sources_;
};

}  // namespace hads::test::sim
