#pragma once

#include "config/settings.hpp"

namespace hads::detail {

/// The settings before any key is read, with those of every listener that keys can ask for.
Settings defaultSettings();

}  // namespace hads::detail
