#include "integration/dns/dns_server.hpp"

#include <fmt/format.h>

#include <stdexcept>

namespace hads::test {

void DnsServer::serve(const std::string& records) {
  stop();
  const std::string file = folder_.write(
      "dnsmasq.conf",
      fmt::format("port={}\nlisten-address=127.0.0.1\nbind-interfaces\nno-resolv\nno-hosts\n"
                  "local=/test/consul/\nlog-queries\nlog-facility=-\n{}\n",
                  port_, records));
  process_ =
      std::make_unique<Process>(Argv{"/usr/sbin/dnsmasq", "--no-daemon", "--conf-file=" + file});
  const auto started = [this] { return process_->err().find("started") != std::string::npos; };
  if (!eventually([&] { return started() || !process_->running(); }) || !started())
    throw std::runtime_error{"dnsmasq did not start: " + process_->err()};
}

std::size_t DnsServer::queries(const std::string& type) const {
  const std::string log = process_->err();
  const std::string mark = "query[" + type + "]";
  std::size_t count = 0;
  for (auto at = log.find(mark); at != std::string::npos; at = log.find(mark, at + 1)) ++count;
  return count;
}

}  // namespace hads::test
