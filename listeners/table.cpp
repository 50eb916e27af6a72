#include "listeners/table.hpp"

#include "listeners/dns/settings.hpp"
#include "listeners/zookeeper/settings.hpp"

namespace hads::detail {

Settings defaultSettings() {
  // One row for each listener. The file listener has none: it serves when no other is chosen.
  return {.listeners = {
              zookeeper::listenerSettings(),
              dns::listenerSettings(),
          }};
}

}  // namespace hads::detail
