#pragma once

#include "config/settings.hpp"

namespace hads::detail::zookeeper {

/// The `hads.zookeeper.*` keys with their defaults.
ListenerSettings listenerSettings();

}  // namespace hads::detail::zookeeper
