#pragma once

#include <chrono>
#include <memory>
#include <string>

#include "hads/export.hpp"
#include "hads/node_listener.hpp"
#include "hads/options.hpp"

// Nodes from DNS, as Kubernetes and Consul publish them: see docs/kubernetes.md. In a build without
// c-ares, the constructor throws a `ConfigError` that names the Meson option.

namespace hads {

struct DnsConfig {
  /// A name that starts with `_` is followed by its SRV records, any other by its addresses.
  std::string name{};
  /// Makes a URL from a record's `${host}` and, for SRV records, `${port}`.
  std::string urlTemplate{};
  /// The DNS server to ask, as `ADDRESS:PORT`. Empty for the system's.
  std::string server{};
  /// The name is asked for again when its records expire, but within these bounds.
  Duration minTtl = std::chrono::seconds{1};
  Duration maxTtl = std::chrono::seconds{30};
  /// Where relative paths in `urlTemplate` start. Empty for the working directory.
  std::string directory{};
};

/// Follows the records of `DnsConfig::name` on a thread of its own, and keeps the last good nodes
/// while DNS fails. Give it to `Config::listener`; it serves one data source at a time.
class HADS_API DnsNodeListener final : public NodeListener {
 public:
  /// Throws `ConfigError`. It sends no query yet.
  explicit DnsNodeListener(DnsConfig config);
  DnsNodeListener(const DnsNodeListener&) = delete;
  DnsNodeListener& operator=(const DnsNodeListener&) = delete;
  ~DnsNodeListener() override;

  /// Waits up to a second for the first answer. It does not fail when DNS is down.
  void start(PoolUpdater& updater) override;
  void stop() noexcept override;

 private:
  class Follower;

  DnsConfig config_;
  std::unique_ptr<Follower> follower_;
};

}  // namespace hads
