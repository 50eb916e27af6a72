#pragma once

#include <string_view>

#include "control/activity_reporter.hpp"
#include "control/reply.hpp"
#include "hads/high_available_data_source.hpp"

namespace hads::detail::control {

/// Carries out the request in `text`. Whatever goes wrong becomes a refusal.
Reply respond(HighAvailableDataSource& source, ActivityReporter& reporter, std::string_view text);

}  // namespace hads::detail::control
