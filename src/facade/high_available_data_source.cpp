#include "hads/high_available_data_source.hpp"

#include <thread>

#include "cluster/membership.hpp"
#include "control/control_channel.hpp"
#include "routing/router.hpp"

namespace hads {
namespace detail {

struct RouterParts {
  std::shared_ptr<Runtime> runtime;
  std::shared_ptr<Topology> topology;
  std::shared_ptr<Router> router;
  std::unique_ptr<Membership> membership;
  /// Set once it has started.
  std::shared_ptr<NodeListener> listener;
  std::unique_ptr<ControlChannel> control;
  std::atomic<bool> closing{false};
  std::atomic<bool> closed{false};
};

}  // namespace detail

HighAvailableDataSource::HighAvailableDataSource(Config config)
    : parts_{std::make_unique<detail::RouterParts>()} {
  detail::checkSettings(config);
  if (config.nodes.empty() && config.children.empty() && !config.listener) {
    throw ConfigError{"there is nothing to connect to: give nodes, children or a listener"};
  }
  detail::RouterParts& parts = *parts_;
  parts.runtime = detail::Runtime::start(config.hooks);
  parts.topology = std::make_shared<detail::Topology>(parts.runtime, config);
  parts.router = std::make_shared<detail::Router>(parts.runtime, parts.topology, config);
  parts.membership = std::make_unique<detail::Membership>(parts.runtime, parts.topology, config);
  router_ = parts.router.get();
  try {
    setSelector(std::move(config.selector));
    parts.membership->addFixed(config);
    if (config.listener) config.listener->start(*parts.membership);
    parts.listener = std::move(config.listener);
    if (config.control.endpoint.empty()) return;
    parts.control = detail::openControlChannel(
        *this, config.control, [runtime = parts.runtime](Severity severity, std::string message) {
          runtime->raise(severity, EventKind::control, {}, std::move(message));
        });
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
  while (!parts_->closed) std::this_thread::sleep_for(std::chrono::milliseconds{1});
  detail::ThreadView::drop(*parts_->topology);
}

void HighAvailableDataSource::close() noexcept {
  detail::RouterParts& parts = *parts_;
  if (router_->fork().inChild() || parts.closing.exchange(true)) return;
  parts.control.reset();
  parts.membership->close();
  if (parts.listener) parts.listener->stop();
  parts.runtime->stop();
  parts.closed = true;
}

Connection HighAvailableDataSource::borrow(const Options& options, std::source_location where) {
  return router_->borrow(options, where);
}

std::optional<Connection> HighAvailableDataSource::tryGetConnection(const Options& options,
                                                                    std::source_location where) {
  return router_->tryBorrow(options, where);
}

void HighAvailableDataSource::runRead(detail::Work work, const Options& options,
                                      std::source_location where) {
  router_->read(work, options, where);
}

void HighAvailableDataSource::runWrite(detail::Work work, const Options& options,
                                       std::source_location where) {
  router_->write(work, options, where);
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
  if (!selector) selector = randomSelector();
  std::string target{selector->defaultTarget()};
  parts_->topology->setSelection(std::make_shared<detail::Selection>(
      detail::Selection{std::move(selector), std::move(target)}));
}

bool HighAvailableDataSource::awaitProbes(Duration timeout) {
  router_->fork().check();
  return parts_->topology->awaitProbes(detail::after(detail::Clock::now(), timeout));
}

Status HighAvailableDataSource::status() const {
  router_->fork().check();
  return router_->status();
}

std::vector<Event> HighAvailableDataSource::events(std::uint64_t after) const {
  router_->fork().check();
  return parts_->runtime->events().after(after);
}

TargetScope::TargetScope(HighAvailableDataSource& source, std::string target)
    : source_{source.router_->id()},
      target_{std::move(target)},
      outer_{std::exchange(detail::Router::innermostScope, this)} {}

TargetScope::~TargetScope() { detail::Router::innermostScope = outer_; }

}  // namespace hads
