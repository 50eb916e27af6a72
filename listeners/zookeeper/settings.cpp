#include "listeners/zookeeper/settings.hpp"

#include <utility>

#include "hads/zookeeper.hpp"

namespace hads::detail::zookeeper {
namespace {

SettingTable settingRows(std::any& values) {
  auto& zookeeper = std::any_cast<ZookeeperConfig&>(values);
  return {
      {"zookeeper.connect", &zookeeper.connect,
       "`host:port,host:port`, then a chroot if any. Takes nodes from ZooKeeper."},
      {"zookeeper.path", &zookeeper.path, "The parent of the znodes."},
      {"zookeeper.format", &zookeeper.format,
       "`druid` for the znodes of a register, or `patroni` for those of Patroni's members."},
      {"zookeeper.urlTemplate", &zookeeper.urlTemplate,
       "Makes a URL from a znode's `${host}`, `${port}` and `${database}`."},
      {"zookeeper.sessionTimeout",
       &zookeeper.sessionTimeout,
       "The session timeout to ask for.",
       {.min = Duration{std::chrono::milliseconds{1}}.count()}},
      {"zookeeper.username", &zookeeper.username, "For digest authentication with ZooKeeper."},
      {"zookeeper.password", &zookeeper.password, "For digest authentication with ZooKeeper."},
      {"zookeeper.cacheFile", &zookeeper.cacheFile,
       "Keeps the nodes for a start while ZooKeeper is down."},
      {"zookeeper.gracePeriod", &zookeeper.gracePeriod,
       "How long after an outage a live database is kept without its znode. Two session timeouts "
       "if not set."},
  };
}

std::shared_ptr<NodeListener> makeListener(const std::any& values, const std::string& prefix,
                                           const std::string& directory) {
  auto config = std::any_cast<ZookeeperConfig>(values);
  config.prefix = prefix;
  config.directory = directory;
  return std::make_shared<ZookeeperNodeListener>(std::move(config));
}

}  // namespace

ListenerSettings listenerSettings() {
  return {"ZooKeeper", ZookeeperConfig{}, settingRows, makeListener};
}

}  // namespace hads::detail::zookeeper
