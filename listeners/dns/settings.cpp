#include "listeners/dns/settings.hpp"

#include <utility>

#include "hads/dns.hpp"

namespace hads::detail::dns {
namespace {

SettingTable settingRows(std::any& values) {
  auto& dns = std::any_cast<DnsConfig&>(values);
  return {
      {"dns.name", &dns.name,
       "Takes nodes from this name's SRV records if it starts with `_`, else from its addresses."},
      {"dns.urlTemplate", &dns.urlTemplate,
       "Makes a URL from a record's `${host}` and, for SRV records, `${port}`."},
      {"dns.server", &dns.server, "The DNS server, as `ADDRESS:PORT`. The system's if not set."},
      {"dns.minTtl",
       &dns.minTtl,
       "The shortest time between queries, also after a failure.",
       {.min = Duration{std::chrono::milliseconds{1}}.count()}},
      {"dns.maxTtl",
       &dns.maxTtl,
       "The longest time between queries, whatever the records' TTL.",
       {.min = Duration{std::chrono::milliseconds{1}}.count()}},
  };
}

std::shared_ptr<NodeListener> makeListener(const std::any& values, const std::string& /*prefix*/,
                                           const std::string& directory) {
  auto config = std::any_cast<DnsConfig>(values);
  config.directory = directory;
  return std::make_shared<DnsNodeListener>(std::move(config));
}

}  // namespace

ListenerSettings listenerSettings() { return {"DNS", DnsConfig{}, settingRows, makeListener}; }

}  // namespace hads::detail::dns
