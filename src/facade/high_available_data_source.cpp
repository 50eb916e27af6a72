#include "hads/high_available_data_source.hpp"

#include <typeinfo>

#include "base/error_pointer.hpp"
#include "calls/async_calls.hpp"
#include "calls/calls.hpp"
#include "cluster/membership.hpp"
#include "config/node_check.hpp"
#include "control/control_channel.hpp"
#include "facade/standalone_pool.hpp"
#include "hads/detail/asio_initiation.hpp"
#include "platform/waiting.hpp"

namespace hads {
namespace detail {
namespace {

std::shared_ptr<const Selection> selectionOf(std::shared_ptr<DataSourceSelector> selector) {
  if (!selector) selector = randomSelector();
  std::string target{selector->defaultTarget()};
  const auto isLike = [&given = *selector](const DataSourceSelector& builtIn) {
    return typeid(given) == typeid(builtIn);
  };
  const bool ignoresThread = isLike(*randomSelector()) || isLike(*leastBusySelector());
  return std::make_shared<Selection>(
      Selection{std::move(selector), std::move(target), ignoresThread});
}

Call::Kind kindOf(bool isWrite) noexcept { return isWrite ? Call::Kind::write : Call::Kind::read; }

std::vector<Membership::Child> childrenOf(const Config& config) {
  std::vector<Membership::Child> children;
  for (const auto& child : config.children) {
    if (!child) throw ConfigError{"one of the children is null"};
    const StandalonePool& pool = StandalonePool::of(*child);
    children.push_back({pool.node(), pool.checked(), pool.pool(), child});
  }
  return children;
}

}  // namespace

/// The parts of a data source, each made from those above it.
struct RouterParts {
  explicit RouterParts(const Config& config)
      : table{std::make_shared<RouteTable>(selectionOf(config.selector), config.pool.maxWait)},
        runtime{Runtime::start(config.hooks)},
        topology{std::make_shared<Topology>(runtime, table, config)},
        outliers{std::make_shared<OutlierDetector>(runtime, topology, config.health)},
        router{std::make_shared<Router>(topology, table,
                                        std::make_shared<ProbeDemand>(runtime, topology))},
        calls{std::make_shared<CallContext>(runtime, router, outliers, config)},
        membership{runtime, topology, outliers, config,
                   [defaults = config.pool](const NodeConfig& node) {
                     return checkNode(node, defaults);
                   }} {}

