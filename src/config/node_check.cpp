#include "config/node_check.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/ascii.hpp"
#include "base/text.hpp"
#include "base/wording.hpp"
#include "config/settings.hpp"
#include "config/tuning_parameters.hpp"
#include "drivers/built_in.hpp"
#include "endpoint/driver_registry.hpp"
#include "endpoint/host_list.hpp"
#include "endpoint/url.hpp"

namespace hads::detail {
namespace {

void appendListed(std::string& list, std::string_view separator, std::string_view item) {
  list.append(list.empty() ? "" : separator).append(item);
}

std::shared_ptr<Driver> driverFor(const NodeConfig& node, const Endpoint& endpoint) {
  if (node.driver.empty()) return findDriver(endpoint.scheme);
  const std::string_view named = builtInScheme(node.driver);
  const std::string_view implied = builtInScheme(endpoint.scheme);
  if (!named.empty() && !implied.empty() && named != implied)
    throw ConfigError{
        fmt::format("the driver '{}' cannot open a {} URL", node.driver, endpoint.scheme)};
  return findDriver(node.driver);
}

PoolConfig withOverrides(PoolConfig pool, const Properties& overrides) {
  const SettingTable table = poolSettings(pool);
  for (const auto& [key, value] : overrides) {
    const Setting* const setting = findSetting(table, key);
    if (setting == nullptr)
      throw ConfigError{fmt::format("{} is no pool setting; did you mean '{}'?",
                                    quoteKey(key, value), nearest(key, namesOf(table)))};
    try {
      setting->assignAs(key, value);
    } catch (const ConfigError& error) {
      throw ConfigError{fmt::format("{}: {} {}", key, quoteValue(value), error.what())};
    }
  }
  return pool;
}

void throwIfAny(const std::vector<SettingFault>& faults) {
  std::string message;
  for (const SettingFault& fault : faults) appendListed(message, "; ", fault.message);
  if (!message.empty()) throw ConfigError{message};
}

void checkOwnKeys(NodeConfig node) {
  if (std::ranges::any_of(node.name, ascii::isControl))
    throw ConfigError{"its name has a control character"};
  for (const Setting& setting : nodeSettings(node))
    if (const std::string fault = setting.fault(); !fault.empty())
      throw ConfigError{fmt::format("{} ({}) {}", setting.name, setting.text(), fault)};
}

bool asksForRole(std::string_view parameter) {
  return ascii::sameIgnoringCase(parameter, "target_session_attrs") ||
         ascii::sameIgnoringCase(parameter, "targetServerType");
}

/// In the words of libpq and of pgjdbc.
BorrowFrom borrowFromNamed(const std::string& parameter, std::string_view value) {
  using enum BorrowFrom;
  constexpr auto kNames =
      std::to_array<std::pair<std::string_view, BorrowFrom>>({{"any", any},
                                                              {"primary", primary},
                                                              {"master", primary},
                                                              {"read-write", primary},
                                                              {"preferPrimary", preferPrimary},
                                                              {"read-only", preferReplica},
                                                              {"standby", preferReplica},
                                                              {"prefer-standby", preferReplica},
                                                              {"secondary", preferReplica},
                                                              {"slave", preferReplica},
                                                              {"preferSecondary", preferReplica},
                                                              {"preferSlave", preferReplica}});
  for (const auto& [name, meaning] : kNames) {
    if (ascii::sameIgnoringCase(name, value)) return meaning;
  }
  throw ConfigError{fmt::format("{}: {} is no kind of server; use primary or any, for example",
                                parameter, quoteValue(value))};
}

void describeSkipped(const std::vector<std::string>& parameters, CheckedNode& checked) {
  std::string all;
  std::string weighty;
  for (const std::string& name : parameters) {
    if (asksForRole(name)) continue;
    appendListed(all, ", ", printable(name));
    if (!onlyTunesDriver(name)) appendListed(weighty, ", ", printable(name));
  }
  if (!all.empty()) checked.notice = "these URL parameters have no effect here: " + all;
  if (weighty.empty()) return;
  checked.notice += fmt::format(
      "; without {}, times, text or statements may not mean what they did with the Java driver",
      weighty);
  checked.noticeSeverity = Severity::warning;
}

CheckedNode checkUnnamed(const NodeConfig& node, const PoolConfig& defaults) {
  checkOwnKeys(node);
  const Endpoint endpoint = resolveEndpoint(node);
  CheckedNode checked{
      driverFor(node, endpoint), withOverrides(defaults, node.pool), displayUrl(endpoint), {}};
  const EndpointReport report = checked.driver->check(endpoint);
  checked.pool.connectTimeout = report.connectTimeout.value_or(checked.pool.connectTimeout);
  checked.pool.queryTimeout = report.queryTimeout.value_or(checked.pool.queryTimeout);
  throwIfAny(findFaults(checked.pool));

  for (const auto& [name, value] : endpoint.parameters) {
    if (asksForRole(name)) checked.borrowFrom = borrowFromNamed(name, value);
  }
  describeSkipped(report.skipped, checked);
  return checked;
}

[[noreturn]] void throwForNode(const NodeConfig& node, const ConfigError& error) {
  if (node.name.empty()) throw ConfigError{error};
  throw ConfigError{fmt::format("node {}: {}", printable(node.name), printable(error.what())),
                    node.name};
}

}  // namespace

CheckedNode checkNode(const NodeConfig& node, const PoolConfig& defaults) {
  try {
    return checkUnnamed(node, defaults);
  } catch (const ConfigError& error) {
    throwForNode(node, error);
  }
}

void checkEachHost(const NodeConfig& node, const PoolConfig& defaults) {
  const std::vector<NodeConfig> hosts = nodesOfHosts(node);
  if (hosts.size() <= 1) {
    checkNode(node, defaults);
    return;
  }
  try {
    for (const NodeConfig& host : hosts) checkUnnamed(host, defaults);
  } catch (const ConfigError& error) {
    throwForNode(node, error);
  }
}

void checkSettings(const Config& config) {
  Settings settings{.config = config};
  throwIfAny(findFaults(settings));
}

}  // namespace hads::detail
