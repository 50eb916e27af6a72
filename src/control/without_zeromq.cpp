#include "control/control_channel.hpp"
#include "control/control_client.hpp"
#include "control/keys.hpp"
#include "hads/error.hpp"

namespace hads::detail {
namespace {

[[noreturn]] void failWithoutZeroMq() {
  throw ConfigError{"this build of hads has no control channel; build it with -Dzeromq=enabled"};
}

}  // namespace

void checkControlConfig(const ControlConfig&) { failWithoutZeroMq(); }

// NOLINTBEGIN(performance-unnecessary-value-param): the header fixes the signature.
std::unique_ptr<ControlChannel> openControlChannel(HighAvailableDataSource&, const ControlConfig&,
                                                   std::shared_ptr<Runtime>,
                                                   std::shared_ptr<const RouteTable>) {
  failWithoutZeroMq();
}
// NOLINTEND(performance-unnecessary-value-param)

control::Reply control::ask(const Target&, const Request&) { failWithoutZeroMq(); }

std::string control::createKeyFile(const std::string&) { failWithoutZeroMq(); }

}  // namespace hads::detail
