#include "facade/standalone_pool.hpp"

#include <fmt/format.h>

#include "base/text.hpp"
#include "config/node_check.hpp"
#include "pool/borrow.hpp"

namespace hads {
namespace detail {
namespace {

constinit thread_local std::uint32_t standaloneHint = 0;

/// Every connection serves one borrow, and none is opened ahead of need.
void makeUnpooled(NodeConfig& node, PoolConfig& settings) {
  settings = checkNode(node, settings).pool;
  node.pool.clear();
  settings.maxActive = 1024;
  settings.maxUses = 1;
  settings.minIdle = settings.initialSize = 0;
  settings.maxIdle = 0;
  settings.maxWaiters.reset();
  settings.testOnBorrow = settings.testOnReturn = false;
}

void keepIfInherited(std::unique_ptr<StandalonePool>& impl) noexcept {
  if (impl->fork().inChild()) keepForever(impl.release());
}

}  // namespace

StandalonePool::StandalonePool(NodeConfig node, const PoolConfig& defaults, const Hooks& hooks)
    : node_{std::move(node)},
      checked_{checkNode(node_, defaults)},
      runtime_{Runtime::start(hooks)} {
  if (node_.name.empty()) node_.name = checked_.displayUrl;
  pool_ = Pool::open(runtime_, node_, checked_, hooks);
  slots_ = pool_->firstSlots();
  if (!checked_.notice.empty()) {
    pool_->host().raise(checked_.noticeSeverity, EventKind::configuration, checked_.notice);
  }
  pool_->resume();
}

Connection StandalonePool::borrow(const Options& options, std::source_location where) {
  fork_.check();
  if (!options.target.empty()) [[unlikely]]
    checkTarget(options.target);
  Slot* slot = slots_.claimAt(standaloneHint);
  if (slot == nullptr) [[unlikely]] {
    slot = slots_.claimIdle(standaloneHint);
    if (slot == nullptr) return queue(options, where);
  }
  return slot->lend(slot, options.access == Access::read, where);
}

void StandalonePool::checkTarget(std::string_view target) const {
  if (target.empty() || target == node_.name || target == node_.group) return;
  throw UsageError{fmt::format("no node or group is called '{}'; the only node is '{}'",
                               printable(target), node_.name)};
}

LoanTerms StandalonePool::termsFor(const Options& options, std::source_location where,
                                   TimePoint now) const {
  return {.readOnly = options.access == Access::read,
          .where = where,
          .deadline = after(now, options.timeout.value_or(checked_.pool.maxWait)),
          .stop = &options.stop};
}

Connection StandalonePool::queue(const Options& options, std::source_location where) {
  const TimePoint started = Clock::now();
  Borrow borrow{termsFor(options, where, started)};
  std::optional<Connection> connection = borrow.take(*pool_, standaloneHint);
  for (int i = 0; i < Borrow::kYields && !connection; ++i) {
    connection = borrow.takeAfterYield(*pool_, standaloneHint);
  }
  while (!connection) {
    borrow.checkStop();
    const char* cause = "";
    if (borrow.join(pool_) == Pool::Admission::tooManyWaiters) {
      cause = "maxWaiters reached; ";
    } else if (!pool_->closed() && !pool_->hopeless(started)) {
      connection = borrow.wait(after(Clock::now(), std::chrono::seconds{1}), standaloneHint);
      if (connection || !borrow.timedOut(Clock::now())) continue;
    }
    throw Unavailable{fmt::format("no connection to {} after {}: {}{}", node_.name,
                                  describe(Clock::now() - started), cause, pool_->explain()),
                      node_.name};
  }
  return std::move(*connection);
}

std::optional<Connection> StandalonePool::tryBorrow(const Options& options,
                                                    std::source_location where) {
  fork_.check();
  checkTarget(options.target);
  auto connection = Borrow{termsFor(options, where, coarseNow())}.take(*pool_, standaloneHint);
  if (!connection) pool_->requestOne();
  return connection;
}

void StandalonePool::close() noexcept {
  if (fork_.inChild()) return;
  pool_->close();
  runtime_->stop();
}

}  // namespace detail

PooledDataSource::PooledDataSource(NodeConfig node, const PoolConfig& pool, const Hooks& hooks)
    : impl_{std::make_unique<detail::StandalonePool>(std::move(node), pool, hooks)} {}

PooledDataSource::~PooledDataSource() { detail::keepIfInherited(impl_); }

Connection PooledDataSource::borrow(const Options& options, std::source_location where) {
  return impl_->borrow(options, where);
}

std::optional<Connection> PooledDataSource::tryGetConnection(const Options& options,
                                                             std::source_location where) {
  return impl_->tryBorrow(options, where);
}

PoolStats PooledDataSource::stats() const {
  impl_->fork().check();
  return impl_->pool()->stats();
}

void PooledDataSource::close() noexcept { impl_->close(); }

UnpooledDataSource::UnpooledDataSource(NodeConfig node, PoolConfig settings, const Hooks& hooks) {
  detail::makeUnpooled(node, settings);
  impl_ = std::make_unique<detail::StandalonePool>(std::move(node), settings, hooks);
}

UnpooledDataSource::~UnpooledDataSource() { detail::keepIfInherited(impl_); }

Connection UnpooledDataSource::borrow(const Options& options, std::source_location where) {
  return impl_->borrow(options, where);
}

void UnpooledDataSource::close() noexcept { impl_->close(); }

}  // namespace hads
