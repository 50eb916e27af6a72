#pragma once

#include <memory>

#include "hads/high_available_data_source.hpp"

namespace hads::detail {

class RouteTable;
class Runtime;

/// Serves operators' requests on a thread of its own until it is destroyed.
class ControlChannel {
 public:
  virtual ~ControlChannel() = default;
};

/// Throws `ConfigError` for the faults that show without opening the endpoint.
void checkControlConfig(const ControlConfig& config);

/// `source` outlives the channel. Throws `ConfigError`.
std::unique_ptr<ControlChannel> openControlChannel(HighAvailableDataSource& source,
                                                   const ControlConfig& config,
                                                   std::shared_ptr<Runtime> runtime,
                                                   std::shared_ptr<const RouteTable> table);

}  // namespace hads::detail