  std::shared_ptr<RouteTable> table;
  std::shared_ptr<Runtime> runtime;
  std::shared_ptr<Topology> topology;
  std::shared_ptr<OutlierDetector> outliers;
  std::shared_ptr<Router> router;
  std::shared_ptr<CallContext> calls;
  Membership membership;
  /// Set once it has started.
  std::shared_ptr<NodeListener> listener;
  std::unique_ptr<ControlChannel> control;
  std::atomic<bool> closing{false};
  std::atomic<bool> closed{false};
};

}  // namespace detail

HighAvailableDataSource::HighAvailableDataSource(Config config) {
  detail::checkSettings(config);
  if (config.nodes.empty() && config.children.empty() && !config.listener) {
    throw ConfigError{"there is nothing to connect to: give nodes, children or a listener"};
  }
  parts_ = std::make_unique<detail::RouterParts>(config);
  detail::RouterParts& parts = *parts_;
  router_ = parts.router.get();
  calls_ = parts.calls.get();
  try {
    parts.membership.addFixed(config.nodes, detail::childrenOf(config));
    if (config.listener) config.listener->start(parts.membership);
    parts.listener = std::move(config.listener);
    if (config.control.endpoint.empty()) return;
    parts.control = detail::openControlChannel(*this, config.control, parts.runtime, parts.table);
  } catch (...) {
    close();
    throw;
  }
}

HighAvailableDataSource::~HighAvailableDataSource() {
  if (router_->fork().inChild()) {
    detail::keepForever(parts_.release());
    return;
  }
  close();
  // A callback may have begun closing, which takes a bounded time.
  while (!parts_->closed) detail::sleepFor(std::chrono::milliseconds{1});
  router_->views().release();
}

void HighAvailableDataSource::close() noexcept {
  detail::RouterParts& parts = *parts_;
  if (router_->fork().inChild() || parts.closing.exchange(true)) return;
  parts.control.reset();
  parts.membership.close();
  if (parts.listener) parts.listener->stop();
  parts.calls->async->close();
  parts.runtime->stop();
  parts.closed = true;
}

Connection HighAvailableDataSource::borrow(const Options& options, std::source_location where) {
  detail::Pool* chosen = nullptr;
  if (!detail::needsSlowBorrow(options)) [[likely]] {
    if (detail::Slot* slot =
            router_->claim(router_->targetOf(options), options.access, chosen, true)) [[likely]]
      return slot->lend(slot, options.access == Access::read, where);
  }
  return detail::borrowSlowly(*calls_, options, where, chosen);
}

std::optional<Connection> HighAvailableDataSource::tryGetConnection(const Options& options,
                                                                    std::source_location where) {
  return detail::tryBorrow(*calls_, options, where);
}

void HighAvailableDataSource::runRead(detail::Work work, const Options& options,
                                      std::source_location where) {
  detail::runRead(*calls_, work, options, where);
}

void HighAvailableDataSource::runWrite(detail::Work work, const Options& options,
                                       std::source_location where) {
  detail::runWrite(*calls_, work, options, where);
}

ResultSet HighAvailableDataSource::read(const Sql& statement, const Options& options,
                                        std::source_location where) {
  ResultSet result;
  detail::Statements one{{&statement, 1}, &result, false};
  runRead(detail::workOf(one), options, where);
  return result;
}

std::vector<ResultSet> HighAvailableDataSource::read(std::span<const Sql> statements,
                                                     const Options& options,
                                                     std::source_location where) {
  std::vector<ResultSet> results(statements.size());
  detail::Statements list{statements, results.data(), true};
  runRead(detail::workOf(list), options, where);
  return results;
}

ResultSet HighAvailableDataSource::write(const Sql& statement, const Options& options,
                                         std::source_location where) {
  ResultSet result;
  detail::Statements one{{&statement, 1}, &result, false};
  runWrite(detail::workOf(one), options, where);
  return result;
}

std::vector<ResultSet> HighAvailableDataSource::write(std::span<const Sql> statements,
                                                      const Options& options,
                                                      std::source_location where) {
  std::vector<ResultSet> results(statements.size());
  detail::Statements list{statements, results.data(), true};
  runWrite(detail::workOf(list), options, where);
  return results;
}

detail::KeptOptions HighAvailableDataSource::keep(const Options& options) const {
  return {options, router_->targetOf(options)};
}

void HighAvailableDataSource::start(bool isWrite, std::unique_ptr<detail::AsyncTask> task,
                                    detail::KeptOptions options, std::source_location where) {
  router_->fork().check();
  // The completion may destroy this object before `start` has returned.
  const std::shared_ptr<detail::CallContext> calls = parts_->calls;
  calls->async->start(detail::kindOf(isWrite), std::move(task), std::move(options), where);
}

std::weak_ptr<detail::CallContext> HighAvailableDataSource::context() const {
  return parts_->calls;
}

detail::AsioInitiation::AsioInitiation(HighAvailableDataSource& db, bool isWrite,
                                       std::source_location where)
    : calls_{db.parts_->calls}, isWrite_{isWrite}, where_{where} {}

void detail::AsioInitiation::startTask(std::unique_ptr<AsyncTask> task, KeptOptions options) const {
  const std::shared_ptr<CallContext> calls = calls_.lock();
  if (!calls) {
    task->complete(errorPointer<Unavailable>("the data source is closed"));
    return;
  }
  calls->router->fork().check();
  calls->async->start(kindOf(isWrite_), std::move(task), std::move(options), where_);
}

void HighAvailableDataSource::drain(std::string_view node, bool force) {
  router_->fork().check();
  parts_->topology->drain(node, force);
}

void HighAvailableDataSource::resume(std::string_view node) {
  router_->fork().check();
  parts_->topology->resume(node);
}

void HighAvailableDataSource::setSelector(std::shared_ptr<DataSourceSelector> selector) {
  router_->fork().check();
  parts_->table->setSelection(detail::selectionOf(std::move(selector)));
}

void HighAvailableDataSource::reconfigure(const RoutingChange& change) {
  router_->fork().check();
  if (change.maxLag) detail::checkSettings({.maxLag = *change.maxLag});
  parts_->topology->reconfigure(change);
}

bool HighAvailableDataSource::awaitProbes(Duration timeout) {
  router_->fork().check();
  return parts_->topology->awaitProbes(detail::after(detail::Clock::now(), timeout));
}

Status HighAvailableDataSource::status() const {
  router_->fork().check();
  return calls_->status();
}

std::vector<Event> HighAvailableDataSource::events(std::uint64_t after) const {
  router_->fork().check();
  return parts_->runtime->events().after(after);
}

TargetScope::TargetScope(HighAvailableDataSource& source, std::string target)
    : target_{detail::TargetScopes::begin(this, source.router_->id(), std::move(target))} {}

TargetScope::~TargetScope() { detail::TargetScopes::end(target_); }

}  // namespace hads
