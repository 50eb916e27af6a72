#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <string>

#include "hads/config.hpp"
#include "hads/event.hpp"
#include "hads/export.hpp"
#include "hads/node_listener.hpp"

// Nodes that announce themselves in ZooKeeper, in Druid's or Patroni's format: see
// docs/zookeeper.md. In a build without ZooKeeper, both constructors throw a `ConfigError` that
// names the Meson option.

namespace hads {

struct ZookeeperConfig {
  /// `host:port,host:port`, optionally followed by a chroot such as `/shop`. A port defaults to
  /// 2181.
  std::string connect{};
  /// The parent of the znodes.
  std::string path = "/ha-druid-datasources";
  /// The ensemble may grant a shorter or a longer one.
  Duration sessionTimeout = std::chrono::seconds{10};
  /// For digest authentication with ZooKeeper. Empty for none.
  std::string username{};
  std::string password{};

  // The rest is for the listener alone.

  /// With `ha`, the keys `ha.*` of the znode `NodeA` make the node `ha.NodeA`.
  std::string prefix{};
  /// Makes a URL from a znode's `${host}`, `${port}` and `${database}`.
  std::string urlTemplate{};
  /// Keeps the last good nodes for a start while ZooKeeper is down. Empty for none.
  std::string cacheFile{};
  /// Where relative paths in `urlTemplate` and `cacheFile` start. Empty for the working directory.
  std::string directory{};
  /// How long after an outage a database that answers is kept without its znode. By default, two
  /// session timeouts.
  std::optional<Duration> gracePeriod{};
  /// Who writes the znodes: `druid` for a register of hads or Druid, or `patroni` for the members
  /// of a Patroni cluster, whose `path` is `/service/SCOPE/members`.
  std::string format = "druid";
};

/// Follows the children of `ZookeeperConfig::path` on a thread of its own, through any outage.
/// Give it to `Config::listener`; it serves one data source at a time.
class HADS_API ZookeeperNodeListener final : public NodeListener {
 public:
  /// Throws `ConfigError`. It does not connect yet.
  explicit ZookeeperNodeListener(ZookeeperConfig config);
  ZookeeperNodeListener(const ZookeeperNodeListener&) = delete;
  ZookeeperNodeListener& operator=(const ZookeeperNodeListener&) = delete;
  ~ZookeeperNodeListener() override;

  /// Waits up to a second for the first list. It does not fail when ZooKeeper is down.
  void start(PoolUpdater& updater) override;
  void stop() noexcept override;

 private:
  class Follower;

  ZookeeperConfig config_;
  std::unique_ptr<Follower> follower_;
};

/// Keeps the ephemeral znode `path/name` for as long as it lives, and makes it again whenever it is
/// lost. Safe from any thread.
class HADS_API ZookeeperNodeRegister {
 public:
  /// `data` holds keys such as `ha.host`, under one prefix or several. `log` may be empty; it is
  /// called on the register's thread and must not destroy the register. Returns without waiting
  /// for ZooKeeper. Throws `ConfigError`.
  ZookeeperNodeRegister(const ZookeeperConfig& config, const std::string& name,
                        const Properties& data, EventCallback log = logToStandardError);
  ZookeeperNodeRegister(const ZookeeperNodeRegister&) = delete;
  ZookeeperNodeRegister& operator=(const ZookeeperNodeRegister&) = delete;
  /// Deletes the znode. It gives a silent ZooKeeper about two seconds.
  ~ZookeeperNodeRegister();

  /// Throws what the constructor would, without registering.
  static void check(const ZookeeperConfig& config, const std::string& name, const Properties& data);

  /// Replaces the znode's data, now or when ZooKeeper is back. Throws `ConfigError`.
  void update(const Properties& data);

  /// Waits until the znode is this register's and the latest data is written. False if `timeout`
  /// came first; with zero it tells the present state.
  bool awaitRegistered(Duration timeout) const;

 private:
  class Keeper;

  std::unique_ptr<Keeper> keeper_;
};

}  // namespace hads
