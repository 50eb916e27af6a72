#include "drivers/postgresql/notifications.hpp"

#include <poll.h>

#include "sqltext/names.hpp"

namespace hads::detail::pg {

void NotificationSupport::listen(std::string_view channel, Waiter& waiter) {
  Wire& wire = listenBackend_.wire;
  wire.keepNotifications();
  wire.run("LISTEN " + quotedName(channel, SqlDialect::postgresql), waiter);
}

void NotificationSupport::receiveNotifications(Waiter& waiter) {
  listenBackend_.wire.receive(POLLIN, waiter);
}

std::vector<Notification> NotificationSupport::takeNotifications() {
  std::vector<Notification> taken;
  while (const std::unique_ptr<PGnotify, Freer> sent{PQnotifies(listenBackend_.wire.get())}) {
    taken.push_back({sent->relname, sent->extra});
  }
  return taken;
}

}  // namespace hads::detail::pg
