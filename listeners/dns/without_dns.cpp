// The DNS listener of a build without c-ares.

#include <utility>

#include "hads/dns.hpp"
#include "hads/error.hpp"

namespace hads {
namespace {

[[noreturn]] void refuseDns() {
  throw ConfigError{"this build of hads has no DNS listener: build with -Ddns=enabled"};
}

}  // namespace

class DnsNodeListener::Follower {};

DnsNodeListener::DnsNodeListener(DnsConfig config) : config_{std::move(config)} { refuseDns(); }
DnsNodeListener::~DnsNodeListener() = default;
void DnsNodeListener::start(PoolUpdater&) { refuseDns(); }
void DnsNodeListener::stop() noexcept {}

}  // namespace hads
