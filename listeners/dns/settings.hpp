#pragma once

#include "config/settings.hpp"

namespace hads::detail::dns {

/// The `hads.dns.*` keys with their defaults.
ListenerSettings listenerSettings();

}  // namespace hads::detail::dns
